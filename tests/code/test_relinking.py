"""An update links and reads only what it must, and leaves the graph that a fresh index gives."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hardwon
from hardwon.code import relinking
from hardwon.code.tables import Tables

# So few names that files keep meeting, hiding and losing each other's.
LANGUAGES = {
    "python": (
        "a.py b.py p.py p/__init__.py p/a.py p/b.py p/conftest.py p/test_a.py q/a.py p/__main__.py",
        [
            *("import a", "import p.a", "from p import a", "from . import b", "from a import *"),
            *("from a import f, A", "from .b import *", "from p import f", "from b import A as B"),
            *("def f(): a.f(); g()", "def g(): p.a.f(); A.m(); b.g", "f = A()", "def h(): a"),
            *("class A:\n def m(self): self.n()", "class A(B):\n def n(self): f()"),
            *("class B(A, dict):\n def test_m(self): super().m()", "class TestA(A): pass"),
            *("class A:\n def test_n(self): 1\n def __init_subclass__(c): 1", "@f\ndef g(): 1"),
            *("def f(x):\n T[x] = x", "@fixture\ndef f(): 1", "def test_f(f): g(); A().n()"),
            *("def k(x): import_module(x)", "def test_k(): k(); run_module('p'); 'p.a.f'"),
        ],
    ),
    "javascript": (
        "a.js a.ts b.js p/index.js p/a.js p/src/index.ts a.test.js p/package.json",
        [
            *("import {f} from './a'", "import * as p from './p'", "export * from './b'"),
            *("import g from 'lib'", "import {A} from '@/p/a'", "export default function h() {}"),
            *("export function f() { p.f(); g() }", "export class A { m() { this.n() } }"),
            *("class B extends A { n() { this.m() } }", "test('t', () => { f(); new B().m() })"),
            '/* "name": "lib" */',
        ],
    ),
    "rust": (
        "src/lib.rs src/a.rs src/a/mod.rs src/a/b.rs src/b.rs tests/t.rs tests/a.rs Cargo.toml",
        [
            *("use crate::a::f;", "use super::*;", "use lib::b::A;", "pub use a::b::*;"),
            *("fn f() { a::g(); A::m() }", "fn g() { crate::f(); b::f() }", "struct A;"),
            *("impl A { fn m() { Self::n() } }", "impl A { fn n() {} }", "#[test] fn t() { f() }"),
            '/*\n[package]\nname = "lib"\n*/',
        ],
    ),
    "go": (
        "a.go b.go a_test.go p/a.go p/b.go p/a_test.go go.mod p/go.mod",
        [
            *('import "x/p"', 'import . "x/p"', "func F() { p.G(); G() }", "func G() { A.M() }"),
            *("type A struct{}", "func (a A) M() { F() }", "func TestF(t T) { F(); a.M() }"),
            *("/*\nmodule x\n*/", "/*\nmodule y\n*/"),
        ],
    ),
}


def rows(mem, root):
    sql = "SELECT path, counts, loads, mentions, lookups, nodes FROM code_nodes ORDER BY path"
    report = mem.code.index(root)
    return mem.code._db.rows(sql), report.nodes, report.relations


@pytest.mark.parametrize("language", LANGUAGES)
@settings(max_examples=25)
@given(random=st.randoms(use_true_random=True))
def test_any_edits_give_the_graph_of_a_fresh_index(language, random):
    names, statements = LANGUAGES[language]
    files = {name: random.sample(statements, 4) for name in random.sample(names.split(), 6)}
    with (
        tempfile.TemporaryDirectory() as root,
        hardwon.open(":memory:") as kept,
        hardwon.open(":memory:") as fresh,
    ):
        for _ in range(8):
            for name in names.split():
                (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                if name in files:
                    path.write_text("\n".join(files[name]) + "\n")
            assert rows(kept, root) == rows(fresh, root)
            fresh.code.forget()
            for name in random.sample(names.split(), random.choice([1, 1, 2])):
                lines = files.pop(name, [])
                if random.random() < 0.7:
                    files[name] = [line for line in lines if random.random() < 0.8]
                    files[name] += random.sample(statements, 2)


@pytest.fixture
def wide(code, write):
    """Twenty files use a function each of one module, and each has a test."""
    files = {"core.py": "".join(f"def f{n}(): pass\n" for n in range(20))}
    for n in range(20):
        files[f"use{n}.py"] = f"import core, later{n}\ndef g(): core.f{n}()"
        files[f"test_{n}.py"] = f"from use{n} import g\ndef test_g(): g()"
    code.index(write(files))
    return files


def test_a_change_links_only_the_files_that_it_alters(wide, code, root, write, monkeypatch):
    def linked_by(files):
        linked.clear()
        code.index(write(files))
        return linked

    linked, link = [], relinking.link
    monkeypatch.setattr(relinking, "link", lambda *a: linked.append(a[0]) or link(*a))
    assert linked_by({"use3.py": wide["use3.py"] + "; core.new3()"}) == ["use3.py"]
    assert linked_by({"core.py": wide["core.py"] + "def other(): pass"}) == ["core.py"]
    assert linked_by({"core.py": wide["core.py"] + "def new3(): pass"}) == ["core.py", "use3.py"]
    assert linked_by({"later5.py": "", "package.json": "{}"}) == ["later5.py", "use5.py"]
    (root / "later5.py").unlink()
    assert linked_by({}) == ["use5.py"]


@pytest.mark.parametrize("question", ["impact", "callers", "show"])
def test_a_question_reads_only_the_files_that_lead_to_it(wide, code, monkeypatch, question):
    read, nodes = set(), Tables.nodes
    monkeypatch.setattr(Tables, "nodes", lambda *a: read.add(a[1]) or nodes(*a))
    assert getattr(code, question)("f7")
    assert {"core.py", "use7.py"} <= read <= {"core.py", "use7.py", "test_7.py"}


def test_a_question_that_is_overtaken_starts_again(wide, code, path, words, write, monkeypatch):
    def overtaken(tables, name, version):
        if name == "use7.py":
            monkeypatch.undo()
            with hardwon.open(path, embedder=words) as other:
                other.code.index(write({"test_7.py": "from use7 import g\ndef test_new(): g()"}))
        return nodes(tables, name, version)

    nodes = Tables.nodes
    monkeypatch.setattr(Tables, "nodes", overtaken)
    assert code.impact(iter(["f7"])).tests == ["test_7.py::test_new"]
