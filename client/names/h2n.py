"""What the client takes and raises, under the library's name. Where the library is installed, that is found first."""

from h2n_common.errors import AlreadyLearned, DamagedModel, DeviceUnavailable, EmptyCatalog, H2NError, InvalidInput
from h2n_common.item import Item

__all__ = ["AlreadyLearned", "DamagedModel", "DeviceUnavailable", "EmptyCatalog", "H2NError", "InvalidInput", "Item"]
