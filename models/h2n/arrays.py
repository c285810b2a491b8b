"""The type of a numpy array, apart from `device` so that naming it does not import torch."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
