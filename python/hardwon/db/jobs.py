"""Background work: who holds its lease, when it is due, and how it last went."""

from collections.abc import Callable

import msgspec

from hardwon.db.database import Database
from hardwon.values import new_id


class Job(msgspec.Struct, frozen=True):
    name: str
    holder: str | None
    lease_until: float | None
    due_at: float | None
    succeeded_at: float | None
    failed_at: float | None
    failures: int
    error: str | None


_SELECT = f"SELECT {', '.join(Job.__struct_fields__)} FROM jobs"


class Jobs:
    """What is recorded here shows in `status` and `doctor`, so no loop fails unseen."""

    def __init__(self, db: Database, clock: Callable[[], float]) -> None:
        self._db = db
        self._clock = clock

    def get(self, name: str) -> Job | None:
        row = self._db.row(f"{_SELECT} WHERE name = ?", (name,))
        return Job(*row) if row else None

    def all(self) -> list[Job]:
        return [Job(*row) for row in self._db.rows(f"{_SELECT} ORDER BY name")]

    def acquire(self, name: str, seconds: float, holder: str | None = None) -> str | None:
        """Take the lease, or renew it as `holder`. Gives the holder, or None if it is taken."""
        holder = holder or new_id()
        with self._db.write():
            now, job = self._clock(), self.get(name)
            if job and job.holder not in (None, holder) and (job.lease_until or 0) > now:
                return None
            self._set(name, holder=holder, lease_until=now + seconds)
        return holder

    def release(self, name: str, holder: str) -> None:
        self._db.execute(
            "UPDATE jobs SET holder = NULL, lease_until = NULL WHERE name = ? AND holder = ?",
            (name, holder),
        )

    def schedule(self, name: str, due_at: float | None) -> None:
        self._set(name, due_at=due_at)

    def succeeded(self, name: str) -> None:
        self._set(name, succeeded_at=self._clock(), failures=0, error=None)

    def failed(self, name: str, error: BaseException) -> None:
        with self._db.write():
            job = self.get(name)
            failures = job.failures + 1 if job else 1
            message = f"{type(error).__name__}: {error}"
            self._set(name, failed_at=self._clock(), failures=failures, error=message)

    def forget(self, name: str) -> None:
        self._db.execute("DELETE FROM jobs WHERE name = ?", (name,))

    def _set(self, name: str, **columns: object) -> None:
        updates = ", ".join(f"{column} = excluded.{column}" for column in columns)
        self._db.execute(
            f"INSERT INTO jobs (name, {', '.join(columns)}) VALUES (?{', ?' * len(columns)}) "
            f"ON CONFLICT (name) DO UPDATE SET {updates}",
            (name, *columns.values()),
        )
