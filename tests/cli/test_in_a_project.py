"""The command as it is run in a user's own folder."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hardwon.cli import main

MODELS = """
class Vowels:
    name = "vowels"

    def __call__(self, texts):
        return [[1 + text.count(vowel) for vowel in "aeiou"] for text in texts]
"""


@pytest.fixture
def hardwon(tmp_path):
    """Like the installed script, it does not have the current folder on its path."""

    def run(*args, **settings):
        environment = {k: v for k, v in os.environ.items() if k != "HARDWON_DB"} | settings
        command = [sys.executable, "-P", "-m", "hardwon", *args]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run


def test_an_embedder_may_be_in_the_current_folder(hardwon, tmp_path):
    (tmp_path / "my_models.py").write_text(MODELS)
    (tmp_path / "numpy.py").write_text("raise SystemExit('it must not hide a package')")
    hardwon("kv", "set", "fruit", "banana")
    assert "now uses vowels" in hardwon("reembed", "my_models:Vowels")
    assert "banana" in hardwon("query", "papaya", HARDWON_EMBEDDER="my_models:Vowels")


def test_the_default_store_stays_out_of_git_unless_its_owner_lets_it_in(hardwon, tmp_path):
    def untracked():
        return subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path, text=True)

    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    hardwon("kv", "set", "token", "private")
    assert untracked() == ""
    (tmp_path / ".hardwon" / ".gitignore").unlink()
    hardwon("kv", "set", "token", "shared")
    assert ".hardwon" in untracked()


def test_a_small_backup_does_not_look_empty(cli, tmp_path):
    cli("kv", "set", "fruit", "banana")
    said = cli("backup", tmp_path / "copy.db.gz").stdout
    assert f"Wrote {round((tmp_path / 'copy.db.gz').stat().st_size / 1000)} kB" in said


@pytest.fixture
def in_a_subfolder(cli, tmp_path, monkeypatch):
    """Runs commands that name no store, one folder below the project's."""
    monkeypatch.delenv("HARDWON_DB", raising=False)
    cli("kv", "set", "fruit", "banana", "--db", tmp_path / ".hardwon" / "memory.db")
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    return lambda *args: CliRunner().invoke(main, args, catch_exceptions=False)


def test_reading_in_a_subfolder_names_the_store_above_and_makes_none(in_a_subfolder, tmp_path):
    above = str(tmp_path / ".hardwon" / "memory.db")
    refused = in_a_subfolder("kv", "get", "fruit")
    assert refused.exit_code == 1 and above in refused.stderr
    assert above in in_a_subfolder("status").stdout
    assert above not in in_a_subfolder("kv", "get", "fruit", "--db", "typo.db").stderr
    assert "wait" in in_a_subfolder("task", "distill", "fix", "--step", "wait", "--success").stdout
    assert "llm" in in_a_subfolder("task", "judge", "fix", "--step", "wait").stderr
    assert os.listdir() == []


def test_writing_in_a_subfolder_says_once_that_it_made_a_second_store(in_a_subfolder):
    assert "Made a new store" in in_a_subfolder("kv", "set", "fruit", "plum").stderr
    again = in_a_subfolder("kv", "get", "fruit")
    assert "plum" in again.stdout and not again.stderr


@pytest.mark.parametrize(
    ("guess", "advice"),
    [
        ("feedback 56e9f00f --success", "`hardwon feedback recall ID --success`"),
        ("feedback --success 56e9f00f", "`hardwon feedback recall ID --success`"),
        ("route deploy", "`hardwon route task TASK`"),
        ("plan plan.toml", "`hardwon plan find FILE`"),
    ],
)
def test_a_forgotten_subcommand_is_answered_with_what_to_type(cli, guess, advice):
    result = cli(*guess.split())
    assert result.exit_code == 2 and advice in result.stderr
