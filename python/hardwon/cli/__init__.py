"""The `hardwon` command. Each module of `commands` defines one subcommand, as `command`."""

import importlib
import pkgutil

import click

import hardwon
from hardwon.cli import commands


class _Commands(click.Group):
    """Imports only the subcommand that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        # A module has a trailing underscore where its command's name is a keyword.
        return sorted(module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in pkgutil.iter_modules(commands.__path__):
            if module.name.rstrip("_") == cmd_name:
                found: click.Command = importlib.import_module(
                    f"{commands.__name__}.{module.name}"
                ).command
                return found
        return None


@click.group("hardwon", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(hardwon.__version__, prog_name="hardwon")
def main() -> None:
    """Memory for AI agents that gets better with use."""
