"""`hardwon swarm run` and the local executor, on real processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import hardwon
from benches import swarm_chaos

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

HARDWON = [sys.executable, "-c", "from hardwon.cli import main; main()"]
WORKER = """
    import os, signal, time, hardwon

    def handle(task):
        if task.payload == "freeze in a write" and task.attempts == 1:
            with mem.transaction():
                os.kill(os.getpid(), signal.SIGSTOP)
        if task.payload == "stick" and task.attempts == 1:
            time.sleep(600)
        if task.payload == "slow":
            time.sleep(1)
        return task.attempts

    with hardwon.open() as mem:
        mem.swarm.work(handle, task_timeout=float(os.environ.get("LIMIT", 600)))
"""
# It ignores SIGTERM, and leaves a daemon in a session of its own.
STUBBORN = """
    import os, signal, time
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if not os.fork():
        os.setsid()
        if os.fork():
            os._exit(0)
    print(os.getpid(), file=open("pids", "a"), flush=True)
    time.sleep(600)
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def gone(processes):
    return not any(swarm_chaos.is_running(process) for process in processes)


@pytest.fixture
def store(path):
    with hardwon.open(path) as mem:
        yield mem


@pytest.fixture
def config(tmp_path):
    def write(source, *lines):
        (tmp_path / "worker.py").write_text(textwrap.dedent(source))
        command = json.dumps([sys.executable, "worker.py", "{agent}"])
        head = ["healing.interval = 0.2", "thresholds.timeout = 1", "[groups.w]"]
        (tmp_path / "swarm.toml").write_text("\n".join([*head, f"command = {command}", *lines]))
        return tmp_path / "swarm.toml"

    return write


@contextmanager
def runner(file, path):
    command = [*HARDWON, "swarm", "run", file, "--db", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def family_of(process, file):
    pids = file.parent / "pids"
    until(lambda: pids.exists() and len(pids.read_text().split()) == 4)
    family = psutil.Process(process.pid).children(recursive=True)
    return family + [psutil.Process(int(pid)) for pid in pids.read_text().split()]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_orphans_however_the_runner_ends(config, path, store, ending):
    file = config(STUBBORN, "count = 2", 'check = "process"', "grace = 0.2")
    with runner(file, path) as process:
        family = family_of(process, file)
        process.send_signal(ending)
        assert process.wait() == (-ending if ending == signal.SIGKILL else 0)
    until(lambda: gone(family))
    if ending != signal.SIGKILL:
        assert {agent.status for agent in store.swarm.agents()} == {"stopped"}


def test_a_worker_that_dies_takes_its_descendants_along(config, path, store):
    file = config(STUBBORN, "count = 2", 'check = "process"', "grace = 0.2")
    with runner(file, path) as process:
        family = family_of(process, file)
        until(lambda: store.swarm.observe().summary.live == 2)
        for agent in store.swarm.agents():
            psutil.Process(agent.pid).kill()
        until(lambda: gone(family))


def test_a_second_runner_stands_by_and_takes_over(config, path, store):
    file = config(WORKER)
    with runner(file, path) as first:
        until(lambda: any(agent.live for agent in store.swarm.agents()))
        with runner(file, path) as second:
            assert "standing by" in second.stdout.readline()
            assert psutil.Process(second.pid).children() == []
            family = psutil.Process(first.pid).children(recursive=True)
            first.kill()
            until(lambda: gone(family))
            task = store.swarm.tasks.submit("after")
            until(lambda: store.swarm.tasks.get(task).status == "done")


@pytest.mark.parametrize("fault", ["freeze in a write", "stick"])
def test_a_task_survives_its_worker(config, store, fault):
    task = store.swarm.tasks.submit(fault)
    store.healing.supervise(config(WORKER, 'env.LIMIT = "0.5"'), until_done=True)
    assert store.swarm.tasks.get(task).result >= 2
    assert "restart_agent" in [action.action for action in store.healing.actions()]


def test_a_process_that_it_did_not_start_is_never_signalled(config, store):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        store.swarm.register("stranger", group="w", pid=other.pid)
        stop = threading.Event()

        def watch(cycle):
            if store.swarm.agent("stranger").status == "dead":
                stop.set()

        store.healing.supervise(config(WORKER), stop=stop, on_cycle=watch)
        assert other.poll() is None
        other.kill()


def test_real_workers_scale_up_and_down(config, store):
    file = config(WORKER, "count = 1", "max = 2")
    file.write_text("healing.sustain = 2\n" + file.read_text())
    tasks, stop, seen = store.swarm.tasks, threading.Event(), []

    def steer(cycle):
        seen.extend(action.action for action in cycle.actions if "scale" in action.action)
        if not seen and not tasks.counts()["queued"]:
            tasks.submit("slow")
        if "scale_down" in seen and len(store.swarm.agents()) == 1:
            stop.set()

    store.healing.supervise(file, stop=stop, on_cycle=steer)
    assert seen == ["scale_up", "scale_down"]
    assert tasks.counts()["failed"] == 0


def test_any_program_can_be_an_agent_with_an_http_check(tmp_path, store):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
    file = tmp_path / "swarm.toml"
    file.write_text(
        f"healing.interval = 0.2\n[groups.web]\ncommand = {json.dumps(command)}\n"
        f'port = {port}\ncheck = "http://127.0.0.1:{{port}}/"'
    )
    stop = threading.Event()
    store.healing.supervise(file, stop=stop, on_cycle=lambda c: c.health == 1 and stop.set())
    assert store.swarm.agent("web-1").check == f"http://127.0.0.1:{port}/"


def test_the_example(cli, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    task = cli("swarm", "submit", '"three small words"').output.strip()
    example = Path(__file__).parents[2] / "examples" / "swarm" / "swarm.toml"
    done = cli("swarm", "run", example, "--until-done")
    assert (done.exit_code, "Tasks done: " in done.stdout) == (0, True)
    assert json.loads(cli("swarm", "tasks", task, "--json").output)["result"] == 3


def test_a_run_whose_task_failed_does_not_end_green(cli, config, store):
    file = config("import hardwon\nhardwon.open().swarm.work(lambda task: 1 / task.payload)")
    store.swarm.tasks.submit_many([0, 1], max_failures=1)
    done = cli("swarm", "run", file, "--until-done")
    assert (done.exit_code, "1 tasks failed, 0 left" in done.stderr) == (1, True)
    assert cli("swarm", "run", file, "--until-done").exit_code == 0


@pytest.mark.parametrize(
    ("source", "group", "options"),
    [(WORKER, "absent", []), ("import nothing_such", "w", []), ("exit()", None, ["--dry-run"])],
    ids=["no such group", "workers that never start", "no restarts"],
)
def test_a_run_ends_when_no_worker_can_take_what_is_left(
    cli, config, store, caplog, source, group, options
):
    store.swarm.tasks.submit("stranded", group=group)
    other = store.swarm.tasks.submit("slow")
    done = cli("swarm", "run", config(source), "--until-done", *options)
    assert (done.exit_code, "0 tasks failed" in done.stderr) == (1, True)
    assert f"group {group!r}" in caplog.text if group else "no worker can take" in caplog.text
    assert store.swarm.tasks.get(other).status == ("done" if source is WORKER else "queued")
    assert cli("swarm", "status").output.startswith("stopped: no agent is at work")
    assert store.swarm.observe().summary.condition == store.swarm.status()["condition"] == "stopped"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "groups"),
        ("[groups.w\n", "not TOML"),
        ('groups.w.command = "python worker.py"', "write a list"),
        ('groups.w.command = ["no-such-program-here"]', "cannot start w-1"),
        ('groups.w = {command = ["x"], cuont = 2}', "cuont"),
        ('groups.w = {command = ["x"], count = 3, max = 2}', "max 2"),
        ('groups.w = {command = ["x"], count = 100}', "max_agents"),
        ('groups.w = {command = ["x", "{port}"]}', "port is not set"),
        ('groups.w = {command = ["x"], check = "ping"}', "check must be"),
        ('groups.w = {command = ["x"], cwd = "nowhere"}', "not a folder"),
        ('groups.w.command = ["x"]\nhealing.interval = 0', "interval"),
    ],
)
def test_a_faulty_file_is_refused_by_name(cli, tmp_path, text, message):
    (tmp_path / "swarm.toml").write_text(text, encoding="utf-8-sig")
    done = cli("swarm", "run", tmp_path / "swarm.toml")
    assert (done.exit_code, message in done.output) == (1, True), done.output


def assert_survived(result, faults):
    assert sum(trial.faults for trial in result.trials) == faults
    assert all(trial.recovered for trial in result.trials)
    assert result.done == result.submitted > 0
    assert (result.recorded_twice, result.orphans) == (0, 0)


def test_a_small_chaos_run(tmp_path):
    assert_survived(swarm_chaos.run(tmp_path, workers=4, faults=4, at_once=1, interval=0.3), 4)


@pytest.mark.stress
@pytest.mark.timeout(1800)
def test_twelve_workers_under_100_faults(tmp_path):
    result = swarm_chaos.run(tmp_path, workers=12, faults=100, at_once=1, interval=1.0)
    assert_survived(result, 100)
    assert max(trial.cycles for trial in result.trials) <= 3
