"""Keyword search by BM25."""

import math

import numpy as np

from hardwon.collections import function_words
from hardwon.collections.nearest import Scores
from hardwon.collections.replica import Replica
from hardwon.collections.tables import Tables, as_keys
from hardwon.db.fulltext import MOST_TERM_WEIGHT, phrases
from hardwon.engine.contract import Keys, Mask

_MOST_PHRASES = 256
# A word in more texts than this says little and costs much.
_COMMON_SHARE = 0.005
_COMMON_AT_LEAST = 400
# Words that are taken back fill the page, and must not outweigh the others.
_LEFT_OUT_WEIGHT = 0.1
_SCORED_FIRST_PER_HIT = 8


class Keywords:
    """The records that hold a query's words. Finding them is cheap; scoring one costs a read.

    Common words and function words are left out, unless the others match fewer than `at_least`
    records. A word's rarity is judged among the allowed records, so that one user's texts do not
    weigh another's.
    """

    def __init__(
        self, tables: Tables, replica: Replica, text: str, allow: Mask | None, at_least: int = 0
    ) -> None:
        self._fulltext = tables.fulltext(replica.spec)
        self._replica = replica
        self._allow = allow
        self._size = replica.spec.texts
        self._population = len(replica.index) if allow is None else replica.count_allowed(allow)
        self._terms: list[tuple[str, Keys, int, float]] = []
        """Each phrase, its allowed records, how many texts hold it in all, and its rarity."""
        wanted = sorted(phrases(text), key=len, reverse=True)[:_MOST_PHRASES] if self._size else []
        common = replica.text_traits.common_phrases
        common_from = max(_COMMON_AT_LEAST, int(self._size * _COMMON_SHARE))
        left_out = function_words.among(wanted, text) | common.intersection(wanted)
        for phrase in wanted:
            if phrase not in left_out and not self._look_up(phrase, common_from):
                common.add(phrase)
                left_out.add(phrase)
        self._gather()
        if len(self.keys) < at_least:
            for phrase in sorted(left_out):
                self._look_up(phrase, self._size + 1, _LEFT_OUT_WEIGHT)
            self._gather()

    def likeliest(self, count: int, at_least: int) -> Keys:
        """Up to `count` records that hold the rarest words, or more to settle a tie for the top."""
        if len(self.keys) <= count:
            return self.keys
        cut = np.partition(self._rarities, -count - 1)[-count - 1]
        above: Keys = self.keys[self._rarities > cut]
        return above if len(above) >= at_least else self.keys[self._rarities >= cut]

    def strengths(self, records: Keys) -> Scores:
        """BM25 for sorted records, as a share of what an ordinary text with every word scores."""
        return self._scaled(self._bm25(records))

    def contenders(self, k: int) -> tuple[Keys, Scores]:
        """Sorted records that surely include the k best, with their strengths."""
        if len(self.keys) <= _SCORED_FIRST_PER_HIT * k * 4:
            return self.keys, self.strengths(self.keys)
        scores, scored = np.zeros(len(self.keys)), np.zeros(len(self.keys), bool)
        scored[np.argsort(-self._rarities)[: _SCORED_FIRST_PER_HIT * k]] = True
        scores[scored] = self._bm25(self.keys[scored])
        hopeful = ~scored & (self._rarities * MOST_TERM_WEIGHT >= np.partition(scores, -k)[-k])
        scores[hopeful] = self._bm25(self.keys[hopeful])
        return self.keys[scored | hopeful], self._scaled(scores[scored | hopeful])

    def _bm25(self, records: Keys) -> Scores:
        scores = np.zeros(len(records))
        for phrase, keys, holders, rarity in self._terms if len(records) else ():
            at = records.searchsorted(keys)
            at = at[records.take(at, mode="clip") == keys]
            if len(at):
                weights = self._fulltext.term_weights(phrase, records[at], holders, self._size)
                scores[at] += np.multiply(weights, rarity)
        return scores

    def _scaled(self, scores: Scores) -> Scores:
        ideal = sum(rarity for *_, rarity in self._terms)
        return scores / max(ideal, scores.max(initial=1e-9))

    def _look_up(self, phrase: str, too_many: int, weight: float = 1) -> bool:
        found = as_keys(self._fulltext.keys(phrase, too_many))
        if len(found) == too_many:
            return False
        # The keyword index also holds staged, expired and replaced rows.
        keys = found[self._replica.holds(found, self._allow)]
        rarity = math.log((self._population + 1) / (max(1, len(keys)) + 0.5))
        self._terms.append((phrase, keys, len(found), max(rarity, 1e-3) * weight))
        return True

    def _gather(self) -> None:
        postings = [as_keys([]), *(keys for _, keys, _, _ in self._terms)]
        keys, positions = np.unique(np.concatenate(postings), return_inverse=True)
        self.keys: Keys = keys
        rarities = np.repeat([term[3] for term in self._terms], [len(p) for p in postings[1:]] or 0)
        self._rarities = np.bincount(positions, rarities)
