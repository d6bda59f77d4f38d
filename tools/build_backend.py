"""A PEP 517 backend: maturin where cargo exists, and hatchling, without Rust, where it does not.

maturin alone would download a Rust toolchain. The choice is made before building, so a compile
error fails the install. HARDWON_BUILD=native or HARDWON_BUILD=python overrides it.
"""

import importlib
import os
import shutil
from typing import Any

MATURIN = "maturin>=1.9.4,<2"
HATCHLING = "hatchling>=1.27"


def _is_native() -> bool:
    wanted, cargo = os.environ.get("HARDWON_BUILD", ""), shutil.which("cargo")
    if wanted not in ("", "native", "python"):
        raise SystemExit(f"HARDWON_BUILD must be 'native' or 'python', not {wanted!r}")
    if wanted == "native" and not cargo:
        raise SystemExit("HARDWON_BUILD=native, but cargo is not on the PATH: install Rust")
    return bool(cargo) and wanted != "python"


def _builder() -> Any:
    return importlib.import_module("maturin" if _is_native() else "hatchling.build")


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return [MATURIN if _is_native() else HATCHLING]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:
    return [MATURIN] if _is_native() else [HATCHLING, "editables~=0.3"]


def get_requires_for_build_sdist(config_settings: Any = None) -> list[str]:
    return [HATCHLING]


def build_wheel(*arguments: Any, **options: Any) -> Any:
    return _builder().build_wheel(*arguments, **options)


def build_editable(*arguments: Any, **options: Any) -> Any:
    return _builder().build_editable(*arguments, **options)


def build_sdist(*arguments: Any, **options: Any) -> Any:
    """The same archive, Rust sources included, with or without cargo."""
    return importlib.import_module("hatchling.build").build_sdist(*arguments, **options)
