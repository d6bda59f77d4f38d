"""How did the work turn out? Test and coverage results, credited to the advice behind them."""

from hardwon.feedback.junit import Case
from hardwon.feedback.loop import Feedback
from hardwon.feedback.results import (
    CoverageSession,
    FlakyTest,
    Technique,
    TestResult,
    TestRun,
    Trend,
    Trends,
)

__all__ = [
    "Case",
    "CoverageSession",
    "Feedback",
    "FlakyTest",
    "Technique",
    "TestResult",
    "TestRun",
    "Trend",
    "Trends",
]
