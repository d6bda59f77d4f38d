import json
import os
import sys

import psutil
import pytest

import hardwon

DOWN = "Error 111 connecting to localhost:6379. Connection refused."
NEEDS_SERVICE = f"import os, sys; sys.exit(0 if os.path.exists('up') else {DOWN!r})"
IS_UP = [sys.executable, "-S", "-c", "open('up')"]
PYTEST = [sys.executable, "-m", "pytest", "-q"]
SUITE = f"""
    import os, pytest

    @pytest.fixture(autouse=True)
    def log(request):
        with open("ran", "a") as file:
            print(request.node.name, file=file)

    def test_plain():
        assert "HARDWON_HEAL" not in os.environ

    class TestCache:
        @pytest.mark.parametrize("key", ["a.b::c", "--help; rm x"])
        def test_get(self, key):
            if not os.path.exists("up"):
                raise ConnectionError({DOWN!r})

    def test_last():
        assert not os.path.exists("bug")
"""
CACHE_TESTS = ["test_get[a.b::c]", "test_get[--help; rm x]"]


def test_a_command_that_passes_is_left_alone(project, words):
    project.step("start")
    report = project.heal(project.python(f"print({DOWN!r})"))
    assert (report.outcome, report.exit_code, project.lines("steps")) == ("passed", 0, [])
    assert (project.output.decode().strip(), words.seen) == (DOWN, [])


def test_with_no_playbook_it_diagnoses_and_passes_on_the_exit_code(project):
    report = project.heal(project.python(f"print({DOWN!r}); raise SystemExit(7)"))
    assert (report.outcome, report.exit_code, report.reruns) == ("diagnosed", 7, [])
    assert report.diagnoses[0].label == "cache (redis)"
    missing = project.heal(["no-such-program-here"])
    assert (missing.exit_code, missing.diagnoses[0].kind) == (127, "dependency")
    assert project.mem.recovery.history() == [report, missing]


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n", "1"]], ids=["plain", "xdist"])
def test_only_the_failed_tests_are_rerun(project, options):
    project.write("test_app.py", SUITE)
    project.step("start", check=IS_UP)
    report = project.heal([*PYTEST, *options, "test_app.py", "--junitxml=mine.xml"])
    assert (report.outcome, report.exit_code, report.reruns) == ("recovered", 0, [2])
    assert project.lines("ran") == ["test_plain", *CACHE_TESTS, "test_last", *CACHE_TESTS]
    assert "test_plain" in (project.folder / "mine.xml").read_text()
    (run,) = project.mem.feedback.runs()
    assert (run.total, run.passed, run.flaky) == (4, 4, 0)


def test_a_real_failure_stays_one_even_if_the_outage_had_hidden_it(project):
    project.write("test_app.py", SUITE)
    project.write("bug", "")
    project.step("start", check=IS_UP)
    report = project.heal([*PYTEST, "-x"])
    assert (report.outcome, report.exit_code) == ("failed", 1)
    assert report.failed_tests == ["test_app::test_last"]
    assert report.attempts[0].worked


def test_a_failure_that_only_quotes_an_outage_is_not_treated(project):
    project.write("test_app.py", f"def test_text():\n    text = {DOWN!r}\n    assert text == 'ok'")
    project.step("start")
    assert (project.heal(PYTEST).outcome, project.lines("steps")) == ("failed", [])


def test_a_syntax_error_stays_a_failure_and_past_fixes_are_shown(project):
    project.step("start")
    project.mem.bank.add("SyntaxError: '(' was never closed", "Close the bracket")
    project.mem.bank.add("Deploy the site", "Use the staging bucket")
    report = project.heal(project.python("print("))
    assert (report.outcome, report.reruns, project.lines("steps")) == ("failed", [], [])
    assert report.past_fixes == ["Close the bracket"]


def test_a_missing_dependency_that_stops_collection(project):
    project.write("test_a.py", "import lacking\ndef test_a(): pass")
    project.write("test_b.py", "def test_b(): pass")
    project.step("install", "open('lacking.py', 'w')", on="dependency")
    report = project.heal(PYTEST)
    assert (report.outcome, report.reruns, report.failed_tests) == ("recovered", [2], [])


def test_the_fix_that_worked_is_tried_first_next_time(engine, project):
    project.step("fails", "raise SystemExit('no')", attempts=2)
    project.step("useless", "pass")
    project.step("works")
    first = project.heal(project.python(NEEDS_SERVICE))
    assert project.lines("steps") == ["fails", "fails", "useless", "works"]
    assert [attempt.worked for attempt in first.attempts] == [False, False, True]
    assert "exited with 1: no" in first.attempts[0].error
    (project.folder / "up").unlink()
    assert project.heal(project.python(NEEDS_SERVICE)).outcome == "recovered"
    assert project.lines("steps")[4:] == ["works"]
    (pattern,) = project.mem.bank.list("recovery")
    assert ("works" in pattern.strategy, pattern.successes) == (True, 2)


def test_a_recovery_is_retried_until_it_is_verified(project):
    project.step("slow", "len(open('steps').readlines()) == 3 and open('up', 'w')", verify=IS_UP)
    assert project.heal(project.python(NEEDS_SERVICE)).attempts[0].tries == 3


def test_a_check_that_passes_runs_no_recovery_and_allows_one_rerun(project):
    project.step("start", check=project.python("pass"))
    report = project.heal(project.python(NEEDS_SERVICE))
    assert (report.outcome, len(report.reruns), project.lines("steps")) == ("unrecovered", 1, [])


def test_a_step_that_hangs_is_ended(project):
    project.step("hangs", "import time; time.sleep(600)", timeout=0.3, attempts=1)
    report = project.heal(project.python(NEEDS_SERVICE))
    assert "more than 0.3 s" in report.attempts[0].error
    assert not [
        p for p in psutil.Process().children() if "time.sleep(600)" in " ".join(p.cmdline())
    ]


def test_match_narrows_a_step_or_defines_a_failure(project):
    project.step("other", match="port 7000")
    project.step("licence", on=[], match=r"licen[sc]e server")
    source = f"import os, sys; os.path.exists('up') or sys.exit('no license server\\n{DOWN}')"
    assert project.heal(project.python(source)).outcome == "recovered"
    assert project.lines("steps") == ["licence"]


RUNNER = f"""
    import os, sys
    from xml.sax.saxutils import quoteattr
    names = sys.argv[1:] or ["plain", open("name").read()]
    print(*names, sep="|", file=open("ran", "a"))
    down = [name != "plain" and not os.path.exists("up") for name in names]
    with open("report.xml", "w") as report:
        report.write("<testsuite>")
        for name, failed in zip(names, down):
            failure = '<failure message="{DOWN}"/>' if failed else ""
            report.write(f"<testcase name={{quoteattr(name)}}>{{failure}}</testcase>")
        report.write("</testsuite>")
    sys.exit(any(down))
"""


@pytest.mark.parametrize(
    ("name", "template", "reruns"),
    [
        ("cache_get", "{name}", ["cache_get"]),
        ("cache_get", "typo_{name}", ["typo_cache_get", "plain|cache_get"]),
        ("--version", "{name}", ["plain|--version"]),
        ("a; b $(c)", "{name}", ["plain|a; b $(c)"]),
    ],
    ids=["by name", "filter misses", "option", "shell syntax"],
)
def test_another_runner_is_given_only_plain_names(project, name, template, reruns):
    project.write("runner.py", RUNNER)
    project.write("name", name)
    project.step("start")
    runner = [sys.executable, "runner.py"]
    rerun = {"rerun": [*runner, "{tests}"], "test": template, "reaches_every_test": True}
    project.table("[tests]", junit="*.xml", **rerun)
    assert project.heal(runner).outcome == "recovered"
    assert project.lines("ran")[1:] == reruns


@pytest.mark.parametrize(("bug", "outcome"), [(True, "failed"), (False, "recovered")])
def test_a_runner_that_stopped_at_its_first_failure_is_run_whole_in_the_end(project, bug, outcome):
    project.write("test_app.py", SUITE)
    if bug:
        project.write("bug", "")
    project.step("start")
    runner = [*PYTEST, "-x", "--junitxml=report.xml"]
    rerun = [*runner, "-k", "{tests}"]
    project.table("[tests]", junit="report.xml", rerun=rerun, test="test_get")
    assert project.heal(runner).outcome == outcome
    assert project.lines("ran")[-1] == "test_last"


def test_a_test_that_the_outage_made_skip_is_rerun(project):
    project.write("test_a.py", "import pytest\ndef test_x(): pytest.importorskip('lacking').nope")
    project.write("test_b.py", "def test_b(): import lacking\ndef test_c(): pass")
    project.step("install", "open('lacking.py', 'w')", on="dependency")
    report = project.heal(PYTEST)
    assert (report.outcome, report.failed_tests) == ("failed", ["test_a::test_x"])


@pytest.mark.parametrize(
    "script",
    ["sys.exit(max(run('BUG'), run('OUTAGE')))", "sys.exit(run('OUTAGE') or run('BUG'))"],
    ids=["goes on", "stops"],
)
def test_a_pass_in_one_pytest_does_not_excuse_a_failure_in_another(project, script):
    suite = f"""
        import os
        def test_a(): assert "BUG" not in os.environ
        def test_b():
            if "OUTAGE" in os.environ and not os.path.exists("up"): raise OSError({DOWN!r})
    """
    project.write("test_app.py", suite)
    project.step("start")
    run = f"def run(name): return subprocess.call({PYTEST!r}, env=os.environ | {{name: '1'}})"
    sessions = project.python(f"import os, subprocess, sys\n{run}\n{script}")
    report = project.heal([*sessions, "pytest"])
    assert (report.outcome, report.exit_code, project.lines("steps")) == ("failed", 1, ["start"])


def test_a_report_left_by_an_earlier_run_is_not_believed(project):
    project.write("old.xml", '<testsuite><testcase name="old"><failure/></testcase></testsuite>')
    report = project.heal(project.python(NEEDS_SERVICE), junit="old.xml")
    assert (report.failed_tests, "wrote no report" in report.warnings[0]) == ([], True)


def test_stored_text_is_never_run(project):
    project.mem.bank.add(f"Recover from a cache (redis) failure: {DOWN}", "touch up", "recovery")
    report = project.heal(project.python(NEEDS_SERVICE))
    assert (report.outcome, report.past_fixes) == ("diagnosed", ["touch up"])
    assert not (project.folder / "up").exists()


def test_secrets_do_not_reach_the_store(project, path):
    line = "could not connect to redis://app:hunter2secret@cache:6379"
    suite = f"""
        import os
        def test_a():
            if not os.path.exists("up"): raise OSError({line!r})
        def test_b(): raise OSError("password=hunter2secret")
    """
    project.write("test_app.py", suite)
    project.step("start")
    project.heal([*PYTEST, "-o", "password=hunter2secret"])
    assert len(project.mem.bank) == 1
    project.mem.close()
    assert b"hunter2secret" not in path.read_bytes()


def test_a_model_that_cannot_load_does_not_change_the_verdict(project, monkeypatch):
    def fail(self, texts):
        raise hardwon.errors.EmbedderError("offline")

    monkeypatch.setattr(type(project.mem._context.load_embedder()), "__call__", fail)
    project.step("start")
    report = project.heal(project.python(NEEDS_SERVICE))
    assert (report.exit_code, "offline" in report.warnings[0]) == (0, True)


def test_the_end_of_a_huge_output_is_read(project):
    source = f"import sys; print(('x' * 999 + '\\n') * 12000 + {DOWN!r}); sys.exit(1)"
    assert project.heal(project.python(source)).outcome == "diagnosed"
    assert len(project.output) > 12_000_000


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"recover": "docker start redis"}, "write a list"),
        ({"on": "reddis"}, "reddis"),
        ({"on": []}, "`on` or `match`"),
        ({"match": "("}, "regular expression"),
        ({"verfy": ["true"]}, "verfy"),
        ({"recover": []}, "recover"),
    ],
)
def test_a_faulty_playbook_is_refused_before_anything_runs(project, fields, message):
    project.step("start", **fields)
    with pytest.raises(hardwon.Error, match=message):
        project.heal(project.python("open('ran', 'w')"))
    assert not (project.folder / "ran").exists()


def test_the_command_line(project, cli, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.step("start", "raise SystemExit(1)", attempts=1)
    command = project.python(f"print({DOWN!r}); raise SystemExit(3)")
    done = cli("heal", "--no-playbook", "--", *command)
    assert (done.exit_code, done.stdout) == (3, DOWN + os.linesep)
    assert "cache (redis) failure" in done.stderr
    done = cli("heal", "--json", "--", *command)
    assert (done.exit_code, json.loads(done.stdout)["outcome"]) == (3, "unrecovered")
    project.write("failed.log", DOWN)
    assert cli("heal", "--log", "failed.log").exit_code == 1
    assert cli("heal", "--log", "failed.log", "--no-playbook").exit_code == 0
    assert cli("heal", "--history").output.count("cache (redis)") == 4
    assert cli("heal").exit_code == 2
    project.write("failed.log", "")
    assert "is empty" in cli("heal", "--log", "failed.log").stderr


def test_the_verdict_says_why_nothing_was_mended(project, cli, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("failed.log", DOWN)
    assert "there is no ./heal.toml" in cli("heal", "--log", "failed.log").stderr
    project.step("start postgres", on="postgres")
    assert "no step of a playbook" in cli("heal", "--log", "failed.log").stderr
    project.step("start redis", check=project.python("pass"))
    assert "nothing to mend now" in cli("heal", "--log", "failed.log").stderr


def test_a_log_is_treated_without_a_rerun(project):
    project.step("start", check=IS_UP)
    project.write("failed.log", DOWN)
    report = project.mem.recovery.treat_log(
        project.folder / "failed.log", project.folder / "heal.toml"
    )
    assert (report.outcome, project.lines("steps"), len(project.mem.bank)) == (
        "recovered",
        ["start"],
        1,
    )


def test_a_step_that_nothing_verified_is_not_stored_as_a_fix(project):
    project.step("useless", "pass")
    project.write("failed.log", DOWN)
    folder = project.folder
    (attempt,) = project.mem.recovery.treat_log(
        folder / "failed.log", folder / "heal.toml"
    ).attempts
    assert (attempt.worked, len(project.mem.bank)) == (None, 0)
