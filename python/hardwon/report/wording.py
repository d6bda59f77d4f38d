"""How stored values read on the page."""

import re
from datetime import UTC, datetime

from hardwon.privacy import mask_secrets

ABSENT = "\N{EN DASH}"
_LAST_TIME = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
# Controls, lone surrogates, and the marks that reverse the text that follows them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def shown(text: str, limit: int = 300) -> str:
    """One short line. Secrets are masked first, since half of one would not be recognised."""
    line = _UNPRINTABLE.sub("\ufffd", " ".join(mask_secrets(text).split()))
    return line if len(line) <= limit else f"{line[: limit - 1]}\N{HORIZONTAL ELLIPSIS}"


def moment(at: float) -> datetime:
    """Imported rows can carry any number as their time."""
    return datetime.fromtimestamp(min(max(at, 0), _LAST_TIME), UTC)


def when(at: float | None) -> str:
    return ABSENT if at is None else f"{moment(at):%Y-%m-%d %H:%M:%S}"


def percent(share: float | None, decimals: int = 0) -> str:
    return ABSENT if share is None else f"{share:.{decimals}%}"


def number(value: float | None) -> str:
    if value is None:
        return ABSENT
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"
