"""Tells texts that say the same from texts that only look alike, which embeddings cannot."""

import re
from collections.abc import Callable
from functools import cache, cached_property, lru_cache

import numpy as np

from hardwon.engine.contract import Vectors

PARAPHRASE = 0.88
SYNONYM = 0.55

_NEGATION = re.compile(
    r"\b(?:no|not|never|none|nothing|nobody|neither|nor|without|cannot|avoid\w*|unable|except"
    r"|(?:do|does|did|is|are|was|were|has|have|had|ca|wo|should|would|could|must)n['\u2019]?t"
    r"|nicht|kein\w*|nie|ohne|pas|jamais|sans|nunca|sin|não|sem|non|не|нет)\b"
    r"|[不没沒无無别勿未]|ない|ません|!="
)
_NUMBER = re.compile(
    r"[-+]?\d+(?:[.,]\d+)*|\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|[mb]illion"
    r"|once|twice|half|double|triple|first|second|third|fourth|fifth)\b|[一二三四五六七八九十百千万两]"
)
_OPPOSITES = (
    "on off, up down, before after, above below, over under, more less, more fewer, min max, "
    "minimum maximum, true false, first last, start stop, open close, add remove, allow deny, "
    "allow block, accept reject, enable disable, increase decrease, increase reduce, raise lower, "
    "include exclude, import export, upgrade downgrade, upload download, encode decode, "
    "encrypt decrypt, ascending descending, high low, higher lower, keep drop, keep delete, "
    "pass fail, read write, login logout, left right, sync async, public private, < >, <= >="
)
_NEGATING_PREFIXES = ("un", "dis", "de", "non", "non-", "in", "im", "no-")
_FILLERS = frozenset(
    {"a", "an", "the", "please", "just", "then", "always", "do", "should", "must"}
    | {"use", "using", "with", "via", "by", "it", "its"}
)


@lru_cache(2**14)
def _stem(word: str) -> str:
    return re.sub(r"(?<=[a-z]{3})(?:ing|ed|es|e|s)$", "", word) if word.isalpha() else word


_OPPOSED = {
    (_stem(one), _stem(other))
    for pair in _OPPOSITES.split(", ")
    for one, other in (pair.split(), pair.split()[::-1])
}


class Reading:
    def __init__(self, text: str) -> None:
        text = text.casefold()
        self._affirmed, negations = _NEGATION.subn(" ", text)
        self.negations_and_numbers = negations, _NUMBER.findall(text)
        self.words = {_stem(word): word for word in _words(text)}
        """Each stem in order of first use, with a word that has it."""

    @cached_property
    def gist(self) -> list[str]:
        """The stems, without negations and numbers. Only strategies are asked for it."""
        return [_stem(word) for word in _words(_NUMBER.sub(" ", self._affirmed))]


def _words(text: str) -> list[str]:
    stripped = (word.strip(".,;:!?\"'`()") for word in text.split())
    return [word for word in stripped if word and word not in _FILLERS]


def _opposite_words(one: Reading, other: Reading) -> set[str]:
    ours, theirs = one.words.keys() - other.words, other.words.keys() - one.words
    pairs = [pair for pair in _OPPOSED if pair[0] in ours and pair[1] in theirs]
    for these, those in ((ours, theirs), (theirs, ours)):
        pairs += [
            (word, word.replace(prefix, "", 1))
            for word in these
            if (bare := word.lstrip("-")).startswith(_NEGATING_PREFIXES)
            for prefix in _NEGATING_PREFIXES
            if bare.startswith(prefix) and word.replace(prefix, "", 1) in those
        ]
    return {word for pair in pairs for word in pair}


class Wording:
    """Remembers what it has read and embedded, for the length of one cycle."""

    def __init__(self, embed: Callable[[str], Vectors]) -> None:
        self._read = cache(Reading)
        self._embed = cache(embed)

    def at_odds(self, one: str, other: str) -> bool:
        """Whether a negation, a number or a pair of opposites sets two texts apart."""
        ours, theirs = self._read(one), self._read(other)
        differ = ours.negations_and_numbers != theirs.negations_and_numbers
        return differ or bool(_opposite_words(ours, theirs))

    def contradict(self, one: str, other: str) -> bool:
        """Whether two texts are at odds, and otherwise the same."""
        ours, theirs = self._read(one), self._read(other)
        if one == other or len(set(ours.gist) ^ set(theirs.gist)) > 4:
            return False
        differing = (set(ours.gist) ^ set(theirs.gist)) - _opposite_words(ours, theirs)
        return not differing and bool(ours.gist) and self.at_odds(one, other)

    def agree(self, one: str, other: str) -> bool:
        """Whether two strategies are one. In doubt they are not."""
        if one == other:
            return True
        ours, theirs = self._read(one), self._read(other)
        shared = [stem for stem in ours.words if stem in theirs.words]
        if 2 * len(shared) < max(len(ours.words), len(theirs.words), 1):
            return False
        if shared != [stem for stem in theirs.words if stem in ours.words]:
            return False
        rest = [
            [word for stem, word in reading.words.items() if stem not in opposite.words]
            for reading, opposite in ((ours, theirs), (theirs, ours))
        ]
        if self.at_odds(one, other):
            return False
        if not any(rest):
            return ours.gist == theirs.gist
        # One that says more is not a duplicate, and a name in code has no synonyms.
        return (
            all(rest)
            and all(word.isalpha() for word in rest[0] + rest[1])
            and self._cosine(" ".join(rest[0]), " ".join(rest[1])) >= SYNONYM
            and self._cosine(one, other) >= PARAPHRASE
        )

    def _cosine(self, one: str, other: str) -> float:
        return cosine(self._embed(one), self._embed(other))


def cosine(one: Vectors, other: Vectors) -> float:
    return float(one @ other / np.sqrt((one @ one) * (other @ other)))
