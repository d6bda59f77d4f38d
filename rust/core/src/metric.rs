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

    #[inline(always)]
    pub(crate) fn distance(self, kernel: impl Kernel, left: Vector, right: Vector) -> f32 {
        match self {
            Self::Cosine => {
                let norms = (f64::from(left.square) * f64::from(right.square)).sqrt();
                (1.0 - f64::from(kernel.dot(left.values, right.values)) / norms).clamp(0.0, 2.0)
                    as f32
            }
            Self::InnerProduct => 1.0 - kernel.dot(left.values, right.values),
            Self::SquaredL2 => kernel.squared_l2(left.values, right.values),
        }
    }

    /// The factor that turns a distance into the unit in which codes estimate it.
    pub(crate) fn estimate_unit(self) -> f32 {
        if self == Self::SquaredL2 { 0.5 } else { 1.0 }
    }
}

/// A vector with its squared norm.
#[derive(Clone, Copy)]
pub struct Vector<'a> {
    pub values: &'a [f32],
    pub square: f32,
}

impl<'a> Vector<'a> {
    #[inline(always)]
    pub fn new(kernel: impl Kernel, values: &'a [f32]) -> Self {
        Self { values, square: kernel.dot(values, values) }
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
            let origins = Vec::from_iter(left.chunks(ndim).map(|row| Vector::new(kernel, row)));
            for (column, other) in right.chunks(ndim).enumerate() {
                let other = Vector::new(kernel, other);
                for (row, &origin) in origins.iter().enumerate() {
                    out[row * columns + column] = metric.distance(kernel, origin, other);
                }
            }
        })
    });
    Ok(out)
}
