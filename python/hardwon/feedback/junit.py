"""Reads JUnit XML, in the dialects of the common test runners."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeAlias
from xml.etree.ElementTree import Element

import msgspec

from hardwon.errors import InputError
from hardwon.feedback.files import ReportPath, parse_xml, read_report, refusing
from hardwon.values import check_number

Status: TypeAlias = Literal["passed", "failed", "error", "skipped"]

_STATUS_OF_CHILD: dict[str, Status] = {"failure": "failed", "error": "error", "skipped": "skipped"}
_STATUS_OF_ATTRIBUTE: dict[str, Status] = {
    **dict.fromkeys(("disabled", "notrun", "skipped", "ignored", "pending"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure"), "failed"),
    **dict.fromkeys(("error", "errored"), "error"),
}
_FAILED_ATTEMPTS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
# Beside one of these, only the TEST-*.xml files are reports. The rest repeat or sum them up.
_SUMMARIES = frozenset({"testng-results.xml", "failsafe-summary.xml", "TESTS-TestSuites.xml"})


class Case(msgspec.Struct, frozen=True):
    name: str
    status: Status
    suite: str = ""
    classname: str = ""
    file: str | None = None
    time: float = 0.0
    message: str | None = None
    flaky: bool = False
    """It passed, but only on a retry."""

    @property
    def test(self) -> str:
        """Its name across runs. A suite's name may hold the date, so it is the last resort."""
        group = self.classname or self.suite
        return f"{group}::{self.name}" if group and group != self.name else self.name


def reports_in(folder: ReportPath) -> list[Path]:
    found: list[Path] = []
    for place, below, names in os.walk(folder, onerror=_unreadable):
        names = [name for name in names if name.lower().endswith(".xml")]
        if not _SUMMARIES.isdisjoint(names):
            names = [name for name in names if name.startswith("TEST-")]
            below[:] = [name for name in below if name == "junitreports" and not names]
        found += (Path(place, name) for name in names)
    return sorted(found)


def _unreadable(error: OSError) -> None:
    raise InputError(f"cannot read {error.filename}: {error.strerror}")


def read_junit(path: ReportPath) -> list[Case]:
    """Every test case, in the file's order."""
    return parse_junit(read_report(path), path)


def parse_junit(data: bytes, path: ReportPath) -> list[Case]:
    with refusing(path, "JUnit"):
        root = parse_xml(data)
        if root.tag not in ("testsuites", "testsuite"):
            raise InputError(f"its root is <{root.tag}>, not <testsuites> or <testsuite>")
        # The totals in the attributes are often wrong, so the cases themselves are counted.
        return list(_cases(root, "", None))


def _cases(parent: Element, suite: str, file: str | None) -> Iterator[Case]:
    if parent.tag == "testsuite":
        suite, file = parent.get("name", suite), parent.get("file", file)
        # A failure to load or set up a suite belongs to no case.
        if any(child.tag in ("error", "failure") for child in parent):
            yield _case(parent, suite, file)
    cases: list[Case] = []
    for child in parent:
        if child.tag == "testcase":
            cases.append(_case(child, suite, file))
        if len(child):
            cases += _cases(child, suite, file)
    is_pytest = parent.tag == "testsuite" and suite == "pytest"
    yield from _without_reruns(cases) if is_pytest else cases


def _without_reruns(cases: list[Case]) -> list[Case]:
    """Pytest's names are unique. A failed attempt that is rerun gets a case with no verdict."""
    kept: list[Case] = []
    later: dict[str, int] = {}
    for case in reversed(cases):
        if case.status == "passed" and (place := later.get(case.test)) is not None:
            kept[place] = msgspec.structs.replace(kept[place], flaky=kept[place].status == "passed")
        else:
            later[case.test] = len(kept)
            kept.append(case)
    return kept[::-1]


def _case(element: Element, suite: str, file: str | None) -> Case:
    children = {child.tag: child for child in reversed(element)}
    verdict = next((tag for tag in _STATUS_OF_CHILD if tag in children), None)
    if "skipped" in children and children["skipped"].get("type") == "todo":
        verdict = "skipped"  # node:test runs these, and does not mind if they fail.
    retry = next((tag for tag in _FAILED_ATTEMPTS if tag in children), None)
    stated = _STATUS_OF_ATTRIBUTE.get(element.get("status", "").lower(), "passed")
    status = _STATUS_OF_CHILD[verdict] if verdict else stated
    name = element.get("name", "").strip() or "(unnamed)"
    classname = element.get("classname", "").strip()
    if classname == "test" and suite not in ("", "pytest"):
        classname = ""  # node:test calls every class this.
    return Case(
        name,
        status,
        suite,
        classname,
        element.get("file", file),
        _seconds(element.get("time", ""), name),
        _message(children[tag]) if (tag := verdict or retry) else None,
        flaky=status == "passed" and retry is not None,
    )


def _message(element: Element) -> str | None:
    summary = element.get("message", "").strip()
    detail = (element.findtext("stackTrace") or element.text or "").strip()
    return (detail if detail.startswith(summary) else f"{summary}\n{detail}".strip()) or None


def _seconds(text: str, name: str) -> float:
    # Some runners format numbers for a locale: 1,234.5 or 0,012.
    text = text.strip()
    number = text.replace(",", "" if 0 <= text.find(",") < text.find(".") else ".")
    if number.lower() in ("", "nan"):  # What runners write for a test that they did not time.
        return 0.0
    try:
        return max(0.0, check_number(float(number), "time", high=1e12))
    except ValueError:
        raise InputError(f"the time of {name!r} is {text!r}, not a number of seconds") from None
