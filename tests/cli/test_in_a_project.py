"""The command as it is run in a user's own folder."""

import os
import subprocess
import sys

import pytest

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
