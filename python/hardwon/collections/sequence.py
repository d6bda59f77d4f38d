"""Records that were written one after another, like the turns of a conversation.

An answer often shares no words with a question about it, while the turn before it does.
"""

import numpy as np

from hardwon.collections.replica import Replica
from hardwon.collections.tables import as_keys
from hardwon.engine.contract import Keys, Mask

REACH = 2
_CREDIT = 0.6
# Other collections, and records that a filter excludes, take the keys in between.
_KEYS_APART = 32
_SAMPLE = 128
# How much of the gap between two random records two adjacent ones must close. Noise is 0.02.
_LEAST_COHERENCE = 0.15


def neighbours(replica: Replica, records: Keys, allow: Mask | None) -> tuple[Keys, ...]:
    """Each record within `REACH` of one of `records`: its key, which one, and how many steps."""
    offsets = np.arange(1, _KEYS_APART + 1) * np.array([[-1], [1]])
    near = as_keys(np.maximum(records.astype(np.int64)[:, None, None] + offsets, 0))
    held = replica.holds(near.ravel(), allow).reshape(near.shape)
    steps = held.cumsum(axis=2)
    reached = held & (steps <= REACH)
    return near[reached], as_keys(reached.nonzero()[0]), as_keys(steps[reached])


def default_credit(replica: Replica) -> float:
    """The share of its lead that a record lends the next. 0 unless the order carries meaning."""
    traits = replica.text_traits
    if traits.is_sequence is None:
        traits.is_sequence = len(replica) > _SAMPLE and _coherence(replica) > _LEAST_COHERENCE
    return _CREDIT if traits.is_sequence else 0.0


def _coherence(replica: Replica) -> float:
    keys, random = np.sort(replica.record_keys()), np.random.default_rng(0)
    at = random.choice(len(keys) - 1, _SAMPLE, replace=False)
    first, following = (replica.stored_vectors(keys[at + step]) for step in (0, 1))
    adjacent = float(np.square(first - following, dtype=np.float64).sum())
    unrelated = float(np.square(first - np.roll(following, 1, axis=0), dtype=np.float64).sum())
    return 1 - adjacent / unrelated if unrelated else 0.0
