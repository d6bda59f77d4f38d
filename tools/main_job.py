"""Checks the installed package: `python main_job.py native|python`.

One process stores what worked, and another recalls it by meaning.
"""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

STORE = """
import hardwon
with hardwon.open("memory.db") as mem:
    mem.bank.add("Implement JWT authentication", "Use short-lived tokens and rotate refresh tokens")
    mem.bank.add("Speed up a slow SQL query", "Add a covering index")
"""
RECALL = """
import hardwon
with hardwon.open("memory.db") as mem:
    print(hardwon.engine(), mem.bank.recall("secure user login").matches[0].pattern.task)
"""


def check(engine: str) -> None:
    with tempfile.TemporaryDirectory() as folder:

        def output(*command: str | Path) -> str:
            return subprocess.check_output(command, cwd=folder, text=True).strip()

        output(sys.executable, "-I", "-c", STORE)
        recalled = output(sys.executable, "-I", "-c", RECALL)
        status = output(Path(sysconfig.get_path("scripts"), "hardwon"), "status", "--db=memory.db")
    if recalled != f"{engine} Implement JWT authentication" or engine not in status:
        raise SystemExit(f"expected the {engine} engine and the JWT pattern:\n{recalled}\n{status}")


if __name__ == "__main__":
    check(sys.argv[1])
