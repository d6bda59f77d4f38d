//! Every kernel that this processor runs must agree with the plain one.

use proptest::collection::vec;
use proptest::prelude::*;

use super::{BLOCK, Isa, Kernel, Plain, SignTables, dispatch, each_within};

fn floats(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.f32() * 2.0 - 1.0).collect()
}

/// Random bytes, or all of them one extreme, which is where a narrow sum would overflow.
fn bytes(count: usize) -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![3 => vec(any::<u8>(), count), 1 => prop::sample::select(vec![0, 127, 128, 255]).prop_map(move |byte| vec![byte; count])]
}

/// A query and four codes.
pub fn code_cases() -> impl Strategy<Value = (Vec<[i8; BLOCK]>, [Vec<u8>; 4])> {
    prop_oneof![1..8_usize, Just(64)].prop_flat_map(|blocks| {
        let query = bytes(blocks * BLOCK).prop_map(|bytes| bytemuck::pod_collect_to_vec(&bytes));
        (query, [(); 4].map(|()| bytes(blocks * BLOCK / 2)))
    })
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 64,
        rng_seed: prop::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn float_sums_match_double_precision(length in 1..200_usize, seed: u64) {
        let values = floats(seed, 7 * length);
        let rows = Vec::from_iter(values.chunks(length));
        let (left, right) = ([rows[0], rows[1], rows[2]], [rows[3], rows[4], rows[5], rows[6]]);
        for isa in Isa::available() {
            let tile = dispatch!(isa, |kernel| kernel.dots(left, right));
            for (a, dots) in left.into_iter().zip(tile) {
                for (b, tiled) in right.into_iter().zip(dots) {
                    let pairs = a.iter().zip(b).map(|(&a, &b)| (f64::from(a), f64::from(b)));
                    let dot = pairs.clone().map(|(a, b)| a * b).sum::<f64>() as f32;
                    let gap = pairs.map(|(a, b)| (a - b).powi(2)).sum::<f64>() as f32;
                    prop_assert!((tiled - dot).abs() < 1e-4, "{isa:?}");
                    prop_assert!((dispatch!(isa, |kernel| kernel.dot(a, b)) - dot).abs() < 1e-4, "{isa:?}");
                    prop_assert!((dispatch!(isa, |kernel| kernel.squared_l2(a, b)) - gap).abs() < 1e-4, "{isa:?}");
                }
            }
        }
    }

    #[test]
    fn code_products_agree((query, codes) in code_cases()) {
        let codes = codes.each_ref().map(Vec::as_slice);
        for isa in Isa::available() {
            prop_assert_eq!(dispatch!(isa, |kernel| kernel.code_dots(&query, codes)), Plain.code_dots(&query, codes), "{:?}", isa);
        }
    }

    #[test]
    fn sign_sums_agree(chunks in 1..=8_usize, entries in bytes(8 * 1024), signs in bytes(16 * 256)) {
        let entries = Vec::from_iter(entries.into_iter().map(|entry| entry.min(240) / 4));
        let tables: &[SignTables] = &bytemuck::cast_slice(&entries)[..chunks];
        let signs = std::array::from_fn(|row| &signs[256 * row..][..32 * chunks]);
        for isa in Isa::available() {
            prop_assert_eq!(dispatch!(isa, |kernel| kernel.sign_sums(tables, &signs)), Plain.sign_sums(tables, &signs), "{:?}", isa);
        }
    }

    #[test]
    fn hadamard_matches_its_definition(given in bytes(BLOCK)) {
        let given: [i32; BLOCK] = std::array::from_fn(|place| i32::from(given[place] as i8));
        let term = |row: usize, column: usize| given[column] * (1 - 2 * ((row & column).count_ones() as i32 % 2));
        let expected: [f32; BLOCK] = std::array::from_fn(|row| (0..BLOCK).map(|column| term(row, column)).sum::<i32>() as f32);
        for isa in Isa::available() {
            let mut block = given.map(|value| value as f32);
            dispatch!(isa, |kernel| kernel.hadamard(&mut block));
            prop_assert_eq!(block, expected, "{:?}", isa);
            prop_assert_eq!(dispatch!(isa, |kernel| kernel.narrow(&given)).map(i32::from), given);
        }
    }

    #[test]
    fn comparisons_pick_the_right_places(length in 0..200_usize, seed: u64) {
        let mut values = floats(seed, length);
        values.iter_mut().step_by(7).for_each(|value| *value = f32::NAN);
        let expected = Vec::from_iter((0..length).filter(|&place| values[place] <= 0.2));
        let flags: [u8; 64] = std::array::from_fn(|bit| (seed >> bit & 1) as u8 * (3 * bit as u8 + 1));
        for isa in Isa::available() {
            let mut places = Vec::new();
            dispatch!(isa, |kernel| each_within(kernel, &values, 0.2, |place| places.push(place)));
            prop_assert_eq!(&places, &expected, "{:?}", isa);
            prop_assert_eq!(dispatch!(isa, |kernel| kernel.nonzero_bits(&flags)), seed);
        }
    }
}
