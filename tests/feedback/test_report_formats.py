import json
import subprocess
import sys

import pytest

import hardwon
from hardwon.feedback.coverage import parse_coverage
from hardwon.feedback.junit import read_junit

JUNIT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="99"><testsuite name="outer" file="a.py"><testsuite name="inner">
<testcase classname="A" name="passes" time="1,234.5"/>
<testcase classname="A" name="fails" time="0,5"><failure message="1 != 2">trace</failure></testcase>
<testcase name="crashes" file="b.py"><error>boom &amp; bust</error></testcase>
<testcase name="skips"><skipped/></testcase>
<testcase name="never ran" status="notrun"/>
<testcase name="wobbles"><flakyFailure message="late"/></testcase>
</testsuite></testsuite><testsuite name="unloadable"><error message="no module"/></testsuite>
</testsuites>"""
COBERTURA = """<?xml version="1.0"?><!DOCTYPE coverage SYSTEM "coverage-04.dtd">
<coverage><packages><package><classes><class filename="p/a.java">
<methods><method><lines><line number="1" hits="2"/></lines></method></methods>
<lines><line number="1" hits="2" condition-coverage="50% (1/2)"/><line number="2" hits="0"/></lines>
</class><class filename="p/a.java"><lines><line number="2" hits="0"/><line number="3" hits="1"/>
</lines></class></classes></package></packages></coverage>"""
JACOCO = """<!DOCTYPE report PUBLIC "-//JACOCO//DTD Report 1.1//EN" "report.dtd">
<report name="r"><group name="g"><package name="p"><sourcefile name="a.java">
<line nr="1" mi="1" ci="4" mb="1" cb="1"/><line nr="2" mi="3" ci="0"/><line nr="3" ci="1"/>
</sourcefile></package></group></report>"""
LCOV = """TN:first
SF:p/a.java
DA:1,18446744073709551615
DA:2,0
DA:3,0
BRDA:1,0,0,1
BRDA:1,0,1,-
end_of_record
TN:second
SF:p/a.java
DA:3,1,checksum
end_of_record
"""
COVERAGE_PY = json.dumps(
    {
        "files": {
            "p/a.java": {
                "executed_lines": [1, 3],
                "missing_lines": [2],
                "summary": {"covered_branches": 1, "num_branches": 2},
            }
        }
    }
)
COVERAGE = {"cobertura": COBERTURA, "jacoco": JACOCO, "lcov": LCOV, "json": COVERAGE_PY}


@pytest.fixture
def report(tmp_path):
    def write(text):
        (file := tmp_path / "the-report").write_bytes(text.encode())
        return file

    return write


def test_junit_cases_are_read_in_every_dialect(report):
    cases = read_junit(report(JUNIT))
    assert [(c.test, c.status, c.file, c.time, c.message, c.flaky) for c in cases] == [
        ("A::passes", "passed", "a.py", 1234.5, None, False),
        ("A::fails", "failed", "a.py", 0.5, "1 != 2\ntrace", False),
        ("inner::crashes", "error", "b.py", 0, "boom & bust", False),
        ("inner::skips", "skipped", "a.py", 0, None, False),
        ("inner::never ran", "skipped", "a.py", 0, None, False),
        ("inner::wobbles", "passed", "a.py", 0, "late", True),
        ("unloadable", "error", None, 0, "no module", False),
    ]


@pytest.mark.parametrize("kind", COVERAGE)
def test_every_coverage_format_gives_the_same_counts_once(mem, report, kind):
    found = mem.feedback.coverage(report(COVERAGE[kind]))
    assert (found.lines_covered, found.lines_total, found.files) == (2, 3, 1)
    assert (found.branches_covered, found.branches_total, found.duplicate) == (1, 2, False)
    resaved = "\ufeff\r\n" + COVERAGE[kind].replace("\n", "\r\n")
    assert mem.feedback.coverage(report(resaved)).duplicate
    assert mem.feedback.sessions() == [found]


def test_lcov_says_which_test_ran_which_lines():
    tests = parse_coverage(LCOV.encode(), "lcov.info").tests
    assert tests == {"first": {"p/a.java": [1]}, "second": {"p/a.java": [3]}}


@pytest.mark.parametrize("kind", ["junit", *COVERAGE])
@pytest.mark.parametrize("kept", [0, 0.3, 0.95])
def test_a_truncated_report_is_refused_by_name(mem, report, kind, kept):
    text = COVERAGE.get(kind, JUNIT)
    read = mem.feedback.junit if kind == "junit" else mem.feedback.coverage
    with pytest.raises(ValueError, match="the-report"):
        read(report(text[: int(len(text) * kept)]))
    assert mem.feedback.status() == {"test_runs": 0, "coverage_sessions": 0}


@pytest.mark.parametrize(
    ("method", "text", "cause"),
    [
        ("junit", COBERTURA, "<coverage>"),
        ("junit", LCOV, "not XML"),
        ("junit", "<testsuite><testcase name='t' time='soon'/></testsuite>", "soon"),
        ("junit", "<testsuite>" * 1000, "nested"),
        ("coverage", JUNIT, "<testsuites>"),
        ("coverage", "<coverage><project/></coverage>", "neither"),
        ("coverage", "<coverage/>", "no lines"),
        ("coverage", '{"name": "a package"}', "files"),
        ("coverage", "Name  Stmts  Miss", "line 1"),
        ("coverage", "SF:a\nDA:1\nend_of_record", "line 2"),
    ],
    ids=range(10),
)
def test_a_wrong_file_is_refused_by_name(mem, report, method, text, cause):
    with pytest.raises(hardwon.Error, match=f"the-report.*{cause}"):
        getattr(mem.feedback, method)(report(text))


def test_a_missing_file_is_refused_by_name(mem, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        mem.feedback.junit(tmp_path / "absent")


def test_entities_are_never_expanded(mem, report, tmp_path):
    (private := tmp_path / "private").write_text("hidden")
    for entity in ('"text"', f'SYSTEM "{private.as_uri()}"'):
        for read, root in ((mem.feedback.junit, "testsuite"), (mem.feedback.coverage, "coverage")):
            with pytest.raises(ValueError, match="entities are not expanded"):
                read(report(f"<!DOCTYPE {root} [<!ENTITY e {entity}>]><{root}>&e;</{root}>"))


def test_reports_written_by_pytest_and_coverage_py(path, words, tmp_path, monkeypatch):
    pytest.importorskip("coverage")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project = tmp_path / "project"
    project.mkdir()
    (project / "sums.py").write_text(
        '"""Sums."""\ndef add(a, b):\n  return a + b\ndef idle(a):\n  if a:\n    return 1\n'
    )
    (project / "test_sums.py").write_text(
        "import sums\ndef test_add(): assert sums.add(1, 1) == 2\ndef test_bad(): assert False\n"
    )
    (project / ".coveragerc").write_text(
        "[run]\nbranch=True\nsource=.\ndynamic_context=test_function\n"
    )
    commands = ("run -m pytest --junitxml=junit.xml", "json --show-contexts", "xml", "lcov")
    for command in commands:
        subprocess.run([sys.executable, "-m", "coverage", *command.split()], cwd=project)
    totals = json.loads((project / "coverage.json").read_text())["totals"]
    with hardwon.open(path, embedder=words) as mem:
        run = mem.feedback.junit(project / "junit.xml")
        assert (run.total, run.passed, run.failed) == (2, 1, 1)
        for name in ("coverage.json", "coverage.xml", "coverage.lcov"):
            found = mem.feedback.coverage(project / name)
            assert (found.lines_covered, found.lines_total, found.branches_total, found.scope) == (
                *(totals["covered_lines"], totals["num_statements"], totals["num_branches"]),
                "default",
            )
    tests = parse_coverage((project / "coverage.json").read_bytes(), "coverage.json").tests
    assert tests["test_sums.test_add"]["sums.py"] == [3]


@pytest.mark.parametrize("kind", ["junit", "coverage"])
def test_public_reports_give_their_expected_counts(mem, evaluation_data, kind):
    samples = json.loads((evaluation_data / kind / "expected.json").read_text())
    assert samples
    for sample in samples:
        found = getattr(mem.feedback, kind)(evaluation_data / kind / sample["file"])
        for name, count in sample["expected"].items():
            either = name == "failed_or_error"
            assert (found.failed + found.errors if either else getattr(found, name)) == count, (
                sample
            )
