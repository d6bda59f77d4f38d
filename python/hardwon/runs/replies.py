"""Reads a language model's replies, which may be wrapped in prose, cut short or plain wrong."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from hardwon.privacy import scrub
from hardwon.runs.records import Lesson, Verdict

MOST_LESSONS = 3
LESSON_CHARS = 2000
_READ_CHARS = 100_000
_MOST_STARTS = 100

_VERDICTS = {
    **dict.fromkeys(("success", "succeeded", "true", "yes", "pass"), True),
    **dict.fromkeys(("failure", "failed", "fail", "false", "no"), False),
}
_BARE_VERDICT = re.compile(r"^\W{0,9}(?:(?:verdict|status)\W{1,9})?(\w+)\W{0,9}$", re.I | re.M)
_KINDS = {"advice": 1.0, "pitfall": 0.0}


def verdict(reply: str) -> Verdict | None:
    """None unless the reply gives one verdict and no other."""
    found = [
        Verdict(_VERDICTS[word], _text(value.get("reason")))
        for value in _json_values(reply)
        if isinstance(value, dict)
        and (word := str(value.get("success", value.get("verdict"))).lower()) in _VERDICTS
    ] or [
        Verdict(_VERDICTS[word], "")
        for word in _BARE_VERDICT.findall(_answer(reply).lower())
        if word in _VERDICTS
    ]
    return found[-1] if len({each.success for each in found}) == 1 else None


def lessons(reply: str, any_worked: bool, any_failed: bool) -> list[Lesson] | None:
    """Nothing is advice unless some attempt worked; among mixed ones, a lesson must say."""
    found: dict[str, Lesson] = {}
    for value in _json_values(reply):
        listed = value.get("lessons", [value]) if isinstance(value, dict) else value
        # A bare list of strings is more likely a quotation than an answer.
        named = isinstance(value, dict) and "lessons" in value
        for item in listed if isinstance(listed, list) else []:
            fields = item if isinstance(item, dict) else {"lesson": item if named else None}
            text = _text(fields.get("lesson") or fields.get("content"))
            reward = _KINDS.get(str(fields.get("kind")).lower(), None if any_failed else 1.0)
            reward = reward if any_worked else 0.0
            if reward is not None and re.search(r"\w", text):
                found.setdefault(text, Lesson(text, reward))
    return list(found.values())[:MOST_LESSONS] or None


def _answer(reply: str) -> str:
    return reply.rpartition("</think>")[2][:_READ_CHARS]


def _json_values(reply: str) -> Iterator[Any]:
    text, decoder, end = _answer(reply), json.JSONDecoder(strict=False), 0
    for start in islice(re.finditer(r"[{\[]", text), _MOST_STARTS):
        if start.start() >= end:
            try:
                value, end = decoder.raw_decode(text, start.start())
            except (ValueError, RecursionError):
                continue
            yield value


def _text(value: object) -> str:
    if not isinstance(value, str):
        return ""
    return scrub(value.encode(errors="replace").decode()).strip()[:LESSON_CHARS]
