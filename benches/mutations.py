"""Breaks the functions of a real project one at a time, and notes which tests then fail.

Nothing here uses the code graph, so what it observes is cached and can judge any resolver.
"""

import ast
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from benches.corpora import CACHE

BREAKAGE = "raise RuntimeError('broken on purpose')"


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    package: str
    """The folder whose functions are broken."""

    @property
    def folder(self) -> Path:
        return CACHE / "projects" / f"{self.name}-{self.version}"


@dataclass(frozen=True)
class Mutation:
    path: str
    function: str
    line: int
    failed: list[str]


def fetch(project: Project) -> None:
    if project.folder.exists():
        return
    with tempfile.TemporaryDirectory() as downloads:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", downloads]
        wanted = ["--no-binary", project.name, f"{project.name}=={project.version}"]
        subprocess.run([*pip, *wanted], check=True)
        with tarfile.open(next(Path(downloads).iterdir())) as archive:
            archive.extractall(project.folder.parent, filter="data")


def passing_tests(project: Project, folder: Path) -> set[str]:
    """Test functions, as pytest names them, of which every case passed."""
    environment = os.environ | {
        "PYTHONPATH": str((folder / project.package).parent),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    options = "-v --tb=no --assert=plain --continue-on-collection-errors -p no:cacheprovider"
    command = [sys.executable, "-m", "pytest", "-o", "addopts=", *options.split()]
    output = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
    ).stdout
    outcomes: dict[str, set[str]] = {"PASSED": set(), "FAILED": set(), "ERROR": set()}
    for line in output.splitlines():
        for outcome, tests in outcomes.items():
            if "::" in line and f" {outcome}" in line:
                tests.add(line.split()[0].partition("[")[0])
    return outcomes["PASSED"] - outcomes["FAILED"] - outcomes["ERROR"]


def broken(source: str, line: int) -> str:
    """The source with a `raise` put before the statement on that line."""
    lines = source.split("\n")
    statement = lines[line - 1]
    lines.insert(line - 1, statement.removesuffix(statement.lstrip()) + BREAKAGE)
    return "\n".join(lines)


def _functions(project: Project) -> Iterator[tuple[Path, str, ast.stmt]]:
    """Each function outside the tests, with the first statement of its body."""
    for file in sorted((project.folder / project.package).rglob("*.py")):
        if "tests" not in file.relative_to(project.folder).parts:
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                    first = node.body[bool(ast.get_docstring(node)) and len(node.body) > 1]
                    if first.lineno > node.lineno and not hasattr(first, "decorator_list"):
                        yield file, node.name, first


def observe(project: Project, count: int) -> tuple[set[str], list[Mutation]]:
    """The passing tests, and the first `count` functions, in random order, that break any."""
    fetch(project)
    cache = project.folder.parent / f"{project.folder.name}.json"
    saved = json.loads(cache.read_text()) if cache.exists() else {}
    passing = set(saved.get("passing") or passing_tests(project, project.folder))
    tried = [Mutation(**mutation) for mutation in saved.get("tried", [])]
    functions = list(_functions(project))
    random.Random(0).shuffle(functions)
    for file, name, first in functions[len(tried) :]:
        if sum(bool(mutation.failed) for mutation in tried) >= count:
            break
        path = file.relative_to(project.folder).as_posix()
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(project.folder, Path(scratch, "project"))
            (copy / path).write_text(broken(file.read_text("utf-8"), first.lineno), "utf-8")
            failed = sorted(passing - passing_tests(project, copy))
        tried.append(Mutation(path, name, first.lineno, failed))
        cache.write_text(json.dumps({"passing": sorted(passing), "tried": [*map(asdict, tried)]}))
    return passing, [mutation for mutation in tried if mutation.failed][:count]
