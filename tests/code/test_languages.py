import pytest

TYPESCRIPT = {
    "src/money.ts": """
        export const RATE = 0.2;
        function rounded(n: number): number { return n > 0 ? Math.round(n) : 0; }
        export const tax = (n: number) => rounded(n * RATE);
        export default function unused() { return "rounded()"; }
    """,
    "src/index.ts": "export * from './money.js';\nexport { Cart as Basket } from './cart';\n",
    "src/cart.ts": """
        import * as money from "./money";
        import type { Basket } from ".";
        export class Cart {
          constructor(private prices: number[]) {}
          total() { return money.tax(this.prices[0]); }
          size = () => this.prices.length;
        }
    """,
    "src/view.tsx": "import { tax } from '@/money';\nexport const Price = () => <b>{tax(1)}</b>;",
    "src/cart.test.tsx": """
        import { Basket } from "./index";
        import { Price } from "./view";
        describe("Basket", () => {
          let basket;
          beforeEach(() => { basket = new Basket([1]); });
          it("totals", () => { expect(basket.total()).toBe(0); });
          it.each([1, 2])("counts %i", () => { expect(basket.size()).toBe(1); });
        });
        test("renders", () => { render(<Price />); });
    """,
}
COMMONJS = {
    "lib/money.js": """
        function rounded(n) { return n; }
        exports.tax = function (n) { return rounded(n); };
        exports.other = () => 1;
    """,
    "lib/cart.js": """
        const { tax: duty } = require("./money");
        function Cart() {}
        Cart.prototype.total = function () { return duty(1); };
        module.exports = Cart;
    """,
    "test/cart.js": """
        const Cart = require("../lib/cart");
        const money = require("../lib/money");
        it("totals", function () { new Cart().total(); });
        it("other", function () { money.other(); });
    """,
}
RUST = {
    "Cargo.toml": '[package]\nname = "my-shop"\n',
    "src/lib.rs": "pub mod cart;\nmod money;\npub use cart::Cart;\n",
    "src/money.rs": """
        macro_rules! twice { ($n:expr) => { doubled($n) }; }
        fn doubled(n: u32) -> u32 { n * 2 }
        fn rounded(n: u32) -> u32 { if n > 1 && n < 9 { twice!(n) } else { 0 } }
        pub fn tax(n: u32) -> u32 { rounded(n) }
        fn unused() {}

        #[cfg(test)]
        mod tests {
            use super::*;
            #[test]
            fn rounds() { assert_eq!(rounded(1), 0); }
        }
    """,
    "src/cart.rs": """
        use crate::money::{self, tax as duty};
        pub struct Cart<T>(T);
        impl<T> Cart<T> {
            pub fn new(value: T) -> Self { Self(value) }
            pub fn total(&self) -> u32 { duty(1) }
        }
        impl<T> std::fmt::Display for Cart<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { Ok(()) }
        }
    """,
    "tests/api.rs": """
        use my_shop::Cart;
        #[test]
        fn totals() { assert_eq!(Cart::new(1).total(), 0); }
        #[tokio::test]
        async fn prints() { format!("{}", my_shop::cart::Cart::new(1)); }
    """,
}
GO = {
    "go.mod": "module example.com/shop\n",
    "money/round.go": "package money\nfunc rounded(n int) int { if n > 0 { return n }; return 0 }",
    "money/tax.go": "package money\nfunc Tax(n int) int { return rounded(n) }\nfunc Unused() {}\n",
    "money/round_test.go": """
        package money
        import "testing"
        func TestRounded(t *testing.T) { rounded(1) }
    """,
    "cart.go": """
        package shop
        import (
            m "example.com/shop/money"
        )
        type Cart struct{ price int }
        func New() *Cart { return &Cart{} }
        func (c *Cart) total() int { return m.Tax(c.price) }
    """,
    "cart_test.go": """
        package shop
        import "testing"
        func TestTotal(t *testing.T) { New().
            total() }
        func TestNew(t *testing.T) { New() }
    """,
}


@pytest.mark.parametrize(
    "files, tests, total, complexity",
    [
        (TYPESCRIPT, {"Basket::totals", "renders"}, 3, 2),
        (COMMONJS, {"totals"}, 2, 1),
        (RUST, {"tests::rounds", "totals"}, 3, 3),
        (GO, {"TestRounded", "TestTotal"}, 3, 2),
    ],
)
def test_impact_crosses_files(code, write, impacted, files, tests, total, complexity):
    report = code.index(write(files))
    assert (report.syntax_errors, report.nodes["test"]) == ([], total)
    assert impacted("rounded") == tests
    assert code.show("rounded")[0].complexity == complexity
    assert any(near.id.lower().endswith("::tax") for near in code.callers("rounded"))
    assert code.cycles() == []


@pytest.mark.parametrize(
    "files, untested, importer, imported",
    [
        (TYPESCRIPT, ["src/money.ts::unused"], "src/view.tsx", ["src/money.ts"]),
        (COMMONJS, [], "lib/cart.js", ["lib/money.js"]),
        (RUST, ["src/money.rs::unused"], "src/cart.rs", ["src/money.rs"]),
        (GO, ["money/tax.go::Unused"], "cart.go", ["money/round.go", "money/tax.go"]),
    ],
)
def test_untested_and_dependencies(code, write, files, untested, importer, imported):
    code.index(write(files))
    assert [function.id for function in code.untested()] == untested
    assert [near.id for near in code.dependencies(importer)] == imported


def test_rust_macros_and_traits(code, write, impacted):
    code.index(write(RUST))
    assert impacted("doubled") == {"tests::rounds", "totals"}
    assert "prints" in impacted("Cart.fmt")


def test_javascript_set_up_belongs_to_its_suite(code, write, impacted):
    code.index(write(TYPESCRIPT))
    assert impacted("Cart.constructor") == {"Basket::totals", "Basket::counts %i"}
    assert impacted("Cart.size") == {"Basket::counts %i"}


def test_many_wildcard_imports_in_rust(code, write):
    foreign = "".join(f"use crate{n}::*;\n" for n in range(12))
    files = {
        "src/lib.rs": "pub mod a { }\npub use b::*;",
        "src/b.rs": "pub mod inner;",
        "src/b/inner.rs": "pub fn deep() {}",
        "src/c.rs": f"{foreign}use crate::*;\nuse inner::*;\nfn f() {{ deep(); unknown() }}",
    }
    code.index(write(files))
    assert code.show("f")[0].calls == ["src/b/inner.rs::deep"]
