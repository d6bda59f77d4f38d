import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import hardwon

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--stress", action="store_true", help="also run the long tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--stress"):
        items[:] = [item for item in items if not item.get_closest_marker("stress")]


class WordEmbedder:
    """A custom embedder for tests of plumbing: texts that share words are close."""

    def __init__(self, name="test-words", ndim=64):
        self.name, self.ndim = name, ndim
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return np.array([self._embed(text) for text in texts], dtype=np.float32)

    def _embed(self, text):
        seeds = [zlib.crc32(word.encode()) for word in re.findall(r"\w+", text.lower()) or [text]]
        return sum(np.random.default_rng(seed).standard_normal(self.ndim) for seed in seeds)


class Clock:
    """A clock that moves only when told to."""

    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture(params=["native", "python"])
def engine(request, monkeypatch):
    """Runs the test once on each engine, child processes included."""
    monkeypatch.setenv("HARDWON_ENGINE", request.param)
    try:
        hardwon.engine()
    except hardwon.Error as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return request.param


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def words():
    return WordEmbedder()


@pytest.fixture(scope="session")
def minilm():
    """The real default model, loaded once."""
    from hardwon.embedding import MiniLM

    return MiniLM()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"


@pytest.fixture
def mem(engine, path, words, clock):
    """A store on each engine, with the word embedder and a stopped clock."""
    with hardwon.open(path, embedder=words, clock=clock, seed=0) as memory:
        yield memory


@pytest.fixture
def real_mem(engine, path, minilm):
    """A store on each engine, with the real model and the real clock."""
    with hardwon.open(path, embedder=minilm, seed=0) as memory:
        yield memory


@pytest.fixture
def cli(path):
    """Runs `hardwon ARGS --db path` in this process, and returns click's result."""
    from click.testing import CliRunner

    from hardwon.cli import main

    def run(*args, input=None):
        arguments = [str(arg) for arg in args]
        environment = {"HARDWON_DB": str(path)}
        return CliRunner().invoke(main, arguments, input, environment, catch_exceptions=False)

    return run


@pytest.fixture
def python():
    """Runs Python source in a new process, and returns what it printed."""

    def run(source, *args):
        command = [sys.executable, "-c", source, *map(str, args)]
        root = Path(__file__).parents[1]
        done = subprocess.run(command, capture_output=True, text=True, cwd=root, timeout=240)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def evaluation_data():
    """Public evaluation files, which are not part of the repository."""
    folder = os.environ.get("HARDWON_EVAL_DATA")
    if not folder:
        pytest.skip("HARDWON_EVAL_DATA does not name a folder of evaluation data")
    return Path(folder)
