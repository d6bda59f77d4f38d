"""Opens the file, and builds and connects every part. Each part is imported on first use."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hardwon.db import Database
from hardwon.embedding.embedder import Embedder, check_embedder, load_embedder
from hardwon.errors import InputError, InputTypeError, MissingFileError
from hardwon.files import explained
from hardwon.parts import PART_OF_FOLDER, Context, Part, built_once
from hardwon.values import check_number

if TYPE_CHECKING:
    from hardwon.bank import Bank
    from hardwon.code import CodeGraph
    from hardwon.collections import Collection, Collections
    from hardwon.dreams import Dreams
    from hardwon.engine.contract import Progress
    from hardwon.experiences import Experiences
    from hardwon.feedback import Feedback
    from hardwon.healing import Healing
    from hardwon.kv import KeyValue
    from hardwon.operations.doctor import Report
    from hardwon.operations.upkeep import Compaction, Reembedding
    from hardwon.planning import Planner
    from hardwon.qlearning import QLearners
    from hardwon.query import QueryHit
    from hardwon.recovery import Recovery
    from hardwon.routing import Router
    from hardwon.runs import Runs
    from hardwon.swarm import Swarm
    from hardwon.transfer.tally import Exported, Imported

FilePath = str | os.PathLike[str]
DEFAULT_PATH = os.path.join(".hardwon", "memory.db")
PARTS = tuple(PART_OF_FOLDER.values())


def store_path(path: FilePath | None = None) -> str:
    """The path given, else $HARDWON_DB, else `.hardwon/memory.db`."""
    if path is None:
        path = os.environ.get("HARDWON_DB") or DEFAULT_PATH
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"the store's path must be a string or a Path, not {path!r}")
    if not os.fspath(path).strip() or "\0" in os.fspath(path):
        raise InputError(f"{path!r} is not a path; pass ':memory:' for a store that is not saved")
    return os.path.expanduser(path)


def open(
    path: FilePath | None = None,
    embedder: Embedder | None = None,
    *,
    create: bool = True,
    timeout: float = 60.0,
    clock: Callable[[], float] = time.time,
    seed: int | None = None,
) -> Memory:
    """Open the store at `path`, making it if need be.

    `timeout` is how many seconds a write waits for other writers. `clock` gives the time, and
    `seed` makes exploration repeatable.
    """
    path = store_path(path)
    given = None if embedder is None else check_embedder(embedder)
    if not create and path != ":memory:" and not os.path.exists(path):
        raise MissingFileError(f"there is no store at {path}")
    is_new_folder = path == DEFAULT_PATH and not os.path.exists(os.path.dirname(path))
    db = Database(path, check_number(timeout, "timeout", 0))
    if is_new_folder:
        _keep_out_of_git(os.path.dirname(path))
    context = Context(
        db, clock, random.Random(seed), lambda: load_embedder() if given is None else given
    )
    if given is not None:
        # The default embedder is checked when it is first needed: keys and status work without.
        with ExitStack() as on_failure:
            on_failure.callback(db.close)
            context.embeddings.check()
            on_failure.pop_all()
    return Memory(context)


def _keep_out_of_git(folder: str) -> None:
    """The default store lies inside a project, where `git add -A` would publish it."""
    with explained(f"write in {folder}"):
        Path(folder, ".gitignore").write_text("*\n", "utf-8")


class Memory:
    """An open store. Threads may share it, and it stays usable in a forked child."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<hardwon.Memory {self.path!r}>"

    @property
    def path(self) -> str:
        return self._context.db.path

    def close(self) -> None:
        if self._context.db.closed:
            return
        with ExitStack() as closing:
            closing.callback(self._context.close)
            for name in PARTS:
                if name in vars(self):
                    closing.callback(getattr(self, name)._close)

    def transaction(self) -> AbstractContextManager[None]:
        """Everything inside is stored together or not at all. Other writers wait meanwhile."""
        return self._context.db.transaction()

    def collection(self, name: str, metric: str | None = None) -> Collection:
        """The named collection, made at its first `put`, with cosine unless `metric` is given."""
        return self.collections.open(name, metric)

    def query(
        self, text: str, k: int = 10, *, sources: Sequence[str] | None = None
    ) -> list[QueryHit]:
        """One ranking over keys, patterns, experiences and collections, with secrets masked."""
        from hardwon.query import query

        parts = {"kv": self.kv, "pattern": self.bank, "experience": self.experiences}
        return query(self._context, parts, text, k, sources)

    def status(self) -> dict[str, Any]:
        """Engine, embedder, sizes, counts for every part, and background failures."""
        from hardwon.operations.status import status

        return status(self._context, self._parts())

    def doctor(self, fix: bool = False) -> Report:
        """Audit the file, the indexes and the loops. With `fix`, mend what is safe to mend."""
        from hardwon.operations.doctor import doctor

        return doctor(self._context, self._parts(), fix)

    def backup(
        self, path: FilePath, *, overwrite: bool = False, progress: Progress | None = None
    ) -> int:
        """Copy one state of the store while others go on writing. Gives the size in bytes.

        A `.gz` name compresses.
        """
        from hardwon.transfer.backups import backup

        self._refuse_in_transaction("backup")
        return backup(self._context.db, path, overwrite, progress)

    def compact(self, *, progress: Progress | None = None) -> Compaction:
        """Apply retention, erase what has expired, tune the indexes and shrink the file."""
        from hardwon.operations.upkeep import compact

        self._refuse_in_transaction("compact")
        return compact(self._context, self._parts(), progress)

    def reembed(
        self, embedder: Embedder | str | None = None, *, progress: Progress | None = None
    ) -> Reembedding:
        """Move the store and this handle to another model, or to `"module:attribute"`.

        The old model serves until the end. After an interruption, call it again to go on.
        """
        from hardwon.operations.upkeep import reembed

        self._refuse_in_transaction("reembed")
        return reembed(self._context, self._parts(), embedder, progress)

    def export(
        self, path: FilePath, *, overwrite: bool = False, progress: Progress | None = None
    ) -> Exported:
        """Write every part as JSON Lines, which `import_file` reads. A `.gz` name compresses."""
        from hardwon.transfer.exporting import export

        return export(self._context, path, overwrite, progress)

    def import_file(
        self,
        path: FilePath,
        collection: str | None = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Imported:
        """Read an export, an earlier tool's store, or records as JSON Lines, CSV or .npy.

        Records go into `collection`, by default the file's name. Their options are `id_field`,
        `text_field`, `vector_field`, `vectors` (a .npy file), `metric`, `encoding`,
        `as_number` and `as_text` (lists of CSV columns), and `overwrite`, which lets them replace
        other records that have their ids.
        """
        from hardwon.transfer.importing import import_file

        def parts_of(context: Context) -> dict[str, Part]:
            return (self if context is self._context else Memory(context))._parts()

        return import_file(self._context, parts_of, path, collection, options, progress)

    @property
    def collections(self) -> Collections:
        return self._context.collections

    @built_once
    def kv(self) -> KeyValue:
        from hardwon.kv import KeyValue

        return KeyValue(self._context)

    @built_once
    def bank(self) -> Bank:
        from hardwon.bank import Bank

        return Bank(self._context)

    @built_once
    def experiences(self) -> Experiences:
        from hardwon.experiences import Experiences

        return Experiences(self._context)

    @built_once
    def task(self) -> Runs:
        """`with mem.task(text) as run:` recalls for a task, and learns from how it goes."""
        from hardwon.runs import Runs

        return Runs(self._context, self.bank, self.experiences)

    @built_once
    def qlearner(self) -> QLearners:
        """`mem.qlearner(agent)` gives that agent's learner."""
        from hardwon.qlearning import QLearners

        return QLearners(self._context, bank=lambda: self.bank)

    @built_once
    def router(self) -> Router:
        from hardwon.routing import Router

        return Router(self._context)

    @built_once
    def feedback(self) -> Feedback:
        from hardwon.feedback import Feedback

        return Feedback(self._context, self.router, bank=lambda: self.bank, code=lambda: self.code)

    @built_once
    def dreams(self) -> Dreams:
        from hardwon.dreams import Dreams

        return Dreams(self._context, self.bank, self.experiences, self.feedback)

    @built_once
    def code(self) -> CodeGraph:
        from hardwon.code import CodeGraph

        return CodeGraph(self._context)

    @built_once
    def planner(self) -> Planner:
        from hardwon.planning import Planner

        return Planner(self._context, bank=lambda: self.bank)

    @built_once
    def swarm(self) -> Swarm:
        from hardwon.swarm import Swarm

        return Swarm(self._context)

    @built_once
    def healing(self) -> Healing:
        """The loop that watches the swarm and repairs it."""
        from hardwon.healing import Healing

        return Healing(self._context, self.swarm, self.qlearner)

    @built_once
    def recovery(self) -> Recovery:
        """Runs test and build commands, and recovers from failures of their environment."""
        from hardwon.recovery import Recovery

        return Recovery(self._context, self.bank, self.feedback)

    def _refuse_in_transaction(self, what: str) -> None:
        if not self._context.db.idle:
            raise InputError(f"`{what}` cannot run inside a transaction")

    def _parts(self) -> dict[str, Part]:
        return {name: getattr(self, name) for name in PARTS}
