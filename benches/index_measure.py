"""Measures one index on one data set. Each call is meant to have a process to itself."""

import ctypes
import gc
import itertools
import math
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import psutil

import hardwon
from benches import datasets
from benches.contenders import THOROUGH, Contender, K, Search
from hardwon.engine.contract import Vectors

RECALLS = (0.95, 0.99)
MODES = {
    "batch, 1 thread": (True, 1),
    "batch, 2 threads": (True, 2),
    "one at a time, 1 thread": (False, 1),
    "one at a time, 2 threads": (False, 2),
}
SMALL_SIZES = (100, 300, 1_000, 3_000, 10_000)
QUERIES = 1_000
BUILD_THREADS = 2
MAX_EFFORT = 2_600
SLOWEST_SWEPT = 300  # queries a second
TIMINGS = 5
SECONDS_A_TIMING = 0.08
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}
Clock = Callable[[], float]


@dataclass(frozen=True)
class Point:
    effort: int
    recall: float
    speed: float


@dataclass(frozen=True)
class Measurement:
    dataset: str
    variant: str
    instructions: str
    build_seconds: float
    bytes_a_vector: float
    default_recall: float
    curve: list[Point]
    speeds: dict[str, dict[str, float]]
    """Queries a second by recall, then mode. A recall that was not reached is absent."""


@dataclass(frozen=True)
class SmallMeasurement:
    size: int
    mode: str
    numpy: float
    default: float
    exact: float
    default_recall: float


def measure(name: str, variant: str, clock_name: str) -> Measurement:
    clock, contender = CLOCKS[clock_name], THOROUGH[variant]()
    dataset = datasets.load(name)
    queries = dataset.queries[:QUERIES]
    before, start = _resident_bytes(), clock()
    contender.build(dataset.base, dataset.metric, BUILD_THREADS)
    build_seconds = clock() - start

    def probe(effort: int, tuning: float) -> Point:
        search, start = contender.searcher(effort, tuning, 1), clock()
        found = search(queries)
        speed = len(queries) / (clock() - start)
        return Point(effort, dataset.recall(contender.rows(found)), speed)

    default_recall = probe(contender.default_effort, contender.tunings[0]).recall
    bytes_a_vector = (_resident_bytes() - before) / len(dataset.base)
    curves = {
        tuning: _sweep(partial(probe, tuning=tuning), contender.least_effort)
        for tuning in contender.tunings
    }
    # Processor time says nothing about how two threads scale.
    modes = [mode for mode, (_, threads) in MODES.items() if clock_name == "wall" or threads == 1]
    cells = {}
    for recall in RECALLS:
        brackets = {tuning: _bracket(curve, recall) for tuning, curve in curves.items()}
        if reached := [tuning for tuning in brackets if brackets[tuning]]:
            tuning = max(reached, key=lambda each: _speed_at(brackets[each], recall))
            cells |= {(recall, mode): (tuning, brackets[tuning]) for mode in modes}
    timed = partial(_timed, contender, dataset.queries[: 2 * QUERIES], clock)
    # The cells take turns, so that a slow second of the machine cannot decide any one of them.
    rounds = [
        {
            (recall, mode): _speed_at([timed(timing, mode, tuning, p) for p in bracket], recall)
            for (recall, mode), (tuning, bracket) in cells.items()
        }
        for timing in range(TIMINGS)
    ]
    speeds: dict[str, dict[str, float]] = {}
    for recall, mode in cells:
        median = statistics.median(each[recall, mode] for each in rounds)
        speeds.setdefault(str(recall), {})[mode] = median
    points = sorted(itertools.chain(*curves.values()), key=lambda point: -point.recall)
    frontier = [p for at, p in enumerate(points) if all(q.speed < p.speed for q in points[:at])]
    facts = (contender.instructions(), build_seconds, bytes_a_vector, default_recall)
    return Measurement(name, variant, *facts, frontier, speeds)


def measure_small(clock_name: str) -> list[SmallMeasurement]:
    """Small WordNet indexes beside a matrix product and a partial sort, on one thread."""
    clock, wordnet = CLOCKS[clock_name], datasets.load("wordnet")
    queries, results = wordnet.queries[:QUERIES], []
    for size in SMALL_SIZES:
        base = wordnet.base[:size].copy()
        index = hardwon.Index(ndim=base.shape[1], metric="cos")
        index.add(None, base)
        small = replace(wordnet, base=base, truth=datasets.nearest(base, queries, "cos", K))
        recall = small.recall(index.search(queries, K).keys)
        searches: list[Search] = [
            partial(_numpy_search, base),
            partial(index.search, count=K, threads=1),
            partial(index.search, count=K, threads=1, exact=True),
        ]
        for mode, calls in (("batch", [queries]), ("one at a time", list(queries))):
            numpy, default, exact = (
                statistics.median(
                    _rate(search, calls, QUERIES // len(calls), clock) for _ in range(TIMINGS)
                )
                for search in searches
            )
            results.append(SmallMeasurement(size, mode, numpy, default, exact, recall))
    return results


def _numpy_search(base: Vectors, queries: Vectors) -> Any:
    if queries.ndim == 1:
        scores = base @ queries
        top = scores.argpartition(-K)[-K:]
        return top[scores[top].argsort()[::-1]]
    scores = queries @ base.T
    top = scores.argpartition(-K, axis=1)[:, -K:]
    return np.take_along_axis(top, np.take_along_axis(scores, top, 1).argsort(1)[:, ::-1], 1)


def _resident_bytes() -> int:
    gc.collect()
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # Freed scratch space is not the index's size.
    return int(psutil.Process().memory_info().rss)


def _sweep(probe: Callable[[int], Point], least: int) -> list[Point]:
    """Doubles the effort up to the top recall, then closes in on each recall to within 20%."""
    points = [probe(least)]
    while points[-1].recall < max(RECALLS):
        if 2 * points[-1].effort > MAX_EFFORT or points[-1].speed < SLOWEST_SWEPT:
            break
        points.append(probe(2 * points[-1].effort))
    for recall in RECALLS:
        while len(pair := _bracket(points, recall)) == 2:
            low, high = pair[0].effort, pair[1].effort
            if high <= max(low + 1, 1.22 * low):
                break
            points.append(probe(max(low + 1, round(math.sqrt(low * high)))))
            points.sort(key=lambda point: point.effort)
    return points


def _bracket(points: list[Point], recall: float) -> list[Point]:
    """The points on either side of a recall; one if the least effort passes it, none if none do."""
    for position, point in enumerate(points):
        if point.recall >= recall:
            return points[max(0, position - 1) : position + 1]
    return []


def _speed_at(bracket: list[Point], recall: float) -> float:
    recalls, speeds = [point.recall for point in bracket], [point.speed for point in bracket]
    return math.exp(np.interp(recall, recalls, np.log(speeds)))


def _timed(
    contender: Contender,
    queries: Vectors,
    clock: Clock,
    timing: int,
    mode: str,
    tuning: float,
    point: Point,
) -> Point:
    """The point with its speed in one mode. Each timing starts at other queries."""
    batch, threads = MODES[mode]
    callers = 1 if batch else threads
    size = int(np.clip(point.speed * SECONDS_A_TIMING, 100, QUERIES)) if batch else 1
    together = threading.Barrier(callers)

    def call(caller: int) -> float:
        share = np.roll(queries, (timing * callers + caller) * len(queries) // 7, axis=0)
        batches = [share[start : start + size] for start in range(0, len(share) - size + 1, size)]
        calls = batches if batch else contender.singles(share)
        search = contender.searcher(point.effort, tuning, threads if batch else 1)
        search(calls[-1][:8] if batch else calls[-1])  # Starts thread pools and scratch space.
        together.wait()
        return _rate(search, calls, size, clock)

    with ThreadPoolExecutor(callers) as pool:
        return replace(point, speed=sum(pool.map(call, range(callers))))


def _rate(search: Search, calls: list[Vectors], queries_a_call: int, clock: Clock) -> float:
    step = max(1, 50 // queries_a_call)
    rounds = itertools.cycle([calls[start : start + step] for start in range(0, len(calls), step)])
    made, start = 0, clock()
    while (elapsed := clock() - start) < SECONDS_A_TIMING:
        current = next(rounds)
        for queries in current:
            search(queries)
        made += len(current)
    return made * queries_a_call / elapsed
