"""The one place that imports onnxruntime, which the default model and usearch's graph both need."""

import os
import sys
from typing import Any

from hardwon.errors import EmbedderError


def load() -> Any:
    """The module. Call this before importing usearch: the other order can crash the interpreter."""
    # Unless told before it loads, onnxruntime reports its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if "usearch" in sys.modules and "onnxruntime" not in sys.modules:
        import subprocess

        trial = [sys.executable, "-P", "-c", "import usearch, onnxruntime"]
        if subprocess.run(trial, capture_output=True).returncode:
            raise EmbedderError(
                "importing onnxruntime after usearch crashes Python; "
                "put `import onnxruntime` before `import usearch` in your program"
            )
    try:
        import onnxruntime
    except ImportError as error:
        raise EmbedderError(f"onnxruntime does not load ({error}); reinstall it") from error
    return onnxruntime
