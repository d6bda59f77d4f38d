//! The whole index, on every instruction set that this processor runs.

use hardwon_core::{Error, Index, Isa, Metric, Search, Settings};

const NDIM: usize = 24;
const COUNT: usize = 2600;

fn vectors(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count * NDIM).map(|place| (random.f32() - 0.4) / (1 + place % NDIM) as f32).collect()
}

fn settle(index: &mut Index) {
    while index.upkeep(2).unwrap() {}
}

fn filled(metric: Metric, isa: Isa) -> Index {
    let mut index =
        Index::new(Settings { ndim: NDIM, metric, connectivity: 16, expansion_add: 48 }, isa)
            .unwrap();
    index.add(&Vec::from_iter(0..COUNT as u64), &vectors(0, COUNT), 2).unwrap();
    index
}

fn recall(index: &Index) -> f64 {
    let (queries, search) = (vectors(1, 40), Search { k: 10, expansion: 64, ..Search::default() });
    let found = index.search(&queries, search).unwrap();
    let truth = index.search(&queries, Search { exact: true, ..search }).unwrap();
    let rows = found.keys.chunks(10).zip(truth.keys.chunks(10));
    rows.map(|(found, truth)| found.iter().filter(|key| truth.contains(key)).count()).sum::<usize>()
        as f64
        / 400.0
}

#[test]
fn every_kernel_finds_the_neighbours() {
    for isa in Isa::available() {
        for metric in [Metric::Cosine, Metric::InnerProduct, Metric::SquaredL2] {
            let mut index = filled(metric, isa);
            settle(&mut index);
            assert!(recall(&index) >= 0.97, "{isa:?} {metric:?}");
        }
    }
}

#[test]
fn searches_are_right_between_the_steps_of_upkeep() {
    let mut index = filled(Metric::SquaredL2, Isa::available()[0]);
    for step in 0.. {
        if step % 16 == 0 {
            assert_eq!(index.remove(&[step]), 1);
            assert!(recall(&index) >= 0.95, "step {step}");
        }
        if !index.upkeep(2).unwrap() {
            break;
        }
    }
}

#[test]
fn a_damaged_snapshot_with_a_good_checksum_is_refused_or_harmless() {
    let (isa, metric) = (Isa::available()[0], Metric::Cosine);
    let mut index = filled(metric, isa);
    settle(&mut index);
    let (snapshot, floats) = (index.dump().unwrap(), vectors(0, COUNT));
    let keys = Vec::from_iter(0..COUNT as u64);
    let mut random = fastrand::Rng::with_seed(0);
    let rounds = std::env::var("HARDWON_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let mut accepted = 0;
    for _ in 0..rounds {
        let mut bytes = snapshot[..snapshot.len() - 8].to_vec();
        for _ in 0..random.usize(1..4) {
            let span = if random.u8(..4) == 0 { 160 } else { bytes.len() - 4 };
            let word = [
                0,
                1,
                random.u32(..COUNT as u32 + 2),
                random.u32(..),
                u32::MAX,
                1e18_f32.to_bits(),
            ];
            bytes[random.usize(..span) / 4 * 4..][..4]
                .copy_from_slice(&word[random.usize(..word.len())].to_le_bytes());
        }
        bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes());
        let mut index = match Index::load(&bytes, NDIM, metric, isa) {
            Ok(index) => index,
            Err(Error::Damaged(_)) => continue,
            Err(error) => panic!("{error}"),
        };
        if index.supply(&keys, &floats).unwrap().is_some() || index.require_floats().is_err() {
            continue;
        }
        accepted += 1;
        index.remove(&keys[..2]);
        index.purge();
        index.add(&[9999], &vectors(2, 1), 1).unwrap();
        settle(&mut index);
        let found =
            index.search(&floats[..4 * NDIM], Search { k: 10, ..Search::default() }).unwrap();
        assert!(found.keys.iter().all(|&key| index.slot(key).is_some()));
    }
    assert!(accepted > 0 && accepted < rounds);
}
