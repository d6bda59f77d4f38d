//! A query in the forms that the kernels multiply with codes.

use super::{Codes, Placed, ratio, round};
use crate::kernels::{BLOCK, Kernel, SignTables, compiled};
use crate::metric::Vector;
use crate::{Metric, Node};

/// Against sign codes, a coordinate is rounded to this many steps either side of zero.
const SIGN_LEVELS: usize = 15;
const SIGN_LEVELS_PER_DEVIATION: f32 = 5.0;
/// The noise of rounding a query to 8 bits, as the share of its norm that would err as much.
const ROUNDING_REACH: f32 = 0.1;

/// For each bit of a nibble and each level: its size at the nibbles whose bit agrees with its sign.
static AGREEMENT: [[[u8; 16]; 32]; 4] = {
    let mut tables = [[[0; 16]; 32]; 4];
    let mut entry = 0;
    while entry < 4 * 32 * 16 {
        let (bit, level, nibble) = (entry / 512, entry / 16 % 32, entry % 16);
        if (nibble >> bit & 1 == 1) == (level > SIGN_LEVELS) {
            tables[bit][level][nibble] = level.abs_diff(SIGN_LEVELS) as u8;
        }
        entry += 1;
    }
    tables
};

/// An estimate is `offset + square_weight * |x|^2 / 2 - <query, x>`, for a centred vector `x`.
#[derive(Default)]
pub struct Query {
    pub(super) offset: f32,
    pub(super) square_weight: f32,
    pub norm: f32,
    pub(super) values: Vec<[i8; BLOCK]>,
    pub(super) step: f32,
    pub(super) sum: f32,
    pub(super) tables: Vec<SignTables>,
    pub(super) sign_step: f32,
    pub(super) sign_total: f32,
    /// The size of the terms that the metric's own rounding is relative to.
    floor: f32,
    placed: Placed,
}

impl Query {
    /// Becomes `vector`, to be compared with 4-bit codes.
    pub fn encode(&mut self, kernel: impl Kernel, codes: &Codes, vector: Vector) {
        compiled!(kernel, {
            // The inner product ranks the same for a query of any length, so that is not centred.
            let centred = codes.frame.metric != Metric::InnerProduct;
            let lift = codes.frame.place(kernel, vector, centred, &mut self.placed);
            self.quantise(kernel, codes, lift);
        })
    }

    /// As `encode`, for a node of which there is only the code.
    pub fn encode_code(&mut self, kernel: impl Kernel, codes: &Codes, node: Node) {
        self.decode(codes, node);
        let frame = &codes.frame;
        if frame.metric == Metric::InnerProduct {
            let values = self.values.as_flattened().iter().zip(&frame.rotated_centre);
            self.placed.values =
                values.map(|(&value, centre)| f32::from(value) * self.step + centre).collect();
            self.quantise(kernel, codes, codes.factors(node).lift + frame.centre_square);
        }
    }

    #[inline(always)]
    fn quantise(&mut self, kernel: impl Kernel, codes: &Codes, lift: f32) {
        let (placed, metric) = (&self.placed.values, codes.frame.metric);
        let square = kernel.dot(placed, placed);
        (self.offset, self.square_weight) =
            if metric == Metric::InnerProduct { (1.0 - lift, 0.0) } else { (square / 2.0, 1.0) };
        self.floor = if metric == Metric::SquaredL2 { 1e-30 } else { 1.0 };
        let largest =
            f32::from_bits(placed.iter().fold(0, |top, value| top.max(value.abs().to_bits())));
        self.norm = square.sqrt().max(largest);
        self.step = largest / 127.0;
        let per_step = ratio(1.0, self.step);
        self.values.resize(codes.frame.blocks, [0; BLOCK]);
        for (values, placed) in self.values.iter_mut().zip(placed.as_chunks::<BLOCK>().0) {
            let mut rounded = [0; BLOCK];
            for (rounded, placed) in rounded.iter_mut().zip(placed) {
                *rounded = round(placed * per_step, -127.0, 127.0);
            }
            *values = kernel.narrow(&rounded);
        }
        self.add_up();
    }

    /// Becomes what a node's 4-bit code stands for, to be compared by Euclidean distance.
    #[inline(always)]
    pub fn decode(&mut self, codes: &Codes, node: Node) {
        let factors = codes.factors(node);
        (self.offset, self.square_weight, self.floor) = (factors.half_square, 1.0, 0.0);
        (self.norm, self.step) = ((2.0 * factors.half_square).sqrt(), factors.code_scale / 2.0);
        self.values.resize(codes.frame.blocks, [0; BLOCK]);
        for (values, code) in
            self.values.iter_mut().zip(codes.nibbles.row(node).as_chunks::<{ BLOCK / 2 }>().0)
        {
            let code = *code;
            for (place, byte) in code.into_iter().enumerate() {
                values[place] = 2 * (byte & 15) as i8 - 15;
                values[BLOCK / 2 + place] = 2 * (byte >> 4) as i8 - 15;
            }
        }
        self.add_up();
    }

    /// Gets ready to be compared with sign codes too.
    pub fn tabulate(&mut self, kernel: impl Kernel, codes: &Codes) {
        compiled!(kernel, {
            let deviation = self.norm / ((self.values.len() * BLOCK) as f32).sqrt();
            self.sign_step = deviation / SIGN_LEVELS_PER_DEVIATION;
            let (per_step, most) = (ratio(self.step, self.sign_step), SIGN_LEVELS as f32);
            // The last tables of an odd number of blocks must stay half zero.
            let blocks = codes.frame.sign_blocks;
            self.tables.truncate(blocks / 2);
            self.tables.resize(blocks.div_ceil(2), SignTables::default());
            let mut total = 0;
            for (block, values) in self.values[..blocks].iter().enumerate() {
                let mut levels = [0; BLOCK];
                for (level, &value) in levels.iter_mut().zip(values) {
                    let rounded = round(f32::from(value) * per_step, -most, most);
                    total += rounded.abs();
                    *level = rounded + SIGN_LEVELS as i32;
                }
                let tables = self.tables[block / 2].as_flattened_mut();
                for (halves, levels) in tables.iter_mut().zip(levels.as_chunks::<4>().0) {
                    let [a, b, c, d] =
                        [0, 1, 2, 3].map(|bit| &AGREEMENT[bit][levels[bit] as usize % 32]);
                    let mut table = [0; 16];
                    for nibble in 0..16 {
                        table[nibble] = a[nibble] + b[nibble] + c[nibble] + d[nibble];
                    }
                    halves[block % 2] = table;
                }
            }
            self.sign_total = total as f32;
        })
    }

    /// How far float arithmetic alone may move an estimate.
    #[inline(always)]
    pub fn rounding(&self) -> f32 {
        4.0 * f32::EPSILON * (self.offset.abs() + self.floor)
    }

    /// How long the part of this query is that is orthogonal to a vector at about `distance`.
    #[inline(always)]
    pub(super) fn reach(&self, distance: f32) -> f32 {
        if self.square_weight == 0.0 {
            return self.norm;
        }
        (2.0 * distance.max(0.0) + (ROUNDING_REACH * self.norm).powi(2)).sqrt().min(self.norm)
    }

    #[inline(always)]
    fn add_up(&mut self) {
        let block_sum =
            |block: &[i8; BLOCK]| block.iter().map(|&value| i16::from(value)).sum::<i16>();
        self.sum = self.values.iter().map(|block| i32::from(block_sum(block))).sum::<i32>() as f32;
    }
}
