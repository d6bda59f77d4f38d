"""A worker for `hardwon swarm run swarm.toml`, which tells it its name and its store."""

import hardwon
from hardwon.swarm import Task


def count_words(task: Task) -> int:
    return len(task.payload.split())


with hardwon.open() as mem:
    mem.swarm.work(count_words)
