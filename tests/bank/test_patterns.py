import json

import pytest

import hardwon
from hardwon.errors import InputError, NotFoundError


def strategies(matches):
    return [match.pattern.strategy for match in matches]


def test_every_field_survives_a_restart(engine, path, words):
    with hardwon.open(path, words) as mem:
        added = mem.bank.add(
            "parse dates",
            "use ISO",
            "io",
            0.9,
            context={"a": [1]},
            tags=["x"],
            duration=2,
            tokens=7,
        )
    with hardwon.open(path, words) as mem:
        assert mem.bank.get(added.id) == added
        assert (added.context, added.tags, added.duration, added.tokens) == (
            {"a": [1]},
            ["x"],
            2,
            7,
        )
        [match] = mem.bank.recall("parse dates").matches
        assert match.pattern.usage_count == 1
        assert mem.bank.get("absent") is None


def test_a_chosen_id_makes_adding_idempotent_and_history_is_kept(mem):
    history = {"usage_count": 9, "successes": 8, "failures": 1, "created_at": 5.0}
    first = mem.bank.add("parse dates", "use ISO", id="p", **history)
    again = mem.bank.add_many([{"task": "other", "strategy": "other", "id": "p"}] * 2)
    assert again == [first, first]
    assert (first.usage_count, first.created_at, first.tier, len(mem.bank)) == (9, 5.0, "proven", 1)
    assert mem.bank.recall("parse dates").matches[0].expected_success > 0.85


@pytest.mark.parametrize(
    "bad",
    [
        {"task": " "},
        {"strategy": None},
        {"task": "x" * 100_001},
        {"success_score": 1.5},
        {"success_score": float("nan")},
        {"tokens": -1},
        {"tags": [1]},
        {"context": {"a": object()}},
        {"colour": "red"},
    ],
)
def test_one_bad_pattern_is_named_and_nothing_is_added(mem, bad):
    good = {"task": "a", "strategy": "b"}
    with pytest.raises(InputError, match="pattern 2"):
        mem.bank.add_many([good, good | bad])
    assert len(mem.bank) == 0


def test_a_rolled_back_transaction_leaves_nothing(mem):
    with pytest.raises(ZeroDivisionError), mem.transaction():
        mem.bank.add("parse dates", "use ISO")
        assert mem.bank.recall("parse dates").matches
        raise ZeroDivisionError
    assert not mem.bank.recall("parse dates").matches


def test_updates_reach_recall(mem):
    id = mem.bank.add("parse dates", "use ISO", "io", tags=["old"]).id
    mem.bank.credit(id, success=True)
    mem.bank.update(id, task="resize images", category="media", tags=["new"])
    assert not mem.bank.recall("resize images", category="io").matches
    assert not mem.bank.recall("resize images", tags=["old"]).matches
    [match] = mem.bank.recall("resize images", category="media", tags=["new"]).matches
    assert (match.similarity, match.pattern.successes) == (pytest.approx(1), 1)
    mem.bank.update(id, strategy="use Lanczos", reset_outcomes=True)
    assert mem.bank.recall("resize images").matches[0].evidence == 0
    with pytest.raises(InputError, match="successes"):
        mem.bank.update(id, successes=100)
    with pytest.raises(NotFoundError):
        mem.bank.update("absent", task="x")


def test_listing_and_statistics(mem, clock):
    for number in range(5):
        clock.advance(1)
        mem.bank.add(f"task {number}", "s", "odd" if number % 2 else "even", id=str(number))
    for success in (True, True, True, False):
        mem.bank.credit("0", success=success)
    mem.bank.retire("4")
    assert [each.id for each in mem.bank.list("even")] == ["2", "0"]
    assert [each.id for each in mem.bank.list(limit=2, offset=1)] == ["2", "1"]
    assert [each.id for each in mem.bank.list(tier="proven")] == ["0"]
    assert [each.id for each in mem.bank.list(retired=True)] == ["4"]
    stats = mem.bank.stats()
    assert (stats.patterns, stats.retired, stats.success_rate) == (4, 1, 0.75)
    assert (stats.categories, stats.tiers["proven"]) == ({"odd": 2, "even": 2}, 1)


def test_deleting_erases_every_trace(engine, path, words):
    with hardwon.open(path, words) as mem:
        other = mem.bank.add("rotate keys", "kept advice")
        gone = mem.bank.add("rotate keys zebraone", "zebratwo", context="zebrathree")
        mem.bank.credit([gone, other], gone.task, True)
        mem.bank.credit(gone.id, "rotate zebrafour", True)
        pending = mem.bank.recall(gone.task)
        mem.bank.retire(gone.id, into=other.id)
        assert mem.bank.delete([gone.id, "absent"]) == 1
        assert mem.bank.feedback(pending.id, True).shares.keys() == {other.id}
    stored = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert b"kept advice" in stored
    assert b"zebra" not in stored


def test_merging_passes_on_the_record_and_can_be_undone_in_any_order(mem):
    a, b, c = (
        mem.bank.add(f"sort {what}", "merge sort") for what in ("lists", "big files", "rows")
    )
    mem.bank.credit(a, "order things", True)
    before = mem.bank.recall("order things sort", min_similarity=-1).matches[0].score
    mem.bank.retire(a.id, into=b.id)
    mem.bank.retire(b.id, into=c.id)
    [match] = mem.bank.recall("sort lists").matches
    assert (match.pattern.id, match.pattern.successes) == (c.id, 1)
    assert match.similarity + match.from_precedent == pytest.approx(1, abs=0.01)
    mem.bank.restore(a.id)
    mem.bank.restore(b.id)
    assert [mem.bank.get(each.id).successes for each in (a, b, c)] == [1, 0, 0]
    after = mem.bank.recall("order things sort", min_similarity=-1).matches[0].score
    assert after == pytest.approx(before)


def test_secrets_never_reach_the_file(engine, path, words):
    with hardwon.open(path, words) as mem:
        mem.bank.add("mail ada@example.org", "use password=hunter22", context={"token": "hunter22"})
        mem.bank.feedback(mem.bank.recall("mail ada@example.org now").id, True)
    assert b"hunter22" not in path.read_bytes()
    assert b"ada@example" not in path.read_bytes()


def test_patterns_and_experiences_join_the_query(mem):
    pattern = mem.bank.add("store passwords", "hash with bcrypt")
    experience = mem.experiences.record("store passwords safely", "salt them", success=True)
    assert {hit.id for hit in mem.query("store passwords")} == {pattern.id, experience.id}
    assert mem.query("bcrypt")[0].id == pattern.id


def test_the_words_of_a_strategy_find_it_through_every_change(mem, tmp_path, words):
    def named(store, text):
        return [each.id for each in store.bank._candidates(text, 2) if each.similarity is None]

    mem.bank.add_many({"task": f"task {n}", "strategy": "check the login"} for n in range(9))
    kept = mem.bank.add("one", "Überprüfe das Log 日志文件").id
    copies = mem.bank.add_many([{"task": "two", "strategy": "read the log"}] * 30)
    mem.bank.retire([each.id for each in copies])
    for text in ("log", "überprüfe LOG", "日志"):
        assert named(mem, text) == [kept]
    mem.bank.update(kept, strategy="rotate the journal")
    assert (named(mem, "log"), named(mem, "journal")) == ([], [kept])

    mem.export(tmp_path / "all.jsonl")
    with hardwon.open(tmp_path / "other.db", words) as other:
        other.bank.add("own", "sweep the floor")
        other.import_file(tmp_path / "all.jsonl")
        assert named(other, "journal") == [kept]
        other.compact()
        assert named(other, "journals") == [kept]
        other.bank.delete(kept)
        assert named(other, "journal") == []
    assert b"journal" not in (tmp_path / "other.db").read_bytes()


@pytest.mark.parametrize("reworded", [False, True])
def test_deleting_erases_the_vector_that_a_query_made(engine, path, words, reworded):
    vector = words(["parse dates\nuse ISO"]).tobytes()
    with hardwon.open(path, words) as mem:
        pattern = mem.bank.add("parse dates", "use ISO")
        mem.query("ISO")
    assert vector in path.read_bytes()
    with hardwon.open(path, words) as mem:
        if reworded:
            mem.bank.update(pattern.id, strategy="use RFC 3339")
        mem.bank.delete(pattern.id)
    assert vector not in path.read_bytes()


def test_only_the_words_of_strategies_are_indexed(mem, tmp_path, words):
    mem.bank.add("parse dates", "use ISO")
    mem.experiences.record("parse times", "use UTC", success=True)
    query = "SELECT name FROM pragma_table_list WHERE type = 'virtual'"
    mem.export(tmp_path / "all.jsonl")
    with hardwon.open(tmp_path / "other.db", words) as other:
        other.import_file(tmp_path / "all.jsonl")
        for store in (mem, other):
            store.compact()
            assert store._context.db.column(query) == ["words_0"] and store.doctor().ok


@pytest.mark.parametrize(
    "damage", ["DROP TABLE words_0", "INSERT INTO words_0 (words_0) VALUES ('delete-all')"]
)
def test_doctor_mends_the_index_of_strategies(mem, damage):
    id = mem.bank.add("parse dates", "use ISO").id
    mem._context.db.execute(damage)
    assert not mem.doctor().ok
    assert mem.doctor(fix=True).ok and mem.doctor().ok
    assert mem.bank._mentions.find("iso", 1) == [id]


def test_doctor_mends_an_index_that_lost_a_pattern(mem):
    id = mem.bank.add("parse dates", "use ISO").id
    assert not mem.bank._audit(fix=False)
    mem.collections.internal("bank").delete([id])
    assert [finding.fixed for finding in mem.bank._audit(fix=True)] == [True]
    assert strategies(mem.bank.recall("parse dates").matches) == ["use ISO"]


def test_commands(cli, tmp_path):
    def run(*arguments):
        result = cli(*arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    id = run("add", "Fix a flaky test", "Freeze the clock", "-c", "testing", "--tag", "ci")["id"]
    file = tmp_path / "more.jsonl"
    file.write_bytes(b'\xef\xbb\xbf{"task": "Bake bread", "strategy": "Knead"}\r\n\r\n')
    [other] = run("bank", "load", file)
    recall = run("recall", "tests fail at random")
    assert [match["pattern"]["id"] for match in recall["matches"]] == [id]
    assert run("bank", "feedback", recall["id"], "--success", "--used", id)["counted"]
    assert run("bank", "credit", id, "--reward", 0.5)["shares"] == {id: 1}
    assert run("bank", "update", id, "--tokens", 0)["tokens"] == 0
    assert run("bank", "get", id)["successes"] == 1.5
    assert run("bank", "recommend", "-c", "testing")["strategy"] == "Freeze the clock"
    assert "expected success" in cli("recall", "flaky test", "--explain").output
    assert "- Freeze the clock" in cli("recall", "flaky test", "--prompt", 100).stdout
    run("bank", "retire", other)
    assert other not in cli("bank", "list").output
    run("bank", "restore", other)
    assert cli("bank", "delete", id, "mistyped").exit_code == 1
    assert cli("bank", "feedback", recall["id"]).exit_code == 1
    run("bank", "delete", id)
    assert run("bank", "stats")["patterns"] == 1
    file.write_text("task,strategy")
    assert "not JSON" in cli("bank", "load", file).output
