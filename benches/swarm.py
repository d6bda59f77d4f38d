"""The swarm's figures: `python -m benches.swarm cycle|quiet|cuts|tasks|chaos`."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

import hardwon
from benches import swarm_chaos
from hardwon.healing.wiring import layout


@click.group()
@click.option("--cpu-time", is_flag=True, help="For a machine that has other work to do.")
@click.pass_context
def main(context: click.Context, cpu_time: bool) -> None:
    """Benchmarks of the swarm and its healing loop."""
    context.obj = time.process_time if cpu_time else time.perf_counter


@contextmanager
def store(clock: Callable[[], float] = time.time) -> Iterator[hardwon.Memory]:
    with (
        tempfile.TemporaryDirectory() as folder,
        hardwon.open(f"{folder}/m.db", clock=clock) as mem,
    ):
        yield mem


def timed(work: Callable[[], object]) -> float:
    timer = click.get_current_context().obj
    began: float = timer()
    work()
    return 1000 * (float(timer()) - began)


@main.command()
@click.option("--agents", default=1000)
def cycle(agents: int) -> None:
    """One cycle over many agents, each with a full window of samples."""
    rng, names = random.Random(0), [f"a{number:05}" for number in range(agents)]
    dense = [(a, b) for a, b in (rng.sample(names, 2) for _ in names * 10)]
    time_cycles("healthy, 3 links each", names, layout(names, 3))
    time_cycles("healthy, 20 random links each", names, dense)
    time_cycles("a chain, which gets rebuilt", names, pairwise(names))
    time_cycles("a tenth dead", names, layout(names, 3), rng.sample(names, agents // 10))


def time_cycles(
    label: str, names: list[str], links: Iterable[tuple[str, str]], silent: Iterable[str] = ()
) -> None:
    rng, now, beating = random.Random(0), 0.0, sorted(set(names) - set(silent))
    with store(lambda: now) as mem:
        with mem.transaction():
            for name in names:
                mem.swarm.register(name)
            for a, b in links:
                mem.swarm.link(a, b)
            for _ in range(20):
                now += 1
                for name in beating:
                    load, memory = rng.uniform(0.3, 0.7), rng.uniform(0.5, 0.7)
                    mem.swarm.heartbeat(name, load=load, memory=memory, cpu=load)
        times = [timed(mem.healing.cycle) for _ in range(7)]
        click.echo(
            f"{label}: worst {max(times):.0f} ms, median {statistics.median(times):.0f} ms, "
            f"{len(mem.healing.actions(swarm_chaos.WHOLE_LOG))} actions"
        )


@main.command()
@click.option("--cycles", default=1000)
def quiet(cycles: int) -> None:
    """How many actions a healthy swarm of 12, with noisy measurements, draws."""
    rng, now, names = random.Random(0), [0.0], [f"a{number:02}" for number in range(12)]
    with store(lambda: now[0]) as mem:
        for name in names:
            mem.swarm.register(name)
        for a, b in layout(names, 3):
            mem.swarm.link(a, b)
        for _ in range(cycles):
            now[0] += 5
            with mem.transaction():
                for name in names:
                    load, memory = rng.uniform(0.2, 0.8), rng.gauss(0.6, 0.05)
                    mem.swarm.heartbeat(name, load=load, memory=memory, cpu=rng.random())
            mem.healing.cycle()
        actions, issues = mem.healing.actions(swarm_chaos.WHOLE_LOG), mem.healing.cycles(cycles)
        click.echo(f"{len(actions)} actions, {len(issues)} of {cycles} cycles with issues")


@main.command()
@click.option("--graphs", default=500)
def cuts(graphs: int) -> None:
    """Minimum cuts of random weighted graphs, against networkx."""
    import networkx  # type: ignore[import-untyped]

    rng, equal = random.Random(1), 0
    with hardwon.open(":memory:") as mem:
        for seed in range(graphs):
            graph = networkx.gnp_random_graph(rng.randint(2, 50), rng.uniform(0.05, 0.6), seed)
            for agent in mem.swarm.agents():
                mem.swarm.unregister(agent.id)
            for node in graph:
                mem.swarm.register(str(node))
            for a, b, edge in graph.edges(data=True):
                edge["weight"] = rng.uniform(0.05, 5)
                mem.swarm.link(str(a), str(b), edge["weight"])
            expected = networkx.stoer_wagner(graph)[0] if networkx.is_connected(graph) else 0
            found = mem.swarm.topology().min_cut
            equal += found is not None and abs(expected - found) < 1e-9
    click.echo(f"{equal} of {graphs} cuts equal networkx's")


@main.command()
def tasks() -> None:
    """Submitting, taking and completing tasks, behind short and long queues."""
    time_tasks(1000)
    time_tasks(100_000)


def time_tasks(length: int) -> None:
    with store() as mem:
        queue = mem.swarm.tasks

        def work() -> None:
            task = queue.take("a")
            assert task and queue.complete(task)

        mem.swarm.register("a")
        submitting = timed(lambda: queue.submit_many(range(length)))
        working = statistics.median(timed(work) for _ in range(200))
        observing = statistics.median(timed(mem.swarm.observe) for _ in range(3))
        click.echo(
            f"{length:,} queued in {submitting:.0f} ms; take and complete {working:.2f} ms; "
            f"observe {observing:.1f} ms"
        )


@main.command()
@click.option("--workers", default=12)
@click.option("--faults", default=100)
@click.option("--at-once", default=1, help="Faults injected together.")
@click.option("--interval", default=1.0, help="Seconds between cycles. Time-outs are twice this.")
@click.option("--healing/--no-healing", default=True)
@click.option("--seed", default=0)
def chaos(**options: Any) -> None:
    """Real worker processes under kills, hangs, leaks and cut links."""
    with tempfile.TemporaryDirectory() as folder:
        result = swarm_chaos.run(Path(folder), **options)
    for kind in swarm_chaos.KINDS:
        trials = [trial for trial in result.trials if trial.kind == kind]
        healed = [trial for trial in trials if trial.recovered]
        line = f"{kind}: {sum(t.faults for t in healed)} of {sum(t.faults for t in trials)} healed"
        if healed:
            cycles, recovery = [t.cycles for t in healed], [t.recovery for t in healed]
            line += (
                f"; detected in {statistics.median(t.detection for t in healed):.1f} s"
                f"; healthy {statistics.median(cycles):g} cycles later (worst {max(cycles)})"
                f"; recovery {statistics.median(recovery):.1f} s (worst {max(recovery):.1f})"
            )
        click.echo(line)
    click.echo(
        f"{result.done} of {result.submitted} tasks done, {result.run_again} run again, "
        f"{result.recorded_twice} recorded twice; {result.live} workers live at the end; "
        f"{result.orphans} orphans after kill -9 of the runner\nactions: {result.actions}"
    )


if __name__ == "__main__":
    main()
