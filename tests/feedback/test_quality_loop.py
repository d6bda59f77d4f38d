import json

import pytest

import hardwon
from hardwon.feedback import Case, store

STATUS = {"p": "passed", "f": "failed", "s": "skipped"}
CHILD = {"p": "", "f": "<failure/>", "s": "<skipped/>"}


@pytest.fixture
def junit(tmp_path):
    def write(letters, name="junit.xml"):
        cases = (f"<testcase name='t{n}'>{CHILD[x]}</testcase>" for n, x in enumerate(letters))
        (file := tmp_path / name).write_text(f"<testsuite name='s'>{''.join(cases)}</testsuite>")
        return file

    return write


@pytest.fixture
def lcov(tmp_path):
    def write(covered, source="a.py"):
        lines = "".join(f"DA:{line},{int(line <= covered)}\n" for line in range(1, 11))
        (file := tmp_path / "lcov.info").write_text(f"SF:{source}\n{lines}end_of_record\n")
        return file

    return write


def record(mem, letters, revisions=None):
    for letter, revision in zip(letters, revisions or [None] * len(letters), strict=True):
        mem.feedback.record_tests([Case("t", STATUS[letter])], revision=revision)


def advise(mem):
    pattern = mem.bank.add("fix the login test", "wait for the redirect")
    ids = {
        "recall_id": mem.bank.recall("fix the login test").id,
        "decision_id": mem.router.route("fix the login test", ["a"]).id,
    }
    return pattern, ids


def test_a_report_counts_once_even_after_a_restart(mem, path, junit, clock):
    assert mem.feedback.last_failed_run_at() is None
    run = mem.feedback.junit(junit("ppfs"))
    assert (run.total, run.passed, run.failed, run.errors, run.skipped) == (4, 2, 1, 0, 1)
    with hardwon.open(path) as other:
        assert other.feedback.junit(junit("ppfs", "copy.xml")).duplicate
        assert other.feedback.runs() == [run]
        assert other.feedback.last_failed_run_at() == clock.now
    assert not mem.feedback.junit(junit("ppfs"), id="build 2").duplicate


def test_a_folder_is_one_run_and_one_bad_file_stops_it(mem, junit, tmp_path):
    files = [junit("pp", "a.xml"), junit("f", "b.xml")]
    assert mem.feedback.junit(tmp_path).total == 3
    assert mem.feedback.junit(files[::-1]).duplicate
    (tmp_path / "c.xml").write_text("<testsuite>")
    with pytest.raises(ValueError, match=r"c\.xml"):
        mem.feedback.junit(tmp_path)
    assert len(mem.feedback.runs()) == 1


@pytest.mark.parametrize(("letters", "reward"), [("pps", 1), ("ppf", 0), ("ss", None)])
def test_a_run_credits_the_recall_and_the_decision_behind_it(mem, junit, letters, reward):
    pattern, ids = advise(mem)
    for _ in range(2):
        mem.feedback.junit(junit(letters), **ids)
    credited = mem.bank.get(pattern.id)
    assert (credited.successes, credited.failures) == (reward == 1, reward == 0)
    assert mem.router.decision(ids["decision_id"]).reward == reward


@pytest.mark.parametrize(("covered", "reward"), [(7, 1), (3, 0)])
def test_coverage_credits_by_whether_it_rose(mem, lcov, covered, reward):
    pattern, ids = advise(mem)
    mem.feedback.coverage(lcov(5))
    mem.feedback.coverage(lcov(covered), **ids)
    assert mem.bank.get(pattern.id).successes == reward
    assert mem.router.decision(ids["decision_id"]).reward == reward


def test_an_unknown_id_leaves_nothing_half_written(mem, junit):
    pattern, ids = advise(mem)
    with pytest.raises(KeyError, match="mistyped"):
        mem.feedback.junit(junit("p"), recall_id=ids["recall_id"], decision_id="mistyped")
    assert (mem.feedback.runs(), mem.bank.get(pattern.id).successes) == ([], 0)


@pytest.mark.parametrize(
    ("letters", "revisions", "reason"),
    [
        ("ppfp", None, "changed for one run"),
        ("pf", "aa", "passed and failed at one revision"),
        ("pfpfp", "abcde", "keeps changing"),
        ("pfp", "abc", None),
        ("ppffpp", None, None),
        ("fff", None, None),
        ("psp", None, None),
    ],
)
def test_flaky_tests_are_told_from_broken_ones(mem, letters, revisions, reason):
    record(mem, letters, revisions)
    assert [test.reason for test in mem.feedback.flaky()] == ([reason] if reason else [])


def test_a_retry_marks_a_test_until_it_has_long_been_steady(mem):
    assert mem.feedback.record_tests([Case("t", "passed", flaky=True, message="late")]).flaky == 1
    assert [test.message for test in mem.feedback.flaky()] == ["late"]
    record(mem, "p" * 30)
    assert (mem.feedback.flaky(), len(mem.feedback.history("t"))) == ([], 30)


def test_trends_follow_real_change_and_not_noise(mem, clock):
    for turn, seconds in enumerate([5, 7, 4, 6, 7, 4]):
        cases = [Case(f"t{n}", "failed" if n < turn else "passed") for n in range(9)]
        mem.feedback.record_tests([*cases, Case("slow", "passed", time=seconds)])
        mem.feedback.record_coverage(0.5 + turn / 50)
        clock.advance(60)
    trends = mem.feedback.trends()
    assert (trends.pass_rate.direction, trends.pass_rate.slope) == ("falling", pytest.approx(-0.1))
    assert (trends.duration.direction, trends.coverage.direction) == ("steady", "rising")


def test_techniques_are_ranked_by_gain_within_each_project(mem, lcov):
    mem.feedback.coverage(lcov(2))
    assert mem.feedback.coverage(lcov(9, "other.js"), technique="mocks").gain is None
    mem.feedback.coverage(lcov(6), technique="boundaries")
    mem.feedback.coverage(lcov(7), technique="mocks")
    assert [(t.name, t.sessions, t.mean_gain) for t in mem.feedback.techniques()] == [
        ("boundaries", 1, pytest.approx(0.4)),
        ("mocks", 1, pytest.approx(0.1)),
    ]


def test_plain_values_keep_their_time_and_count_once(mem):
    for again in (False, True):
        assert mem.feedback.record_tests([Case("t", "error")], id="r", at=5).duplicate == again
        assert mem.feedback.record_coverage(0.6, 0.5, id="c", at=6).duplicate == again
    assert (mem.feedback.last_failed_run_at(), mem.feedback.sessions()[0].at) == (5, 6)
    with pytest.raises(ValueError, match="status"):
        mem.feedback.record_tests([Case("t", "green")])


def test_the_log_of_runs_is_bounded(mem, monkeypatch):
    monkeypatch.setattr(store, "REPORTS", 3)
    record(mem, "fpppp")
    assert len(mem.feedback.runs()) == len(mem.feedback.history("t")) == 3


def test_secrets_in_failure_messages_are_not_stored(mem):
    mem.feedback.record_tests([Case("t", "failed", message="key sk-ant-api03-" + "aB3dE5" * 8)])
    assert "aB3dE5" not in mem.feedback.history("t")[0].message


def test_the_command_line(cli, junit, lcov):
    for build, letters in enumerate(["pp", "pf", "pp"]):
        assert "2 tests" in cli("feedback", "junit", junit(letters), "--id", build).output
    assert "s::t1" in cli("feedback", "flaky").output
    assert "failed" in cli("feedback", "history", "s::t1").output
    assert json.loads(cli("feedback", "coverage", lcov(4), "--json").output)["lines_covered"] == 4
    assert "+20.0" in cli("feedback", "coverage", "--rate", "0.6", "--technique", "fuzz").output
    for name, shown in {"techniques": "fuzz", "sessions": "60.0%", "runs": "1 failed"}.items():
        assert shown in cli("feedback", name).output
    assert "rising" in cli("feedback", "trends").output
    refused = cli("feedback", "junit", lcov(4))
    assert (refused.exit_code, "lcov.info" in refused.output) == (1, True)


def test_a_recall_is_credited_from_the_command_line(mem, cli):
    pattern, ids = advise(mem)
    assert cli("feedback", "recall", ids["recall_id"], "--success").output == "Reward 1\n"
    assert "already" in cli("feedback", "recall", ids["recall_id"], "--failure").output
    assert mem.bank.get(pattern.id).successes == 1


def test_coverage_reaches_the_code_graph(mem, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "sums.py").write_text("def add(a, b):\n    return a + b\n")
    (project / "test_sums.py").write_text("def test_by_name():\n    pass\n")
    (report := tmp_path / "lcov.info").write_text(
        "TN:test_by_name\nSF:sums.py\nDA:1,1\nDA:2,1\nend_of_record\n"
    )
    mem.code.index(project)
    assert mem.code.status()["covers"] == 0
    mem.feedback.coverage(report)
    assert mem.code.status()["covers"] == 1
