"""Checks the columns of a batch, and turns its states and actions into small integers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set, Sized
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hardwon.engine.qtable import Steps
from hardwon.errors import InputError, InputTypeError
from hardwon.qlearning.keys import key_of
from hardwon.qlearning.steps import MAX_REWARD

if TYPE_CHECKING:
    from hardwon.engine.qtable import Codes, Flags, Floats


class Codebook(NamedTuple):
    """Codes run from 0 to below `size`, perhaps with gaps."""

    size: int
    key: Callable[[int], str]


class Batch(NamedTuple):
    steps: Steps
    states: Codebook
    actions: Codebook
    has_next_actions: bool


def read_batch(
    states: Any, actions: Any, rewards: Any, next_states: Any, next_actions: Any, terminal: Any
) -> Batch | None:
    """None if the batch is empty."""
    count = len(rewards := _column(rewards, "rewards"))
    states, actions = _column(states, "states", count), _column(actions, "actions", count)
    if not count:
        return None
    ends = np.zeros(count, np.bool_) if terminal is None else _flags(terminal, count)
    if next_states is None:
        next_states, ends = states, np.ones(count, np.bool_)
    next_states = _column(next_states, "next_states", count)
    if not _is_integers(next_states):
        ends = ends | np.fromiter((state is None for state in next_states), np.bool_, count)
    state_codes, next_codes, state_book = _encode(states, next_states, ends, "state")
    following = actions if next_actions is None else _column(next_actions, "next_actions", count)
    action_codes, next_action_codes, action_book = _encode(actions, following, ends, "action")
    codes = (state_codes, action_codes, _rewards(rewards), next_codes, next_action_codes, ends)
    return Batch(Steps(*codes, action_book.size), state_book, action_book, next_actions is not None)


def _column(values: Any, name: str, count: int | None = None) -> Any:
    if hasattr(values, "__array__"):
        values = np.asarray(values)
    scalar = isinstance(values, np.ndarray) and values.ndim == 0
    if scalar or isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Sized):
        raise InputTypeError(f"{name} must be a list or an array, not {type(values).__name__}")
    if count not in (None, len(values)):
        raise InputError(f"{name} has {len(values):,} items, but rewards has {count:,}")
    return values


def _flat(values: Any, name: str, kinds: str, what: str) -> Any:
    try:
        array = np.asarray(values)
    except ValueError:
        array = None
    if array is None or array.ndim != 1 or array.dtype.kind not in kinds:
        raise InputTypeError(f"{name} must be a flat list or array of {what}")
    return array


def _flags(terminal: Any, count: int) -> Flags:
    flags = _flat(_column(terminal, "terminal", count), "terminal", "biuf", "booleans")
    return np.ascontiguousarray(flags, np.bool_)


def _rewards(values: Any) -> Floats:
    rewards = np.ascontiguousarray(_flat(values, "rewards", "iuf", "numbers"), np.float64)
    if not -MAX_REWARD <= rewards.min() <= rewards.max() <= MAX_REWARD:
        row = int(np.argmin(np.abs(rewards) <= MAX_REWARD))
        raise InputError(f"rewards[{row}] is {rewards[row]}; it must lie within ±{MAX_REWARD:g}")
    return rewards


def _is_integers(values: Any) -> bool:
    return (
        isinstance(values, np.ndarray)
        and values.ndim == 1
        and values.dtype.kind in "iu"
        and (np.can_cast(values.dtype, np.int64) or values.max() < 2**63)
    )


def _encode(now: Any, after: Any, ends: Flags, what: str) -> tuple[Codes, Codes, Codebook]:
    """Codes for both columns, from one book. Where an episode ends, `after` may hold anything."""
    if _is_integers(now) and _is_integers(after):
        return _encode_integers(now, after, ends)
    now, after = (c.tolist() if isinstance(c, np.ndarray) else list(c) for c in (now, after))
    for row in np.flatnonzero(ends).tolist():
        after[row] = now[row]
    items = now + after
    # Only these types are equal exactly when their keys are: True == 1, for one.
    are_own_keys = set(map(type, items)) <= {str, int}
    if not are_own_keys:
        items = [key_of(item, f"each {what}") for item in items]
    code_of = {item: code for code, item in enumerate(dict.fromkeys(items))}
    keys = [key_of(item, f"each {what}") for item in code_of] if are_own_keys else list(code_of)
    codes = np.fromiter(map(code_of.__getitem__, items), np.int64, len(items))
    return codes[: len(now)], codes[len(now) :], Codebook(len(keys), keys.__getitem__)


def _encode_integers(now: Any, after: Any, ends: Flags) -> tuple[Codes, Codes, Codebook]:
    same = after is now
    now = np.ascontiguousarray(now, np.int64)
    after = now if same else np.ascontiguousarray(after, np.int64)
    limit = 2 * len(now) + 4096
    size = _size(now) if same else max(_size(now), _size(after))
    if size > limit:
        after = np.where(ends, now, after)
        size = max(_size(now), _size(after))
    if size <= limit:
        return now, after, Codebook(size, str)
    distinct, codes = np.unique(np.concatenate([now, after]), return_inverse=True)
    keys = list(map(str, distinct.tolist()))
    return codes[: len(now)], codes[len(now) :], Codebook(len(keys), keys.__getitem__)


def _size(codes: Codes) -> int:
    """One more than the largest. Read as unsigned, a negative number is larger than any."""
    return int(codes.view(np.uint64).max()) + 1
