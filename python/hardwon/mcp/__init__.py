"""Hardwon as a Model Context Protocol server."""

from hardwon.mcp.server import build_server

__all__ = ["build_server"]
