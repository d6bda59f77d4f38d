import subprocess
import sys
from pathlib import Path

import pytest

import hardwon

EXAMPLES = Path(__file__).parents[2] / "examples" / "integrations"
PRINTS = {
    "with_asyncio": "Index the filtered column 1",
    "with_embedders": "The cat sleeps",
    "with_langchain": "Refunds take five days",
    "with_langgraph": "allergic to peanuts",
    "with_mcp": "Await the redirect",
    "with_openai_agents": "Await the redirect",
}


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs(example, tmp_path):
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert PRINTS[example.stem] in done.stdout


def test_without_the_extras_the_rest_works_and_errors_name_them(python):
    printed = python(
        """
import importlib, sys
sys.modules.update(dict.fromkeys(["mcp", "langgraph", "langchain_core", "agents", "openai"]))
import hardwon.aio, hardwon.adapters.embedders
from click.testing import CliRunner
from hardwon.cli import main
print(CliRunner().invoke(main, ["mcp"]).stderr)
for name in ("langgraph", "langchain", "openai_agents"):
    try:
        importlib.import_module(f"hardwon.adapters.{name}")
    except hardwon.Error as error:
        print(error)
"""
    )
    assert all(f"hardwon[{one}]" in printed for one in ("mcp", "langgraph", "langchain", "agents"))


@pytest.mark.parametrize("arguments", [["--help"], ["mcp", "--help"], ["kv", "get", "region"]])
def test_help_and_reading_a_key_load_no_model(python, path, words, monkeypatch, arguments):
    with hardwon.open(path, words) as mem:
        mem.kv.set("region", "eu-west-1")
        assert mem.query("region")
    monkeypatch.setenv("HARDWON_DB", str(path))
    source = """
import sys
from hardwon.cli import main
main(sys.argv[1:], standalone_mode=False)
print({"onnxruntime", "tokenizers", "huggingface_hub", "numpy", "mcp"} & set(sys.modules))
"""
    *shown, loaded = python(source, *arguments).splitlines()
    assert loaded == "set()"
    assert ("Usage" if "--help" in arguments else "eu-west-1") in shown[0]
