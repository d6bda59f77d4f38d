//! Distances between float vectors.

use std::str::FromStr;

use crate::kernels::{Isa, Kernel, dispatch};
use crate::table::zeros;
use crate::{Error, Result, parallel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Cosine,
    InnerProduct,
    SquaredL2,
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        [Self::Cosine, Self::InnerProduct, Self::SquaredL2]
            .into_iter()
            .find(|metric| metric.name() == name)
            .ok_or_else(|| Error::Input(format!("there is no metric {name:?}")))
    }
}

impl Metric {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cosine => "cos",
            Self::InnerProduct => "ip",
            Self::SquaredL2 => "l2sq",
        }
    }

    /// Whether a vector is well inside the range of norms on which float32 arithmetic is sound.
    pub fn surely_accepts(self, isa: Isa, vector: &[f32]) -> bool {
        let squared_norm = dispatch!(isa, |kernel| kernel.dot(vector, vector));
        squared_norm < 1e35 && (self != Self::Cosine || squared_norm > 1e-35)
    }

    /// The factor that turns a distance into the unit in which codes estimate it.
    pub(crate) fn estimate_unit(self) -> f32 {
        if self == Self::SquaredL2 { 0.5 } else { 1.0 }
    }
}

/// One vector, ready to be measured against many.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub metric: Metric,
    pub vector: &'a [f32],
    squared_norm: f32,
}

impl<'a> Origin<'a> {
    #[inline(always)]
    pub fn new(kernel: impl Kernel, metric: Metric, vector: &'a [f32]) -> Self {
        Self { metric, vector, squared_norm: kernel.dot_and_square(vector, vector).1 }
    }

    #[inline(always)]
    pub fn distance(&self, kernel: impl Kernel, other: &[f32]) -> f32 {
        match self.metric {
            Metric::Cosine => {
                let (dot, square) = kernel.dot_and_square(self.vector, other);
                let norms = (f64::from(self.squared_norm) * f64::from(square)).sqrt();
                (1.0 - f64::from(dot) / norms).clamp(0.0, 2.0) as f32
            }
            Metric::InnerProduct => 1.0 - kernel.dot(self.vector, other),
            Metric::SquaredL2 => kernel.squared_l2(self.vector, other),
        }
    }
}

/// The distance from every row of `left` to every row of `right`.
pub fn pairwise(
    isa: Isa,
    metric: Metric,
    ndim: usize,
    left: &[f32],
    right: &[f32],
) -> Result<Vec<f32>> {
    // So many left rows stay in cache while the right rows stream past.
    const TILE: usize = 16;
    const PRODUCTS_WORTH_THREADS: usize = 1 << 22;
    if left.is_empty() || right.is_empty() {
        return Ok(Vec::new());
    }
    let columns = right.len() / ndim;
    let mut out = zeros(left.len() / ndim, columns)?;
    let threads = usize::from(out.len() * ndim < PRODUCTS_WORTH_THREADS);
    let tiles = left.chunks(TILE * ndim).zip(out.chunks_mut(TILE * columns));
    parallel::map(threads, tiles, |(left, out)| {
        dispatch!(isa, |kernel| {
            let origins =
                Vec::from_iter(left.chunks(ndim).map(|row| Origin::new(kernel, metric, row)));
            for (column, other) in right.chunks(ndim).enumerate() {
                for (row, origin) in origins.iter().enumerate() {
                    out[row * columns + column] = origin.distance(kernel, other);
                }
            }
        })
    });
    Ok(out)
}
