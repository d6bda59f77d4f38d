import textwrap

import pytest

SHOP = {
    "shop/__init__.py": "from shop.cart import Cart\n",
    "shop/money.py": """
        RATE = 0.2


        def rounded(amount):
            return round(amount, 2)


        def tax(amount):
            return rounded(amount * RATE)


        def refund(amount, reason):
            if amount > 100 and reason:
                return 0
            for word in reason:
                if word:
                    return amount
    """,
    "shop/cart.py": """
        from . import money


        class Cart:
            def __init__(self):
                self.prices = []

            def add(self, price):
                self.prices.append(price)

            def total(self):
                if not self.prices:
                    return 0
                return sum(self.prices) + money.tax(sum(self.prices))

            def clear(self):
                self.prices = []
    """,
    "tests/test_shop.py": """
        from shop import Cart
        from shop.money import rounded


        def test_rounded():
            assert rounded(1.234) == 1.23


        def test_add():
            Cart().add(1)


        def test_total():
            cart = Cart()
            cart.add(10)
            assert cart.total() == 12
    """,
}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "project"


@pytest.fixture
def write(root):
    def write(files):
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
        return root

    return write


@pytest.fixture
def code(mem):
    return mem.code


@pytest.fixture
def shop(code, write):
    code.index(write(SHOP))
    return code


@pytest.fixture
def impacted(code):
    """The impacted tests, without their files."""

    def impacted(*changed, **options):
        return {test.partition("::")[2] for test in code.impact(changed, **options).tests}

    return impacted


@pytest.fixture
def edit(root):
    def edit(name, old, new):
        text = (root / name).read_text()
        assert old in text
        (root / name).write_text(text.replace(old, new))

    return edit
