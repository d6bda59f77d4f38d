"""Times `hardwon code` on a copy of Python's standard library, tests included, or on any folder.

    python -m benches.code_index [--folder FOLDER --edit FILE --method NAME]

Each figure is the wall time of a new process.
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path


def timed(label: str, store: Path, *arguments: str) -> str:
    start = "from hardwon.cli import main; main()"
    command = [sys.executable, "-c", start, "code", *arguments, "--db", str(store)]
    started = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    print(f"{label}: {time.perf_counter() - started:.2f} s", flush=True)
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default=sysconfig.get_path("stdlib"))
    parser.add_argument("--edit", default="textwrap.py", help="a Python file in it to change")
    parser.add_argument("--method", default="TextWrapper._wrap_chunks", help="one to ask about")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, store = Path(scratch, "code"), Path(scratch, "memory.db")
        unwanted = shutil.ignore_patterns("site-packages", "__pycache__", "*.so", "*.a")
        shutil.copytree(options.folder, root, ignore=unwanted)
        report = timed("first index", store, "index", str(root))
        print(*report.splitlines()[:3], f"{store.stat().st_size / 1e6:.0f} MB stored", sep="\n")
        timed("unchanged", store, "index", str(root))
        with (root / options.edit).open("a") as file:
            file.write("\ndef added(): pass\n")
        timed("a definition added", store, "index", str(root))
        timed("impact of that file", store, "impact", options.edit)
        timed("impact of a method", store, "impact", options.method)
        timed("its callers", store, "callers", options.method)
        timed("untested", store, "untested")
        timed("cycles", store, "cycles")


if __name__ == "__main__":
    main()
