"""Any mix of writes, filters, rollbacks and reopening agrees with a plain scan of a dict."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import hardwon
from tests.conftest import Clock

some_ids = st.lists(st.integers(0, 30).map(str), min_size=1, max_size=8, unique=True)
tags = st.integers(0, 3)
seeds = st.integers(0, 20)


class Store(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.clock, self.model = tempfile.TemporaryDirectory(), Clock(), {}
        self.writer, self.reader = self.open(), self.open()

    def open(self):
        return hardwon.open(Path(self.folder.name, "memory.db"), clock=self.clock)

    def teardown(self):
        self.writer.close()
        self.reader.close()
        self.folder.cleanup()

    @property
    def points(self):
        return self.writer.collection("points", "l2sq")

    @rule(ids=some_ids, seed=seeds, tag=tags, ttl=st.sampled_from([None, None, 5]))
    def put(self, ids, seed, tag, ttl):
        vectors = np.random.default_rng(seed).standard_normal((len(ids), 8)).astype("f4")
        self.points.put(ids, [f"w{tag}"] * len(ids), vectors, [{"t": tag}] * len(ids), ttl=ttl)
        for id, vector in zip(ids, vectors, strict=True):
            self.model[id] = {"vector": vector, "t": tag, "word": tag, "mortal": bool(ttl)}

    @rule(seed=seeds, tag=tags)
    def put_enough_for_a_graph(self, seed, tag):
        self.put([str(number) for number in range(20, 1300)], seed, tag, None)

    @rule(ids=some_ids, tag=tags)
    def update(self, ids, tag):
        ids = [id for id in ids if id in self.model]
        self.points.update(ids, [{"t": tag}] * len(ids))
        for id in ids:
            self.model[id]["t"] = tag

    @rule(ids=some_ids)
    def delete(self, ids):
        assert self.points.delete(ids) == sum(bool(self.model.pop(id, None)) for id in ids)

    @rule(tag=tags)
    def delete_by_filter(self, tag):
        self.points.delete(where={"t": tag})
        self.model = {id: row for id, row in self.model.items() if row["t"] != tag}

    @rule(ids=some_ids)
    def roll_back(self, ids):
        with suppress(ZeroDivisionError), self.writer.transaction():
            self.points.put(ids, vectors=np.ones((len(ids), 8)), metadata=[{"t": 0}] * len(ids))
            assert self.points.search(np.ones(8), 1, {"t": 0})[0].score == 0
            _ = 1 / 0

    @rule()
    def let_time_pass(self):
        self.clock.advance(6)
        self.model = {id: row for id, row in self.model.items() if not row["mortal"]}

    @rule()
    def reopen(self):
        self.writer.close()
        self.writer = self.open()

    @rule()
    def optimize(self):
        self.points.optimize()

    @invariant()
    def agrees(self):
        query, tag = np.full(8, 0.1, "f4"), len(self.model) % 4
        for points in (self.points, self.reader.collection("points")):
            assert len(points) == len(self.model)
            for where, least in ((None, 0), ({"t": {"$gte": tag}}, tag)):
                scores = {
                    id: -((row["vector"] - query) ** 2).sum()
                    for id, row in self.model.items()
                    if row["t"] >= least
                }
                hits = points.search(query, 5, where)
                best = pytest.approx(sorted(scores.values())[:-6:-1], rel=1e-4)
                assert [hit.score for hit in hits] == best
                assert [scores[hit.id] for hit in hits] == best
            found = {hit.id for hit in points.search(f"w{tag}", 2000)}
            assert found == {id for id, row in self.model.items() if row["word"] == tag}


def test_a_collection_agrees_with_a_scan(engine):
    run_state_machine_as_test(Store, settings=settings(max_examples=12, stateful_step_count=15))
