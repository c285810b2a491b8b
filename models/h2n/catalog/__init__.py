"""Items, the category tree and its running statistics."""

from h2n.catalog.catalog import Catalog

__all__ = ["Catalog"]
