import shutil
import subprocess
from pathlib import Path

import pytest

from hardwon.recovery.playbook import read_playbook

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "github"
WORKFLOWS = sorted([*EXAMPLES.glob("*.yml"), *ROOT.glob(".github/workflows/*.yml")])


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_the_workflows_pass_actionlint(path):
    done = subprocess.run(["actionlint", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_playbook_answers_what_it_says():
    playbook, _ = read_playbook(EXAMPLES / "heal.toml")
    lines = ["connect ECONNREFUSED 127.0.0.1:6379", "error: the lockfile needs to be updated"]
    answering = [
        step.name
        for found in playbook.diagnose(lines)
        for step in playbook.steps
        if step.answers(found, lines)
    ]
    assert answering == ["refresh the lock file", "start redis"]
