"""The benchmark of all operations loses nothing else to one that goes wrong, and hides nothing."""

import subprocess
import sys
from pathlib import Path

import pytest

from benches.timed import supervising
from benches.timed.running import Run
from benches.timed.tables import markdown

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

FAULTS = """
import os, runpy, sys, time
from pathlib import Path
from hardwon.qlearning import QLearner

def hang(*_):
    os.utime(Path(sys.argv[2], "journal.jsonl"), (0, 0))  # As if it had hung for long.
    time.sleep(600)

QLearner.visits, QLearner.history, QLearner.stats = None, lambda _: os._exit(7), hang
runpy.run_module("benches.timed.running", run_name="__main__")
"""
RUN = Run("python", 100, ["qlearner", "feedback"], ["python"], "cpu", 0, False)


def test_a_run_goes_on_past_an_error_a_crash_and_a_hang(monkeypatch):
    def faulty(command, **options):
        command[1:3] = "-c", FAULTS
        return start(command, cwd=Path(__file__).parents[1], **options)

    start = subprocess.Popen
    monkeypatch.setattr(supervising.subprocess, "Popen", faulty)
    supervisor = supervising.Supervisor([RUN], 600, patience=300)
    supervisor.run(1)
    errors = {each.operation: each.error for each in supervisor.results if each.error}
    assert "TypeError" in errors.pop("q.visits")
    assert errors == {
        "q.history": "its process ended with status 7",
        "q.stats": "stopped after 300 s",
    }
    timed = {each.operation for each in supervisor.results if each.seconds is not None}
    assert {"q.update_many", "q.discover", "feedback.status"} <= timed
    assert supervisor.unfinished == []


def test_what_there_was_no_time_for_is_listed():
    supervisor = supervising.Supervisor([RUN], 0, patience=300)
    supervisor.run(1)
    text = markdown(supervisor.results, supervisor.unfinished, "", complete=False)
    assert "| python 100 | the rest of feedback | the time for the whole" in text
