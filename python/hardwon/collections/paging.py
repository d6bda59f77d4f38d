"""A page of the records that pass a filter, in order of id."""

import math

from hardwon.collections.replica import Replica
from hardwon.collections.tables import Tables, as_keys
from hardwon.engine.contract import Mask

_ROWS_PER_READ = 512


def page(tables: Tables, replica: Replica, allow: Mask | None, after: str, limit: int) -> list[int]:
    """The keys. Sorting every match for each page would make reading all pages quadratic."""
    matches = len(replica) if allow is None else replica.count_allowed(allow)
    keys: list[int] = []
    # Walking the ids is given up once it would cost more than the sort.
    if limit * len(replica) < matches * matches:
        for _ in range(math.ceil(matches / _ROWS_PER_READ)):
            rows = tables.page(replica.spec, after, _ROWS_PER_READ, -math.inf)
            walked = as_keys([key for _, key in rows])
            keys += walked[replica.holds(walked, allow)].tolist()
            if len(keys) >= limit or len(rows) < _ROWS_PER_READ:
                return keys[:limit]
            after = rows[-1][0]
    return keys + tables.first_by_id(replica.record_keys(allow), after, limit - len(keys))
