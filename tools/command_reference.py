"""Writes docs/commands.md from the commands' own help: `python tools/command_reference.py`."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from hardwon.cli import main

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
_SHARED_OPTIONS = ("--db", "--json", "--help")
_INTRODUCTION = """# Commands

This page is generated from `--help` by `python tools/command_reference.py`.

Every command takes `--db FILE` (default: `$HARDWON_DB`, else `.hardwon/memory.db`) and `--json`.
A failure exits with 1, and a mistake in the arguments with 2. Only commands that store something
create a missing store.
"""


def commands(parent: click.Context) -> Iterator[click.Context]:
    """Every command below `parent`, groups included."""
    if isinstance(group := parent.command, click.Group):
        for name in group.list_commands(parent):
            command = group.get_command(parent, name)
            if command and not command.hidden:
                yield (context := click.Context(command, parent, name))
                yield from commands(context)


def section(context: click.Context) -> str:
    command = context.command
    depth = context.command_path.count(" ") + 1
    help_text = inspect.cleandoc(command.help or "").replace("\b\n", "")
    given = [option for option in command.params if isinstance(option, click.Option)]
    records = filter(None, (option.get_help_record(context) for option in given))
    options = [(name, text) for name, text in records if name.split()[0] not in _SHARED_OPTIONS]
    formatter = click.HelpFormatter(width=100)
    formatter.write_usage(context.command_path, " ".join(command.collect_usage_pieces(context)), "")
    if options:
        with formatter.indentation():
            formatter.write_dl(options)
    usage = f"\n```text\n{formatter.getvalue()}```\n"
    is_bare_group = isinstance(command, click.Group) and not options
    return f"{'#' * depth} {context.command_path}\n\n{help_text}\n{'' if is_bare_group else usage}"


def reference() -> str:
    return "\n".join([_INTRODUCTION, *map(section, commands(click.Context(main, None, "hardwon")))])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
