"""Every error that Hardwon raises. Each is also the built-in that a caller would catch."""


class Error(Exception):
    """The base of all of Hardwon's errors."""


class InputError(Error, ValueError):
    """An argument or a file that the caller handed over is not usable."""


class InputTypeError(InputError, TypeError):
    """An argument has the wrong type, or an option is unknown."""


class VectorError(InputError):
    """A vector has the wrong dimension, is not finite, or is zero under cosine."""


class LimitError(InputError):
    """Input is past a documented limit of size or nesting."""


class FilterError(InputError):
    """A `where` filter is malformed."""


class NotFoundError(Error, KeyError):
    """No stored thing has that id or name."""

    def __str__(self) -> str:
        # KeyError would print the message's repr.
        return Exception.__str__(self)


class MissingFileError(Error, FileNotFoundError):
    """A file or folder that the caller named does not exist."""


class MismatchError(Error, ValueError):
    """The call contradicts what the store recorded: its embedder, a metric or a vector source."""


class FormatError(Error, ValueError):
    """The file is not ours, or comes from a newer version."""


class DamagedError(FormatError):
    """The file is ours, but its contents fail their checks."""


class StorageError(Error, OSError):
    """The disk or the file system refused a read or a write."""


class ReadOnlyError(StorageError, PermissionError):
    """The store cannot be written."""


class BusyError(StorageError, TimeoutError):
    """Another writer held the store for longer than the time-out."""


class ClosedError(Error, ValueError):
    """The store was used after `close`."""


class EmbedderError(Error, RuntimeError):
    """The embedding model could not be loaded, or it failed."""


class EngineError(Error, RuntimeError):
    """The engine that was asked for cannot run."""


class MissingExtraError(Error, ImportError):
    """An optional dependency is not installed."""
