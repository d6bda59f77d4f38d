"""Reads JUnit XML, in the dialects of the common test runners."""

from collections.abc import Iterator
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
    for child in parent:
        if child.tag == "testcase":
            yield _case(child, suite, file)
        if len(child):
            yield from _cases(child, suite, file)


def _case(element: Element, suite: str, file: str | None) -> Case:
    children = {child.tag: child for child in reversed(element)}
    verdict = next((tag for tag in _STATUS_OF_CHILD if tag in children), None)
    retry = next((tag for tag in _FAILED_ATTEMPTS if tag in children), None)
    stated = _STATUS_OF_ATTRIBUTE.get(element.get("status", "").lower(), "passed")
    status = _STATUS_OF_CHILD[verdict] if verdict else stated
    name = element.get("name", "").strip() or "(unnamed)"
    return Case(
        name,
        status,
        suite,
        element.get("classname", ""),
        element.get("file", file),
        _seconds(element.get("time", ""), name),
        _message(children[tag]) if (tag := verdict or retry) else None,
        flaky=status == "passed" and retry is not None,
    )


def _message(element: Element) -> str | None:
    summary, detail = element.get("message", "").strip(), (element.text or "").strip()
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
