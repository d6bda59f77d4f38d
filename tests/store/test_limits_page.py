"""docs/limits.md gives the numbers that the code enforces."""

import pkgutil
import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
ROWS = {
    "an id": ["values.MAX_NAME_CHARS"],
    "a record's text": ["values.MAX_TEXT_CHARS"],
    "a task": ["outcomes.MAX_CHARS"],
    "a value": ["values.MAX_JSON_BYTES", "values.MAX_JSON_DEPTH"],
    "a filter": [f"collections.filters.MAX_{what}" for what in ("DEPTH", "FIELDS", "CONDITIONS")],
    "a vector": ["engine.checks.MAX_NDIM"],
    "a line": ["transfer.source.MAX_LINE_CHARS"],
    "an imported file": ["transfer.source.MAX_DOCUMENT_CHARS"],
    "a CSV cell": ["values.MAX_JSON_BYTES"],
    "recalls": ["bank.tables.KEPT_RECALLS"],
    "tasks on which": ["bank.evidence.KEPT_TASKS"],
    "routing decisions": ["routing.store.DECISIONS"],
    "routing outcomes": ["routing.store.OUTCOMES_PER_AGENT"],
    "test runs": ["feedback.store.REPORTS"],
    "results of one test": ["feedback.store.RESULTS_PER_TEST"],
    "applications": ["experiences.tables.KEPT_APPLICATIONS"],
    "transitions": ["qlearning.store.REPLAY_SLOTS", "qlearning.store.HISTORY_POINTS"],
    "plans": ["planning.tables.KEPT_PLANS", "planning.tables.KEPT_RUNS"],
    "dream cycles": ["dreams.tables.KEPT_CYCLES"],
    "each log of the swarm": ["swarm.log.KEEP"],
    "healing cycles": ["healing.healing._CYCLES_KEPT", "recovery.recovery._RUNS_KEPT"],
    "cached embeddings": ["embedding.cache.STORED_ENTRIES"],
}


@pytest.mark.parametrize("row", ROWS)
def test_the_page_agrees_with_the_constants(row):
    [cell] = re.findall(rf"^\| {row}[^|]*\|(.*)\|$", PAGE.read_text(encoding="utf-8"), re.M)
    units = {"": 1, " million": 10**6, " MiB": 2**20}
    stated = [
        int(digits.replace(",", "")) * units[unit]
        for digits, unit in re.findall(r"(\d[\d,]*)( million| MiB|)", cell)
    ]
    for name in ROWS[row]:
        module, constant = name.rsplit(".", 1)
        value = pkgutil.resolve_name(f"hardwon.{module}:{constant}")
        assert value in stated or (value > 10**7 and value // 10**6 * 10**6 in stated), name
