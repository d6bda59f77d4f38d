import json
import os

import matplotlib
import pytest

import hardwon
from benches.report import simulate
from hardwon import report


def test_the_command_writes_to_the_current_folder_and_replaces_its_own_page(
    cli, path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert "there is no store" in cli("report").output
    hardwon.open(path).close()
    page = tmp_path / "hardwon-report.html"
    assert cli("report").output == f"Wrote {page}\n"
    result = json.loads(cli("report", "--audit", "--json").output)
    assert result == {"path": str(page), "bytes": page.stat().st_size}
    assert "The audit" in page.read_text("utf-8")


def test_another_file_is_replaced_only_when_asked(mem, tmp_path):
    other = tmp_path / "index.html"
    other.write_text("mine")
    with pytest.raises(hardwon.Error, match="is not a report"):
        report.write(mem, other)
    assert other.read_text() == "mine"
    assert "has learned" in report.write(mem, other, overwrite=True).read_text("utf-8")


@pytest.mark.parametrize("name", ["memory.db", "memory.db-wal", "link.html"])
def test_the_store_is_never_overwritten(mem, tmp_path, name):
    mem.kv.set("kept", 1)
    (tmp_path / "link.html").symlink_to(mem.path)
    with pytest.raises(hardwon.Error, match="the store itself"):
        report.write(mem, tmp_path / name, overwrite=True)
    assert mem.kv.get("kept") == 1


def test_a_failure_leaves_the_earlier_page(mem, tmp_path):
    page = report.write(mem, tmp_path / "pages" / "report.html")
    before = page.read_bytes()
    mem.close()
    with pytest.raises(hardwon.Error, match="closed"):
        report.write(mem, page)
    assert (os.listdir(page.parent), page.read_bytes()) == (["report.html"], before)


def test_bad_arguments_are_named(mem, tmp_path):
    with pytest.raises(TypeError, match=r"hardwon\.open"):
        report.write("memory.db")
    with pytest.raises(ValueError, match="not a regular file"):
        report.write(mem, tmp_path)


def test_it_needs_no_model_and_changes_nothing(path, words, clock, python, tmp_path):
    with hardwon.open(path, embedder=words, clock=clock) as mem:
        simulate(mem, clock, days=2, rows=0, agents=3)
    before = path.read_bytes()
    source = (
        "import sys, hardwon.report\n"
        "with hardwon.open(sys.argv[1]) as mem: hardwon.report.write(mem, sys.argv[2])\n"
        "print({'onnxruntime', 'tokenizers', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    assert python(source, path, tmp_path / "report.html") == "set()\n"
    assert path.read_bytes() == before


def test_the_callers_matplotlib_settings_neither_apply_nor_change(mem, tmp_path):
    mem.feedback.record_coverage(0.5)
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        assert "100%</text>" in report.write(mem, tmp_path / "report.html").read_text("utf-8")
        assert matplotlib.rcParams["text.usetex"]


@pytest.mark.parametrize("times", [[0], [1e9, 1e9], [1e9, 1e9 + 1e-4], [0, 2e11]])
@pytest.mark.filterwarnings("error")
def test_odd_times_are_drawn(mem, tmp_path, times):
    for at in times:
        mem.feedback.record_coverage(0.5, at=at)
    assert "<svg" in report.write(mem, tmp_path / "report.html").read_text("utf-8")
