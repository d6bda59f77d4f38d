"""The saved form of an index, which either engine opens.

    magic, version, header size | JSON header | checksum of those
    engine keys | callers' keys (if multi) | float32 vectors | snapshot | attachment
    checksum of everything before

Numbers are little-endian and checksums are XXH3. The snapshot is only a cache of the graph.
"""

import io
import os
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, BinaryIO, TypeAlias

import msgspec
import numpy as np
from xxhash import xxh3_64, xxh3_64_digest

from hardwon.engine.checks import MAX_NDIM, check_vectors
from hardwon.engine.contract import Buffer, Keys, Metric, Vectors
from hardwon.errors import DamagedError, FormatError, InputError
from hardwon.files import check_path, drafting, explained
from hardwon.index.arguments import MAX_CONNECTIVITY, MAX_EXPANSION, check_distinct

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | Buffer

MAGIC = b"\x89HWINDEX"
VERSION = 1
_PREFIX = struct.Struct("<8sII")
_PATH = "the index's path"
_CHECKSUM_SIZE = 8
_MAX_HEADER_SIZE = 4_096
_Size: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
_Expansion: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=MAX_EXPANSION)]


@dataclass(frozen=True)
class Settings:
    ndim: Annotated[int, msgspec.Meta(ge=0, le=MAX_NDIM)]
    metric: Metric
    multi: bool
    connectivity: Annotated[int, msgspec.Meta(ge=0, le=MAX_CONNECTIVITY)]
    expansion_add: _Expansion


@dataclass(frozen=True)
class Header:
    settings: Settings
    expansion_search: _Expansion
    count: _Size
    snapshot_kind: str
    snapshot_size: _Size
    attachment_size: _Size

    @property
    def part_sizes(self) -> list[int]:
        keys, vectors = 8 * self.count, 4 * self.count * self.settings.ndim
        return [keys, keys * self.settings.multi, vectors, self.snapshot_size, self.attachment_size]


@dataclass(frozen=True)
class Saved:
    header: Header
    inner_keys: Keys
    outer_keys: Keys
    vectors: Vectors
    snapshot: bytes
    attachment: bytes


def sealed(header: Header, parts: Iterable[bytes]) -> Iterator[bytes]:
    """The pieces of a file that holds these parts."""
    text = msgspec.json.encode(header)
    text += b" " * (-len(text) % 8)  # Keeps the arrays aligned.
    head = _PREFIX.pack(MAGIC, VERSION, len(text)) + text
    head += xxh3_64_digest(head)
    checksum = xxh3_64(head)
    yield head
    for part in parts:
        checksum.update(part)
        yield part
    yield checksum.digest()


def write_atomically(path: PathLike, pieces: Iterable[bytes]) -> None:
    target = check_path(path, _PATH)
    with explained(f"write {path}"), drafting(target, 0o666) as draft, open(draft, "wb") as stream:
        if target.exists():
            shutil.copymode(target, draft)
        stream.writelines(pieces)


def exists(source: Source) -> bool:
    return isinstance(source, Buffer) or os.path.exists(check_path(source, _PATH))


def read_header(source: Source) -> Header:
    with _opened(source) as stream:
        return _read_head(stream)[0]


def read(source: Source) -> Saved:
    with _opened(source) as stream:
        header, head = _read_head(stream)
        expected = len(head) + sum(header.part_sizes) + _CHECKSUM_SIZE
        if (size := stream.seek(0, os.SEEK_END)) != expected:
            raise DamagedError(f"the saved index has {size} bytes, and should have {expected}")
        stream.seek(len(head))
        parts, checksum = [stream.read(size) for size in header.part_sizes], xxh3_64(head)
        for part in parts:
            checksum.update(part)
        if stream.read() != checksum.digest():
            raise DamagedError("the saved index fails its checksum")
    settings = header.settings
    inner, outer = (np.frombuffer(part, "<u8") for part in parts[:2])
    vectors = np.frombuffer(parts[2], "<f4").reshape(header.count, settings.ndim)
    try:
        check_distinct(inner)
        if header.count:
            check_vectors(vectors, None, settings.metric)
        if settings.multi and (inner >> 63).any():
            raise InputError("a serial number is out of range")
    except InputError as error:
        raise DamagedError(f"the saved index is invalid: {error}") from None
    return Saved(header, inner, outer, vectors, parts[3], parts[4])


def _read_head(stream: BinaryIO) -> tuple[Header, bytes]:
    prefix = stream.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
        raise FormatError(
            "this is not a saved Hardwon index; to move from another library, "
            "load the file with that library and add its keys and vectors"
        )
    _, version, size = _PREFIX.unpack(prefix)
    text, checksum = stream.read(min(size, _MAX_HEADER_SIZE)), stream.read(_CHECKSUM_SIZE)
    if version > VERSION:
        raise FormatError(f"the saved index has format {version}: upgrade Hardwon to open it")
    if xxh3_64_digest(prefix + text) != checksum:
        raise DamagedError("the saved index's header fails its checksum")
    try:
        return msgspec.json.decode(text, type=Header), prefix + text + checksum
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DamagedError(f"the saved index's header is invalid: {error}") from None


@contextmanager
def _opened(source: Source) -> Iterator[BinaryIO]:
    if isinstance(source, Buffer):
        yield io.BytesIO(source)
    else:
        with explained(f"read {source}"), check_path(source, _PATH).open("rb") as stream:
            yield stream
