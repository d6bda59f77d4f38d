import http.server
import subprocess
import sys
import threading

import pytest

import hardwon


def kinds(swarm, rounds):
    return [[event.kind for event in swarm.check()] for _ in range(rounds)]


def test_unavailable_after_three_failures_and_recovered_after_two_successes(swarm, clock):
    swarm.register("a")
    clock.advance(4.9)
    assert kinds(swarm, 4) == [[]] * 4
    clock.advance(0.2)
    assert kinds(swarm, 4) == [[], [], ["unavailable"], []]
    swarm.heartbeat("a")
    assert kinds(swarm, 3) == [[], ["recovered"], []]
    assert [event.kind for event in swarm.events()] == ["registered", "unavailable", "recovered"]


def test_failures_and_successes_count_only_in_a_row(swarm):
    answers = iter([0, 0, 1, 0, 0, 0, 1, 0, 1, 1])
    swarm.register("a", check=lambda: next(answers))
    assert kinds(swarm, 10) == [*[[]] * 5, ["unavailable"], *[[]] * 3, ["recovered"]]


def test_a_check_that_hangs_is_timed_out_and_not_started_twice(swarm):
    release, calls = threading.Event(), []
    swarm.configure(timeout=0.05)
    swarm.register("a", check=lambda: calls.append(1) or release.wait())
    swarm.check(), swarm.check()
    (event,) = swarm.check()
    release.set()
    assert "no answer within 0.05 s" in event.message
    assert len(calls) <= 1


def test_a_check_that_raises_fails_with_its_secrets_masked(swarm):
    def check():
        raise OSError("cannot reach postgres://app:hunter2secret@db/app")

    swarm.configure(unavailable_after=1)
    swarm.register("a", check=check)
    (event,) = swarm.check()
    assert "OSError" in event.message
    assert "hunter2secret" not in event.message


def test_another_handle_leaves_a_callable_check_alone(swarm, path):
    swarm.register("a", check=lambda: True)
    with hardwon.open(path) as other:
        assert kinds(other.swarm, 4) == [[]] * 4


@pytest.mark.parametrize("bad_status", [500, 302])
def test_http(swarm, bad_status):
    statuses, asked = iter([200, *[bad_status] * 3, 200, 204]), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(next(statuses))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        swarm.register("a", check=f"http://127.0.0.1:{server.server_port}/health?deep=1")
        assert kinds(swarm, 6) == [[], [], [], ["unavailable"], [], ["recovered"]]
        server.shutdown()
    assert set(asked) == {"/health?deep=1"}


def test_the_end_of_a_process_is_noticed_at_once(swarm):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        swarm.register("a", check="process", pid=process.pid, memory_limit=2**30)
        assert swarm.check() == []
        assert 0 < swarm.agent("a").memory < 1
        process.kill()
    assert kinds(swarm, 1) == [["unavailable"]]
    with pytest.raises(ValueError, match="no process"):
        swarm.register("b", pid=process.pid)
