"""Items, the category tree and its running statistics: a writer, and an immutable view for readers."""

from h2n.catalog.view import CatalogView
from h2n.catalog.writer import Catalog

__all__ = ["Catalog", "CatalogView"]
