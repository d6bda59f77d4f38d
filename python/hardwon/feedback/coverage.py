"""Reads Cobertura, JaCoCo, LCOV and coverage.py JSON reports into one shape."""

import os
import re
from collections import Counter, defaultdict
from xml.etree.ElementTree import Element

import msgspec

from hardwon.errors import InputError
from hardwon.feedback.files import ReportPath, parse_xml, refusing

# LCOV's counters can wrap around to 2**64 - 1.
_MOST_HITS = 2**31 - 1
_FIRST_SIGN = re.compile(rb"[^\s\x00\xef\xbb\xbf\xfe\xff]")
_CONDITIONS = re.compile(r"\((\d+)/(\d+)\)")
_LCOV_LINE = re.compile(r"[A-Z]{2,4}")
_UNREACHABLE = re.compile(r"\d+,[ef]?U")
_PHASE = re.compile(r"\|(run|setup|teardown)$")


class Report:
    """A line that is listed twice, as in merged reports, counts once."""

    def __init__(self) -> None:
        self.files: dict[str, dict[int, int]] = defaultdict(dict)
        self.tests: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self.branches: dict[tuple[object, ...], tuple[int, int]] = {}
        self.unplaced: Counter[str] = Counter()
        """Counts of code that the report measures, but puts in no file."""

    def add_line(self, path: str, line: int, hits: int) -> None:
        if not 0 <= line <= _MOST_HITS:
            raise InputError(f"{path} cannot have a line {line}")
        lines = self.files[path]
        lines[line] = min(lines.get(line, 0) + max(hits, 0), _MOST_HITS)

    def add_branches(self, place: tuple[object, ...], covered: int, total: int) -> None:
        if not 0 <= covered <= total <= _MOST_HITS:
            raise InputError(f"{place[0]} cannot have {covered} of {total} branches covered")
        self.branches[place] = max(self.branches.get(place, (0, 0)), (covered, total))

    def counts(self) -> dict[str, int]:
        placed = {
            "lines_covered": sum(sum(map(bool, lines.values())) for lines in self.files.values()),
            "lines_total": sum(map(len, self.files.values())),
            "branches_covered": sum(covered for covered, _ in self.branches.values()),
            "branches_total": sum(total for _, total in self.branches.values()),
            "files": len(self.files),
        }
        return {name: count + self.unplaced[name] for name, count in placed.items()}


def parse_coverage(data: bytes, path: ReportPath) -> Report:
    report = Report()
    with refusing(path, "coverage"):
        first = _FIRST_SIGN.search(data)
        if first and first[0] == b"<":
            _read_xml(parse_xml(data), report)
        elif data.startswith(b"SQLite format"):
            raise InputError("it is a database; for a .coverage file, run `coverage json` first")
        elif first and first[0] == b"{":
            _read_coverage_py(data.decode("utf-8-sig"), report)
        else:
            _read_lcov(data.decode("utf-8-sig"), report)
        if not (any(report.files.values()) or report.unplaced["lines_total"]):
            raise InputError("it measures no lines")
    return report


def _read_xml(root: Element, report: Report) -> None:
    if root.tag == "report":
        _read_jacoco(root, report)
        has_lines = report.files or report.unplaced["lines_total"]
        if not has_lines and root.find(".//method") is not None:
            raise InputError("it measures no lines; compile with line numbers (javac -g)")
    elif root.tag == "coverage" and root.find("project") is None:
        _read_cobertura(root, report)
    else:
        raise InputError(f"this <{root.tag}> is neither Cobertura nor JaCoCo")


def _read_cobertura(root: Element, report: Report) -> None:
    sources = [(source.text or "").strip() for source in root.iterfind("sources/source")]
    for unit in root.iter("class"):
        # A name is relative to one of the sources. Alone, it may be that of another file too.
        name = _attribute(unit, "filename")
        there = set(filter(os.path.isfile, (os.path.join(source, name) for source in sources)))
        path = there.pop() if len(there) == 1 else name
        # The lines under <methods> repeat these.
        for line in unit.iterfind("lines/line"):
            number = int(_attribute(line, "number"))
            report.add_line(path, number, _hits(_attribute(line, "hits")))
            if conditions := _CONDITIONS.search(line.get("condition-coverage", "")):
                report.add_branches((path, number), *map(int, conditions.groups()))


def _read_jacoco(parent: Element, report: Report, modules: str = "") -> None:
    # A group is a module. Two of them may each have a file of one name in one package.
    for group in parent.iterfind("group"):
        _read_jacoco(group, report, f"{modules}/{group.get('name', '')}")
    for package in parent.iterfind("package"):
        folder = f"{modules}/{package.get('name', '')}".rstrip("/")
        for source in package.iterfind("sourcefile"):
            path = f"{folder}/{_attribute(source, 'name')}".lstrip("/")
            for line in source.iterfind("line"):
                number = int(_attribute(line, "nr"))
                # JaCoCo counts the instructions that ran, and not how often.
                report.add_line(path, number, int(line.get("ci", 0)) > 0)
                covered, missed = int(line.get("cb", 0)), int(line.get("mb", 0))
                if covered or missed:
                    report.add_branches((path, number), covered, covered + missed)
        # Older versions name no class's file, so the classes' own counters cannot be added.
        if any("sourcefilename" not in unit.attrib for unit in package.iterfind("class")):
            for kind, counted in (("LINE", "lines"), ("BRANCH", "branches")):
                covered, missed = (_beyond_files(package, kind, s) for s in ("covered", "missed"))
                report.unplaced[f"{counted}_covered"] += covered
                report.unplaced[f"{counted}_total"] += covered + missed


def _beyond_files(package: Element, kind: str, status: str) -> int:
    """What a package counts for its classes that were compiled without a source file's name."""
    whole, in_files = (
        sum(int(found.get(status, 0)) for found in package.iterfind(f"{path}[@type='{kind}']"))
        for path in ("counter", "sourcefile/counter")
    )
    if whole > _MOST_HITS or in_files < 0:
        raise InputError(f"package {package.get('name')!r} has an impossible {kind} counter")
    return max(whole - in_files, 0)


def _attribute(element: Element, name: str) -> str:
    if not (value := element.get(name)):
        raise InputError(f"a <{element.tag}> has no {name}")
    return value


def _hits(text: str) -> int:
    # Large counts are sometimes written as 1.5e+10.
    return int(max(min(float(text), _MOST_HITS), -1))


def _read_lcov(text: str, report: Report) -> None:
    path, test = None, ""
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip()
        tag, colon, rest = line.partition(":")
        try:
            if tag == "DA" and path:
                fields = rest.split(",")
                place, hits = int(fields[0]), _hits(fields[1])
                report.add_line(path, place, hits)
                if test and hits > 0:
                    report.tests[test][path].append(place)
            elif tag == "BRDA" and path:
                branch, taken = rest.rsplit(",", 1)
                if not _UNREACHABLE.match(branch):
                    report.add_branches((path, branch), taken != "-" and _hits(taken) > 0, 1)
            elif tag in ("SF", "KF") and not path:
                path = rest
            elif tag == "TN":
                test = rest
            elif line == "end_of_record":
                path = None
            elif line and line[0] != "#":
                is_detail = path and colon and _LCOV_LINE.fullmatch(tag) and tag != "SF"
                if not is_detail:
                    raise ValueError(tag)
        except (ValueError, IndexError):
            raise InputError(
                f"line {number} is not LCOV, and the file is not XML or JSON: {line[:60]!r}"
            ) from None
    if path:
        raise InputError(f"it is cut short: {path} has no end_of_record")


class _Summary(msgspec.Struct):
    covered_branches: int = 0
    num_branches: int = 0


class _MeasuredFile(msgspec.Struct):
    executed_lines: list[int]
    missing_lines: list[int]
    summary: _Summary
    excluded_lines: list[int] = []
    contexts: dict[int, list[str]] = {}


class _CoveragePy(msgspec.Struct):
    files: dict[str, _MeasuredFile]


def _read_coverage_py(text: str, report: Report) -> None:
    try:
        files = msgspec.json.decode(text, type=_CoveragePy).files
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"it is cut short, or is not coverage.py's JSON ({error})") from None
    for path, file in files.items():
        executed = set(file.executed_lines).difference(file.excluded_lines)
        for line in sorted(executed.union(file.missing_lines)):
            report.add_line(path, line, line in executed)
        report.add_branches((path,), file.summary.covered_branches, file.summary.num_branches)
        for line, contexts in file.contexts.items():
            # pytest-cov ends a context with the phase of the test.
            for test in {_PHASE.sub("", context) for context in contexts if context}:
                report.tests[test][path].append(line)
