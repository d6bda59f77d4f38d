//! Search without the graph: a scan of codes, and the final ranking on floats.

use std::collections::BinaryHeap;

use crate::Node;
use crate::hnsw::{Scored, ordered, unordered};
use crate::kernels::{Kernel, compiled};
use crate::metric::Origin;
use crate::quantize::{Codes, Query};
use crate::slots::{Allowed, Slots};
use crate::space::Space;

/// A scan passes over a node only if its 4-bit estimate is this many standard errors too far.
const SCAN_ERRORS: f32 = 4.5;
const GATE_ERRORS: f32 = 2.0;
const NODES_A_ROUND: usize = 128;

/// The `k` least of some items.
pub struct Least<T> {
    heap: BinaryHeap<(u32, T)>,
    k: usize,
    /// The distance of the `k`th, or infinity while there are fewer.
    pub limit: f32,
}

impl<T: Ord> Least<T> {
    pub fn new(k: usize) -> Self {
        Self { heap: BinaryHeap::with_capacity(k), k, limit: f32::INFINITY }
    }

    /// Whether the item is among the least so far.
    #[inline(always)]
    pub fn offer(&mut self, distance: f32, item: T) -> bool {
        let entry = (ordered(distance), item);
        if self.heap.len() < self.k {
            self.heap.push(entry);
        } else if let Some(mut last) = self.heap.peek_mut()
            && entry < *last
        {
            *last = entry;
        } else {
            return false;
        }
        if self.heap.len() == self.k
            && let Some(last) = self.heap.peek()
        {
            self.limit = unordered(last.0);
        }
        true
    }

    pub fn into_sorted(self) -> impl ExactSizeIterator<Item = (f32, T)> {
        let mut entries = self.heap.into_vec();
        entries.sort_unstable();
        entries.into_iter().map(|(distance, item)| (unordered(distance), item))
    }
}

#[derive(Default)]
pub struct Scan {
    /// The nodes that may be among the nearest, each with the least distance that it may have.
    pub shortlist: Vec<Scored>,
    kept: Vec<Node>,
    scores: Vec<f32>,
}

impl Scan {
    /// Adds those of `nodes` that may be among their `k` nearest to the shortlist. If `gated`, most
    /// are passed over on their signs alone, which is quicker and now and then misses one.
    pub fn run(
        &mut self,
        kernel: impl Kernel,
        codes: &Codes,
        query: &Query,
        nodes: &[Node],
        k: usize,
        gated: bool,
    ) {
        compiled!(kernel, {
            let (mut ceilings, mut estimates) = (Least::new(k), Least::new(k));
            let mut rounds = nodes.chunks(NODES_A_ROUND).peekable();
            let scattered = codes.nibbles.bytes() > 1 << 20;
            while let Some(mut round) = rounds.next() {
                if scattered {
                    for &node in rounds.peek().copied().unwrap_or_default() {
                        codes.heads.prefetch(node);
                        if !gated {
                            codes.nibbles.prefetch(node);
                        }
                    }
                }
                if gated && estimates.limit < f32::INFINITY {
                    codes.gate(kernel, query, GATE_ERRORS, estimates.limit, round, &mut self.kept);
                    round = &self.kept;
                }
                codes.estimate(kernel, query, SCAN_ERRORS, round, &mut self.scores);
                for (&node, &floor) in round.iter().zip(&self.scores) {
                    if floor <= ceilings.limit + query.rounding() {
                        let estimate = floor + SCAN_ERRORS * codes.widest_error(query, node);
                        let margin = SCAN_ERRORS * codes.error(query, node, 2.0 * estimate - floor);
                        ceilings.offer(estimate + margin, ());
                        if gated {
                            estimates.offer(estimate + margin / 2.0, ());
                        }
                        self.shortlist.push(Scored::new(estimate - margin, node));
                    }
                }
            }
            self.shortlist.retain(|entry| entry.distance() <= ceilings.limit);
        })
    }
}

/// Ranks keys by their exact distances.
pub struct Ranking<'a> {
    pub space: &'a Space,
    pub slots: &'a Slots,
    pub allowed: Option<&'a Allowed>,
    pub origin: Origin<'a>,
    pub hits: Least<u64>,
}

impl Ranking<'_> {
    #[inline(always)]
    pub fn offer(&mut self, kernel: impl Kernel, node: Node, vector: &[f32]) {
        let distance = self.origin.distance(kernel, vector);
        if distance > self.hits.limit {
            return;
        }
        for key in self.slots.keys_of(node, self.allowed) {
            if !self.hits.offer(distance, key) {
                break;
            }
        }
    }

    /// Offers the nodes of a shortlist until no other can be a hit. Fails with the nodes whose
    /// floats that takes and are not loaded.
    pub fn rescore(
        &mut self,
        kernel: impl Kernel,
        shortlist: &mut [Scored],
    ) -> Result<(), Vec<Node>> {
        const AHEAD: usize = 2;
        compiled!(kernel, {
            shortlist.sort_unstable();
            let (floats, unit) = (&self.space.floats, self.origin.metric.estimate_unit());
            let mut unloaded = Vec::new();
            shortlist.iter().take(AHEAD).for_each(|entry| floats.prefetch(entry.node()));
            for (place, entry) in shortlist.iter().enumerate() {
                let limit = self.hits.limit * unit;
                if entry.distance() > limit {
                    break;
                }
                if let Some(next) = shortlist.get(place + AHEAD)
                    && next.distance() <= limit
                {
                    floats.prefetch(next.node());
                }
                match floats.get(entry.node()) {
                    Some(vector) => self.offer(kernel, entry.node(), vector),
                    None => unloaded.push(entry.node()),
                }
            }
            if unloaded.is_empty() { Ok(()) } else { Err(unloaded) }
        })
    }
}
