//! Kernels for x86-64 with AVX2 and FMA.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};

use super::{BLOCK, CODE_BATCH, Kernel, SIGN_BATCH, SignTables};

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

impl Kernel for Avx2 {
    #[inline(always)]
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn dot(self, left: &[f32], right: &[f32]) -> f32 {
        self.sum_terms::<false>(left, right)
    }

    #[inline(always)]
    fn squared_l2(self, left: &[f32], right: &[f32]) -> f32 {
        self.sum_terms::<true>(left, right)
    }

    #[inline(always)]
    fn dots<const N: usize>(self, left: [&[f32]; N], right: [&[f32]; 4]) -> [[f32; 4]; N] {
        let length = right[0].len();
        assert!(left.iter().chain(&right).all(|vector| vector.len() == length));
        // SAFETY: `self` proves AVX2 and FMA, and whole loads end within the common length.
        unsafe {
            let mut sums = [[_mm256_setzero_ps(); 4]; N];
            let mut lefts = [_mm256_setzero_ps(); N];
            for start in (0..length / 8).map(|step| 8 * step) {
                for row in 0..N {
                    lefts[row] = _mm256_loadu_ps(left[row].as_ptr().add(start));
                }
                for (column, right) in right.into_iter().enumerate() {
                    let right = _mm256_loadu_ps(right.as_ptr().add(start));
                    for row in 0..N {
                        sums[row][column] = _mm256_fmadd_ps(lefts[row], right, sums[row][column]);
                    }
                }
            }
            let mut totals = [[0.0; 4]; N];
            for (totals, [a, b, c, d]) in totals.iter_mut().zip(sums) {
                let [low, high]: [__m128; 2] =
                    cast(_mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d)));
                *totals = cast(_mm_add_ps(low, high));
            }
            for place in length / 8 * 8..length {
                for (totals, left) in totals.iter_mut().zip(left) {
                    for (total, right) in totals.iter_mut().zip(right) {
                        *total += left[place] * right[place];
                    }
                }
            }
            totals
        }
    }

    #[inline(always)]
    fn code_dots(self, query: &[[i8; BLOCK]], codes: [&[u8]; CODE_BATCH]) -> [i32; CODE_BATCH] {
        for code in codes {
            assert!(code.len() >= query.len() * BLOCK / 2);
        }
        // SAFETY: `self` proves AVX2, and each code has 64 bytes for each block of the query.
        unsafe {
            let nibble = _mm256_set1_epi8(15);
            let mut sums = [_mm256_setzero_si256(); CODE_BATCH];
            for (block, values) in query.iter().enumerate() {
                let values: [__m256i; 4] = cast(*values);
                for (sum, code) in sums.iter_mut().zip(codes) {
                    // Eight products of at most 15 * 128 fit 16 bits.
                    let mut short = _mm256_setzero_si256();
                    for half in 0..2 {
                        let bytes =
                            _mm256_loadu_si256(code.as_ptr().add(64 * block + 32 * half).cast());
                        let low = _mm256_and_si256(bytes, nibble);
                        let high = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), nibble);
                        short = _mm256_add_epi16(short, _mm256_maddubs_epi16(low, values[half]));
                        short =
                            _mm256_add_epi16(short, _mm256_maddubs_epi16(high, values[2 + half]));
                    }
                    *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(short, _mm256_set1_epi16(1)));
                }
            }
            self.totals(sums)
        }
    }

    /// Transposes the codes, so that one shuffle looks up the same nibble of all sixteen.
    #[inline(always)]
    fn sign_sums(self, tables: &[SignTables], signs: &[&[u8]; SIGN_BATCH]) -> [u16; SIGN_BATCH] {
        for code in signs {
            assert!(code.len() >= 32 * tables.len());
        }
        // SAFETY: `self` proves AVX2, and each code has 32 bytes for each set of tables.
        unsafe {
            let (zero, nibble) = (_mm256_setzero_si256(), _mm256_set1_epi8(15));
            let (mut mixed, mut odd) = (zero, zero);
            for (chunk, tables) in tables.iter().enumerate() {
                // `quads[q][g]` holds bytes 4q to 4q + 3 of codes 4g to 4g + 3.
                let mut quads = [[zero; 4]; 4];
                for group in 0..4 {
                    let mut rows = [zero; 4];
                    for (row, code) in rows.iter_mut().zip(&signs[4 * group..]) {
                        *row = _mm256_loadu_si256(code.as_ptr().add(32 * chunk).cast());
                    }
                    let [a, b, c, d] = rows;
                    let (front, back) = (_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d));
                    quads[0][group] = _mm256_unpacklo_epi16(front, back);
                    quads[1][group] = _mm256_unpackhi_epi16(front, back);
                    let (front, back) = (_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d));
                    quads[2][group] = _mm256_unpacklo_epi16(front, back);
                    quads[3][group] = _mm256_unpackhi_epi16(front, back);
                }
                for ([a, b, c, d], tables) in quads.into_iter().zip(tables.as_chunks::<4>().0) {
                    let pairs = [
                        (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)),
                        (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)),
                    ];
                    for ((front, back), tables) in pairs.into_iter().zip(tables.as_chunks::<2>().0)
                    {
                        let columns = [
                            _mm256_unpacklo_epi64(front, back),
                            _mm256_unpackhi_epi64(front, back),
                        ];
                        // Four entries of at most 60 fit a byte.
                        let mut bytes = zero;
                        for (column, [low, high]) in columns.into_iter().zip(tables) {
                            let lows = _mm256_and_si256(column, nibble);
                            let highs = _mm256_and_si256(_mm256_srli_epi16(column, 4), nibble);
                            bytes = _mm256_add_epi8(bytes, _mm256_shuffle_epi8(cast(*low), lows));
                            bytes = _mm256_add_epi8(bytes, _mm256_shuffle_epi8(cast(*high), highs));
                        }
                        mixed = _mm256_add_epi16(mixed, bytes);
                        odd = _mm256_add_epi16(odd, _mm256_srli_epi16(bytes, 8));
                    }
                }
            }
            let even: [__m128i; 2] = cast(_mm256_sub_epi16(mixed, _mm256_slli_epi16(odd, 8)));
            let odd: [__m128i; 2] = cast(odd);
            let (even, odd) = (_mm_add_epi16(even[0], even[1]), _mm_add_epi16(odd[0], odd[1]));
            cast([_mm_unpacklo_epi16(even, odd), _mm_unpackhi_epi16(even, odd)])
        }
    }

    #[inline(always)]
    fn hadamard(self, block: &mut [f32; BLOCK]) {
        let mut rows: [__m256; 16] = cast(*block);
        // SAFETY: `self` proves AVX2 and FMA.
        unsafe {
            let by_one = _mm256_setr_ps(1., -1., 1., -1., 1., -1., 1., -1.);
            let by_two = _mm256_setr_ps(1., 1., -1., -1., 1., 1., -1., -1.);
            let by_four = _mm256_setr_ps(1., 1., 1., 1., -1., -1., -1., -1.);
            for row in &mut rows {
                *row = _mm256_fmadd_ps(*row, by_one, _mm256_permute_ps(*row, 0xB1));
                *row = _mm256_fmadd_ps(*row, by_two, _mm256_permute_ps(*row, 0x4E));
                *row = _mm256_fmadd_ps(*row, by_four, _mm256_permute2f128_ps(*row, *row, 1));
            }
            for span in [1, 2, 4, 8] {
                for pair in 0..8 {
                    let low = pair + (pair & !(span - 1));
                    let (a, b) = (rows[low], rows[low + span]);
                    (rows[low], rows[low + span]) = (_mm256_add_ps(a, b), _mm256_sub_ps(a, b));
                }
            }
        }
        *block = cast(rows);
    }

    #[inline(always)]
    fn narrow(self, values: &[i32; BLOCK]) -> [i8; BLOCK] {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let mut narrow = [_mm256_setzero_si256(); 4];
            for (narrow, values) in narrow.iter_mut().zip(values.as_chunks::<32>().0) {
                let [a, b, c, d]: [__m256i; 4] = cast(*values);
                let packed = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
                *narrow =
                    _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            }
            cast(narrow)
        }
    }

    #[inline(always)]
    fn bits_within(self, values: &[f32; 8], limit: f32) -> u8 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            _mm256_movemask_ps(_mm256_cmp_ps(cast(*values), _mm256_set1_ps(limit), _CMP_LE_OQ))
                as u8
        }
    }

    #[inline(always)]
    fn nonzero_bits(self, bytes: &[u8; 64]) -> u64 {
        let [low, high] = *cast_ref::<_, [[u8; 32]; 2]>(bytes);
        // SAFETY: `self` proves AVX2.
        unsafe {
            let zero = _mm256_setzero_si256();
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(cast(low), zero));
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(cast(high), zero));
            !cast::<_, u64>([low, high])
        }
    }
}

impl Avx2 {
    /// The sum of each vector's lanes.
    #[inline(always)]
    pub(super) fn totals(self, [a, b, c, d]: [__m256i; 4]) -> [i32; 4] {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let halves = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));
            let [low, high]: [__m128i; 2] = cast(halves);
            cast(_mm_add_epi32(low, high))
        }
    }

    /// The sum of the squared gaps if `GAPS`, and otherwise of the products.
    #[inline(always)]
    fn sum_terms<const GAPS: bool>(self, left: &[f32], right: &[f32]) -> f32 {
        assert_eq!(left.len(), right.len());
        let ((left, left_rest), (right, right_rest)) =
            (left.as_chunks::<32>(), right.as_chunks::<32>());
        // SAFETY: `self` proves AVX2 and FMA, and a mask covers only floats inside both slices.
        unsafe {
            let mut sums = [_mm256_setzero_ps(); 4];
            for (left, right) in left.iter().zip(right) {
                let (left, right): ([__m256; 4], [__m256; 4]) = (cast(*left), cast(*right));
                for lane in 0..4 {
                    sums[lane] = self.add_term::<GAPS>(sums[lane], left[lane], right[lane]);
                }
            }
            for (left, right) in left_rest.chunks(8).zip(right_rest.chunks(8)) {
                let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
                let inside = _mm256_cmpgt_epi32(_mm256_set1_epi32(left.len() as i32), lanes);
                let (left, right) = (
                    _mm256_maskload_ps(left.as_ptr(), inside),
                    _mm256_maskload_ps(right.as_ptr(), inside),
                );
                sums[0] = self.add_term::<GAPS>(sums[0], left, right);
            }
            let [a, b, c, d] = sums;
            let [low, high]: [__m128; 2] =
                cast(_mm256_add_ps(_mm256_add_ps(a, b), _mm256_add_ps(c, d)));
            let [a, b, c, d]: [f32; 4] = cast(_mm_add_ps(low, high));
            (a + c) + (b + d)
        }
    }

    #[inline(always)]
    fn add_term<const GAPS: bool>(self, sum: __m256, left: __m256, right: __m256) -> __m256 {
        // SAFETY: `self` proves AVX2 and FMA.
        unsafe {
            let gap = _mm256_sub_ps(left, right);
            if GAPS { _mm256_fmadd_ps(gap, gap, sum) } else { _mm256_fmadd_ps(left, right, sum) }
        }
    }
}
