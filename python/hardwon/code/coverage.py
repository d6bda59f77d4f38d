"""Lays coverage reports over the graph."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from hardwon.code.facts import Node
from hardwon.code.network import Network
from hardwon.code.paths import Paths
from hardwon.code.results import Gap
from hardwon.code.tables import Tables

MAX_NAMED_RUNS = 1000
"""Hyperedges whose name is not that of a test in the graph. The newest are kept."""
_CASE_OR_PHASE = re.compile(r"(\[.*])?(\|(run|setup|teardown))?$", re.DOTALL)


def attach(
    tables: Tables,
    network: Network,
    files: Mapping[str, Mapping[int, int]],
    tests: Mapping[str, Mapping[str, Sequence[int]]],
    now: float,
) -> int:
    match = cache(Paths(tables.root, network.paths).match)
    owners = cache(network.owners_of_lines)
    measured: dict[str, dict[int, int]] = defaultdict(dict)
    for name, lines in files.items():
        if path := match(name):
            for line, hits in lines.items():
                measured[path][line] = measured[path].get(line, 0) + hits
    test_id = _TestNames(network.tests() if tests else ())
    covers: dict[str, set[str]] = defaultdict(set)
    for test, entered in tests.items():
        for name, numbers in entered.items():
            if test and (path := match(name)):
                nodes = filter(None, map(owners(path).get, numbers))
                covers[test_id(test)].update(node.id for node in nodes if node.kind == "function")
    functions = by_function(network, measured)
    if measured or covers:
        with tables.db.write():
            tables.check(network.version)
            tables.put_coverage(measured)
            tables.put_covers(covers, now)
            runs = [test for test in tables.covers() if test not in network] if covers else []
            tables.drop_covers(runs[MAX_NAMED_RUNS:])
    return len(functions)


def by_function(network: Network, files: Mapping[str, Mapping[int, int]]) -> list[Gap]:
    """The coverage of each function that has measured lines."""
    functions = {node.id for node in network.product_functions(files)}
    found = []
    for path, lines in files.items():
        owners = network.owners_of_lines(path)
        inside = defaultdict(list)
        for line in sorted(lines):
            if line in owners and owners[line].id in functions:
                inside[owners[line].id].append(line)
        for id, numbers in inside.items():
            node = network[id]
            # The lines of a `def` and its decorators run on import, whether or not it is called.
            body = [n for n in numbers if not any(a <= n < b for a, b in node.headers)] or numbers
            missing = [line for line in body if not lines[line]]
            share = 1 - len(missing) / len(body)
            found.append(Gap(id, network.line(node), node.complexity, share, missing))
    return found


class _TestNames:
    """Reports call one test `tests/test_a.py::T::test_b[1]|run` or `test_a.T.test_b`."""

    def __init__(self, tests: Iterable[Node]) -> None:
        self._ids: dict[str, set[str]] = defaultdict(set)
        for test in tests:
            module = test.path.rpartition(".")[0]
            for ending in _endings(f"{module}::{test.name}"):
                self._ids[ending].add(test.id)

    def __call__(self, name: str) -> str:
        name = _CASE_OR_PHASE.sub("", name, count=1)
        for ending in _endings(re.sub(r"\.\w+::", "::", name, count=1)):
            if ids := self._ids.get(ending):
                return min(ids) if len(ids) == 1 else name
        return name


def _endings(name: str) -> Iterable[str]:
    parts = re.split(r"::|[./\\]", name)
    return (".".join(parts[start:]) for start in range(len(parts)))
