//! Measuring how wide a search of this graph must be, since that varies a hundredfold with the data.

use super::Index;
use super::search::{SCRATCH, Scratch, pace};
use super::upkeep::sample;
use crate::flat::Least;
use crate::kernels::{Kernel, dispatch};
use crate::{Node, parallel};

const PROBES: usize = 128;
const NEIGHBOURS: usize = 10;
const WANTED_RECALL: f64 = 0.993;
const LEAST_EXPANSION: usize = 48;

impl Index {
    /// The least expansion at which sampled nodes, each hidden in turn, find their neighbours.
    pub(super) fn calibrate(&self, threads: usize) -> usize {
        let live = self.live_nodes();
        let mut probes = sample(&live, PROBES);
        probes.retain(|&probe| Some(probe) != self.graph.entry);
        let mut probes = parallel::map(threads, probes.into_iter(), |probe| {
            let truth = SCRATCH.with_borrow_mut(|scratch| {
                dispatch!(self.isa, |kernel| self.neighbours(kernel, scratch, probe, &live))
            });
            (probe, truth)
        });
        let allowed_misses = ((probes.len() * NEIGHBOURS) as f64 * (1.0 - WANTED_RECALL)) as usize;
        let mut expansion = LEAST_EXPANSION;
        while self.walk_cost(expansion) < self.scan_cost(live.len(), false) {
            let misses = parallel::map(threads, probes.iter(), |(probe, truth)| {
                SCRATCH.with_borrow_mut(|scratch| {
                    dispatch!(self.isa, |kernel| self
                        .misses(kernel, scratch, *probe, truth, expansion))
                })
            });
            if misses.iter().sum::<usize>() <= allowed_misses {
                break;
            }
            let mut misses = misses.into_iter();
            probes.retain(|_| misses.next() != Some(0));
            expansion += expansion / 3;
        }
        expansion
    }

    /// A node's nearest others, by floats where they are loaded and otherwise by codes.
    fn neighbours(
        &self,
        kernel: impl Kernel,
        Scratch { walk, scan }: &mut Scratch,
        probe: Node,
        live: &[Node],
    ) -> Vec<Node> {
        let origin = self.space.aim(kernel, self.settings.metric, probe, &mut walk.query);
        scan.shortlist.clear();
        scan.run(kernel, &self.space.codes, &walk.query, live, NEIGHBOURS + 1, live.len() > 20_000);
        let mut nearest = Least::new(NEIGHBOURS);
        for entry in scan.shortlist.iter().filter(|entry| entry.node() != probe) {
            let exact = origin.zip(self.space.floats.get(entry.node()));
            let distance = exact.map(|(origin, vector)| {
                origin.distance(kernel, vector) * origin.metric.estimate_unit()
            });
            nearest.offer(distance.unwrap_or(entry.distance()), entry.node());
        }
        nearest.into_sorted().map(|(_, node)| node).collect()
    }

    fn misses(
        &self,
        kernel: impl Kernel,
        Scratch { walk, .. }: &mut Scratch,
        probe: Node,
        truth: &[Node],
        expansion: usize,
    ) -> usize {
        let origin = self.space.aim(kernel, self.settings.metric, probe, &mut walk.query);
        walk.hidden = Some(probe);
        self.walk(kernel, walk, origin, NEIGHBOURS, pace(expansion));
        walk.hidden = None;
        truth
            .iter()
            .filter(|&&node| walk.pool.entries().iter().all(|entry| entry.node() != node))
            .count()
    }
}
