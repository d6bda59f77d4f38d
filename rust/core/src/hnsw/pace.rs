//! How much work a walk does.

/// A first neighbour may be at no distance at all, which no stretch would get past.
const FEWEST_WANTED: usize = 10;

/// How far a walk goes: past `least` nodes, while they are within `stretch` times the distance of
/// the `wanted`th, up to `most`. So a query whose neighbours barely stand out gets more work.
#[derive(Clone, Copy)]
pub struct Pace {
    pub expansion: usize,
    pub wanted: usize,
    pub(super) least: usize,
    pub(super) most: usize,
    pub(super) stretch: f32,
    /// The benefit of the doubt that a sign estimate gets, in standard errors.
    pub(super) gate_errors: f32,
}

impl Pace {
    /// For the candidates of a node's links. Queries later miss the neighbours that this misses.
    pub fn linking(expansion: usize) -> Self {
        let least = expansion.div_ceil(2);
        Self {
            expansion,
            wanted: least.min(FEWEST_WANTED),
            least,
            most: 5 * least,
            stretch: 1.25,
            gate_errors: 0.5,
        }
    }

    /// For a query: on average somewhat less work than a plain beam of this width.
    pub fn adaptive(wanted: usize, expansion: usize) -> Self {
        let wanted = wanted.max(expansion.min(FEWEST_WANTED));
        let doublings = (expansion as f32 / wanted as f32).log2();
        Self {
            expansion,
            wanted,
            least: wanted + (expansion - wanted) / 4,
            most: 4 * expansion,
            stretch: (0.075 * doublings).exp2(),
            gate_errors: (0.4 + 0.2 * doublings).min(1.5),
        }
    }
}
