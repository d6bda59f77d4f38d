import re
import subprocess
import sys
from pathlib import Path

TASKS = {
    "auth": "Implement JWT authentication for an API; Hash passwords before storing them; "
    "Add two-factor authentication; Refresh OAuth tokens; Lock accounts after failed sign-ins",
    "database": "Speed up a slow SQL query; Migrate a schema without downtime; Size a connection "
    "pool; Remove N+1 queries from an ORM; Restore a Postgres backup",
    "testing": "Fix a flaky test; Mock an HTTP service; Raise branch coverage; "
    "Write property-based tests; Run the test suite in parallel",
    "frontend": "Stop needless React re-renders; Shrink the JavaScript bundle; Make a form "
    "accessible; Lazy-load images; Centre an element with CSS",
    "deployment": "Roll back a bad release; Shrink a Docker image; Autoscale Kubernetes pods; "
    "Cache dependencies in CI; Renew a TLS certificate",
    "api": "Paginate a large result set; Handle rate limit errors; Version a REST API; "
    "Make webhooks idempotent; Validate request bodies",
    "performance": "Find a memory leak; Profile a hot loop; Invalidate a stale cache; "
    "Resolve a deadlock; Cut garbage collection pauses",
    "data": "Parse a malformed CSV file; Convert between time zones; Deduplicate customer records; "
    "Stream a huge JSON file; Schedule a nightly ETL job",
}


def test_a_paraphrase_finds_its_pattern_and_cooking_finds_nothing(real_mem):
    real_mem.bank.add_many(
        {"task": task, "strategy": f"The way to: {task}", "category": category}
        for category, tasks in TASKS.items()
        for task in tasks.split("; ")
    )
    assert len(real_mem.bank) == 40
    assert real_mem.bank.recall("secure user login").matches[0].pattern.category == "auth"
    for cooking in ("how do I cook mushroom risotto", "a recipe for chocolate cake"):
        recall = real_mem.bank.recall(cooking)
        assert (recall.matches, recall.pitfalls, recall.prompt()) == ([], [], "")


def test_the_demo_recalls_by_paraphrase_and_its_success_rises():
    demo = Path(__file__).parents[2] / "examples" / "demo.py"
    printed = subprocess.run(
        [sys.executable, demo], capture_output=True, text=True, check=True
    ).stdout
    assert re.search("secure user login +Hash them", printed)
    assert re.search(r"risotto +\(nothing\)", printed)
    rates = [int(rate) for rate in re.findall(r"round \d: +(\d+)%", printed)]
    assert rates[-1] >= rates[0] + 30


def test_tasks_that_the_model_cannot_read_do_not_all_match(real_mem):
    for task, strategy in (("แก้ไขการเข้าสู่ระบบ", "login"), ("ทำต้มยำกุ้ง", "soup")):
        real_mem.bank.add(task, strategy)
        real_mem.experiences.record(task, strategy, success=True)
    matches = real_mem.bank.recall("การเข้าสู่ระบบล้มเหลว").matches
    assert [match.pattern.strategy for match in matches] == ["login"]
    assert real_mem.experiences.guidance("ต้มยำกุ้งน้ำข้น").strategy == "soup"
