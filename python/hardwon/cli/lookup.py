"""What the commands on collections share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from hardwon.cli.console import JSON
from hardwon.errors import NotFoundError

if TYPE_CHECKING:
    from hardwon.collections import Collection
    from hardwon.memory import Memory

where_option = click.option(
    "--where", type=JSON, help='A filter on metadata, such as \'{"user": "a"}\'.'
)


def existing_collection(memory: Memory, name: str) -> Collection:
    """A mistyped name must not look like a collection with no matches."""
    names = list(memory.collections)
    if name not in names:
        raise NotFoundError(
            f"there is no collection {name!r}; this store has {', '.join(names) or 'none'}"
        )
    return memory.collection(name)
