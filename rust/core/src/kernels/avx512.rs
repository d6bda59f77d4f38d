//! Kernels for x86-64 with AVX-512 VNNI. Only the 4-bit product gains from it: the float loops
//! wait on memory, so they and the rest are those of AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::avx2::Avx2;
use super::{BLOCK, CODE_BATCH, Kernel, SIGN_BATCH, SignTables};

#[derive(Clone, Copy, Debug)]
pub struct Avx512(Avx2);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        Avx2::detect().filter(|_| present).map(Self)
    }
}

/// A macro, so that tests on other processors can run it on stand-ins for the 512-bit intrinsics.
macro_rules! define_code_dots {
    () => {
        /// # Safety
        /// The 512-bit intrinsics in scope must run on this processor.
        #[inline(always)]
        unsafe fn code_dots(
            avx2: Avx2,
            query: &[[i8; BLOCK]],
            codes: [&[u8]; CODE_BATCH],
        ) -> [i32; CODE_BATCH] {
            // SAFETY: the caller vouches for the 512-bit intrinsics, and `avx2` for the others.
            unsafe {
                let nibble: __m512i = cast([15_u8; 64]);
                let mut sums: [[__m512i; 2]; CODE_BATCH] = bytemuck::Zeroable::zeroed();
                for (block, values) in query.iter().enumerate() {
                    let values: [__m512i; 2] = cast(*values);
                    for ([lows, highs], code) in sums.iter_mut().zip(codes) {
                        let bytes: __m512i = cast(code.as_chunks::<64>().0[block]);
                        let high = _mm512_and_si512(_mm512_srli_epi16::<4>(bytes), nibble);
                        *lows =
                            _mm512_dpbusd_epi32(*lows, _mm512_and_si512(bytes, nibble), values[0]);
                        *highs = _mm512_dpbusd_epi32(*highs, high, values[1]);
                    }
                }
                let mut narrow = [_mm256_setzero_si256(); CODE_BATCH];
                for (narrow, [lows, highs]) in narrow.iter_mut().zip(sums) {
                    let [front, back]: [__m256i; 2] = cast(_mm512_add_epi32(lows, highs));
                    *narrow = _mm256_add_epi32(front, back);
                }
                avx2.totals(narrow)
            }
        }
    };
}

define_code_dots!();

impl Kernel for Avx512 {
    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt,avx512f,avx512bw,avx512vl,avx512vnni")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn code_dots(self, query: &[[i8; BLOCK]], codes: [&[u8]; CODE_BATCH]) -> [i32; CODE_BATCH] {
        // SAFETY: `self` proves AVX-512 F, BW and VNNI.
        unsafe { code_dots(self.0, query, codes) }
    }

    #[inline(always)]
    fn dot(self, left: &[f32], right: &[f32]) -> f32 {
        self.0.dot(left, right)
    }

    #[inline(always)]
    fn dots<const N: usize>(self, left: [&[f32]; N], right: [&[f32]; 4]) -> [[f32; 4]; N] {
        self.0.dots(left, right)
    }

    #[inline(always)]
    fn squared_l2(self, left: &[f32], right: &[f32]) -> f32 {
        self.0.squared_l2(left, right)
    }

    #[inline(always)]
    fn sign_sums(self, tables: &[SignTables], signs: &[&[u8]; SIGN_BATCH]) -> [u16; SIGN_BATCH] {
        self.0.sign_sums(tables, signs)
    }

    #[inline(always)]
    fn hadamard(self, block: &mut [f32; BLOCK]) {
        self.0.hadamard(block);
    }

    #[inline(always)]
    fn bits_within(self, values: &[f32; 8], limit: f32) -> u8 {
        self.0.bits_within(values, limit)
    }

    #[inline(always)]
    fn nonzero_bits(self, bytes: &[u8; 64]) -> u64 {
        self.0.nonzero_bits(bytes)
    }
}

#[cfg(test)]
mod emulated {
    use proptest::prelude::*;

    use super::*;
    use crate::kernels::Plain;
    use crate::kernels::tests::{code_cases, seeded};

    fn lanes(value: impl Fn(usize) -> i32) -> __m512i {
        cast(std::array::from_fn::<_, 16, _>(value))
    }

    fn words(vector: __m512i) -> [i32; 16] {
        cast(vector)
    }

    fn _mm512_and_si512(a: __m512i, b: __m512i) -> __m512i {
        lanes(|lane| words(a)[lane] & words(b)[lane])
    }

    fn _mm512_add_epi32(a: __m512i, b: __m512i) -> __m512i {
        lanes(|lane| words(a)[lane].wrapping_add(words(b)[lane]))
    }

    fn _mm512_srli_epi16<const BITS: u32>(a: __m512i) -> __m512i {
        cast(cast::<_, [u16; 32]>(a).map(|short| short >> BITS))
    }

    fn _mm512_dpbusd_epi32(sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
        let (unsigned, signed): ([u8; 64], [i8; 64]) = (cast(unsigned), cast(signed));
        let product = |byte: usize| i32::from(unsigned[byte]) * i32::from(signed[byte]);
        lanes(|lane| words(sums)[lane] + (4 * lane..4 * lane + 4).map(product).sum::<i32>())
    }

    define_code_dots!();

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn code_products_agree((query, codes) in code_cases()) {
            let Some(avx2) = Avx2::detect() else { return Ok(()) };
            let codes = codes.each_ref().map(Vec::as_slice);
            // SAFETY: the 512-bit intrinsics in scope are the plain functions above.
            prop_assert_eq!(unsafe { code_dots(avx2, &query, codes) }, Plain.code_dots(&query, codes));
        }
    }
}
