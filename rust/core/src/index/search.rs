//! Answering queries: by the graph or by a scan, whichever is cheaper, and then on the floats.

use std::cell::RefCell;
use std::sync::OnceLock;

use super::Index;
use crate::flat::{Least, Ranking, Scan};
use crate::hnsw::{Pace, Scored, Visited, Walk};
use crate::kernels::{Kernel, compiled, dispatch};
use crate::metric::Origin;
use crate::slots::Allowed;
use crate::table::zeros;
use crate::{Error, Node, Result, parallel};

/// A scan of up to this many nodes looks at every 4-bit code, and so is in practice exact.
const THOROUGH_SCAN: usize = 2048;
/// The `k` for which the default expansion was measured.
const CALIBRATED_K: usize = 10;

#[derive(Default)]
pub(super) struct Scratch {
    pub walk: Walk,
    pub scan: Scan,
}

thread_local! {
    pub(super) static SCRATCH: RefCell<Scratch> = RefCell::default();
}

#[derive(Clone, Copy, Default)]
pub struct Search<'a> {
    pub k: usize,
    /// How many candidates a walk of the graph keeps. 0 asks for what this data needs.
    pub expansion: usize,
    pub threads: usize,
    pub exact: bool,
    /// One byte a slot, which is zero where the key must not be returned.
    pub allow: Option<&'a [u8]>,
}

/// For each query, `width` keys and their distances, nearest first.
#[derive(Debug, Default, PartialEq)]
pub struct Found {
    pub width: usize,
    pub keys: Vec<u64>,
    pub distances: Vec<f32>,
}

/// A result, or the nodes whose floats must be loaded first.
type Loaded<T> = std::result::Result<T, Vec<Node>>;

/// What the queries of one call share.
struct Plan {
    k: usize,
    allowed: Option<Allowed>,
    /// How to walk the graph, if that is cheaper than a scan.
    pace: Option<Pace>,
    /// How many of a walk's nodes it takes to hold `k` allowed ones.
    depth: usize,
    gated: bool,
    /// The nodes that a scan covers.
    nodes: OnceLock<Vec<Node>>,
}

pub(super) fn pace(expansion: usize) -> Pace {
    Pace { expansion, gate_errors: 1.0 }
}

impl Index {
    /// The `k` nearest allowed keys of each query, or all of them where there are fewer.
    pub fn search(&self, queries: &[f32], search: Search) -> Result<Found> {
        let ndim = self.settings.ndim;
        if !queries.len().is_multiple_of(ndim) {
            return Err(Error::Input(format!("queries must have dimension {ndim}")));
        }
        let plan = self.plan(search);
        let (width, count) = (plan.k, queries.len() / ndim);
        let mut found =
            Found { width, keys: zeros(count, width)?, distances: zeros(count, width)? };
        if width == 0 {
            return Ok(found);
        }
        let each = if self.len() * ndim < 1 << 19 { 32 } else { 8 };
        let outputs =
            found.keys.chunks_mut(each * width).zip(found.distances.chunks_mut(each * width));
        let unloaded = parallel::map(
            search.threads,
            queries.chunks(each * ndim).zip(outputs),
            |(queries, (keys, distances))| {
                let mut rows = keys.chunks_mut(width).zip(distances.chunks_mut(width));
                let mut unloaded = Vec::new();
                let deliver = |answer: Loaded<Least<u64>>| {
                    let (keys, distances) = rows.next().expect("each query has a row");
                    match answer {
                        Ok(hits) => hits
                            .into_sorted()
                            .enumerate()
                            .for_each(|(rank, hit)| (distances[rank], keys[rank]) = hit),
                        Err(nodes) => unloaded.extend(nodes),
                    }
                };
                if search.exact {
                    dispatch!(self.isa, |kernel| self
                        .answer_exactly(kernel, &plan, queries, deliver));
                } else {
                    SCRATCH.with_borrow_mut(|scratch| {
                        let answer = |query| {
                            dispatch!(self.isa, |kernel| self.answer(kernel, &plan, query, scratch))
                        };
                        queries.chunks(ndim).map(answer).for_each(deliver);
                    });
                }
                unloaded
            },
        );
        if unloaded.iter().all(Vec::is_empty) {
            Ok(found)
        } else {
            Err(self.needs_floats(unloaded.concat()))
        }
    }

    /// Costs are in units of scoring one 4-bit code in a scan.
    pub(super) fn walk_cost(&self, expansion: usize) -> usize {
        expansion.saturating_add(16).saturating_mul(2 * self.graph.layers[0].degree())
    }

    pub(super) fn scan_cost(&self, nodes: usize, gated: bool) -> usize {
        if gated { nodes * 2 / 3 } else { nodes }
    }

    fn plan(&self, search: Search) -> Plan {
        let allowed =
            search.allow.map(|mask| dispatch!(self.isa, |kernel| self.slots.allow(kernel, mask)));
        let count = allowed.as_ref().map_or(self.len(), |allowed| allowed.count);
        let k = search.k.min(count);
        let depth = (k * self.len()).div_ceil(count.max(1));
        let expansion = match search.expansion {
            0 => self.ledger.expansion.max(48) + 2 * depth.saturating_sub(CALIBRATED_K),
            given => given.max(k).saturating_add(2 * (depth - k)),
        };
        let nodes = count.min(self.by_digest.len());
        let cost = self.walk_cost(expansion);
        // Where the graph needs a wide search, the nearest are barely nearer than the rest, and
        // signs would lose them too.
        let gated =
            nodes > THOROUGH_SCAN && self.walk_cost(self.ledger.expansion) < self.by_digest.len();
        let by_graph = nodes > THOROUGH_SCAN
            && self.waiting.len() < nodes / 2
            && cost < self.scan_cost(nodes, gated);
        Plan {
            k,
            allowed,
            pace: by_graph.then(|| pace(expansion)),
            depth,
            gated,
            nodes: OnceLock::new(),
        }
    }

    fn scanned<'a>(
        &self,
        kernel: impl Kernel,
        plan: &'a Plan,
        visited: &mut Visited,
    ) -> &'a [Node] {
        plan.nodes.get_or_init(|| {
            let Some(allowed) = &plan.allowed else { return self.live_nodes() };
            let mut nodes = compiled!(kernel, self.slots.nodes_of(allowed));
            if self.slots.any_shared() {
                visited.reset(self.digests.len());
                visited.sift(&std::mem::take(&mut nodes), &mut nodes);
            }
            nodes
        })
    }

    fn ranking<'a>(&'a self, kernel: impl Kernel, plan: &'a Plan, query: &'a [f32]) -> Ranking<'a> {
        let origin = Origin::new(kernel, self.settings.metric, query);
        Ranking {
            space: &self.space,
            slots: &self.slots,
            allowed: plan.allowed.as_ref(),
            origin,
            hits: Least::new(plan.k),
        }
    }

    fn answer(
        &self,
        kernel: impl Kernel,
        plan: &Plan,
        query: &[f32],
        scratch: &mut Scratch,
    ) -> Loaded<Least<u64>> {
        let mut ranking = self.ranking(kernel, plan, query);
        let Scratch { walk, scan } = scratch;
        walk.query.encode(kernel, &self.space.codes, self.settings.metric, query);
        if plan.gated || plan.pace.is_some() {
            walk.query.tabulate(kernel);
        }
        if !self.shortlist_by_graph(kernel, plan, ranking.origin, walk, scan)? {
            scan.shortlist.clear();
            let nodes = self.scanned(kernel, plan, &mut walk.visited);
            scan.run(kernel, &self.space.codes, &walk.query, nodes, plan.k, plan.gated);
        }
        ranking.rescore(kernel, &mut scan.shortlist)?;
        Ok(ranking.hits)
    }

    /// Says whether the graph gave a shortlist. It gives none where few allowed keys are near.
    fn shortlist_by_graph(
        &self,
        kernel: impl Kernel,
        plan: &Plan,
        origin: Origin,
        walk: &mut Walk,
        scan: &mut Scan,
    ) -> Loaded<bool> {
        let Some(pace) = plan.pace else { return Ok(false) };
        let is_allowed = |node| self.slots.keys_of(node, plan.allowed.as_ref()).next().is_some();
        let mut unloaded = self.walk(kernel, walk, Some(origin), plan.depth, pace);
        unloaded.retain(|&node| self.slots.is_live(node));
        if !unloaded.is_empty() {
            return Err(unloaded);
        }
        scan.shortlist.clear();
        if !self.waiting.is_empty() {
            let waiting =
                Vec::from_iter(self.waiting.iter().copied().filter(|&node| is_allowed(node)));
            scan.run(kernel, &self.space.codes, &walk.query, &waiting, plan.k, false);
        }
        let errors = (0.5 * (pace.expansion as f32).log2() - 0.7).clamp(1.0, 4.0);
        let entries = walk.pool.entries();
        let everyone = plan.allowed.is_none() && self.dead.is_empty();
        let (mut ceiling, mut count) = (f32::NEG_INFINITY, 0);
        for (place, entry) in entries.iter().enumerate() {
            if !everyone && !is_allowed(entry.node()) {
                continue;
            }
            let margin =
                errors * self.space.codes.error(&walk.query, entry.node(), entry.distance());
            count += 1;
            if count <= plan.k {
                ceiling = ceiling.max(entry.distance() + margin);
                // The far end of a pool is the part that a walk is least sure of.
                if place > (plan.depth + 3 * entries.len()) / 4 {
                    return Ok(false);
                }
            } else if entry.distance() - 2.0 * margin > ceiling {
                break;
            }
            scan.shortlist.push(Scored::new(entry.distance() - margin, entry.node()));
        }
        Ok(count >= plan.k)
    }

    /// Leaves the nearest nodes in the walk's pool. Returns those whose floats it lacked.
    pub(super) fn walk(
        &self,
        kernel: impl Kernel,
        walk: &mut Walk,
        origin: Option<Origin>,
        wanted: usize,
        pace: Pace,
    ) -> Vec<Node> {
        let (space, graph) = (&self.space, &self.graph);
        walk.descend(kernel, space, graph, 0);
        walk.search(kernel, space, graph, &graph.layers[0], pace);
        match origin {
            Some(origin) if walk.is_blurred(space, wanted) => {
                walk.sharpen(kernel, space, graph, &graph.layers[0], origin)
            }
            _ => Vec::new(),
        }
    }

    /// Reads each vector once for all the queries.
    #[inline(always)]
    fn answer_exactly(
        &self,
        kernel: impl Kernel,
        plan: &Plan,
        queries: &[f32],
        mut deliver: impl FnMut(Loaded<Least<u64>>),
    ) {
        let nodes = SCRATCH
            .with_borrow_mut(|scratch| self.scanned(kernel, plan, &mut scratch.walk.visited));
        let mut rankings = Vec::from_iter(
            queries.chunks(self.settings.ndim).map(|query| self.ranking(kernel, plan, query)),
        );
        for &node in nodes {
            let Some(vector) = self.space.floats.get(node) else {
                return deliver(Err(nodes.to_vec()));
            };
            for ranking in &mut rankings {
                ranking.offer(kernel, node, vector);
            }
        }
        rankings.into_iter().for_each(|ranking| deliver(Ok(ranking.hits)));
    }
}
