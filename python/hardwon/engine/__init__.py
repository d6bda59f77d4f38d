"""Chooses between the native and the Python engine, and builds their indexes."""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Protocol, cast

from hardwon.errors import EngineError

if TYPE_CHECKING:
    from hardwon.engine.contract import Buffer, Keys, Metric, VectorIndex, Vectors, VectorSource


class EngineName(str):
    """The string "native" or "python", with the reason that this engine runs."""

    reason: str


class Backend(Protocol):
    """What the modules `engine.native` and `engine.python` both define."""

    LAYOUT: int
    """The version of the bytes that `VectorIndex.dump` writes."""

    def new_index(
        self, ndim: int, metric: Metric, connectivity: int = 0, expansion_add: int = 0
    ) -> VectorIndex:
        """An empty index. A setting of 0 asks for the engine's default."""

    def load_index(
        self, snapshot: Buffer, ndim: int, metric: Metric, source: VectorSource
    ) -> VectorIndex:
        """The index that wrote `snapshot`, or `DamagedError`. Loading never calls `source`.

        Later calls ask `source` for the floats that they need, and keep them, but never for
        keys that were removed. What `source` raises passes through and leaves the index usable.
        """

    def restore_index(
        self, snapshot: bytes | None, metric: Metric, keys: Keys, vectors: Vectors
    ) -> VectorIndex:
        """An index that holds all its floats, built anew where there is no snapshot."""

    def kernel(self) -> str:
        """What does the arithmetic: an instruction set, or a library."""

    def pairwise(self, left: Vectors, right: Vectors, metric: Metric) -> Vectors:
        """The distance from every row of `left` to every row of `right`."""


def engine() -> EngineName:
    """Which engine runs: "native" or "python". The result's `reason` says why."""
    forced = os.environ.get("HARDWON_ENGINE", "").strip().lower()
    if forced not in ("", "native", "python"):
        raise EngineError(f"HARDWON_ENGINE must be 'native' or 'python', not {forced!r}")
    if forced == "python":
        return _named("python", "HARDWON_ENGINE=python")
    if importlib.util.find_spec("hardwon._native") is None:
        reason = "this install has no Rust extension; install Rust, then reinstall Hardwon"
        if forced:
            raise EngineError(f"HARDWON_ENGINE=native, but {reason}")
        return _named("python", reason)
    try:
        importlib.import_module("hardwon._native")
    except ImportError as error:
        raise EngineError(
            f"the Rust extension is installed but does not load ({error}); "
            "reinstall Hardwon, or set HARDWON_ENGINE=python"
        ) from error
    return _named("native", "HARDWON_ENGINE=native" if forced else "the Rust extension loaded")


def backend(name: str | None = None) -> Backend:
    """The named engine, or the one that `engine()` chooses."""
    return cast(Backend, importlib.import_module(f"hardwon.engine.{name or engine()}"))


def _named(name: str, reason: str) -> EngineName:
    named = EngineName(name)
    named.reason = reason
    return named
