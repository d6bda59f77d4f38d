"""Finds flaky tests and trends, and tells one project's coverage reports from another's."""

import heapq
import math
import statistics
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, groupby, pairwise

from hardwon.feedback.results import FlakyTest, TestResult, Trend

DEFAULT_SCOPE = "default"

_MANY_FLIPS = 4
_SKETCH_SIZE = 32


def flaky_tests(results: Iterable[TestResult]) -> list[FlakyTest]:
    """`results` are ordered by test, and then oldest first. The least steady tests come first."""
    found = []
    for test, group in groupby(results, lambda result: result.test):
        history = list(group)
        flips = sum(_passed(a) != _passed(b) for a, b in pairwise(history))
        if reason := _why_flaky(history, flips):
            bad = [result for result in history if result.retried or not _passed(result)]
            found.append(FlakyTest(test, len(history), len(bad), flips, reason, bad[-1].message))
    return sorted(found, key=lambda test: (-test.flips, -test.failures))


def _passed(result: TestResult) -> bool:
    return result.status == "passed"


def _why_flaky(history: Sequence[TestResult], flips: int) -> str | None:
    """A test that broke, stayed broken and was mended is not flaky."""
    if any(result.retried for result in history):
        return "passed on a retry"
    verdicts = {(result.revision, _passed(result)) for result in history if result.revision}
    if len(verdicts) > len({revision for revision, _ in verdicts}):
        return "passed and failed at one revision"
    if flips >= _MANY_FLIPS:
        return "keeps changing"
    for before, middle, after in zip(history, history[1:], history[2:], strict=False):
        # Where revisions are known, a change of the code explains a single odd result.
        if _passed(before) == _passed(after) != _passed(middle) and not middle.revision:
            return "changed for one run"
    return None


def trend(points: list[tuple[float, float]]) -> Trend:
    """It has a direction only if the slope stands out from the scatter around it."""
    values = [value for _, value in points]
    if len(set(values)) < 2:
        return Trend("steady", 0.0, points)
    steps = range(len(values))
    slope, intercept = statistics.linear_regression(steps, values)
    scatter = sum((value - intercept - slope * step) ** 2 for step, value in enumerate(values))
    spread = len(values) * statistics.pvariance(steps)
    if abs(slope) <= 2 * math.sqrt(scatter / max(len(values) - 2, 1) / spread):
        return Trend("steady", slope, points)
    return Trend("rising" if slope > 0 else "falling", slope, points)


def sketch_of(paths: Iterable[str]) -> list[int]:
    """The smallest hashes of the file names. Tools differ on folders, so those are left out."""
    names = {path.replace("\\", "/").rpartition("/")[2] for path in paths}
    return heapq.nsmallest(_SKETCH_SIZE, {zlib.crc32(name.encode()) for name in names})


def scope_of(sketch: Sequence[int], known: Mapping[str, Sequence[int]]) -> str:
    """The first known scope that shares half of its files with this report, or a new one."""
    for scope, other in known.items():
        # The smallest hashes of the union are a fair sample of it.
        sample = set(sorted({*sketch, *other})[:_SKETCH_SIZE])
        ours, theirs = sample.intersection(sketch), sample.intersection(other)
        if 2 * len(ours & theirs) >= max(len(ours), len(theirs)):
            return scope
    names = (f"project-{number}" if number > 1 else DEFAULT_SCOPE for number in count(1))
    return next(name for name in names if name not in known)
