"""Streamable HTTP, always behind a token."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Sequence
from typing import Any

import uvicorn
from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import INVALID_REQUEST
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from hardwon.errors import InputError

_TOKEN = re.compile(r"[!-~]{16,}")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


class HttpServer:
    """Listens from the moment it is made, so that a port of 0 has its number in `url`."""

    def __init__(
        self,
        server: MCPServer[Any],
        token: str,
        host: str = "127.0.0.1",
        port: int = 8765,
        *,
        origins: Sequence[str] = (),
        host_names: Sequence[str] = (),
        certificate: str | None = None,
        key: str | None = None,
    ) -> None:
        if not _TOKEN.fullmatch(token):
            raise InputError("the token must be at least 16 ASCII characters, with no spaces")
        if key and not certificate:
            raise InputError("a TLS key needs its certificate")
        self._socket = _listen(host, port)
        address, port = self._socket.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        self.is_loopback = bound.is_loopback
        name = socket.gethostname() if bound.is_unspecified else host
        name = f"[{name}]" if ":" in name else name
        self.url = f"{'https' if certificate else 'http'}://{name}:{port}/mcp"
        names = [name, *_LOOPBACK_NAMES, *host_names]
        origins = [origin.rstrip("/").lower() for origin in origins]
        security = TransportSecuritySettings(
            # Other hosts reach this one by names that it cannot know, unless it is told them.
            validate_host=self.is_loopback or bool(host_names),
            allowed_hosts=[*names, *(f"{one}:*" for one in names)],
            allowed_origins=origins,
        )
        app = server.streamable_http_app(
            json_response=True, stateless_http=True, transport_security=security
        )
        self._config = uvicorn.Config(
            # A browser first asks, without the token, whether its page may call at all.
            CORSMiddleware(_guarded(app, token), origins, ["GET", "POST", "DELETE"], ["*"]),
            log_level="warning",
            ws="none",
            ssl_certfile=certificate,
            ssl_keyfile=key,
            timeout_graceful_shutdown=5,
        )
        try:
            self._config.load()
        except OSError as error:
            self._socket.close()
            raise InputError(f"cannot use the TLS certificate {certificate}: {error}") from error

    def run(self) -> None:
        """Serve until the process is interrupted."""
        uvicorn.Server(self._config).run([self._socket])


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():
        raise InputError("the host must not be empty; 0.0.0.0 is every interface")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from error
    # Connections inherit this. Without it each reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    message = (
        "Send the server's token in the header `Authorization: Bearer TOKEN`. "
        "It is new at each start, unless the server has $HARDWON_MCP_TOKEN."
    )
    # The SDK's client shows the reason for a refusal only if it comes as a JSON-RPC error.
    refusal = JSONResponse(
        {"jsonrpc": "2.0", "id": None, "error": {"code": INVALID_REQUEST, "message": message}},
        status_code=401,
        headers={"WWW-Authenticate": "Bearer"},
    )

    def is_allowed(scope: Scope) -> bool:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app if scope["type"] == "lifespan" or is_allowed(scope) else refusal
        await answer(scope, receive, send)

    return guard
