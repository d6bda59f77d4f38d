//! Kernels for 64-bit Arm with NEON.

use std::arch::aarch64::*;

use bytemuck::cast;

use super::{BLOCK, CODE_BATCH, Kernel, SIGN_BATCH, SignTables};

#[derive(Clone, Copy, Debug)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("neon").then_some(Self(()))
    }
}

impl Kernel for Neon {
    /// NEON is part of every target's baseline, so there is nothing to enable.
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn dot(self, left: &[f32], right: &[f32]) -> f32 {
        // SAFETY: `self` proves NEON.
        unsafe { sum_terms(left, right, |sum, a, b| vfmaq_f32(sum, a, b)) }
    }

    #[inline(always)]
    fn squared_l2(self, left: &[f32], right: &[f32]) -> f32 {
        // SAFETY: `self` proves NEON.
        unsafe {
            sum_terms(left, right, |sum, a, b| vfmaq_f32(sum, vsubq_f32(a, b), vsubq_f32(a, b)))
        }
    }

    #[inline(always)]
    fn code_dots(self, query: &[[i8; BLOCK]], codes: [&[u8]; CODE_BATCH]) -> [i32; CODE_BATCH] {
        // SAFETY: `self` proves NEON.
        unsafe {
            let mut sums = [vdupq_n_s32(0); CODE_BATCH];
            for (block, values) in query.iter().enumerate() {
                let [lows, highs]: [[int8x16_t; 4]; 2] = cast(*values);
                for (sum, code) in sums.iter_mut().zip(codes) {
                    let quarters: [uint8x16_t; 4] = cast(code.as_chunks::<64>().0[block]);
                    // Sixteen products of at most 15 * 128 fit 16 bits.
                    let mut short = vdupq_n_s16(0);
                    for (quarter, bytes) in quarters.into_iter().enumerate() {
                        let low = vreinterpretq_s8_u8(vandq_u8(bytes, vdupq_n_u8(15)));
                        let high = vreinterpretq_s8_u8(vshrq_n_u8::<4>(bytes));
                        for (levels, values) in [(low, lows[quarter]), (high, highs[quarter])] {
                            short = vmlal_s8(short, vget_low_s8(levels), vget_low_s8(values));
                            short = vmlal_high_s8(short, levels, values);
                        }
                    }
                    *sum = vpadalq_s16(*sum, short);
                }
            }
            cast(vpaddq_s32(vpaddq_s32(sums[0], sums[1]), vpaddq_s32(sums[2], sums[3])))
        }
    }

    /// Transposes the codes, so that one lookup serves the same nibble of all sixteen.
    #[inline(always)]
    fn sign_sums(self, tables: &[SignTables], signs: &[&[u8]; SIGN_BATCH]) -> [u16; SIGN_BATCH] {
        // SAFETY: `self` proves NEON.
        unsafe {
            let (mut front, mut back) = (vdupq_n_u16(0), vdupq_n_u16(0));
            for (chunk, tables) in tables.iter().enumerate() {
                for half in 0..2 {
                    let mut rows: [uint8x16_t; 16] = std::array::from_fn(|row| {
                        cast(signs[row].as_chunks::<16>().0[2 * chunk + half])
                    });
                    for _ in 0..4 {
                        rows = std::array::from_fn(|row| {
                            let (a, b) = (rows[row / 2], rows[row / 2 + 8]);
                            if row % 2 == 0 { vzip1q_u8(a, b) } else { vzip2q_u8(a, b) }
                        });
                    }
                    for (column, [low, high]) in rows.into_iter().zip(tables) {
                        let lows = vqtbl1q_u8(cast(low[half]), vandq_u8(column, vdupq_n_u8(15)));
                        let bytes =
                            vaddq_u8(lows, vqtbl1q_u8(cast(high[half]), vshrq_n_u8::<4>(column)));
                        front = vaddw_u8(front, vget_low_u8(bytes));
                        back = vaddw_high_u8(back, bytes);
                    }
                }
            }
            cast([front, back])
        }
    }
}

/// Folds `step` over both slices, four floats at a time.
#[inline]
#[target_feature(enable = "neon")]
fn sum_terms(
    left: &[f32],
    right: &[f32],
    step: impl Fn(float32x4_t, float32x4_t, float32x4_t) -> float32x4_t,
) -> f32 {
    let mut sums = [vdupq_n_f32(0.0); 4];
    let mut add = |left: [f32; 16], right: [f32; 16]| {
        let (left, right): ([float32x4_t; 4], [float32x4_t; 4]) = (cast(left), cast(right));
        for lane in 0..4 {
            sums[lane] = step(sums[lane], left[lane], right[lane]);
        }
    };
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks(), right.as_chunks());
    left.iter().zip(right).for_each(|(left, right)| add(*left, *right));
    if !left_rest.is_empty() {
        let padded =
            |rest: &[f32]| std::array::from_fn(|place| rest.get(place).copied().unwrap_or(0.0));
        add(padded(left_rest), padded(right_rest));
    }
    vaddvq_f32(vaddq_f32(vaddq_f32(sums[0], sums[1]), vaddq_f32(sums[2], sums[3])))
}
