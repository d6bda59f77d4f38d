"""Checks the index's keys and options, in every spelling that usearch takes."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hardwon.engine.checks import check_metric
from hardwon.engine.contract import Keys, Metric, Progress, Vectors
from hardwon.errors import Error, InputError, InputTypeError

KeysLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
ProgressLike: TypeAlias = Callable[[int, int], object] | None

MAX_CONNECTIVITY = 1_024
MAX_EXPANSION = 65_536
MAX_THREADS = 1_024
_METRIC_ALIASES = {"cosine": "cos", "dot": "ip", "inner_product": "ip", "l2_sq": "l2sq"}
_DTYPE_ALIASES = {"f64": "float64", "f32": "float32", "f16": "float16", "i8": "int8", "u8": "uint8"}
_DTYPES_THAT_NUMPY_LACKS = {"bf16", "bfloat16", "e5m2", "e4m3", "e3m2", "e2m3"}


class DuplicateKeyError(InputError, RuntimeError):
    """One call names a key twice, or renames a key to one that is in use."""


class CancelledError(Error, RuntimeError):
    """A progress callback returned False."""


def is_one(keys: object) -> bool:
    return keys.ndim == 0 if isinstance(keys, np.ndarray) else not isinstance(keys, Iterable)


def check_keys(keys: Any) -> Keys:
    """One key or several, as a new array."""
    if type(keys) is int and 0 <= keys < 2**64:
        return np.array([keys], np.uint64)
    if isinstance(keys, np.ndarray) and keys.dtype.kind in "iu" and keys.ndim <= 1:
        if keys.dtype.kind == "i" and keys.size and keys.min() < 0:
            raise InputError(f"keys must be from 0 to 2**64 - 1, not {keys.min()}")
        return keys.astype(np.uint64).reshape(-1)
    if isinstance(keys, str | bytes):
        raise InputTypeError(f"keys must be integers, not {type(keys).__name__}")
    try:
        return np.fromiter(map(operator.index, [keys] if is_one(keys) else keys), np.uint64)
    except OverflowError:
        raise InputError("keys must be from 0 to 2**64 - 1") from None
    except TypeError as error:
        raise InputTypeError(f"keys must be integers in one dimension: {error}") from None


def check_distinct(keys: Keys) -> None:
    if len(keys) > 1:
        ordered = np.sort(keys)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if len(repeated):
            raise DuplicateKeyError(f"key {repeated[0]} is given more than once")


def check_integer(name: str, value: Any, most: int | None = None, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputTypeError(f"{name} must be an integer, not {value!r}") from None
    if number < least or (most is not None and number > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be {allowed}, not {number}")
    return number


def check_no_more(unknown: dict[str, object]) -> None:
    if unknown:
        raise InputTypeError(f"unknown option {min(unknown)!r}")


def metric_named(metric: object) -> Metric:
    """Takes a name, or a member of usearch's `MetricKind`."""
    name = str(getattr(metric, "name", "cos" if metric is None else metric)).lower()
    return check_metric(_METRIC_ALIASES.get(name, name))


def dtype_named(dtype: object) -> np.dtype[Any]:
    """Takes a name, a NumPy type, or a member of usearch's `ScalarKind`."""
    if dtype is None:
        return np.dtype(np.float32)
    name = str(getattr(dtype, "name", getattr(dtype, "__name__", dtype))).lower()
    if name in ("", *_DTYPES_THAT_NUMPY_LACKS):
        return np.dtype(np.float32)
    if name not in (*_DTYPE_ALIASES, *_DTYPE_ALIASES.values()):
        raise InputError(f"dtype must be a float or 8-bit integer type such as 'f32', not {name!r}")
    return np.dtype(_DTYPE_ALIASES.get(name, name))


def in_dtype(vectors: Vectors, dtype: object) -> NDArray[Any]:
    """As 8-bit integers, a vector that is not one already is scaled to fit, as in usearch."""
    wanted = dtype_named(dtype)
    if wanted.kind != "f":
        low, high = np.iinfo(wanted).min, np.iinfo(wanted).max
        unfit = (vectors != vectors.round().clip(low, high)).any(axis=1)
        rows, vectors = vectors[unfit].astype(np.float64), vectors.copy()
        vectors[unfit] = (high * rows / np.linalg.norm(rows, axis=1, keepdims=True)).clip(low, high)
    return vectors.astype(wanted, copy=False)


@contextmanager
def reporting(
    progress: ProgressLike, log: str | bool = False, title: str = ""
) -> Iterator[Progress | None]:
    """One callback that serves both the caller's `progress` and the bar that `log` asks for."""
    if progress is not None and not callable(progress):
        raise InputTypeError(f"progress must be a function of (done, total), not {progress!r}")
    bar = None
    if log:
        from tqdm import tqdm

        bar = tqdm(desc=log if isinstance(log, str) else title, unit="vector")

    def report(done: int, total: int) -> None:
        if bar is not None:
            bar.total = total
            bar.update(done - bar.n)
        if progress and (go_on := progress(done, total)) is not None and not go_on:
            raise CancelledError("the progress callback cancelled the call")

    try:
        yield report if progress or log else None
    finally:
        if bar is not None:
            bar.close()
