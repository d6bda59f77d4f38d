"""What the feedback loop reports."""

from typing import Literal

import msgspec


class TestRun(msgspec.Struct, frozen=True):
    __test__ = False  # Or pytest would try to collect it wherever it is imported.

    id: str
    at: float
    total: int
    passed: int
    failed: int
    errors: int
    skipped: int
    flaky: int
    """How many of those that passed needed a retry."""
    duration: float
    revision: str | None
    source: str | None
    duplicate: bool = False
    """This report had been given before, and was not counted again."""


class TestResult(msgspec.Struct, frozen=True):
    __test__ = False

    test: str
    run_id: str
    at: float
    revision: str | None
    status: str
    retried: bool
    time: float
    message: str | None


class FlakyTest(msgspec.Struct, frozen=True):
    test: str
    runs: int
    failures: int
    flips: int
    reason: str
    message: str | None
    """That of its latest failure."""


class CoverageSession(msgspec.Struct, frozen=True):
    """Rates are fractions of lines. The counts are None where no report was given."""

    id: str
    at: float
    scope: str
    technique: str | None
    rate: float
    before: float | None
    lines_covered: int | None = None
    lines_total: int | None = None
    branches_covered: int | None = None
    branches_total: int | None = None
    files: int | None = None
    source: str | None = None
    duplicate: bool = False

    @property
    def gain(self) -> float | None:
        return None if self.before is None else self.rate - self.before


class Technique(msgspec.Struct, frozen=True):
    name: str
    sessions: int
    raised: int
    """How many of its sessions raised coverage."""
    mean_gain: float
    total_gain: float


class Trend(msgspec.Struct, frozen=True):
    direction: Literal["rising", "falling", "steady"]
    slope: float
    """The change from one report to the next, by least squares."""
    points: list[tuple[float, float]]
    """Time and value, oldest first."""


class Trends(msgspec.Struct, frozen=True):
    pass_rate: Trend
    duration: Trend
    coverage: Trend
