"""The page as Chromium shows it."""

import pytest

from benches.report import simulate
from hardwon import report
from hardwon.feedback import Case

SECTIONS = [
    *("success", "patterns", "q-learning", "routing", "tests"),
    *("insights", "swarm", "healing", "storage"),
]


def text(page, selector):
    return " ".join(" ".join(page.locator(selector).all_text_contents()).split())


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def leave_everywhere(mem, stored):
    """Puts `stored` in every kind of field that the page shows."""
    for _ in range(2):
        mem.bank.add(f"task {stored}", f"strategy {stored}")
    mem.bank.feedback(mem.bank.recall(f"task {stored}").id, success=True)
    mem.dreams.run()
    mem.qlearner(stored).update("state", "action", 1)
    mem.router.register(stored, [stored])
    mem.feedback.record_tests([Case(stored, "passed", message=stored, flaky=True)])
    mem.feedback.record_coverage(0.6, 0.5, technique=stored, scope=stored)
    for name in (stored, "other"):
        mem.swarm.register(name)
        mem.swarm.heartbeat(name)
    mem.healing.cycle()


def test_an_empty_store_says_how_to_fill_each_section(mem, tmp_path, visit):
    page = visit(report.write(mem, tmp_path / "report.html"))
    assert page.evaluate("[...document.querySelectorAll('section')].map(s => s.id)") == SECTIONS
    assert page.locator(".nothing").count() == len(SECTIONS) - 1
    assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
    assert page.evaluate("document.compatMode") == "CSS1Compat"


def test_every_section_shows_what_was_learned(mem, clock, tmp_path, visit):
    simulate(mem, clock, days=12, rows=0, agents=7)
    page = visit(report.write(mem, tmp_path / "report.html", audit=True))

    assert page.locator(".nothing").count() == 0
    for section in ("success", "q-learning", "routing", "tests", "swarm", "healing"):
        assert page.locator(f"#{section} svg").first.bounding_box()["height"] > 150
    assert "144 outcomes of tasks with a recall" in text(page, "#success")
    for side, [pattern] in zip(("best", "worst"), mem.bank.extremes(1), strict=True):
        first = page.locator(f"#{side} article").first
        assert first.locator("b").inner_text() == pattern.strategy
        assert mem.bank.outcomes(pattern.id)[0].task in first.locator("table").inner_text()
    assert "corridor, expected-sarsa" in text(page, "#q-learning table")
    assert "followed 144 times" in text(page, "#routing")
    assert "test_case_0" in text(page, "#tests table")
    assert "test_case_9" not in text(page, "#tests table")
    assert f"{mem.feedback.sessions(1)[0].rate:.1%} of lines covered rising" in text(page, "#tests")
    assert mem.dreams.insights()[0].id in text(page, "#insights")
    assert mem.healing.actions()[-1].reason in text(page, "#healing table")
    assert "hardwon.bank" in text(page, "#storage table")
    assert "The audit passed" in text(page, "#storage")

    assert "minimum cut is 0.5" in text(page, "#swarm")
    assert page.locator("#link-in-the-cut path").count() == 1
    cut = page.locator("#minimum-cut").bounding_box()["x"]
    labels = page.locator("#swarm text").all()
    left = {one.text_content() for one in labels if one.bounding_box()["x"] < cut}
    assert left & {agent.id for agent in mem.swarm.agents()} == {"scout-a", "scout-b"}

    assert not overflows(page)
    page.set_viewport_size({"width": 380, "height": 800})
    assert not overflows(page)


@pytest.mark.parametrize(
    "stored",
    ['</text></svg>"><img src=x onerror=console.log(1)>', r"$\frac{ 5$ {{ 7*7 }} &lt; 記憶"],
    ids=["markup", "maths"],
)
def test_stored_text_stays_text(mem, tmp_path, visit, stored):
    leave_everywhere(mem, stored)
    page = visit(report.write(mem, tmp_path / "report.html"))
    assert page.locator("img, script").count() == 0
    for section in ("patterns", "q-learning", "routing", "tests", "insights", "healing"):
        assert stored in text(page, f"#{section}"), section
    assert stored[:19] in text(page, "#swarm svg")


def test_secrets_are_masked_before_text_is_cut_short(mem, tmp_path):
    token = "ghp_" + "Zq7x" * 9
    leave_everywhere(mem, f"use {token}")
    mem.feedback.record_tests([Case("long", "passed", message="a " * 140 + token, flaky=True)])
    html = report.write(mem, tmp_path / "report.html", audit=True).read_text("utf-8")
    assert "use [secret]" in html
    assert "Zq7x" not in html
    assert str(tmp_path) not in html


def test_the_page_stays_small_however_much_is_stored(mem, clock, tmp_path, visit):
    long = "x" * 5000
    mem.bank.add_many([{"task": f"task {n}", "strategy": long, "successes": n} for n in range(300)])
    mem.feedback.record_tests([Case(f"{n}{long[:200]}", "passed", flaky=True) for n in range(500)])
    with mem.transaction():
        for n in range(120):
            mem.qlearner(f"learner {n}").update(0, 0, 1)
            mem.router.register(f"agent {n}")
            mem.swarm.register(f"agent {n}")
            mem.swarm.heartbeat(f"agent {n}")
            for other in range(max(0, n - 10), n):
                mem.swarm.link(f"agent {n}", f"agent {other}")
    path = report.write(mem, tmp_path / "report.html")
    assert path.stat().st_size < 400_000
    page = visit(path)
    assert "The first 12 of 500 flaky tests" in text(page, "#tests")
    assert "60 of 120 agents are drawn" in text(page, "#swarm")
    assert not overflows(page)
