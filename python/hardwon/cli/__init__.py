"""The `hardwon` command. Each module of `commands` defines one subcommand, as `command`."""

import importlib
import pkgutil
from collections import UserDict
from typing import Any

import click

import hardwon
from hardwon.cli import commands


class _Commands(UserDict[str, Any]):
    """Holds the modules' names, and imports only the subcommand that is asked for."""

    def __getitem__(self, name: str) -> click.Command:
        found: click.Command = importlib.import_module(self.data[name]).command
        return found


class _Main(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click would rewrite texts that hold *, ~ or %NAME%, even quoted ones.
        return super().main(*args, windows_expand_args=False, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and (option := args[0].partition("=")[0]) in ("--db", "--json"):
            ctx.fail(f"put {option} after the command, as in `hardwon status --db FILE --json`")
        return super().parse_args(ctx, args)


@click.group(
    "hardwon",
    cls=_Main,
    # A module has a trailing underscore where its command's name is a keyword.
    commands=_Commands(
        (module.name.rstrip("_"), f"{commands.__name__}.{module.name}")
        for module in pkgutil.iter_modules(commands.__path__)
    ),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(hardwon.__version__, prog_name="hardwon")
def main() -> None:
    """Memory for AI agents that gets better with use."""
