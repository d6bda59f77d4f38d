"""Test and build runs that recover from failures of their environment."""

from hardwon.recovery.records import Attempt, Diagnosis, Report
from hardwon.recovery.recovery import Recovery

__all__ = ["Attempt", "Diagnosis", "Recovery", "Report"]
