import json
import sys
import textwrap

import pytest

import hardwon


class Project:
    """A folder with tests and a playbook. Its service is up while the file `up` exists."""

    def __init__(self, folder, mem):
        self.folder, self.mem, self.output = folder, mem, b""
        self.write("pytest.ini", "[pytest]")

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def lines(self, name):
        file = self.folder / name
        return file.read_text().splitlines() if file.exists() else []

    @staticmethod
    def python(source):
        return [sys.executable, "-S", "-c", textwrap.dedent(source)]

    def step(self, name, source="open('up', 'w')", **fields):
        logged = f"print({name!r}, file=open('steps', 'a'), flush=True)\n{source}"
        defaults = {"name": name, "on": "redis", "recover": self.python(logged), "backoff": [0]}
        self.table("[[step]]", **defaults | fields)

    def table(self, header, **fields):
        with (self.folder / "heal.toml").open("a") as file:
            pairs = (f"{key} = {json.dumps(value)}" for key, value in fields.items())
            print(header, *pairs, sep="\n", file=file)

    def heal(self, command, **options):
        playbook = self.folder / "heal.toml"

        def echo(piece, is_error):
            self.output += piece

        return self.mem.recovery.run(
            command, playbook if playbook.exists() else None, cwd=self.folder, echo=echo, **options
        )


@pytest.fixture
def project(tmp_path, path, words, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    folder = tmp_path / "project"
    folder.mkdir()
    with hardwon.open(path, embedder=words) as mem:
        yield Project(folder, mem)
