"""Copies one state of a store into a file that is a store too."""

import os
import shutil
import tempfile

from hardwon.db import Database, files, upkeep
from hardwon.engine.contract import Progress
from hardwon.transfer import compression


def backup(db: Database, path: object, overwrite: bool, progress: Progress | None) -> int:
    target = compression.check_target(path, "the backup's path")
    with db.twin() as reader, files.replacing(target, db.path, overwrite) as temporary:
        if not compression.is_gzipped(target):
            upkeep.copy(reader, temporary, progress)
        else:
            # Beside the target, since the system's temporary folder is often small.
            with tempfile.TemporaryDirectory(".partial", ".", os.path.dirname(temporary)) as folder:
                upkeep.copy(reader, plain := os.path.join(folder, "copy.db"), progress)
                with (
                    open(plain, "rb") as copy,
                    open(temporary, "wb") as file,
                    compression.through(file, target, "wb") as packed,
                ):
                    shutil.copyfileobj(copy, packed)
        return os.path.getsize(temporary)
