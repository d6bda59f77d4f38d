import click
import pytest

from hardwon.cli import main
from tools import command_reference

COMMANDS = list(command_reference.commands(click.Context(main, None, "hardwon")))


def test_the_reference_is_current():
    written = command_reference.PAGE.read_text("utf-8")
    assert written == command_reference.reference(), "run python tools/command_reference.py"


@pytest.mark.parametrize("context", COMMANDS, ids=lambda context: context.command_path)
def test_every_command_has_help_and_takes_db_and_json(context):
    assert context.command.help
    if not isinstance(context.command, click.Group):
        options = {name for option in context.command.params for name in option.opts}
        assert {"--db", "--json"} <= options
