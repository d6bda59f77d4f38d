import pytest


@pytest.mark.parametrize(
    "earlier",
    [
        "import hardwon.engine",
        "import hardwon.engine.python",
        "from hardwon.engine import contract",
        "import importlib, hardwon; importlib.reload(hardwon)",
        "import hardwon; hardwon.Index(ndim=2); hardwon.open(':memory:').status()",
    ],
)
def test_engine_is_the_function_though_a_folder_has_its_name(python, earlier):
    assert python(f"{earlier}\nimport hardwon\nprint(hardwon.engine())") in ("native\n", "python\n")
