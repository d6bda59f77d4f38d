"""One reader for each language. Which applies, and what counts as a test, follows from the path."""

from __future__ import annotations

import importlib
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hardwon.code.languages.modules import Modules
    from hardwon.code.languages.reader import Reader

_LANGUAGES = {
    "python": ["py"],
    "javascript": ["js", "jsx", "mjs", "cjs"],
    "typescript": ["ts", "tsx", "mts", "cts"],
    "rust": ["rs"],
    "go": ["go"],
}
_BY_SUFFIX = {suffix: name for name, suffixes in _LANGUAGES.items() for suffix in suffixes}

MANIFESTS = {
    "go.mod": re.compile(r'^\s*module\s+"?([^\s"]+)', re.MULTILINE),
    "Cargo.toml": re.compile(r"""^\[package][^\[]*?^name\s*=\s*["']([\w-]+)""", re.MULTILINE),
    "package.json": re.compile(r'"name"\s*:\s*"([^"]+)"'),
}
"""Files that say what a folder is called in imports, and how to find that name."""

_TEST_FILE = re.compile(
    r"(^|/)(test_[^/]*\.py|__tests__/.*|tests?/.*\.[cm]?[jt]sx?)$"
    r"|_test\.(py|go)$|[._-](test|spec)\.[cm]?[jt]sx?$"
)
# Pytest passes over tests.py, so only unittest's classes count there.
_TEST_SUPPORT = re.compile(r"(^|/)(tests?/|(conftest|tests?)\.py$)")


def language_of(path: str) -> str | None:
    _, dot, suffix = path.rpartition(".")
    return _BY_SUFFIX.get(suffix) if dot and not path.endswith(".min.js") else None


def family_of(path: str) -> str | None:
    """Languages of one family can import each other."""
    language = language_of(path)
    return "javascript" if language == "typescript" else language


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def is_test_code(path: str) -> bool:
    """Tests, or their helpers and fixtures."""
    return is_test_file(path) or bool(_TEST_SUPPORT.search(path))


def implementation(family: str | None) -> tuple[type[Reader], type[Modules]]:
    module = importlib.import_module(f"{__name__}.{family}")
    return module.FileReader, module.Layout
