"""Fits what was recalled into a model's prompt."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from hardwon.values import check_count

_PIECE = re.compile(r"[A-Za-z]{1,4}|\n|\S")
_SHORTEST_CUT = 40


class Section(NamedTuple):
    heading: str
    items: Sequence[str]


def estimate_tokens(text: str) -> int:
    """Errs high on prose and code, since the model's tokenizer is not known."""
    return len(_PIECE.findall(text)) + (len(text.encode()) - len(text)) // 2


def render(
    sections: Sequence[Section], max_tokens: int, count_tokens: Callable[[str], int] | None = None
) -> str:
    """Lists under headings. They take turns, best item first, so that each gets some room."""
    budget, count = check_count(max_tokens, "max_tokens"), count_tokens or estimate_tokens
    kept: list[list[str]] = [[] for _ in sections]

    def text() -> str:
        return "\n\n".join(
            "\n- ".join([section.heading, *items])
            for section, items in zip(sections, kept, strict=True)
            if items
        )

    def cost(items: list[str], item: str) -> int:
        items.append(item)
        tokens = count(text())
        items.pop()
        return tokens

    def cut(items: list[str], item: str) -> str | None:
        lengths = range(_SHORTEST_CUT, len(item))
        fitting = bisect_right(lengths, budget, key=lambda n: cost(items, f"{item[:n]}..."))
        return f"{item[: lengths[fitting - 1]]}..." if fitting else None

    for turn in zip_longest(*(section.items for section in sections)):
        for items, item in zip(kept, turn, strict=True):
            if item is None:
                continue
            # On one line, stored text cannot pass itself off as a heading or another item.
            line = " ".join(item.split())
            if cost(items, line) <= budget:
                items.append(line)
            elif not items and (start := cut(items, line)):
                items.append(start)
    return text()
