import json
import os
from types import SimpleNamespace

import pytest

from hardwon.cli import main


def parsed(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_keys(cli):
    cli("kv", "set", "zip", "007")
    cli("kv", "set", "limits", '{"max": 3}', "--parse", "-n", "team")
    cli("kv", "set", "--parse", "--", "offset", "-5")
    assert cli("kv", "get", "zip").stdout == "007\n"
    assert parsed(cli("kv", "get", "limits", "-n", "team", "--json")) == {"max": 3}
    assert [entry["value"] for entry in parsed(cli("kv", "list", "--json"))] == [-5, "007"]
    assert parsed(cli("kv", "namespaces", "--json")) == ["default", "team"]
    assert parsed(cli("kv", "clear", "team", "--yes", "--json")) == {"deleted": 1}
    assert cli("kv", "delete", "zip").exit_code == 0
    failed = cli("kv", "get", "zip", "--json")
    assert (failed.exit_code, json.loads(failed.stderr)["error"]) == (1, "NotFoundError")


def test_records(cli, engine):
    cli("collection", "put", "notes", "a", "Verify JWT credentials", "--metadata", '{"n": 1}')
    cli("collection", "put", "notes", "b", "Simmer the tomato sauce")
    assert parsed(cli("search", "notes", "secure login", "--json"))[0]["id"] == "a"
    assert "collection:notes" in cli("query", "cooking tomatoes").stdout
    cli("collection", "update", "notes", "b", "--metadata", '{"n": 2}')
    assert parsed(cli("search", "notes", "login", "--where", '{"n": 2}', "--json"))[0]["id"] == "b"
    assert "Verify JWT" in cli("collection", "get", "notes", "a").stdout
    assert cli("collection", "delete", "notes").exit_code == 1
    cli("collection", "delete", "notes", "--where", '{"n": 1}')
    assert [one["id"] for one in parsed(cli("collection", "list", "notes", "--json"))] == ["b"]
    assert cli("collection", "count", "notes").stdout == "1\n"
    cli("collection", "drop", "notes", "--yes")
    assert parsed(cli("collection", "names", "--json")) == {}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "pints", "x"], "no collection 'pints'; this store has points"),
        (["search", "points", "--vector", "[1, 2, 3]"], "dimension 2, not 3"),
        (["search", "points", "x", "--where", "{n: 1}"], "not JSON"),
        (["--db", "other.db", "status"], "put --db after the command"),
        (["swarm", "submit", "some words"], """'"a text"'"""),
        (["serach", "points"], "Did you mean 'search'"),
        (["search", "points"], "give a TEXT"),
        (["kv", "set", "a", "--typo"], "No such option"),
        (["kv", "set", "a", "{", "--parse"], "not JSON"),
    ],
)
def test_mistakes_name_their_cause(cli, arguments, cause):
    cli("collection", "put", "points", "a", "--vector", "[1, 0]")
    result = cli(*arguments)
    assert result.exit_code != 0
    assert cause in result.stderr


def test_reading_does_not_create_a_store(cli, path):
    assert "there is no store" in cli("kv", "list").stderr
    assert not path.exists()


def test_stored_text_cannot_drive_the_terminal(cli):
    cli("kv", "set", "title", "\x1b]0;owned\x07")
    assert "\x1b" not in cli("kv", "list").stdout


def test_a_piped_value_is_exact(cli):
    cli("kv", "set", "page", "a\r\nb\x0c\x1b[1m")
    assert cli("kv", "get", "page").stdout_bytes == b"a\r\nb\x0c\x1b[1m\n"


def test_a_private_key_is_not_searched(cli):
    cli("kv", "set", "diet", "no peanuts", "--private")
    assert parsed(cli("query", "no peanuts", "--json")) == []
    cli("kv", "set", "diet", "no peanuts or milk")
    assert parsed(cli("query", "no peanuts", "--json")) == []
    cli("kv", "set", "diet", "no peanuts", "--no-private")
    assert parsed(cli("query", "no peanuts", "--json"))


def test_a_private_collection_is_searched_only_by_name(cli):
    cli("collection", "put", "diary", "a", "the parcel is late")
    assert cli("collection", "private", "diary").exit_code == 0
    assert "late" not in cli("query", "parcel").output
    assert "late" in cli("query", "parcel", "--source", "collection:diary").output
    cli("collection", "private", "diary", "--off")
    assert "late" in cli("query", "parcel").output


def test_texts_are_not_expanded_on_windows(cli, path, monkeypatch):
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("sys.argv", ["hardwon", "kv", "set", "glob", "*", "--db", str(path)])
    main(standalone_mode=False)
    assert cli("kv", "get", "glob").stdout == "*\n"


def test_another_embedder_is_refused(cli, monkeypatch):
    monkeypatch.setenv("HARDWON_EMBEDDER", "tests.conftest:WordEmbedder")
    cli("collection", "put", "notes", "a", "text")
    monkeypatch.delenv("HARDWON_EMBEDDER")
    message = cli("search", "notes", "text").stderr
    assert all(part in message for part in ("test-words", "all-MiniLM-L6-v2", "hardwon reembed"))
