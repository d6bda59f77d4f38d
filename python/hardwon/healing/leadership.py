"""One loop at a time acts on a swarm."""

import os

from hardwon.parts import Context
from hardwon.processes import identify, is_local
from hardwon.values import new_id

JOB = "healing"


class Leadership:
    def __init__(self, context: Context) -> None:
        self._db = context.db
        self._jobs = context.jobs
        self._clock = context.clock
        self._holders: dict[int, str] = {}

    def claim(self, seconds: float) -> bool:
        """Take the lease or renew it."""
        pid = os.getpid()
        if pid not in self._holders:
            self._holders[pid] = f"{new_id()} {pid} {identify(pid)}"
        with self._db.write():
            if (other := self._other_holder()) and _has_exited(other):
                self._jobs.release(JOB, other)
            return self._jobs.acquire(JOB, seconds, self._holders[pid]) is not None

    def release(self) -> None:
        if holder := self._holders.pop(os.getpid(), None):
            self._jobs.release(JOB, holder)

    def kept(self) -> bool:
        """Whether no one else has had the lease since this loop last claimed it."""
        job = self._jobs.get(JOB)
        return bool(job and job.holder and job.holder == self._holders.get(os.getpid()))

    def held_elsewhere(self) -> bool:
        other = self._other_holder()
        return other is not None and not _has_exited(other)

    def held(self) -> bool:
        holder = self._holder()
        return holder is not None and not _has_exited(holder)

    def _holder(self) -> str | None:
        job = self._jobs.get(JOB)
        return job.holder if job and (job.lease_until or 0) > self._clock() else None

    def _other_holder(self) -> str | None:
        holder = self._holder()
        return None if holder == self._holders.get(os.getpid()) else holder


def _has_exited(holder: str) -> bool:
    """A leader on this host that was killed need not be waited for."""
    _, pid, process = holder.split(" ", 2)
    return is_local(process) and identify(int(pid)) != process
