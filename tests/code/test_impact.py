import subprocess

import pytest

ALL = {"test_rounded", "test_add", "test_total"}


@pytest.fixture
def git(shop, root):
    def git(*arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *who, *arguments], cwd=root, text=True)

    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "start")
    return git


@pytest.mark.parametrize(
    "changed, tests",
    [
        ("rounded", {"test_rounded", "test_total"}),
        ("shop.money.tax", {"test_total"}),
        ("RATE", {"test_total"}),
        ("shop/cart.py::Cart::add", {"test_add", "test_total"}),
        ("Cart.__init__", {"test_add", "test_total"}),
        ("Cart.clear", set()),
        ("shop/money.py:9", {"test_total"}),
        ("shop/money.py:12-14", set()),
        ("shop/money.py", ALL),
        ("shop", ALL),
        ("test_add", {"test_add"}),
    ],
)
def test_ways_to_name_a_change(shop, impacted, changed, tests):
    assert impacted(changed) == tests


@pytest.mark.parametrize(
    "file, old, new, tests",
    [
        ("money", "amount * RATE", "amount", {"test_total"}),
        ("money", "def tax(amount)", "def tax(amount, rate)", {"test_total"}),
        ("money", "def tax", "# A comment.\ndef tax", set()),
        ("money", "def tax", "def duty", ALL),
        ("money", "def rounded(amount):\n    return round(amount, 2)\n", "", ALL),
        ("money", "return 0", "return (", ALL),
        ("cart", "            return 0\n", "            pass\n", {"test_total"}),
        (
            "cart",
            "        return sum(self.prices) + money.tax(sum(self.prices))\n",
            "",
            {"test_total"},
        ),
        ("cart", "def total", "def sum", {"test_add", "test_total"}),
        ("cart", "from . import money\n", "", ALL),
    ],
)
def test_edits_in_git(git, edit, impacted, file, old, new, tests):
    edit(f"shop/{file}.py", old, new)
    assert impacted(since="HEAD") == tests
    assert impacted(diff=git("diff")) == tests
    assert impacted(diff="\ufeff" + git("diff", "--color").replace("\n", "\r\n")) == tests


def test_deleted_renamed_and_new_files(git, root, write, impacted):
    write({"tests/test_new.py": "def test_new(): pass"})
    assert impacted(since="HEAD") == {"test_new"}
    git("mv", "shop/money.py", "shop/caf\u00e9 money.py")
    assert impacted(diff=git("diff", "HEAD")) == ALL
    assert impacted("shop/money.py") == ALL


def test_data_selects_everything_and_prose_nothing(git, write, shop):
    write(dict.fromkeys(["README.md", ".coverage", "coverage.json", "out/junit.xml"], "Hello"))
    assert shop.impact(since="HEAD").tests == []
    write({"prices.csv": "1", ".coveragerc": "", "tests/junit.xml": ""})
    found = shop.impact(since="HEAD")
    assert (len(found.tests), found.untraced) == (
        3,
        [".coveragerc", "prices.csv", "tests/junit.xml"],
    )


def test_diff_that_does_not_fit_counts_the_whole_file(git, edit, impacted):
    edit("shop/money.py", "return 0", "return 1")
    diff = git("diff")
    edit("shop/money.py", "RATE = ", "\n\n\nRATE = ")
    assert impacted(diff=diff) == ALL


def test_a_series_of_patches_counts_each_one(git, edit, impacted):
    edit("shop/money.py", "amount * RATE", "amount")
    git("commit", "-qam", "tax")
    edit("shop/money.py", "return 0", "return 1")
    git("commit", "-qam", "refund")
    series = git("format-patch", "--stdout", "-2")
    assert "test_total" in impacted(diff=series)
    assert "test_total" in impacted(diff=series.replace("diff --git", "Index:"))


def test_a_diff_that_cannot_be_placed_never_selects_nothing(git, edit, impacted):
    edit("shop/money.py", "amount * RATE", "amount")
    assert impacted(diff=git("diff", "--src-prefix=old/", "--dst-prefix=new/")) == ALL
    assert impacted(diff=git("diff").replace("@@", "@@@")) == ALL


def test_folder_below_the_repository(git, shop, root, write, edit):
    write({"lib/a.py": "def f():\n    1\n", "lib/test_a.py": "from a import f\ndef test_f(): f()"})
    git("add", ".")
    git("commit", "-qm", "lib")
    shop.index(root / "lib")
    edit("lib/a.py", "1", "2")
    for change in ({"since": "HEAD"}, {"diff": git("diff")}):
        found = shop.impact(root=root / "lib", **change)
        assert (found.changed, found.tests) == (["a.py::f"], ["test_a.py::test_f"])


def test_mistakes_are_errors_not_empty_answers(git, shop, root):
    with pytest.raises(KeyError, match="mony"):
        shop.impact("shop/mony.py")
    with pytest.raises(ValueError, match="not a unified diff"):
        shop.impact(diff="hello")
    for revision in ("no-such-branch", "--stat"):
        with pytest.raises(ValueError, match="git diff failed"):
            shop.impact(since=revision)


DYNAMIC = {
    "app/__init__.py": "",
    "app/core.py": """
        import importlib
        import json

        HANDLERS = {}

        def handler(function):
            HANDLERS[function.__name__] = function
            return function

        @handler
        def on_start(): pass

        def dispatch(name): return HANDLERS[name]()

        def at_import(): return 1

        LIMIT = at_import()

        def in_table(): pass

        TABLE = {"a": in_table}

        class Visitor:
            def visit(self, kind): return getattr(self, f"visit_{kind}")()
            def visit_leaf(self): pass

        class Encoder(json.JSONEncoder):
            def default(self, value): return 0

        class Store:
            def save(self): return self.path()
            def path(self): pass

        class Disk(Store):
            def path(self): pass

        class Cloud(Store):
            def path(self): pass

        def plugin(name): return importlib.import_module(f"app.{name}").run()

        def patched(): pass
        def for_fixture(): pass
        def for_autouse(): pass
        def for_set_up(): pass
        def for_mixin(): pass
        def for_main(): pass

        if __name__ == "__main__":
            for_main()
    """,
    "app/extra.py": "def run(): pass",
    "tests/conftest.py": """
        import pytest
        from app import core

        @pytest.fixture(name="inner")
        def _inner(): return core.for_fixture()

        @pytest.fixture
        def outer(inner): return inner

        @pytest.fixture(autouse=True)
        def always(): core.for_autouse()
    """,
    "tests/test_app.py": """
        import json, pytest, unittest
        from unittest import mock
        from app.core import *

        def test_dispatch(): dispatch("on_start")
        def test_table(): TABLE["a"]()
        def test_visitor(): Visitor().visit("leaf")
        def test_encoder(): json.dumps(object(), cls=Encoder)
        def test_disk(): Disk().save()
        def test_cloud(): Cloud().save()
        def test_fixture(outer): pass
        @pytest.mark.usefixtures("outer")
        def test_marked(): pass
        def test_patch():
            with mock.patch("app.core.patched"): pass

        class Mixin:
            def test_shared(self): for_mixin()

        class Case(Mixin, unittest.TestCase):
            def setUp(self): for_set_up()
    """,
}


def test_python_that_does_not_call_by_name(code, write, impacted):
    code.index(write(DYNAMIC))
    expected = {
        "in_table": {"test_table"},
        "visit_leaf": {"test_visitor"},
        "Encoder.default": {"test_encoder"},
        "Disk.path": {"test_disk"},
        "Store.save": {"test_disk", "test_cloud"},
        "for_fixture": {"test_fixture", "test_marked"},
        "patched": {"test_patch"},
        "for_set_up": {"Case::test_shared"},
        "for_mixin": {"Case::test_shared"},
        "for_main": set(),
        "extra.run": set(),
    }
    assert {name: impacted(name) for name in expected} == expected
    assert len(impacted("at_import")) == len(impacted("for_autouse")) == 10
    assert "test_dispatch" in impacted("on_start")
    write({"tests/test_plugin.py": "import app.core\ndef test_plugin(): app.core.plugin('x')"})
    assert impacted("extra.run") == {"test_plugin"}


def test_plug_ins_found_at_import_count_for_those_who_use_them(code, write, impacted):
    files = {
        "app/__init__.py": """
            import importlib
            FOUND = {}
            def discover():
                for name in ["csv"]:
                    FOUND[name] = importlib.import_module(f"app.{name}_format").render
            discover()
            def export(name): return FOUND[name]()
        """,
        "app/csv_format.py": "def render(): pass",
        "test_app.py": "import app\ndef test_export(): app.export('csv')\ndef test_other(): pass",
    }
    code.index(write(files))
    assert impacted("render") == {"test_export"}
    assert impacted("app/csv_format.py") == {"test_export", "test_other"}


def test_only_what_a_runner_collects_is_a_test(code, write, impacted):
    source = """
        from django.test import TestCase
        def test_is_even(number): pass
        class Connection:
            def test(self): pass
        class Views(TestCase):
            def test_home(self): pass
    """
    code.index(write({"app/tests.py": source}))
    assert impacted("app") == {"Views::test_home"}


def test_long_chain_of_calls(code, write, impacted):
    chain = "".join(f"def f{n}(): f{n + 1}()\n" for n in range(1500))
    code.index(write({"a.py": chain, "test_a.py": "import a\ndef test_a(): a.f0()"}))
    assert impacted("f1499") == {"test_a"}


def test_settling_whole_files_first_changes_no_answer(code, write, monkeypatch):
    on_load = "from app.core import at_import\nclass A:\n def m(s): 1\ndef f(x): x.m()\nf(A())\n"
    code.index(write(DYNAMIC | {"test_on_load.py": f"{on_load}def test_it(): 1"}))
    before = {id: code.impact(id).tests for id in code.impact(".").changed}
    assert before["test_on_load.py::A::m"] == ["test_on_load.py::test_it"]
    monkeypatch.setattr("hardwon.code.reach._MANY_TESTS", 0)
    assert {id: code.impact(id).tests for id in before} == before
