//! Measuring how wide a search of this graph must be, which varies a hundredfold with the data.

use std::convert::Infallible;

use super::Index;
use super::search::{CALIBRATED_K, LEAST_EXPANSION, SCAN_ALWAYS, SCRATCH, Scratch};
use super::upkeep::sample;
use crate::hnsw::{Pace, Scored};
use crate::kernels::{compiled, dispatch};
use crate::ranking::Nearest;
use crate::{Node, parallel};

const FEWEST_PROBES: usize = 256;
const MOST_PROBES: usize = 512;
/// Hiding a node makes its neighbours harder to find than a real query's. That margin is gone on
/// data that needs a wide walk, and noise eats it with few probes, so the aim is then higher.
const NARROW_EXPANSION: usize = 80;
const NARROW_RECALL: f64 = 0.984;
const WIDE_RECALL: f64 = 0.99;

/// A graph can hold the first ten neighbours and strand the next, as when a few long vectors win
/// every inner product. So some probes also look for many neighbours, with a generous walk.
const DEEP_PROBES: usize = 48;
const DEEP_K: usize = 64;
const DEEP_RECALL: f64 = 0.98;

/// A node that stands in for a query, with its nearest others.
struct Probe {
    node: Node,
    neighbours: Vec<Node>,
}

impl Index {
    /// The least expansion at which sampled nodes, each hidden in turn, find their neighbours.
    pub(super) fn calibrate(&self, threads: usize) -> usize {
        let live = self.live_nodes();
        let probes = sample(&live, (live.len() / 64).clamp(FEWEST_PROBES, MOST_PROBES));
        let mut probes = parallel::map(threads, probes.into_iter(), |node| {
            self.probe(node, &live, CALIBRATED_K)
        });
        let sought = (probes.len() * CALIBRATED_K) as f64;
        let narrow = if probes.len() == MOST_PROBES { NARROW_EXPANSION } else { 0 };
        let mut expansion = LEAST_EXPANSION;
        loop {
            let pace = Pace::adaptive(CALIBRATED_K, expansion);
            let trials = parallel::map(threads, probes.iter(), |probe| self.try_out(probe, pace));
            let (misses, visits): (Vec<usize>, Vec<usize>) = trials.into_iter().unzip();
            let affordable = Self::affordable_visits(live.len(), false).max(1024);
            if expansion > affordable || visits.iter().sum::<usize>() > probes.len() * affordable {
                return SCAN_ALWAYS;
            }
            let wanted = if expansion <= narrow { NARROW_RECALL } else { WIDE_RECALL };
            if 1.0 - misses.iter().sum::<usize>() as f64 / sought >= wanted {
                return if self.reaches_deep(threads, &live, expansion) {
                    expansion
                } else {
                    SCAN_ALWAYS
                };
            }
            let mut misses = misses.into_iter();
            probes.retain(|_| misses.next() != Some(0));
            expansion += expansion / 4;
        }
    }

    fn reaches_deep(&self, threads: usize, live: &[Node], expansion: usize) -> bool {
        let pace = Pace::adaptive(DEEP_K, expansion + 4 * DEEP_K);
        let misses = parallel::map(threads, sample(live, DEEP_PROBES).into_iter(), |node| {
            self.try_out(&self.probe(node, live, DEEP_K), pace).0
        });
        1.0 - misses.iter().sum::<usize>() as f64 / (misses.len() * DEEP_K) as f64 >= DEEP_RECALL
    }

    /// Finds a node's neighbours, by floats where they are loaded and otherwise by codes.
    fn probe(&self, node: Node, live: &[Node], k: usize) -> Probe {
        let (space, origin) = (&self.space, self.space.floats.get(node));
        let (mut nearest, mut estimates) = (Nearest::new(k), Vec::new());
        SCRATCH.with_borrow_mut(|Scratch { walk, scan }| {
            dispatch!(self.isa, |kernel| {
                space.aim(kernel, node, &mut walk.query);
                let likely = scan.gate(kernel, &space.codes, &walk.query, live, 2 * k, 3.0);
                let judge = |shortlist: &mut [Scored]| {
                    compiled!(kernel, {
                        let others = Vec::from_iter(
                            shortlist
                                .iter()
                                .map(|entry| entry.node())
                                .filter(|&other| other != node),
                        );
                        space.codes.estimate(kernel, &walk.query, 0.0, &others, &mut estimates);
                        for (&other, &estimate) in others.iter().zip(&estimates) {
                            let exact =
                                origin.and_then(|origin| space.measure(kernel, origin, other));
                            nearest.offer(exact.unwrap_or(estimate), other);
                        }
                        Ok::<_, Infallible>(nearest.limit())
                    })
                };
                let Ok(()) = scan.run(kernel, &space.codes, &walk.query, &likely, k + 1, judge);
            })
        });
        Probe { node, neighbours: nearest.items.into_iter().map(|(_, other)| other).collect() }
    }

    /// How many neighbours a walk misses, and how many nodes it visits.
    fn try_out(&self, probe: &Probe, pace: Pace) -> (usize, usize) {
        SCRATCH.with_borrow_mut(|Scratch { walk, .. }| {
            walk.hidden = Some(probe.node).filter(|&node| Some(node) != self.graph.entry);
            dispatch!(self.isa, |kernel| {
                self.space.aim(kernel, probe.node, &mut walk.query);
                self.walk(kernel, walk, self.space.floats.get(probe.node), pace);
            });
            walk.hidden = None;
            let is_missed =
                |&&node: &&Node| walk.pool.entries().iter().all(|entry| entry.node() != node);
            (probe.neighbours.iter().filter(is_missed).count(), walk.visited.nodes().len())
        })
    }
}
