"""What particular tools write, where it departs from the plain form of a format."""

import subprocess
import sys

import pytest

from hardwon.feedback.coverage import parse_coverage
from hardwon.feedback.junit import parse_junit


def cases(xml, *fields, encoding="utf-8"):
    found = parse_junit(xml.encode(encoding), "report.xml")
    return [tuple(getattr(case, field) for field in fields) for case in found]


def test_pytest_writes_a_case_with_no_verdict_for_each_attempt_that_is_rerun():
    xml = """<testsuites><testsuite name="pytest">
    <testcase classname="m" name="wobbles"/><testcase classname="m" name="fails"/>
    <testcase classname="m" name="wobbles"/><testcase classname="other" name="wobbles"/>
    <testcase classname="m" name="fails"><failure/></testcase>
    <testcase classname="m" name="fails"><error message="failed on teardown"/></testcase>
    </testsuite></testsuites>"""
    assert cases(xml, "test", "status", "flaky") == [
        ("m::wobbles", "passed", True),
        ("other::wobbles", "passed", False),
        ("m::fails", "failed", False),
        ("m::fails", "error", False),
    ]
    assert len(cases(xml.replace("pytest", "mocha"))) == 6


def test_node_test_writes_colours_one_class_name_and_failures_of_todo_tests():
    xml = """<testsuites>
    <testcase classname="test" name="soon"><skipped type="todo"/><failure/></testcase>
    <testsuite name="cart"><testcase classname="test" name="adds"/></testsuite>
    <testsuite name="list"><testcase classname="test" name="adds">
    <failure message="\x1b[31m1 != 2\x1b[39m\x07"/></testcase></testsuite></testsuites>"""
    assert cases(xml, "test", "status", "message") == [
        ("test::soon", "skipped", None),
        ("cart::adds", "passed", None),
        ("list::adds", "failed", "1 != 2"),
    ]


def test_utf_16_keeps_its_letters():
    xml = '<testsuite><testcase name="\u0107\u041b"/></testsuite>'
    assert cases(xml, "name", encoding="utf-16") == [("\u0107\u041b",)]


def test_jest_junit_repeats_the_title_with_a_space_in_front():
    xml = '<testsuite name="undefined"><testcase classname=" adds" name=" adds"/></testsuite>'
    assert cases(xml, "test") == [("adds",)]


def test_surefire_puts_the_trace_of_a_retry_in_a_child():
    xml = """<testsuite><testcase name="t"><flakyError message="late">
    <stackTrace>at A.t</stackTrace><system-out>noise</system-out></flakyError>
    </testcase></testsuite>"""
    assert cases(xml, "flaky", "message") == [(True, "late\nat A.t")]


@pytest.mark.parametrize(
    ("reports", "others"),
    [
        (["TEST-A.xml"], ["failsafe-summary.xml"]),
        (["TEST-A.xml"], ["TESTS-TestSuites.xml"]),
        (["TEST-All.xml"], ["testng-results.xml", "junitreports/TEST-A.xml", "Suite/Test.xml"]),
        (["junitreports/TEST-A.xml"], ["testng-results.xml", "Suite/Test.xml"]),
        (["TEST-A.xml", "web/jest.XML"], ["A.txt"]),
    ],
)
def test_summaries_in_a_folder_are_not_reports(mem, tmp_path, reports, others):
    for name in reports + others:
        (file := tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'<testsuite><testcase name="{name}"/></testsuite>')
    assert mem.feedback.junit(tmp_path / "out").total == len(reports)


def test_lcov_2_marks_branches_that_do_not_count():
    lcov = """#made by hand\nTN:\nSF:a.c\nVER:7\nFNL:0,1,3\nFNA:0,1,f
    BRDA:1,f0,g(a, b),1\nBRDA:1,e0,1,-\nBRDA:1,U0,2,0\nBRDA:1,fU0,3,0
    MCDC:1,2,t,1,0,a\nMCF:1\nMCH:1\nDA:1,1\nend_of_record"""
    counts = parse_coverage(lcov.encode(), "lcov.info").counts()
    assert (counts["branches_covered"], counts["branches_total"]) == (1, 2)


def test_cobertura_names_are_relative_to_its_sources(mem, tmp_path):
    (root := tmp_path / "project" / "shop").mkdir(parents=True)
    (root / "main.py").write_text("def inner():\n    return 1\n")
    (root.parent / "main.py").write_text("def outer():\n    return 1\n")
    for command in ("run --source=shop shop/main.py", "xml -q"):
        subprocess.check_call([sys.executable, "-m", "coverage", *command.split()], cwd=root.parent)
    mem.code.index(root.parent)
    mem.feedback.coverage(root.parent / "coverage.xml")
    assert [gap.id for gap in mem.code.gaps()] == ["shop/main.py::inner"]


def _jacoco(mem, tmp_path, body):
    (file := tmp_path / "jacoco.xml").write_text(f'<report name="r">{body}</report>')
    found = mem.feedback.coverage(file)
    return found.lines_covered, found.lines_total, found.branches_covered, found.branches_total


def _counters(lines, branches):
    return "".join(
        f'<counter type="{kind}" covered="{covered}" missed="{missed}"/>'
        for kind, (covered, missed) in (("LINE", lines), ("BRANCH", branches))
    )


@pytest.mark.parametrize("package", ["", "com/shop"])
def test_jacoco_modules_may_each_have_a_file_of_one_name(mem, tmp_path, package):
    def module(name, line):
        source = f'<sourcefile name="Main.java"><line nr="3" {line}/></sourcefile>'
        return f'<group name="{name}"><package name="{package}">{source}</package></group>'

    server, client = module("app", 'ci="2" cb="2"'), module("app", 'mi="2" mb="2"')
    body = f'<group name="server">{server}</group><group name="client">{client}</group>'
    assert _jacoco(mem, tmp_path, body) == (1, 2, 2, 4)


@pytest.mark.parametrize("named", ['sourcefilename="A.java"', ""], ids=["new", "old"])
def test_jacoco_counts_classes_that_have_no_source_file(mem, tmp_path, named):
    of_a = _counters((1, 0), (1, 1))
    body = (
        f'<package name="p"><class name="p/A" {named}>{of_a}</class>'
        f'<class name="p/B">{_counters((2, 5), (0, 4))}</class>'
        f'<sourcefile name="A.java"><line nr="1" ci="1" mb="1" cb="1"/>{of_a}</sourcefile>'
        f"{_counters((3, 5), (1, 5))}</package>"
    )
    assert _jacoco(mem, tmp_path, body) == (3, 8, 1, 6)


def test_jacoco_needs_line_numbers_but_no_source_files(mem, tmp_path):
    unit = '<class name="A"><method name="f" desc="()V"/></class>'
    body = f'<package name="">{unit}{_counters((1, 3), (0, 2))}</package>'
    assert _jacoco(mem, tmp_path, body) == (1, 4, 0, 2)
    for source in ("", '<sourcefile name="A.java"/>'):
        with pytest.raises(ValueError, match="javac -g"):
            _jacoco(mem, tmp_path, f'<package name="">{unit}{source}</package>')
    with pytest.raises(ValueError, match="impossible LINE"):
        _jacoco(mem, tmp_path, f'<package name="">{unit}{_counters((2**70, 0), (0, 0))}</package>')
