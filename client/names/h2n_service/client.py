"""The Python client, under its public name."""

from h2n_client import *  # noqa: F403
from h2n_client import __all__ as __all__
