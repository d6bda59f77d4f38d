import contextlib
import json
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

import hardwon

SUITE = """
    import os, time, psutil, pytest, redis

    client = redis.Redis("127.0.0.1", {port}, retry=None)

    @pytest.mark.parametrize("number", range(6))
    def test_round_trip(number):
        print(number, file=open("ran", "a"))
        if number == 3 and not os.path.exists("killed"):
            open("killed", "w").close()
            server = psutil.Process(int(open("redis.pid").read()))
            server.kill()
            while server.is_running() and server.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
        client.set("key", number)
        assert int(client.get("key")) == number
"""


@pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed")
def test_a_suite_whose_redis_is_killed_midway_ends_green(project, tmp_path):
    import redis

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    pidfile = project.folder / "redis.pid"
    server = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    server += ["--pidfile", str(pidfile), "--dir", str(project.folder)]
    project.write("test_cache.py", SUITE.format(port=port))
    project.step(
        "restart redis",
        check=["redis-cli", "-h", "127.0.0.1", "-p", port, "ping"],
        recover=[*server, "--daemonize", "yes"],
        backoff=[30],
    )
    store = tmp_path / "heal.db"
    heal = [sys.executable, "-c", "from hardwon.cli import main; main()", "heal", "--json"]
    with subprocess.Popen(server, stdout=subprocess.PIPE) as first:
        try:
            assert any(b"Ready to accept" in line for line in first.stdout)
            done = subprocess.run(
                [*heal, "--db", store, "--", sys.executable, "-m", "pytest", "-q"],
                cwd=project.folder,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            assert redis.Redis("127.0.0.1", int(port)).get("key") == b"5"
        finally:
            first.kill()
            with contextlib.suppress(psutil.Error, FileNotFoundError):
                psutil.Process(int(pidfile.read_text())).kill()
    report = json.loads(done.stdout)
    assert (report["outcome"], report["reruns"], report["warnings"]) == ("recovered", [3], [])
    assert project.lines("ran") == list("012345345")
    with hardwon.open(store) as mem:
        (match,) = mem.bank.recall("the tests cannot connect to Redis").matches
    assert "restart redis" in match.pattern.strategy
