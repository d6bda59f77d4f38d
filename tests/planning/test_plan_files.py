import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from hardwon.planning import read_problem

EXAMPLE = Path(__file__).parents[2] / "examples" / "plan.toml"
posix_shell = pytest.mark.skipif(sys.platform == "win32", reason="the commands are for sh")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "plan.toml"


@posix_shell
def test_the_example_from_the_command_line(cli, file, engine):
    def run(*arguments):
        return json.loads(cli("plan", *arguments, "--json").stdout)

    file.write_bytes(b"\xef\xbb\xbf" + EXAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    plan = run("find", file)
    assert plan["steps"] == ["fetch-from-cache", "build", "write-tests", "write-tests", "publish"]
    assert not (file.parent / "build").exists()
    assert cli("plan", "check", file, plan["id"]).exit_code == 0
    assert cli("plan", "check", file, plan["id"], "--state", '{"tests.coverage": 0}').exit_code == 1
    done = run("run", file, "--id", "first")
    assert (done["status"], done["replans"]) == ("succeeded", 1)
    assert (file.parent / "build" / "published").exists()
    assert "the cache is down" in cli("plan", "show", "first").output
    assert [each["id"] for each in run("runs")] == ["first"]
    assert "0.610" in cli("plan", "actions").output
    assert plan["id"] in cli("plan", "list").output
    assert run("feedback", plan["id"], "Success")["pattern_id"]
    assert "no unfinished run" in cli("plan", "resume", file).output


@posix_shell
def test_resume_after_the_observer_broke(cli, file):
    file.write_text("""
        observe = "test ! -e broken && echo {}"
        goal = { b = true }
        [[actions]]
        name = "a"
        sets = { a = "$(touch never)" }
        command = "echo a >> log; touch broken"
        [[actions]]
        name = "b"
        requires = { a = { not = false } }
        sets = { b = true }
        command = 'echo "$HARDWON_STATE" >> log'
    """)
    assert cli("plan", "run", file).exit_code == 1
    (file.parent / "broken").unlink()
    assert cli("plan", "resume", file).exit_code == 0
    assert (file.parent / "log").read_text() == 'a\n{"a":"$(touch never)"}\n'


def test_no_plan_is_a_failure_with_its_cause(cli, file):
    file.write_text("goal = { a = 1 }\nactions = {}")
    for verb in ("find", "run"):
        result = cli("plan", verb, file)
        assert (result.exit_code, "a = 1 is out of reach" in result.output) == (1, True)


@pytest.mark.parametrize(
    "text, message",
    [
        ("goal = ", "not TOML"),
        ("actions = {}", "missing required field `goal`"),
        ("goal = {a = 1}\n[actions.x]\nset = {a = 1}", "action 'x'.*unknown field `set`"),
        ("goal = {a = 1}\n[[actions]]\nsets = {a = 1}", "needs a name"),
    ],
)
def test_mistakes_in_a_file(file, text, message):
    file.write_text(text)
    with pytest.raises(ValueError, match=message):
        read_problem(file)


@posix_shell
def test_a_run_that_is_terminated_takes_its_command_along(file, path):
    step = 'sets.done = true\ncommand = "echo $$ > new && mv new pid && exec sleep 600"'
    file.write_text(f"goal.done = true\n[actions.slow]\n{step}")
    pid = file.parent / "pid"
    command = [sys.executable, "-m", "hardwon", "plan", "run", file, "--db", path]
    with subprocess.Popen(command) as run:
        while not pid.exists() and run.poll() is None:
            time.sleep(0.05)
        child = psutil.Process(int(pid.read_text()))
        run.terminate()
    orphaned = child.is_running() and child.status() != psutil.STATUS_ZOMBIE
    if orphaned:
        child.kill()
    assert (run.returncode, orphaned) == (143, False)
