"""Any sequence of calls leaves the index equal to a plain list of keys and vectors."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import hardwon

KEYS = st.integers(0, 25) | st.just(2**64 - 1)
# Few distinct values, so that copies and ties are common.
VECTORS = st.tuples(*[st.integers(-2, 2)] * 3).filter(any)


@pytest.mark.parametrize(
    "metric, multi", [("cos", False), ("ip", False), ("l2sq", False), ("l2sq", True)]
)
def test_index_agrees_with_a_scan(engine, scan, metric, multi):
    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.index, self.rows = hardwon.Index(ndim=3, metric=metric, multi=multi), []

        @rule(rows=st.dictionaries(KEYS, VECTORS, max_size=12))
        def add(self, rows):
            self.index.add(list(rows), list(rows.values()))
            self.rows = [row for row in self.rows if multi or row[0] not in rows] + [*rows.items()]

        @rule(keys=st.lists(KEYS, max_size=8), compact=st.booleans())
        def remove(self, keys, compact):
            kept = [row for row in self.rows if row[0] not in keys]
            assert self.index.remove(keys, compact=compact) == len(self.rows) - len(kept)
            self.rows = kept

        @rule(old=KEYS, new=KEYS)
        def rename(self, old, new):
            held = dict(self.rows)
            if not multi and old != new and old in held and new in held:
                with pytest.raises(hardwon.Error):
                    self.index.rename(old, new)
            else:
                assert self.index.rename(old, new) == (old in held)
                self.rows = [(new if key == old else key, vector) for key, vector in self.rows]

        @rule()
        def reopen(self):
            self.index = hardwon.Index.restore(self.index.save())

        @rule(query=VECTORS, k=st.integers(1, 8), allow=st.none() | st.sets(KEYS))
        def search(self, query, k, allow):
            rows = [row for row in self.rows if allow is None or row[0] in allow]
            found = self.index.search(np.array(query, np.float32), k, allow=allow)
            assert len(found) == min(k, len(rows))
            if rows:
                distances = scan(query, [vector for _, vector in rows], metric)[0]
                np.testing.assert_allclose(found.distances, np.sort(distances)[:k], atol=1e-5)
                if metric != "cos" and not multi:
                    expected = sorted(zip(distances, dict(rows), strict=True))[:k]
                    assert found.keys.tolist() == [key for _, key in expected]

        @invariant()
        def holds_the_rows(self):
            held = zip(self.index, map(tuple, self.index.vectors.tolist()), strict=True)
            assert sorted(held) == sorted(self.rows)

    run_state_machine_as_test(Machine, settings=settings(max_examples=20, stateful_step_count=25))
