import json

import pytest

import hardwon
from hardwon.errors import InputError, NotFoundError
from hardwon.experiences import Step, tables

TASK = "upgrade the database driver"
STEPS = ["read the changelog", {"action": "skip tests", "result": "broke", "ok": False}, "pin it"]


def test_a_trajectory_survives_a_restart_scrubbed(engine, path, words):
    step = Step("curl -H 'Authorization: Bearer abcdef123456'", {"email": "ada@example.org"})
    with hardwon.open(path, words) as mem:
        stored = mem.experiences.record(TASK, "pin 2.1.0", [step], reward=0.9, agent="a", id="e")
        assert mem.experiences.record("other", id="e") == stored
    with hardwon.open(path, words) as mem:
        assert mem.experiences.list(agent="a", success=True) == [stored]
        assert mem.experiences.list(success=False) == []
    assert stored.steps == [Step("curl -H 'Authorization: Bearer [secret]'", '{"email":"[email]"}')]


def test_guidance_has_strategy_steps_pitfalls_and_confidence(mem):
    good = mem.experiences.record(TASK, "one version at a time", STEPS, success=True)
    mem.experiences.record(TASK, "jump to latest", success=False, error="API removed")
    mem.experiences.record(TASK, "nobody knows how this went")
    guidance = mem.experiences.guidance(TASK)
    assert (guidance.experience_id, guidance.strategy) == (good.id, "one version at a time")
    assert guidance.steps == ["read the changelog", "pin it"]
    assert set(guidance.pitfalls) == {
        "skip tests (failed: broke)",
        "jump to latest (failed: API removed)",
    }
    assert guidance.confidence > mem.experiences.guidance("upgrade the kernel").confidence > 0
    assert "(2) pin it" in guidance.prompt()
    nothing = mem.experiences.guidance(TASK, category="other")
    assert (nothing.strategy, nothing.confidence, nothing.prompt()) == (None, 0, "")


def test_applications_change_later_guidance(mem):
    first = mem.experiences.record(TASK, "in place", success=True)
    second = mem.experiences.record(f"{TASK} today", "side by side", success=True)
    assert mem.experiences.guidance(TASK).experience_id == first.id
    for _ in range(2):
        mem.experiences.applied(first.id, False)
    before = mem.experiences.guidance(TASK)
    assert before.strategy == "side by side"
    assert before.pitfalls[0].startswith("in place")
    assert mem.experiences.applied(second.id, True, tokens_saved=400, id="once")
    assert not mem.experiences.applied(second.id, True, tokens_saved=400, id="once")
    after = mem.experiences.guidance(TASK)
    assert (after.confidence > before.confidence, after.tokens_saved) == (True, 400)


def test_tokens_saved_settle_a_tie(mem):
    for saved in (10, 900, 20):
        id = mem.experiences.record(TASK, f"saves {saved}", success=True).id
        mem.experiences.applied(id, True, tokens_saved=saved)
    assert mem.experiences.guidance(TASK).strategy == "saves 900"


def test_many_failures_do_not_hide_a_success(mem):
    mem.experiences.record_many({"task": TASK, "strategy": f"x{n}", "reward": 0} for n in range(30))
    mem.experiences.record(f"{TASK} again", "pin it", success=True)
    assert mem.experiences.guidance(TASK).strategy == "pin it"


def test_the_log_is_bounded_but_totals_are_whole(mem, monkeypatch):
    monkeypatch.setattr(tables, "KEPT_APPLICATIONS", 3)
    id = mem.experiences.record(TASK, "pin it", success=True).id
    for at in range(6):
        mem.experiences.applied(id, True, tokens_saved=10, at=at)
    assert [each.at for each in mem.experiences.applications(id)] == [5, 4, 3]
    assert mem.experiences.status()["tokens_saved"] == 60
    assert mem.experiences.delete(id) == 1
    assert (mem.experiences.applications(id), mem.experiences.guidance(TASK).strategy) == ([], None)
    with pytest.raises(NotFoundError):
        mem.experiences.applied(id, True)


@pytest.mark.parametrize(
    "bad", [{"steps": "one"}, {"steps": [{"do": 1}]}, {"reward": 3}, {"task": ""}, {"when": 1}]
)
def test_bad_input_stores_nothing(mem, bad):
    with pytest.raises(InputError, match="experience 2"):
        mem.experiences.record_many([{"task": TASK}, {"task": TASK} | bad])
    assert len(mem.experiences) == 0


def test_commands(cli):
    id = cli("experience", "record", TASK, "--step", "pin it", "--success").stdout.strip()
    cli("experience", "load", "-", input=json.dumps([{"task": TASK, "error": "oops", "reward": 0}]))
    assert cli("experience", "applied", id, "--success", "--tokens-saved", 50).exit_code == 0
    guidance = cli("experience", "guidance", "bump the DB client library").stdout
    assert all(part in guidance for part in ("pin it", "oops", id))
    assert "50" in cli("experience", "applications", id).stdout
    assert "applications: 1" in cli("experience", "get", id).stdout
    assert id in cli("experience", "list", "--success").stdout
    cli("experience", "delete", id)
    assert json.loads(cli("experience", "stats", "--json").stdout)["experiences"] == 1
