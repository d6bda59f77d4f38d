//! Sign codes and 4-bit codes of centred, rotated vectors, and the distances that they estimate.
//!
//! Each code has a scale that makes its product with its own vector exact, as in RaBitQ. So an
//! estimate errs only by the part of the query that is orthogonal to the vector.

mod query;
mod rotation;

use bytemuck::{Pod, Zeroable};

pub use query::Query;
use rotation::Rotation;

use crate::kernels::{BLOCK, CODE_BATCH, Isa, Kernel, Plain, SIGN_BATCH, dispatch};
use crate::metric::Vector;
use crate::table::{CACHE_LINE, Table};
use crate::{Metric, Node, Result, parallel};

/// The best step of a uniform 16-level quantiser for a unit Gaussian.
const CODE_STEP: f32 = 0.3352;
const CODE_MIDDLE: f32 = 7.5;
/// The standard error of a product with a unit vector, in units of the code's scale.
const CODE_ERROR: f32 = 0.33;
/// Signs cover at most so many blocks, which with the factors fill two cache lines. More would
/// rule out few more nodes than they cost to read.
const MOST_SIGN_BLOCKS: usize = 7;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Factors {
    pub half_square: f32,
    pub sign_scale: f32,
    pub code_scale: f32,
    /// Under the inner product, the product of the centred vector with the centre.
    pub lift: f32,
}

impl Factors {
    /// Whether a vector of an accepted length could have these.
    pub fn are_sound(self) -> bool {
        (0.0..1e37).contains(&self.half_square)
            && self.lift.abs() < 1e37
            && [self.sign_scale, self.code_scale].iter().all(|scale| (0.0..1e19).contains(scale))
    }
}

/// Centres and rotates vectors.
pub struct Frame {
    pub metric: Metric,
    centre: Vec<f32>,
    centre_square: f32,
    rotated_centre: Vec<f32>,
    rotation: Rotation,
    blocks: usize,
    sign_blocks: usize,
    /// The standard error of a sign code's product with a unit vector, in units of its scale.
    sign_error: f32,
}

/// A vector in a [`Frame`].
#[derive(Default)]
struct Placed {
    values: Vec<f32>,
    spare: Vec<f32>,
}

impl Frame {
    pub fn new(metric: Metric, centre: Vec<f32>) -> Self {
        let blocks = centre.len().div_ceil(BLOCK);
        let (rotation, mut rotated_centre) = (Rotation::new(blocks), centre.clone());
        rotated_centre.resize(blocks * BLOCK, 0.0);
        rotation.apply(Plain, &mut rotated_centre, &mut Vec::new());
        let sign_blocks = blocks.min(MOST_SIGN_BLOCKS);
        let share = sign_blocks as f32 / blocks as f32;
        Self {
            metric,
            centre_square: Plain.dot(&centre, &centre),
            centre,
            rotated_centre,
            rotation,
            blocks,
            sign_blocks,
            sign_error: (share * (1.0 - share * std::f32::consts::FRAC_2_PI)).sqrt(),
        }
    }

    pub fn centre(&self) -> &[f32] {
        &self.centre
    }

    /// The factor by which the metric scales a vector before anything else.
    #[inline(always)]
    pub fn scale(&self, vector: Vector) -> f32 {
        if self.metric == Metric::Cosine { vector.square.sqrt().recip() } else { 1.0 }
    }

    /// Under the inner product, returns the product of the centre with what was rotated.
    #[inline(always)]
    fn place(
        &self,
        kernel: impl Kernel,
        vector: Vector,
        centred: bool,
        placed: &mut Placed,
    ) -> f32 {
        let (scale, shift) = (self.scale(vector), f32::from(centred));
        placed.values.resize(self.blocks * BLOCK, 0.0);
        let (values, padding) = placed.values.split_at_mut(vector.values.len());
        for ((value, given), centre) in values.iter_mut().zip(vector.values).zip(&self.centre) {
            *value = given * scale - centre * shift;
        }
        padding.fill(0.0);
        let lifted = self.metric == Metric::InnerProduct;
        let lift = if lifted { kernel.dot(values, &self.centre) } else { 0.0 };
        self.rotation.apply(kernel, &mut placed.values, &mut placed.spare);
        lift
    }

    #[inline(always)]
    fn encode(
        &self,
        kernel: impl Kernel,
        vector: Vector,
        placed: &mut Placed,
        head: &mut [u8],
        code: &mut [u8],
    ) {
        let lift = self.place(kernel, vector, true, placed);
        let Placed { values, spare } = placed;
        let square = kernel.dot(values, values);
        let per_step = ratio(1.0, CODE_STEP * (square / values.len() as f32).sqrt());
        let (signs, rest) = head.split_at_mut(self.sign_blocks * BLOCK / 8);

        let blocks = values.as_chunks::<BLOCK>().0.iter().zip(spare.as_chunks_mut::<BLOCK>().0);
        let mut signs = signs.as_chunks_mut::<8>().0.iter_mut();
        for ((values, decoded), code) in blocks.zip(code.as_chunks_mut::<{ BLOCK / 2 }>().0) {
            let mut levels = [0_u8; BLOCK];
            for place in 0..BLOCK {
                levels[place] = round(values[place] * per_step + CODE_MIDDLE, 0.0, 15.0) as u8;
                decoded[place] = f32::from(levels[place]) - CODE_MIDDLE;
            }
            for (place, byte) in code.iter_mut().enumerate() {
                *byte = levels[place] | levels[BLOCK / 2 + place] << 4;
            }
            for (levels, signs) in levels.as_chunks::<64>().0.iter().zip(&mut signs) {
                *signs = kernel.nonzero_bits(&levels.map(|level| level & 8)).to_le_bytes();
            }
        }
        let code_scale = ratio(square, kernel.dot(values, spare));
        let signed = self.sign_blocks * BLOCK;
        spare[..signed].iter_mut().for_each(|level| *level = 1_f32.copysign(*level));
        let sign_scale = ratio(square, kernel.dot(&values[..signed], &spare[..signed]));
        let factors = Factors { half_square: square / 2.0, sign_scale, code_scale, lift };
        let start = rest.len() - size_of::<Factors>();
        rest[start..].copy_from_slice(bytemuck::bytes_of(&factors));
    }
}

pub struct Codes {
    pub frame: Frame,
    /// Each node's sign bits and then its [`Factors`]: one cache line up to 384 dimensions, else two.
    pub heads: Table<u8>,
    pub nibbles: Table<u8>,
}

impl Codes {
    pub fn new(metric: Metric, centre: Vec<f32>) -> Result<Self> {
        let frame = Frame::new(metric, centre);
        let head = frame.sign_blocks * BLOCK / 8 + size_of::<Factors>();
        Ok(Self {
            heads: Table::new(head.next_multiple_of(if head <= 32 { 32 } else { CACHE_LINE }))?,
            nibbles: Table::new(frame.blocks * BLOCK / 2)?,
            frame,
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
        nodes: impl Iterator<Item = (Node, Vector<'a>)>,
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
                self.frame.encode(kernel, *vector, &mut placed, head, code);
            })
        });
    }

    #[inline(always)]
    pub fn factors(&self, node: Node) -> Factors {
        factors_in(self.heads.row(node))
    }

    /// Under the inner product, the squared norm of a node's vector.
    #[inline(always)]
    pub fn square(&self, node: Node) -> f32 {
        let Factors { half_square, lift, .. } = self.factors(node);
        (2.0 * (half_square + lift) + self.frame.centre_square).max(f32::MIN_POSITIVE)
    }

    /// Sets `out` to each node's 4-bit estimate, less `errors` standard errors.
    #[inline(always)]
    pub fn estimate(
        &self,
        kernel: impl Kernel,
        query: &Query,
        errors: f32,
        nodes: &[Node],
        out: &mut Vec<f32>,
    ) {
        let Query { offset, square_weight, step, .. } = *query;
        let shift = errors * CODE_ERROR * query.norm - CODE_MIDDLE * step * query.sum;
        let (heads, nibbles, values) =
            (self.heads.view(), self.nibbles.view(), query.values.as_slice());
        out.clear();
        in_batches::<CODE_BATCH>(
            nodes,
            out,
            #[inline(always)]
            |nodes| {
                let dots = kernel.code_dots(values, nibbles.rows(nodes));
                let (heads, mut estimates) = (heads.rows(nodes), [0.0; CODE_BATCH]);
                for lane in 0..CODE_BATCH {
                    let Factors { half_square, code_scale, .. } = factors_in(heads[lane]);
                    estimates[lane] = offset + square_weight * half_square
                        - code_scale * (dots[lane] as f32 * step + shift);
                }
                estimates
            },
        );
    }

    /// Appends each node's sign estimate, less `errors` of its standard errors at `distance`.
    #[inline(always)]
    pub fn glance(
        &self,
        kernel: impl Kernel,
        query: &Query,
        errors: f32,
        distance: f32,
        nodes: &[Node],
        out: &mut Vec<f32>,
    ) {
        let Query { offset, square_weight, sign_step, .. } = *query;
        let shift =
            errors * self.frame.sign_error * query.reach(distance) - sign_step * query.sign_total;
        let (heads, tables, step) = (self.heads.view(), query.tables.as_slice(), 2.0 * sign_step);
        in_batches::<SIGN_BATCH>(
            nodes,
            out,
            #[inline(always)]
            |nodes| {
                let heads = heads.rows(nodes);
                let (sums, mut estimates) = (kernel.sign_sums(tables, &heads), [0.0; SIGN_BATCH]);
                for lane in 0..SIGN_BATCH {
                    let Factors { half_square, sign_scale, .. } = factors_in(heads[lane]);
                    estimates[lane] = offset + square_weight * half_square
                        - sign_scale * (f32::from(sums[lane]) * step + shift);
                }
                estimates
            },
        );
    }

    /// The standard error of a node's 4-bit estimate, if its distance is about `distance`.
    #[inline(always)]
    pub fn error(&self, query: &Query, node: Node, distance: f32) -> f32 {
        CODE_ERROR * self.factors(node).code_scale * query.reach(distance) + query.rounding()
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

#[inline(always)]
fn factors_in(head: &[u8]) -> Factors {
    bytemuck::cast(
        *head.last_chunk::<{ size_of::<Factors>() }>().expect("a head ends in its factors"),
    )
}

/// Appends a score for each node, computing `N` at a time.
#[inline(always)]
fn in_batches<const N: usize>(
    nodes: &[Node],
    out: &mut Vec<f32>,
    score: impl Fn([Node; N]) -> [f32; N],
) {
    let (whole, rest) = nodes.as_chunks::<N>();
    let mut last = [0; N];
    if let Some(top) = rest.len().checked_sub(1) {
        for (lane, node) in last.iter_mut().enumerate() {
            *node = rest[lane.min(top)];
        }
    }
    let (batches, length) = (nodes.len().div_ceil(N), out.len() + nodes.len());
    out.reserve(batches * N);
    for (batch, out) in
        out.spare_capacity_mut().as_chunks_mut::<N>().0[..batches].iter_mut().enumerate()
    {
        *out = score(*whole.get(batch).unwrap_or(&last)).map(std::mem::MaybeUninit::new);
    }
    // SAFETY: the batches have written at least one score for each node.
    unsafe { out.set_len(length) };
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
