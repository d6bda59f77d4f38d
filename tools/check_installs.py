"""Installs the committed project in every way that users can, and runs the main job on each.

The abi3 wheel, the pure wheel, the sdist and a git URL each go into a clean environment outside
the checkout, with and without cargo. Needs cargo, git, pip and uv, on Linux or macOS.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = (sys.executable, "-m", "uv", "--quiet")
Environment = dict[str, str]


def run(*command: str | Path, environment: Environment | None = None) -> None:
    subprocess.run(command, env=environment, check=True)


def without_cargo(environment: Environment, scratch: Path) -> Environment:
    """cargo may share a folder with git, so git is linked into one of its own."""
    (scratch / "bin").mkdir()
    (scratch / "bin" / "git").symlink_to(shutil.which("git") or "git")
    folders = [each for each in os.get_exec_path() if not shutil.which("cargo", path=each)]
    return environment | {"PATH": os.pathsep.join([*folders, str(scratch / "bin")])}


def install(source: str | Path, clone: Path, venv: Path) -> list[str]:
    """Makes a clean environment, and returns the pip command that installs `source` into it."""
    run(*UV, "venv", "--clear", "--python", sys.executable, venv)
    # uv links the dependencies from its cache in a second; pip then finds them satisfied.
    run(*UV, "pip", "install", "--python", venv, "-r", clone / "pyproject.toml")
    pip = [sys.executable, "-m", "pip", "--python", str(venv), "install", "--quiet"]
    return [*pip, "--no-cache-dir", "--no-compile", str(source)]


def check_files(clone: Path, venv: Path) -> None:
    (installed,) = venv.glob("lib/*/site-packages/hardwon")
    package = clone / "python" / "hardwon"
    for file in package.rglob("*"):
        if not (installed / file.relative_to(package)).exists():
            raise SystemExit(f"{file.relative_to(clone)} was not installed")


def check_all(scratch: Path) -> None:
    clone, dist, venv = scratch / "clone", scratch / "dist", scratch / "venv"
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("HARDWON_")}
    with_cargo = {"CARGO_TARGET_DIR": str(ROOT / "target" / "installs")} | inherited
    no_cargo = without_cargo(with_cargo, scratch)
    run("git", "clone", "--quiet", ROOT, clone)
    run(*UV, "build", "--out-dir", dist, clone, environment=no_cargo)
    run(*UV, "build", "--wheel", "--out-dir", dist, clone, environment=with_cargo)

    (abi3,), (pure,), (sdist,) = map(dist.glob, ("*-cp311-abi3-*", "*-py3-none-any.*", "*.tar.gz"))
    sources: list[tuple[str, str | Path, str, str]] = [
        ("abi3 wheel", abi3, "native", "native"),
        ("pure wheel", pure, "python", "python"),
        ("sdist", sdist, "native", "python"),
        ("git URL", f"git+{clone.as_uri()}", "native", "python"),
    ]
    for name, source, *engines in sources:
        for environment, engine in zip((with_cargo, no_cargo), engines, strict=True):
            start = time.perf_counter()
            run(*install(source, clone, venv), environment=environment)
            check_files(clone, venv)
            run(
                venv / "bin" / "python",
                clone / "tools" / "main_job.py",
                engine,
                environment=no_cargo,
            )
            cargo = "with" if environment is with_cargo else "without"
            seconds = time.perf_counter() - start
            print(f"ok: {name}, {cargo} cargo: {engine} engine ({seconds:.0f} s)", flush=True)

    with (clone / "rust" / "core" / "src" / "lib.rs").open("a") as library:
        library.write('compile_error!("broken on purpose");\n')
    command = install(clone, clone, venv)
    broken = subprocess.run(command, env=with_cargo, capture_output=True, text=True, check=False)
    if broken.returncode == 0 or "broken on purpose" not in broken.stdout + broken.stderr:
        raise SystemExit(f"a compile error did not fail the install:\n{broken.stderr}")
    print("ok: a compile error fails the install")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check_all(Path(folder))
