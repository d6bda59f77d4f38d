//! Measuring how wide a search of this graph must be, which varies a hundredfold with the data.

use std::convert::Infallible;

use super::Index;
use super::search::{CALIBRATED_K, LEAST_EXPANSION, SCAN_ALWAYS, SCRATCH, Scratch};
use super::upkeep::sample;
use crate::hnsw::{Pace, Scored};
use crate::kernels::{Kernel, compiled, dispatch};
use crate::ranking::Nearest;
use crate::{Node, parallel};

const FEWEST_PROBES: usize = 256;
const MOST_PROBES: usize = 512;
/// Hiding a node makes its neighbours harder to find than a real query's. That margin is gone on
/// data that needs a wide walk, so the aim is higher there.
const NARROW_EXPANSION: usize = 80;
const NARROW_RECALL: f64 = 0.984;
const WIDE_RECALL: f64 = 0.99;

/// A node that stands in for a query, with its nearest others.
struct Probe {
    node: Node,
    neighbours: Vec<Node>,
}

impl Index {
    /// The least expansion at which sampled nodes, each hidden in turn, find their neighbours.
    pub(super) fn calibrate(&self, threads: usize) -> usize {
        let live = self.live_nodes();
        let mut probes = parallel::map(
            threads,
            sample(&live, (live.len() / 64).clamp(FEWEST_PROBES, MOST_PROBES)).into_iter(),
            |node| {
                SCRATCH.with_borrow_mut(|scratch| {
                    dispatch!(self.isa, |kernel| self.probe(kernel, scratch, node, &live))
                })
            },
        );
        let sought = (probes.len() * CALIBRATED_K) as f64;
        let mut expansion = LEAST_EXPANSION;
        loop {
            let (misses, visits): (Vec<usize>, Vec<usize>) =
                parallel::map(threads, probes.iter(), |probe| {
                    SCRATCH.with_borrow_mut(|scratch| {
                        dispatch!(self.isa, |kernel| self
                            .try_out(kernel, scratch, probe, expansion))
                    })
                })
                .into_iter()
                .unzip();
            let affordable = Self::affordable_visits(live.len(), false).max(1024);
            if expansion > affordable || visits.iter().sum::<usize>() > probes.len() * affordable {
                return SCAN_ALWAYS;
            }
            let wanted = if expansion <= NARROW_EXPANSION { NARROW_RECALL } else { WIDE_RECALL };
            if 1.0 - misses.iter().sum::<usize>() as f64 / sought >= wanted {
                return expansion;
            }
            let mut misses = misses.into_iter();
            probes.retain(|_| misses.next() != Some(0));
            expansion += expansion / 4;
        }
    }

    /// Finds a node's neighbours, by floats where they are loaded and otherwise by codes.
    fn probe(
        &self,
        kernel: impl Kernel,
        Scratch { walk, scan }: &mut Scratch,
        node: Node,
        live: &[Node],
    ) -> Probe {
        let (space, origin) = (&self.space, self.space.floats.get(node));
        space.aim(kernel, node, &mut walk.query);
        let likely = scan.gate(kernel, &space.codes, &walk.query, live, 2 * CALIBRATED_K, 3.0);
        let (mut nearest, mut estimates) = (Nearest::new(CALIBRATED_K), Vec::new());
        let judge = |shortlist: &mut [Scored]| {
            compiled!(kernel, {
                let others = Vec::from_iter(
                    shortlist.iter().map(|entry| entry.node()).filter(|&other| other != node),
                );
                space.codes.estimate(kernel, &walk.query, 0.0, &others, &mut estimates);
                for (&other, &estimate) in others.iter().zip(&estimates) {
                    nearest.offer(
                        origin
                            .and_then(|origin| space.measure(kernel, origin, other))
                            .unwrap_or(estimate),
                        other,
                    );
                }
                Ok::<_, Infallible>(nearest.limit())
            })
        };
        let Ok(()) = scan.run(kernel, &space.codes, &walk.query, &likely, CALIBRATED_K + 1, judge);
        Probe { node, neighbours: nearest.items.into_iter().map(|(_, other)| other).collect() }
    }

    /// How many neighbours a walk misses, and how many nodes it visits.
    fn try_out(
        &self,
        kernel: impl Kernel,
        Scratch { walk, .. }: &mut Scratch,
        probe: &Probe,
        expansion: usize,
    ) -> (usize, usize) {
        self.space.aim(kernel, probe.node, &mut walk.query);
        walk.hidden = Some(probe.node).filter(|&node| Some(node) != self.graph.entry);
        self.walk(
            kernel,
            walk,
            self.space.floats.get(probe.node),
            Pace::adaptive(CALIBRATED_K, expansion),
        );
        walk.hidden = None;
        let is_missed =
            |&&node: &&Node| walk.pool.entries().iter().all(|entry| entry.node() != node);
        (probe.neighbours.iter().filter(is_missed).count(), walk.visited.nodes().len())
    }
}
