"""Loaded into the user's pytest, whose Python need not have Hardwon: it imports nothing of ours.

It makes sure of a JUnit report, and on a rerun leaves out the tests that have passed. Leaving
those out, and not picking the failed ones, also runs what `-x` or a crash had cut off.
"""

import json
import os
from typing import Any

VARIABLE = "HARDWON_HEAL"
_SETTINGS = json.loads(os.environ.get(VARIABLE, "{}"))


def _first(hook: Any) -> Any:
    hook.pytest_impl = {"tryfirst": True}
    return hook


@_first
def pytest_configure(config: Any) -> None:
    if not _SETTINGS or hasattr(config, "workerinput") or not hasattr(config.option, "xmlpath"):
        return
    # A rerun must not replace the user's report with one of a few tests.
    if _SETTINGS["settled"] or not config.option.xmlpath:
        config.option.xmlpath = _SETTINGS["report"]
    with open(_SETTINGS["pointer"], "a", encoding="utf-8") as pointer:
        print(os.path.abspath(os.path.expanduser(config.option.xmlpath)), file=pointer)


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if not _SETTINGS.get("settled"):
        return
    from _pytest.junitxml import mangle_test_address

    with open(_SETTINGS["settled"], encoding="utf-8") as file:
        settled = set(json.load(file))

    def is_settled(item: Any) -> bool:
        *path, name = mangle_test_address(item.nodeid)
        return f"{'.'.join(path)}::{name}" in settled

    config.hook.pytest_deselected(items=[item for item in items if is_settled(item)])
    items[:] = [item for item in items if not is_settled(item)]


def pytest_collection_finish() -> None:
    """Tests that start processes of their own must find the environment as the user left it."""
    for name, value in _SETTINGS.get("restore", {}).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
