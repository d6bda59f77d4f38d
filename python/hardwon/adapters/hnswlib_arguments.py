"""Converts arguments as hnswlib's bindings do, and raises the types of error that they raise."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardwon.engine.contract import Keys, Vectors
from hardwon.errors import Error, InputError, InputTypeError
from hardwon.index.arguments import check_integer


class HnswlibError(Error, RuntimeError):
    """What hnswlib reports as a RuntimeError."""


class LabelOverflowError(InputError, OverflowError):
    """A label does not fit 64 unsigned bits."""


def as_size(name: str, value: Any) -> int:
    """pybind11 raises TypeError for whatever does not fit a size_t."""
    try:
        return check_integer(name, value, 2**64 - 1)
    except InputError as error:
        raise InputTypeError(str(error)) from None


def _converted(values: Any, dtype: type[np.generic]) -> NDArray[Any]:
    try:
        return np.asarray(values, dtype)
    except OverflowError as error:
        raise LabelOverflowError(str(error)) from None
    except (TypeError, ValueError) as error:
        raise (InputTypeError if isinstance(error, TypeError) else InputError)(str(error)) from None


def as_labels(ids: Any) -> Keys:
    return _converted(ids, np.uint64)


def as_rows(data: ArrayLike) -> Vectors:
    array = _converted(data, np.float32)
    if array.ndim not in (1, 2):
        raise HnswlibError(f"Data must be a 1D or 2D array, not one of shape {array.shape}")
    return array[None] if array.ndim == 1 else array


@contextmanager
def as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except InputTypeError:
        raise
    except (Error, msgspec.DecodeError) as error:
        raise HnswlibError(str(error)) from error
