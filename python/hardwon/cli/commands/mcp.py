import json
import os
import secrets
import signal
import sys
from contextlib import suppress
from typing import Any

import click
from click.core import ParameterSource

from hardwon.adapters.extras import needs_extra
from hardwon.cli.console import Console, embedder_folder, with_console

# Clients start a server with a bare environment, so these go into the configuration.
_SETTINGS = ("HARDWON_EMBEDDER", "HARDWON_ENGINE")
_FOLDER_SETTINGS = ("HARDWON_MODEL_DIR", "PYTHONPATH", "HF_HOME")
_FILE = click.Path(exists=True, dir_okay=False)


@click.command("mcp")
@click.option("--print-config", is_flag=True, help="Print a client's configuration, and stop.")
@click.option("--http", is_flag=True, help="Serve streamable HTTP instead of standard I/O.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 picks one."
)
@click.option(
    "--allow-origin", "origins", multiple=True, metavar="URL", help="Accept this Origin header."
)
@click.option(
    "--allow-host", "host_names", multiple=True, metavar="NAME", help="Accept this Host header."
)
@click.option("--tls-cert", "certificate", type=_FILE, help="Serve HTTPS with this PEM file.")
@click.option("--tls-key", "key", type=_FILE, help="Its private key, if that is kept apart.")
@with_console
def command(console: Console, print_config: bool, http: bool, **listening: Any) -> None:
    """Serve the store to agents over the Model Context Protocol.

    With --http, clients must send the token in $HARDWON_MCP_TOKEN. If that is not set, a new one
    is made. The server prints its clients' configuration as it starts.
    """
    source = click.get_current_context().get_parameter_source
    if not http and any(source(name) is not ParameterSource.DEFAULT for name in listening):
        raise click.UsageError("the options for host, port, origins and TLS need --http")
    if print_config and http:
        raise click.UsageError("--http prints its clients' configuration as it starts")
    with needs_extra("mcp"):
        from hardwon.mcp import build_server
        from hardwon.mcp.http import HttpServer
    if print_config:
        _show_config(console, _stdio_client(console.db))
        return
    server = build_server(console.open(create=True))
    with suppress(KeyboardInterrupt):
        if not http:
            server.run()
            return
        given = os.environ.get("HARDWON_MCP_TOKEN")
        token = secrets.token_urlsafe(32) if given is None else given
        listener = HttpServer(server, token, **listening)
        if not (listener.is_loopback or listening["certificate"]):
            click.echo("Without --tls-cert, the token and the data travel unencrypted.", err=True)
        # A token that its owner already has stays out of logs.
        headers = {"Authorization": f"Bearer {'${HARDWON_MCP_TOKEN}' if given else token}"}
        # The web server raises the signal again once it has stopped. The store must still close.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        _show_config(console, {"type": "http", "url": listener.url, "headers": headers})
        listener.run()


def _stdio_client(db: str | None) -> dict[str, Any]:
    from hardwon.memory import store_path

    path = store_path(db)
    path = path if path == ":memory:" else os.path.abspath(path)
    # Without -P, an mcp.py or a random.py in the client's folder would be imported instead.
    client = {"command": sys.executable, "args": ["-P", "-m", "hardwon", "mcp", "--db", path]}
    settings = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    # They also start it in a folder of their own.
    for name in filter(os.environ.get, _FOLDER_SETTINGS):
        folders = map(os.path.expanduser, os.environ[name].split(os.pathsep))
        settings[name] = os.pathsep.join(map(os.path.abspath, folders))
    if folder := embedder_folder():
        settings["PYTHONPATH"] = os.pathsep.join(filter(None, [settings.get("PYTHONPATH"), folder]))
    return {**client, "env": settings} if settings else client


def _show_config(console: Console, client: dict[str, Any]) -> None:
    config = {"mcpServers": {"hardwon": client}}
    console.show(config, json.dumps(config, indent=2))
