"""The part of `Index` that describes, saves, loads and copies it as a whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from hardwon.engine import backend
from hardwon.engine.locks import IndexLock
from hardwon.errors import InputError
from hardwon.index import file
from hardwon.index.arguments import MAX_EXPANSION, ProgressLike, check_integer, reporting
from hardwon.index.contents import Contents
from hardwon.index.file import PathLike, Settings, Source

DEFAULT_CONNECTIVITY = 16


class IndexBase:
    dtype = "f32"
    jit = False

    def __init__(self, settings: Settings, expansion_search: int, path: PathLike | None) -> None:
        self._lock = IndexLock()
        self._install(Contents(settings))
        self.expansion_search = expansion_search
        self.path = path
        self.attachment = b""
        """Bytes of the caller's own, which are saved and loaded with the index."""

    def __len__(self) -> int:
        return len(self._contents.engine)

    @property
    def size(self) -> int:
        return len(self)

    @property
    def capacity(self) -> int:
        """Slots in use or free for reuse. The index grows by itself."""
        return self._contents.engine.slot_count

    @property
    def ndim(self) -> int:
        return self._contents.settings.ndim

    @property
    def multi(self) -> bool:
        return self._contents.settings.multi

    @property
    def connectivity(self) -> int:
        return self._contents.settings.connectivity or DEFAULT_CONNECTIVITY

    @property
    def expansion_search(self) -> int:
        """How many candidates a search keeps: more is slower and finds more. 0 is the default."""
        return self._expansion

    @expansion_search.setter
    def expansion_search(self, expansion: int) -> None:
        self._expansion = check_integer("expansion_search", expansion, MAX_EXPANSION)

    @property
    def memory_usage(self) -> int:
        return self._contents.engine.memory_usage

    @property
    def hardware_acceleration(self) -> str:
        """The native engine's instruction set, or "numpy"."""
        return backend(self._contents.engine_name).kernel()

    @property
    def serialized_length(self) -> int:
        with self._lock.reading():
            return sum(map(len, self._serialized()))

    def clear(self) -> None:
        """Remove every vector and give back the memory."""
        with self._lock.writing():
            self._install(Contents(self._contents.settings))

    reset = clear

    def save(
        self, path_or_buffer: PathLike | None = None, progress: ProgressLike = None
    ) -> bytes | None:
        """Write atomically to a path, or to `self.path`. With neither, return the bytes."""
        path = self.path if path_or_buffer is None else path_or_buffer
        with self._lock.reading(), reporting(progress) as report:

            def pieces() -> Iterator[bytes]:
                yield from self._serialized()
                if report:
                    report(len(self), len(self))

            if path is None:
                return b"".join(pieces())
            file.write_atomically(path, pieces())
            return None

    def load(self, path_or_buffer: Source | None = None, progress: ProgressLike = None) -> None:
        """Become a saved index, with its dimension and metric. A failure changes nothing."""
        source = self.path if path_or_buffer is None else path_or_buffer
        if source is None:
            raise InputError("give a path or a buffer to load, or construct the index with a path")
        with reporting(progress) as report:
            saved = file.read(source)
            contents = Contents(saved.header.settings, saved)
            if report:
                report(saved.header.count, saved.header.count)
        with self._lock.writing():
            self._install(contents)
            self._expansion = self._expansion or saved.header.expansion_search
            self.attachment = saved.attachment

    view = load

    @classmethod
    def restore(cls, path_or_buffer: Source, view: bool = False, **options: Any) -> Self | None:
        """The saved index or, as in usearch, None where there is no such file."""
        if not file.exists(path_or_buffer):
            return None
        index = cls(**options)
        index.load(path_or_buffer)
        return index

    @staticmethod
    def metadata(path_or_buffer: Source) -> dict[str, object] | None:
        """What a saved index holds, read from its header, or None where there is no such file."""
        if not file.exists(path_or_buffer):
            return None
        header = file.read_header(path_or_buffer)
        return {
            "dimensions": header.settings.ndim,
            "kind_metric": header.settings.metric,
            "kind_scalar": IndexBase.dtype,
            "count_present": header.count,
            "count_deleted": 0,
            "version": str(file.VERSION),
        }

    def copy(self) -> Self:
        duplicate = type(self).__new__(type(self))
        duplicate.__setstate__(self.__getstate__())
        return duplicate

    def __getstate__(self) -> tuple[bytes, PathLike | None]:
        with self._lock.reading():
            return b"".join(self._serialized()), self.path

    def __setstate__(self, state: tuple[bytes, PathLike | None]) -> None:
        self._lock, self._expansion, self.path = IndexLock(), 0, state[1]
        self.load(state[0])

    def _install(self, contents: Contents) -> None:
        self._contents = contents
        direct = contents.settings.ndim and not contents.settings.multi
        self._search_one = contents.engine.search_one if direct else None

    def _serialized(self) -> Iterator[bytes]:
        return self._contents.serialized(self._expansion, bytes(self.attachment))
