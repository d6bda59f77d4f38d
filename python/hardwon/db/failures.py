"""Turns SQLite's errors into ours, with the file and the cause named."""

import apsw

from hardwon import errors


def translate(error: apsw.Error, path: str) -> errors.Error:
    match error:
        case apsw.NotADBError():
            return errors.FormatError(
                f"{path} is not a Hardwon store, or its header is damaged; it was left as it is"
            )
        case apsw.CorruptError():
            return errors.DamagedError(
                f"{path} is damaged ({error}); it was left as it is: restore a backup"
            )
        case apsw.BusyError() | apsw.LockedError():
            return errors.BusyError(f"{path} stayed locked by another writer past the time-out")
        case apsw.ReadOnlyError() | apsw.PermissionsError():
            return errors.ReadOnlyError(f"{path} or its folder is read-only")
        case apsw.FullError():
            return errors.StorageError(f"the disk that holds {path} is full")
        case apsw.CantOpenError():
            return errors.StorageError(f"cannot open {path}: check the path and its permissions")
        case apsw.ConstraintError():
            return errors.InputError(f"{path} refused a row: {error}")
        case apsw.TooBigError():
            return errors.LimitError(f"a value is too large for {path}")
        case _:
            return errors.StorageError(f"{path}: {error}")
