"""The library's errors. The client raises the same classes."""

from h2n_common.errors import AlreadyLearned, DamagedModel, DeviceUnavailable, EmptyCatalog, H2NError, InvalidInput

__all__ = ["AlreadyLearned", "DamagedModel", "DeviceUnavailable", "EmptyCatalog", "H2NError", "InvalidInput"]
