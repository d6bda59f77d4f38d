"""Memory for AI agents that gets better with use."""

import importlib
from typing import TYPE_CHECKING

from hardwon.engine import engine
from hardwon.errors import Error

if TYPE_CHECKING:
    from hardwon.index import Index, similarity
    from hardwon.memory import Memory, open

__all__ = ["Error", "Index", "Memory", "engine", "open", "similarity"]
__version__ = "0.1.0"

# Loaded on first use, so that a program pays only for the half that it needs.
_MODULE_OF = {"Index": "index", "similarity": "index", "Memory": "memory", "open": "memory"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'hardwon' has no attribute {name!r}")
        value = getattr(importlib.import_module(f"hardwon.{_MODULE_OF[name]}"), name)
        globals()[name] = value
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
