import os
from typing import Any

import click

from hardwon.cli.console import Console, file_size, with_console


@click.command("status")
@with_console
def command(console: Console) -> None:
    """Show the engine, the embedder, what each part holds, and background failures."""
    from hardwon.memory import store_path
    from hardwon.operations.status import installation

    path = store_path(console.db)
    if path == ":memory:" or os.path.exists(path):
        status = console.open().status()
        lines = _installation(status) + _store(status)
    else:
        status = installation() | {"path": None}
        missing = filter(None, [f"none yet at {path}", console.store_above()])
        lines = [*_installation(status), ("store", "; ".join(missing))]
    console.show(status, "\n".join(f"{label:<12} {text}" for label, text in lines))


def _installation(status: dict[str, Any]) -> list[tuple[str, str]]:
    engine = f"{status['engine']} ({status['engine_reason']}), kernel {status['kernel']}"
    return [("hardwon", status["version"]), ("engine", engine)]


def _store(status: dict[str, Any]) -> list[tuple[str, str]]:
    sizes = ", ".join(f"{name} {file_size(size)}" for name, size in status["bytes"].items())
    lines = [
        ("store", status["path"] + (" (read-only)" if status["read_only"] else "")),
        ("size", sizes),
        ("embedder", status["embedder"] or "none recorded yet"),
    ]
    if status["reembedding_to"]:
        lines.append(("re-embedding", f"to {status['reembedding_to']}, not finished"))
    lines += [(name, _listed(counts)) for name, counts in status["parts"].items()]
    lines += [
        ("collection", f"{name}: {_listed(facts)}") for name, facts in status["collections"].items()
    ]
    failures = [("FAILING", f"{name}: {error}") for name, error in status["failures"].items()]
    return lines + (failures or [("failures", "none")])


def _listed(facts: dict[str, Any]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {f'({_listed(value)})' if isinstance(value, dict) else value}"
        for name, value in facts.items()
        if value not in (None, {})
    )
