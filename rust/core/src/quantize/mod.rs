//! Sign codes and 4-bit codes of centred, rotated vectors, and the distances that they estimate.
//!
//! Each code has a scale that makes its product with its own vector exact, as in RaBitQ. So an
//! estimate errs only by the part of the query that is orthogonal to the vector.

mod query;
mod rotation;

use bytemuck::{Pod, Zeroable};

pub use query::Query;
use rotation::Rotation;

use crate::kernels::{BLOCK, CODE_BATCH, Isa, Kernel, SIGN_BATCH, dispatch};
use crate::table::{CACHE_LINE, Table};
use crate::{Metric, Node, Result, parallel};

/// The best step of a uniform 16-level quantiser for a unit Gaussian.
const CODE_STEP: f32 = 0.3352;
const CODE_MIDDLE: f32 = 7.5;
/// Standard errors of a product with a unit vector, in units of the code's scale.
const CODE_ERROR: f32 = 0.33;
const SIGN_ERROR: f32 = 0.6;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Factors {
    pub half_square: f32,
    pub sign_scale: f32,
    pub code_scale: f32,
    /// The product of the centred vector with the centre.
    pub lift: f32,
}

impl Factors {
    /// Whether a vector of an accepted length could have these.
    pub fn are_sound(self) -> bool {
        (0.0..1e37).contains(&self.half_square)
            && [self.sign_scale, self.code_scale].iter().all(|scale| (0.0..1e19).contains(scale))
    }
}

/// Centres and rotates vectors.
pub struct Frame {
    pub metric: Metric,
    pub centre: Vec<f32>,
    rotation: Rotation,
    blocks: usize,
}

/// A vector in a [`Frame`].
#[derive(Default)]
struct Placed {
    values: Vec<f32>,
    spare: Vec<f32>,
}

impl Frame {
    /// The factor by which the metric scales a vector before anything else.
    #[inline(always)]
    pub fn scale(&self, kernel: impl Kernel, vector: &[f32]) -> f32 {
        if self.metric == Metric::Cosine { kernel.dot(vector, vector).sqrt().recip() } else { 1.0 }
    }

    /// Returns the product of the centre with the vector before its rotation.
    #[inline(always)]
    fn place(
        &self,
        kernel: impl Kernel,
        vector: &[f32],
        centred: bool,
        placed: &mut Placed,
    ) -> f32 {
        let (scale, shift) = (self.scale(kernel, vector), f32::from(centred));
        placed.values.resize(self.blocks * BLOCK, 0.0);
        let (values, padding) = placed.values.split_at_mut(vector.len());
        for ((value, given), centre) in values.iter_mut().zip(vector).zip(&self.centre) {
            *value = given * scale - centre * shift;
        }
        padding.fill(0.0);
        let lift = kernel.dot(values, &self.centre);
        self.rotation.apply(kernel, &mut placed.values, &mut placed.spare);
        lift
    }

    #[inline(always)]
    fn encode(
        &self,
        kernel: impl Kernel,
        vector: &[f32],
        placed: &mut Placed,
        head: &mut [u8],
        code: &mut [u8],
    ) {
        let lift = self.place(kernel, vector, true, placed);
        let Placed { values, spare } = placed;
        let square = kernel.dot(values, values);
        let per_step = ratio(1.0, CODE_STEP * (square / values.len() as f32).sqrt());
        let (signs, rest) = head.split_at_mut(self.blocks * BLOCK / 8);

        let blocks = values.as_chunks::<BLOCK>().0.iter().zip(spare.as_chunks_mut::<BLOCK>().0);
        let outputs =
            code.as_chunks_mut::<{ BLOCK / 2 }>().0.iter_mut().zip(signs.as_chunks_mut::<16>().0);
        for ((values, decoded), (code, signs)) in blocks.zip(outputs) {
            let mut levels = [0_u8; BLOCK];
            for place in 0..BLOCK {
                levels[place] = round(values[place] * per_step + CODE_MIDDLE, 0.0, 15.0) as u8;
                decoded[place] = f32::from(levels[place]) - CODE_MIDDLE;
            }
            for (place, byte) in code.iter_mut().enumerate() {
                *byte = levels[place] | levels[BLOCK / 2 + place] << 4;
            }
            for (levels, signs) in levels.as_chunks::<64>().0.iter().zip(signs.as_chunks_mut().0) {
                *signs = kernel.nonzero_bits(&levels.map(|level| level & 8)).to_le_bytes();
            }
        }
        let code_scale = ratio(square, kernel.dot(values, spare));
        spare.iter_mut().for_each(|level| *level = 1_f32.copysign(*level));
        let sign_scale = ratio(square, kernel.dot(values, spare));
        let factors = Factors { half_square: square / 2.0, sign_scale, code_scale, lift };
        rest[..size_of::<Factors>()].copy_from_slice(bytemuck::bytes_of(&factors));
    }
}

pub struct Codes {
    pub frame: Frame,
    /// Each node's sign bits and then its [`Factors`]: one cache line, up to 384 dimensions.
    pub heads: Table<u8>,
    pub nibbles: Table<u8>,
}

impl Codes {
    pub fn new(metric: Metric, centre: Vec<f32>) -> Result<Self> {
        let blocks = centre.len().div_ceil(BLOCK);
        let head = blocks * BLOCK / 8 + size_of::<Factors>();
        Ok(Self {
            frame: Frame { metric, centre, rotation: Rotation::new(blocks), blocks },
            heads: Table::new(head.next_multiple_of(if blocks == 1 { 32 } else { CACHE_LINE }))?,
            nibbles: Table::new(blocks * BLOCK / 2)?,
        })
    }

    /// The dimension after padding.
    pub fn width(&self) -> usize {
        self.frame.blocks * BLOCK
    }

    pub fn grow(&mut self, nodes: usize) -> Result<()> {
        self.heads.grow(nodes)?;
        self.nibbles.grow(nodes)
    }

    /// Encodes each node's vector. The nodes must ascend.
    pub fn encode<'a>(
        &mut self,
        isa: Isa,
        threads: usize,
        nodes: impl Iterator<Item = (Node, &'a [f32])>,
    ) {
        let (head_width, code_width) = (self.heads.width(), self.nibbles.width());
        let mut rows = self
            .heads
            .all_mut()
            .chunks_mut(head_width)
            .zip(self.nibbles.all_mut().chunks_mut(code_width));
        let mut next = 0;
        let mut jobs = Vec::from_iter(nodes.map(|(node, vector)| {
            let skipped = node - std::mem::replace(&mut next, node + 1);
            (vector, rows.nth(skipped as usize).expect("every node has a row"))
        }));
        parallel::map(threads, jobs.chunks_mut(512), |jobs| {
            let mut placed = Placed::default();
            dispatch!(isa, |kernel| for (vector, (head, code)) in jobs {
                self.frame.encode(kernel, vector, &mut placed, head, code);
            })
        });
    }

    #[inline(always)]
    pub fn factors(&self, node: Node) -> Factors {
        self.factors_in(self.heads.row(node))
    }

    #[inline(always)]
    fn factors_in(&self, head: &[u8]) -> Factors {
        bytemuck::pod_read_unaligned(&head[self.frame.blocks * BLOCK / 8..][..size_of::<Factors>()])
    }

    /// Estimates each node's distance from its 4-bit code, less `errors` standard errors.
    #[inline(always)]
    pub fn estimate(
        &self,
        kernel: impl Kernel,
        query: &Query,
        errors: f32,
        nodes: &[Node],
        out: &mut Vec<f32>,
    ) {
        let shift = errors * CODE_ERROR * query.norm - CODE_MIDDLE * query.step * query.sum;
        out.resize(nodes.len().next_multiple_of(CODE_BATCH), 0.0);
        for (first, out) in (0..).step_by(CODE_BATCH).zip(out.as_chunks_mut::<CODE_BATCH>().0) {
            let mut codes: [&[u8]; CODE_BATCH] = [&[]; CODE_BATCH];
            let (mut squares, mut scales) = ([0.0; CODE_BATCH], [0.0; CODE_BATCH]);
            for lane in 0..CODE_BATCH {
                let node = nodes[(first + lane).min(nodes.len() - 1)];
                let factors = self.factors(node);
                (squares[lane], scales[lane]) = (factors.half_square, factors.code_scale);
                codes[lane] = self.nibbles.row(node);
            }
            let dots = kernel.code_dots(&query.values, codes);
            for lane in 0..CODE_BATCH {
                let product = scales[lane] * (dots[lane] as f32 * query.step + shift);
                out[lane] = query.offset + query.square_weight * squares[lane] - product;
            }
        }
        out.truncate(nodes.len());
    }

    /// The standard error of a node's 4-bit estimate, if its distance is about `distance`.
    #[inline(always)]
    pub fn error(&self, query: &Query, node: Node, distance: f32) -> f32 {
        CODE_ERROR * self.factors(node).code_scale * query.reach(distance) + query.rounding()
    }

    /// The standard error that [`Self::estimate`] assumes, which holds at any distance.
    #[inline(always)]
    pub fn widest_error(&self, query: &Query, node: Node) -> f32 {
        CODE_ERROR * self.factors(node).code_scale * query.norm
    }

    /// Keeps the nodes whose sign estimate, less `errors` standard errors, is under `limit`.
    #[inline(always)]
    pub fn gate(
        &self,
        kernel: impl Kernel,
        query: &Query,
        errors: f32,
        limit: f32,
        nodes: &[Node],
        kept: &mut Vec<Node>,
    ) {
        let shift = errors * SIGN_ERROR * query.reach(limit) - query.sign_step * query.sign_total;
        let (step, limit) = (2.0 * query.sign_step, limit - query.offset);
        kept.clear();
        for first in (0..nodes.len()).step_by(SIGN_BATCH) {
            let mut heads: [&[u8]; SIGN_BATCH] = [&[]; SIGN_BATCH];
            let (mut squares, mut scales) = ([0.0; SIGN_BATCH], [0.0; SIGN_BATCH]);
            for lane in 0..SIGN_BATCH {
                heads[lane] = self.heads.row(nodes[(first + lane).min(nodes.len() - 1)]);
                let factors = self.factors_in(heads[lane]);
                (squares[lane], scales[lane]) = (factors.half_square, factors.sign_scale);
            }
            let sums = kernel.sign_sums(&query.tables, &heads);
            let mut passed = 0_u32;
            for lane in 0..SIGN_BATCH {
                let product = scales[lane] * (f32::from(sums[lane]) * step + shift);
                passed |= u32::from(query.square_weight * squares[lane] - product < limit) << lane;
            }
            passed &= (1 << (nodes.len() - first).min(SIGN_BATCH)) - 1;
            while passed != 0 {
                let node = nodes[first + passed.trailing_zeros() as usize];
                self.nibbles.prefetch(node);
                kept.push(node);
                passed &= passed - 1;
            }
        }
    }

    /// The share of the nodes' squared norms that moving the centre to their mean would remove.
    pub fn drift(&self, nodes: &[Node]) -> f64 {
        let (mut query, mut sums, mut squares) = (Query::default(), vec![0.0; self.width()], 0.0);
        for &node in nodes {
            query.decode(self, node);
            for (sum, &value) in sums.iter_mut().zip(query.values.as_flattened()) {
                *sum += f64::from(value) * f64::from(query.step);
            }
            squares += f64::from(query.norm).powi(2);
        }
        sums.iter().map(|sum| sum * sum).sum::<f64>()
            / (nodes.len() as f64 * squares).max(f64::MIN_POSITIVE)
    }
}

/// A quotient that is zero where the vector behind it is.
#[inline(always)]
fn ratio(top: f32, bottom: f32) -> f32 {
    if bottom > 1e-30 { top / bottom } else { 0.0 }
}

/// The nearest integer in a small range. Unlike `as`, this compiles to vector instructions.
#[inline(always)]
fn round(value: f32, low: f32, high: f32) -> i32 {
    const UNIT_PRECISION: f32 = 12_582_912.0;
    let value = if value > low { value } else { low };
    let value = if value < high { value } else { high };
    (value + UNIT_PRECISION).to_bits() as i32 - UNIT_PRECISION.to_bits() as i32
}
