"""Operations on the code graph of a generated project, whose functions are the rows."""

from pathlib import Path

from benches.timed.scene import Operation as Op
from benches.timed.scene import Operations, Scene

_PER_FILE, _FILES_PER_PACKAGE = 25, 20


def _module(number: int) -> str:
    return f"p{number // _FILES_PER_PACKAGE}.m{number}"


def _write_project(s: Scene) -> Path:
    """Each file calls into an earlier one of its package, and every fourth holds tests."""
    root = s.folder / "project"
    for number in range(max(1, s.rows // _PER_FILE)):
        place = number % _FILES_PER_PACKAGE
        used = number - place + place // 2 - (place // 2 % 4 == 3)
        prefix = "test_" if number % 4 == 3 else ""
        lines = [f"import {_module(used)} as used\n" if place else ""]
        for row, text in enumerate(s.inputs.texts(_PER_FILE)):
            call = f"used.f{used}_{row}(value)" if place else "value"
            lines.append(
                f'def {prefix}f{number}_{row}(value):\n    """{text}"""\n    return {call}\n'
            )
        path = root / f"p{number // _FILES_PER_PACKAGE}" / f"{prefix}m{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines))
    return root


def fill_code(s: Scene) -> Operations:
    yield Op("code.index", s.mem.code.index, prepare=lambda: _write_project(s), job="once")
    yield Op("code.search that embeds all", s.mem.code.search, job="once")


def code(s: Scene) -> Operations:
    """Every question first looks for changed files, which is work for each file."""
    code, root = s.mem.code, s.folder / "project"

    def edit() -> Path:
        with (root / "p0" / "m0.py").open("a") as source:
            source.write(f"\ndef {s.fresh()}():\n    return 1\n")
        return root

    def new_file() -> Path:
        (root / "p0" / f"{s.fresh()}.py").write_text("def only(): pass\n")
        return root

    def small_project() -> Path:
        (folder := s.folder / s.fresh()).mkdir()
        (folder / "only.py").write_text("def only(): pass\n")
        code.index(folder)
        return folder

    yield Op("code.index after an edit", code.index, "code index {x}", prepare=edit, job="rows")
    yield Op("code.index after a new file", code.index, prepare=new_file, job="rows")
    yield Op(
        "code.search",
        code.search,
        "code search {text}",
        tool=lambda x: ("search_code", {"text": x}),
        job="rows",
    )
    yield Op(
        "code.impact",
        lambda _: code.impact("f0_1"),
        "code impact f0_1",
        tool=lambda _: ("impacted_tests", {"definitions": ["f0_1"]}),
        job="rows",
    )
    yield Op("code.show", lambda _: code.show("f0_1"), "code show f0_1", job="rows")
    yield Op("code.callers", lambda _: code.callers("f0_1"), "code callers f0_1", job="rows")
    yield Op(
        "code.dependencies",
        lambda _: code.dependencies("p0/m0.py", reverse=True),
        "code dependencies p0/m0.py --reverse",
        job="rows",
    )
    yield Op("code.cycles", lambda _: code.cycles(), "code cycles", job="rows")
    yield Op(
        "code.untested 20", lambda _: code.untested(20), "code untested --limit 20", job="rows"
    )
    yield Op(
        "code.attach_coverage", lambda _: code.attach_coverage({"p0/m0.py": {4: 0}}), job="rows"
    )
    yield Op("code.gaps 20", lambda _: code.gaps(20), "code gaps --limit 20", job="rows")
    yield Op("code.roots", lambda _: code.roots(), "code roots", job="rows")
    yield Op("code.status", lambda _: code.status(), job="rows")
    yield Op("code.forget a small one", code.forget, "code forget {x}", prepare=small_project)
