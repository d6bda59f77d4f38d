"""Finds patterns by the words of their strategies, which are not embedded."""

from collections.abc import Iterable, Sequence

from hardwon.bank.tables import PatternTable
from hardwon.db import Database
from hardwon.db.fulltext import FullText, phrases

_INDEX_NUMBER = 0  # Those of collections count from 1.
_MOST_WORDS = 8
_ENTERED_AT_ONCE = 1000


class Mentions:
    """A keyword index under each pattern's `words_key`. An imported one has none at first."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._patterns = PatternTable(db)
        self._words = FullText(db, _INDEX_NUMBER)

    def enter(self, strategies: Sequence[str]) -> range:
        """Call inside a write, and store the keys that it gives."""
        first = self._patterns.last_words_key() + 1
        keys = range(first, first + len(strategies))
        if keys:
            if first == 1:
                self._words.create()
            self._words.add([*zip(keys, strategies, strict=True)])
        return keys

    def erase(self, ids: Iterable[str]) -> None:
        """Call inside a write, before the strategies change or go."""
        if entered := self._patterns.words_keys(ids):
            self._words.remove(entered, self._patterns.last_words_key())

    def catch_up(self) -> int:
        """Call inside a write: enter some patterns that have no key, and say how many."""
        waiting = self._patterns.without_words_key(_ENTERED_AT_ONCE)
        for id, key in zip(waiting, self.enter([*waiting.values()]), strict=True):
            self._patterns.update(id, words_key=key)
        return len(waiting)

    def catch_up_fully(self) -> None:
        while True:
            with self._db.write():
                if not self.catch_up():
                    return
            self._db.give_way()

    def agrees(self) -> bool:
        """Call inside a read: whether the index has just the keys that the patterns have."""
        return self._patterns.all_words_keys() == (
            self._words.all_keys() if self._words.exists() else []
        )

    def clear(self) -> None:
        """Leaves every pattern to `catch_up`."""
        with self._db.write():
            self._patterns.clear_words_keys()
            if self._words.exists():
                self._words.drop()

    def find(self, text: str, k: int) -> list[str]:
        """Call inside a read. The latest active patterns whose strategy holds all the words."""
        words = phrases(text)
        if not 0 < len(words) <= _MOST_WORDS:
            return []
        found: list[str] = []
        reach = k if self._patterns.last_words_key() else 0
        while reach:
            keys = self._words.holding_all(words, reach)
            found = self._patterns.active_under(keys)
            # Retired patterns keep their words, and must not crowd out the rest.
            reach = 8 * reach if len(found) < k and len(keys) == reach else 0
        patterns = [word.replace(" ", "%") for word in words]
        return [*found, *self._patterns.mentioning_without_key(patterns, k)][:k]
