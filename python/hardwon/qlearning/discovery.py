"""Turns a state and action that keeps paying off into a pattern in the bank."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from hardwon.errors import Error
from hardwon.outcomes import natural_id
from hardwon.qlearning.store import Cell, Cells, Store, unpack
from hardwon.values import from_json

CATEGORY = "q-learning"
LEAST_VISITS = 10
PAYS_FROM = 0.8
STOPS_PAYING_BELOW = 0.4

_WORD = re.compile(r"[^\W\d_]{2}")


class PatternBank(Protocol):
    def add_many(self, patterns: Iterable[Mapping[str, Any]], /) -> object: ...

    def delete(self, id: str, /) -> object: ...


class Discoverer:
    """A discovery is noted with the update, and embedded for the bank after the commit."""

    def __init__(self, store: Store, bank: Callable[[], PatternBank]) -> None:
        self._store = store
        self._bank = bank
        self._has_news = False

    @staticmethod
    def watches(state: str) -> bool:
        """Recall is by meaning, so a state with no words, such as a grid cell, is never found."""
        return _WORD.search(state) is not None

    def review(self, state: str, cells: Cells) -> None:
        """Call inside the write that changed the state."""
        if self._note(state, cells):
            self._has_news = True
            self._store.db.after_commit(self._publish_or_warn)

    def review_all(self) -> None:
        with self._store.db.write():
            for state, actions, cells in self._store.packed_states():
                self._note(state, unpack(actions, cells))
        self.publish()

    def publish(self) -> None:
        # Processes that publish at the same moment arrive at the same patterns.
        ids = {
            pair: natural_id(CATEGORY, self._store.name, *pair) for pair in self._store.waiting()
        }
        if not ids:
            return
        self._bank().add_many(
            {
                "id": id,
                "task": _text(state),
                "strategy": _text(action),
                "category": CATEGORY,
                "success_score": self._store.cells(state).get(action, Cell()).payoff,
            }
            for (state, action), id in ids.items()
        )
        with self._store.db.write():
            for (state, action), id in ids.items():
                self._store.save_discovery(state, action, id)

    def _note(self, state: str, cells: Cells) -> bool:
        """Add and withdraw this state's discoveries, and say whether there is a new one."""
        if all(cell.visits < LEAST_VISITS for cell in cells.values()):
            return False
        known = {action: id for _, action, id in self._store.discoveries(state)}
        for action, pattern_id in known.items():
            if cells.get(action, Cell()).payoff < STOPS_PAYING_BELOW:
                self._store.delete_discovery(state, action)
                if pattern_id:
                    self._bank().delete(pattern_id)
        action, best = max(cells.items(), key=lambda item: item[1].estimate)
        pays = best.visits >= LEAST_VISITS and best.payoff >= PAYS_FROM and best.estimate > 0
        if pays and action not in known:
            self._store.save_discovery(state, action, None)
        return pays and action not in known

    def _publish_or_warn(self) -> None:
        # A commit may bring many discoveries, and the first call takes them all.
        has_news, self._has_news = self._has_news, False
        try:
            if has_news:
                self.publish()
        except Error as error:
            # The update is stored. Raising would invite the caller to make it twice.
            warnings.warn(
                f"a discovery of {self._store.name!r} is waiting to reach the bank: {error}. "
                "`hardwon doctor --fix` tries again.",
                RuntimeWarning,
                stacklevel=2,
            )


def _text(key: str) -> str:
    value = from_json(key)
    return value if isinstance(value, str) and value.strip() else key
