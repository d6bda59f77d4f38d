import os
import shutil

import pytest

import hardwon
from hardwon.code import walk


def test_one_call_builds_nodes_and_relations(shop, root):
    report = shop.index(root)
    assert report.nodes == {
        "file": 4, "module": 4, "class": 1, "function": 7, "test": 3, "variable": 1,
    }  # fmt: skip
    [total] = shop.show("Cart.total")
    assert (total.calls, total.lines, total.complexity) == (["shop/money.py::tax"], (11, 14), 2)
    assert shop.show("shop/cart.py")[0].imports == ["shop/money.py"]
    assert len(shop.show("Cart")[0].contains) == 4
    assert shop.show("rounded")[0].tested_by == ["tests/test_shop.py::test_rounded"]


def test_graph_survives_a_restart(shop, mem, path, words, root):
    before = shop.impact("tax")
    mem.close()
    with hardwon.open(path, embedder=words) as again:
        assert again.code.index(root).parsed == 0
        assert again.code.impact("tax") == before
        assert again.code.status()["tests"] == 3


def test_only_changed_files_are_parsed(shop, root, edit):
    edit("shop/money.py", "0.2", "0.3")
    os.utime(root / "shop/cart.py")
    report = shop.index(root)
    assert (report.parsed, report.unchanged, report.removed) == (1, 3, 0)


def test_settled_files_are_not_read_but_a_backdated_edit_is_seen(shop, root, edit):
    for file in root.rglob("*.py"):
        os.utime(file, (1e9, 1e9))
    shop.index(root)
    looked_at = []
    shop.index(root, progress=lambda done, total: looked_at.append(total))
    assert looked_at == []
    edit("shop/money.py", "def refund", "def refuse")
    os.utime(root / "shop/money.py", (1e9, 1e9))
    assert shop.show("refuse")


def test_what_is_gone_is_dropped(shop, root):
    (root / "shop/money.py").unlink()
    assert shop.index(root).removed == 1
    assert shop.show("Cart.total")[0].calls == []
    with pytest.raises(KeyError, match="tax"):
        shop.callers("tax")


def test_gitignore_at_every_level(code, write):
    names = [
        "a.py",
        "a.gen.py",
        "keep.gen.py",
        "build/b.py",
        "pkg/local.py",
        "pkg/c.py",
        "local.py",
        "mine.py",
    ]
    tools = {"env/pyvenv.cfg": "", "env/lib/x.py": "", "node_modules/x/index.js": ""}
    rules = {
        ".gitignore": "\ufeffbuild/\r\n*.gen.py\r\n!keep.gen.py\r\n",
        "pkg/.gitignore": "/local.py",
        ".git/info/exclude": "mine.py",
    }
    root = write(dict.fromkeys(names, "") | tools | rules)
    code.index(root)
    assert code.impact(".").changed == ["a.py", "keep.gen.py", "local.py", "pkg/c.py"]
    write({"pkg/d.gen.py": ""})
    assert code.index(root / "pkg").nodes["file"] == 1
    assert code.index(root / "build").nodes["file"] == 1


def test_an_invalid_ignore_rule_matches_nothing_as_in_git(code, write):
    rules = "!\nbuild\\\n[z-a].py\n[\nb.py\n"
    code.index(write({".gitignore": rules, "a.py": "", "b.py": ""}))
    assert code.impact(".").changed == ["a.py"]


def test_syntax_errors_lose_only_their_own_part(code, write):
    broken = "def a():\n    return 1\n\ndef b(:\n    (((\n"
    root = write({"bad.py": broken, "bad.ts": "function ok() {}\nclass {{{", "bad.rs": "fn f( {"})
    (root / "binary.go").write_bytes(bytes(range(256)) * 8)
    (root / "deep.js").write_text("x = " + "[" * 5000 + "]" * 5000)
    assert code.index(root).syntax_errors == ["bad.py", "bad.rs", "bad.ts", "binary.go"]
    assert code.show("bad.a")
    assert code.show("ok")


@pytest.mark.parametrize("start, newline", [(b"\xef\xbb\xbf", b"\r\n"), (b"# caf\xe9", b"\n")])
def test_encodings_and_line_ends(code, write, start, newline):
    root = write({"a.py": ""})
    lines = [start, b"def f():", b"    return 1", b"def g():", b"    return f()", b""]
    (root / "a.py").write_bytes(newline.join(lines))
    assert code.index(root).syntax_errors == []
    assert [(near.id, near.line) for near in code.callers("f")] == [("a.py::g", 4)]


def test_links_huge_files_and_the_store_are_left_out(write, words):
    root = write({"a.py": "", "huge.js": "x" * (walk.MAX_FILE_BYTES + 1)})
    (root / "loop").symlink_to(root)
    (root / "link.py").symlink_to(root / "store.py")
    with hardwon.open(root / "store.py", embedder=words) as mem:
        report = mem.code.index(root)
    assert report.nodes["file"] == 1
    assert list(report.skipped) == ["huge.js"]


def test_another_handle_indexing_meanwhile(shop, root, path, words, edit):
    def interfere(done, total):
        if not interfered:
            interfered.append(edit("shop/money.py", "def tax", "def duty"))
            other.code.index(root)

    interfered = []
    edit("shop/cart.py", "def clear", "def empty")
    with hardwon.open(path, embedder=words) as other:
        shop.index(root, progress=interfere)
    assert shop.show("empty")
    assert shop.show("duty")


def test_rolled_back_index_leaves_nothing(mem, write):
    with pytest.raises(ZeroDivisionError), mem.transaction():
        mem.code.index(write({"a.py": "def f(): 1"}))
        mem.code.show("f")
        raise ZeroDivisionError
    assert mem.code.roots() == []


def test_several_folders(shop, root, tmp_path, monkeypatch):
    copy = shutil.copytree(root, tmp_path / "copy")
    (copy / "tests/test_shop.py").unlink()
    shop.index(copy)
    with pytest.raises(ValueError, match="several folders"):
        shop.cycles()
    assert shop.impact("tax", root=copy).tests == []
    monkeypatch.chdir(root / "shop")
    assert shop.impact("tax").tests
    shutil.rmtree(copy)
    assert "no longer there" in shop._audit(False)[0].message
    shop.forget(copy)
    assert shop.roots() == [str(root)]


def test_bad_input_names_its_cause(code, tmp_path):
    with pytest.raises(KeyError, match="no code is indexed"):
        code.untested()
    with pytest.raises(FileNotFoundError, match="no folder"):
        code.index(tmp_path / "absent")
    with pytest.raises(hardwon.Error, match="must be a string"):
        code.index(3)
    assert code.attach_coverage({"a.py": {1: 1}}) == 0
