//! A fixed pseudo-random rotation, after which any vector's coordinates look Gaussian.

use xxhash_rust::xxh3::xxh3_64;

use crate::kernels::{BLOCK, Kernel};

/// Between rounds, runs of this many coordinates are dealt out among the blocks.
const RUN: usize = 8;

pub struct Rotation {
    /// For each round, each coordinate's random sign, times the transform's normalising factor.
    flips: Vec<Vec<f32>>,
    /// Where each run comes from.
    sources: Vec<usize>,
}

impl Rotation {
    pub fn new(blocks: usize) -> Self {
        let rounds = if blocks > 8 { 3 } else { 2 };
        let flip = |round: usize, place: usize| {
            let positive = xxh3_64(&((round as u64) << 32 | place as u64).to_le_bytes()) & 1 == 0;
            (if positive { 1.0 } else { -1.0 }) / (BLOCK as f32).sqrt()
        };
        let runs = BLOCK / RUN;
        Self {
            flips: (0..rounds)
                .map(|round| (0..blocks * BLOCK).map(|place| flip(round, place)).collect())
                .collect(),
            sources: (0..blocks * runs).map(|run| run % blocks * runs + run / blocks).collect(),
        }
    }

    /// Rotates `vector`, whose length is a whole number of blocks.
    #[inline(always)]
    pub fn apply(&self, kernel: impl Kernel, vector: &mut Vec<f32>, spare: &mut Vec<f32>) {
        spare.resize(vector.len(), 0.0);
        for flips in &self.flips {
            let runs = vector.as_chunks::<RUN>().0;
            let targets = spare.as_chunks_mut::<RUN>().0.iter_mut();
            for ((target, flips), &source) in
                targets.zip(flips.as_chunks::<RUN>().0).zip(&self.sources)
            {
                let run = runs[source];
                *target = std::array::from_fn(|lane| run[lane] * flips[lane]);
            }
            for block in spare.as_chunks_mut().0 {
                kernel.hadamard(block);
            }
            std::mem::swap(vector, spare);
        }
    }
}
