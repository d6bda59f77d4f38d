import json
import subprocess
import sys

import pytest

TEST = "tests/test_shop.py::"


def test_untested_by_complexity(shop):
    found = [(function.id, function.complexity) for function in shop.untested()]
    assert found == [("shop/money.py::refund", 5), ("shop/cart.py::Cart::clear", 1)]
    assert len(shop.untested(1)) == 1


def test_callers_say_how_sure_they_are(shop):
    found = [(n.id.partition("::")[2], n.distance, n.certain) for n in shop.callers("tax", None)]
    assert found == [("Cart::total", 1, True), ("test_total", 2, False)]
    assert len(shop.callers("tax")) == 1
    assert len(shop.callers("Cart.__init__")) == 2


def test_parameters_strings_and_comments_are_not_calls(code, write):
    source = "def f(): pass\ndef g(f): f()\ndef h(): return 'f()' + k(f=1)  # f()\ndef i(f=f): 1"
    code.index(write({"a.py": source}))
    assert [near.id for near in code.callers("f")] == ["a.py::i"]


def test_dependencies_both_ways(shop):
    assert [near.id for near in shop.dependencies("shop", None)] == [
        "shop/cart.py",
        "shop/money.py",
    ]
    importers = shop.dependencies("shop.money", reverse=True)
    assert [near.id for near in importers] == ["shop/cart.py", "tests/test_shop.py"]


def test_cycles_leave_out_deferred_imports(code, write):
    ring = {"a.py": "import b", "b.py": "import c", "c.py": "import a, d, e"}
    deferred = {"d.py": "def f():\n    import a", "e.py": "if TYPE_CHECKING:\n    import a"}
    code.index(write(ring | deferred))
    assert code.cycles() == [["a.py", "b.py", "c.py"]]


@pytest.fixture
def report(shop, root):
    """What coverage.py really measures, with a context for each test."""
    (root / ".coveragerc").write_text("[run]\nsource = shop\ndynamic_context = test_function\n")
    script = "import tests.test_shop as t\nt.test_rounded(); t.test_add(); t.test_total()"
    (root / "run.py").write_text(script)
    for arguments in (["run", "run.py"], ["json", "-q", "--show-contexts"]):
        subprocess.run([sys.executable, "-m", "coverage", *arguments], cwd=root, check=True)
    return root / "coverage.json"


def test_a_recorded_report_attaches(mem, shop, report, edit):
    mem.feedback.coverage(report)
    gaps = [(gap.id.rpartition("::")[2], gap.missing_lines) for gap in shop.gaps()]
    assert gaps == [("refund", [13, 14, 15, 16, 17]), ("clear", [17]), ("total", [13])]
    assert len(shop.show("test_total")[0].covers) == 5
    assert shop.show("tax")[0].covered_by == [f"{TEST}test_total"]
    edit("shop/money.py", "RATE = ", "\nRATE = ")
    assert len(shop.gaps()) == 2


@pytest.mark.parametrize(
    "name", ["money.py", "shop\\money.py", "/builds/7/shop/money.py", "./shop/money.py"]
)
def test_coverage_overrules_the_graph(shop, name):
    assert shop.attach_coverage({name: {4: 1, 5: 1, 8: 1, 9: 0, 12: 1, 13: 1}}) == 3
    untested = [function.id for function in shop.untested()]
    assert untested == ["shop/cart.py::Cart::clear", "shop/money.py::tax"]


def test_a_report_on_other_files_does_not_attach(shop):
    assert shop.attach_coverage({"/usr/lib/other/money.py": {5: 0}}) == 0
    with pytest.raises(KeyError, match="no coverage"):
        shop.gaps()


@pytest.mark.parametrize("name", [f"{TEST}test_add[a.b]|run", "test_shop.test_add", "test_add"])
def test_covers_add_what_names_cannot_show(shop, impacted, name):
    assert impacted("refund") == set()
    shop.attach_coverage({"shop/money.py": {13: 1}}, {name: {"shop/money.py": [13]}})
    assert impacted("refund") == {"test_add"}


def test_search_by_meaning(real_mem, write):
    source = """
        def check_password(user, attempt): return hash(attempt) == user.digest
        def resize_picture(image, width): return image.scale(width)
        def send_invoice(customer, amount): mail(customer, amount)
    """
    real_mem.code.index(write({"a.py": source}))
    for query, name in [("login credentials", "check_password"), ("photo thumbnail", "resize")]:
        assert name in real_mem.code.search(query, 1)[0].id


def test_search_follows_the_files_and_hides_secrets(shop, root, edit, words, mem):
    key = "ghp_" + "a1B2c3D4e5" * 4
    edit("shop/money.py", "return 0", f"return '{key}'")
    assert key not in shop.search("refund", 1)[0].text
    words.seen.clear()
    edit("shop/money.py", "def refund", "def repay")
    found = {hit.id for hit in shop.search("refund", 50)}
    assert "shop/money.py::repay" in found
    assert "shop/money.py::refund" not in found
    assert not any("Cart" in text for text in words.seen)
    assert shop.search("total", 1, tests=True)[0].id == f"{TEST}test_total"
    (root / "shop/money.py").unlink()
    assert not any("money" in hit.id for hit in shop.search("repay", 50))
    shop.forget()
    assert len(mem.collections.internal("code")) == 0


def test_a_definition_gains_nothing_from_the_one_beside_it(shop, monkeypatch):
    monkeypatch.setattr("hardwon.collections.sequence.default_credit", lambda replica: 0.0)
    alone = shop.search("refund", 5)
    monkeypatch.setattr("hardwon.collections.sequence.default_credit", lambda replica: 0.9)
    assert shop.search("refund", 5) == alone


def test_command_line(shop, mem, cli, root):
    def run(*arguments, **options):
        result = cli("code", *arguments, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    assert "4 unchanged" in run("index", root)
    assert run("impact", "tax") == f"{TEST}test_total\n"
    assert run("impact", root / "shop/money.py", "--files") == "tests/test_shop.py\n"
    assert json.loads(run("impact", "--diff", "-", "--json", input=""))["tests"] == []
    assert "refund" in run("untested")
    assert "by name only" in run("callers", "tax", "--depth", 0)
    assert "shop/money.py" in run("dependencies", "shop/cart.py")
    assert "No import cycles" in run("cycles")
    assert "calls shop/money.py::rounded" in run("show", "tax")
    assert "no coverage" in cli("code", "gaps").output
    shop.attach_coverage({"shop/money.py": {9: 0}})
    assert "0%" in run("gaps")
    assert "Cart::total" in run("search", "sum of the prices with tax", "-k", 2)
    assert run("roots") == f"{root}\n"
    run("forget", root)
    assert shop.roots() == []
