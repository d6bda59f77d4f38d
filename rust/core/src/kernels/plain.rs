//! Kernels in plain Rust: the ones for any processor, and the reference for the others.

use super::{BLOCK, CODE_BATCH, Kernel, SIGN_BATCH, SignTables};

#[derive(Clone, Copy, Debug)]
pub struct Plain;

impl Kernel for Plain {
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn dot(self, left: &[f32], right: &[f32]) -> f32 {
        sum_terms(left, right, |a, b| a * b)
    }

    fn squared_l2(self, left: &[f32], right: &[f32]) -> f32 {
        sum_terms(left, right, |a, b| (a - b) * (a - b))
    }

    fn code_dots(self, query: &[[i8; BLOCK]], codes: [&[u8]; CODE_BATCH]) -> [i32; CODE_BATCH] {
        codes.map(|code| {
            let mut sum = 0;
            for (values, bytes) in query.iter().zip(code.as_chunks::<{ BLOCK / 2 }>().0) {
                for (place, byte) in bytes.iter().enumerate() {
                    let low = i16::from(byte & 15) * i16::from(values[place]);
                    let high = i16::from(byte >> 4) * i16::from(values[BLOCK / 2 + place]);
                    sum += i32::from(low + high);
                }
            }
            sum
        })
    }

    fn sign_sums(self, tables: &[SignTables], signs: &[&[u8]; SIGN_BATCH]) -> [u16; SIGN_BATCH] {
        signs.map(|signs| {
            let mut sum = 0;
            for (tables, bytes) in tables.iter().zip(signs.as_chunks::<32>().0) {
                for (place, [low, high]) in tables.iter().enumerate() {
                    for half in 0..2 {
                        let byte = usize::from(bytes[16 * half + place]);
                        sum += u16::from(low[half][byte & 15] + high[half][byte >> 4]);
                    }
                }
            }
            sum
        })
    }
}

/// Separate running sums let the compiler use whatever vectors the target has.
#[inline(always)]
fn sum_terms(left: &[f32], right: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<16>(), right.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..16 {
            sums[lane] += term(left[lane], right[lane]);
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(&a, &b)| term(a, b));
    sums.into_iter().chain(rest).sum()
}

#[inline(always)]
pub fn hadamard(block: &mut [f32; BLOCK]) {
    for span in [1, 2, 4, 8, 16, 32, 64] {
        for pair in block.chunks_exact_mut(2 * span) {
            let (low, high) = pair.split_at_mut(span);
            for (a, b) in low.iter_mut().zip(high) {
                (*a, *b) = (*a + *b, *a - *b);
            }
        }
    }
}

#[inline(always)]
pub fn nonzero_bits(bytes: &[u8; 64]) -> u64 {
    // The product moves the lowest bit of each of eight bytes into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let flags = bytes.map(|byte| u8::from(byte != 0));
    let words = flags.as_chunks::<8>().0;
    u64::from_le_bytes(std::array::from_fn(|word| {
        (u64::from_le_bytes(words[word]).wrapping_mul(GATHER) >> 56) as u8
    }))
}
