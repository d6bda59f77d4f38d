"""What the tests of the store share: forked processes, a quick embedder and raw SQL."""

import ctypes
import os
import pickle
import signal
import sys
import traceback
import zlib
from contextlib import closing
from pathlib import Path

import apsw
import numpy as np
import pytest

import hardwon

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


class Hashed:
    """Gives each text its own direction, which depends on the model's name. It is very quick."""

    def __init__(self, name="hashed", ndim=16):
        self.name, self.ndim, self.count = name, ndim, 0

    def __call__(self, texts):
        self.count += len(texts)
        seeds = np.array([zlib.crc32(f"{self.name} {text}".encode()) for text in texts], float)
        return np.sin(np.outer(seeds, np.sqrt(np.arange(2, self.ndim + 2)))).astype(np.float32)


class Child:
    """Runs a function in a forked process."""

    def __init__(self, function, *args):
        reading, writing = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(200)  # It must not outlive a test that fails.
                try:
                    outcome = True, function(*args)
                except BaseException:
                    outcome = False, traceback.format_exc()
                with open(writing, "wb") as pipe:
                    pickle.dump(outcome, pipe)
            finally:
                os._exit(0)
        os.close(writing)
        self._pipe = reading

    def result(self):
        sent = self._wait()
        assert sent, "the child died"
        succeeded, value = pickle.loads(sent)
        assert succeeded, value
        return value

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        sent = self._wait()
        assert not sent, f"it ended before the kill: {pickle.loads(sent)[1]}"

    def wait_for_death(self):
        sent = self._wait()
        assert not sent, pickle.loads(sent)[1]

    def _wait(self):
        with open(self._pipe, "rb") as pipe:
            sent = pipe.read()
        os.waitpid(self.pid, 0)
        return sent


def elsewhere(function, *args):
    return Child(function, *args).result()


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def obey_file_modes():
    """For a child: root gives up the capabilities that let it write read-only files."""
    if os.geteuid() == 0:
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, nothing) == 0


def engines():
    """Those that this install has."""
    return ["native", "python"] if hardwon.engine() == "native" else ["python"]


def sql(path, statement, parameters=()):
    with closing(apsw.Connection(str(path))) as connection:
        connection.set_busy_timeout(60_000)
        return connection.execute(statement, parameters).fetchall()


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.is_file()}


def random_vectors(count, ndim=16, seed=0):
    return np.random.default_rng(seed).standard_normal((count, ndim)).astype(np.float32)


def names(count, prefix=""):
    return [f"{prefix}{number}" for number in range(count)]


def problems(mem, fix=False):
    return [f for f in mem.doctor(fix).findings if f.level == "problem"]
