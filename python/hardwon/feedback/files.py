"""Reads a report from disk, and parses XML without expanding entities."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from hardwon.errors import InputError, InputTypeError, LimitError, MissingFileError

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 200

ReportPath: TypeAlias = str | os.PathLike[str]

_LEADING_SPACE = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]*(?=<\?xml)")
# XML forbids these, but node:test and others copy them from a test's coloured output.
_TERMINAL_CODES = re.compile(rb"\x1b\[[\d;]*m")
_CONTROLS = bytes(set(range(1, 32)) - set(b"\t\n\r"))


def read_report(path: ReportPath) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"a report's path must be a string or a Path, not {path!r}")
    try:
        with open(os.path.expanduser(path), "rb") as file:
            # A pipe has no size, so the read is bounded too.
            size = os.fstat(file.fileno()).st_size
            data = b"" if size > MAX_BYTES else file.read(size or MAX_BYTES + 1)
    except FileNotFoundError:
        raise MissingFileError(f"there is no report at {path}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if max(size, len(data)) > MAX_BYTES:
        raise LimitError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB")
    return data


@contextmanager
def refusing(path: ReportPath, kind: str) -> Iterator[None]:
    """Puts the file's name on whatever is found wrong with its contents."""
    try:
        yield
    except ValueError as error:
        raised = LimitError if isinstance(error, LimitError) else InputError
        raise raised(f"{path} is not a usable {kind} report: {error}") from None


def content_id(data: bytes) -> str:
    """The same for a report that a copy gave other line ends or a byte-order mark."""
    plain = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"").strip()
    return hashlib.sha256(plain).hexdigest()[:32]


def parse_xml(data: bytes) -> Element:
    """A DOCTYPE is allowed, as coverage tools write one, but nothing that it names is read."""
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise LimitError(f"it is nested more than {MAX_DEPTH} levels deep")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse(name: str, *_: object) -> None:
        raise InputError(
            f"it defines or uses {name!r} through a DTD, and entities are not expanded"
        )

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = parser.AttlistDeclHandler = refuse
    if b"\0" not in data[:4]:  # In UTF-16 those bytes are halves of other characters.
        data = _TERMINAL_CODES.sub(b"", data).translate(None, _CONTROLS)
    space = _LEADING_SPACE.match(data)
    try:
        parser.Parse(memoryview(data)[space.end() if space else 0 :], True)
    except (expat.ExpatError, LookupError) as error:
        raise InputError(f"it is cut short, or is not XML ({error})") from None
    return builder.close()
