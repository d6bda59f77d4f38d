//! Answering queries: by the graph or by a scan, whichever is cheaper, and then on the floats.

use std::cell::RefCell;
use std::sync::OnceLock;

use super::Index;
use crate::flat::{QUERY_TILE, Scan, float_floors};
use crate::hnsw::{Pace, Scored, Visited, Walk};
use crate::kernels::{Kernel, compiled, dispatch};
use crate::metric::Vector;
use crate::ranking::{Loaded, Nearest, Ranking};
use crate::slots::Allowed;
use crate::table::zeros;
use crate::{Error, Node, Result, parallel};

/// A scan of up to this many nodes is in practice exact.
const THOROUGH_SCAN: usize = 2048;
/// Up to this many nodes, encoding a query costs more than it saves. In a batch, more so.
const FLOAT_SCAN: usize = 96;
const BATCH_FLOAT_SCAN: usize = 1000;
/// From this many nodes on, a scan starts with the signs, which get so many standard errors' doubt.
const GATED_SCAN: usize = 256;
const THOROUGH_ERRORS: f32 = 4.0;
const QUICK_ERRORS: f32 = 2.5;
const QUERIES_A_JOB: usize = 4 * QUERY_TILE;
/// In a scan of floats, up to so many queries share each pass over them.
const QUERIES_A_PASS: usize = 32 * QUERY_TILE;
/// The `k` for which the default expansion is measured.
pub(super) const CALIBRATED_K: usize = 10;
pub(super) const LEAST_EXPANSION: usize = 32;
/// The default expansion of data on which a scan beats the graph.
pub(super) const SCAN_ALWAYS: usize = u32::MAX as usize;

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
    /// How widely to walk the graph. 0 asks for what this data needs.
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

/// What the queries of one call share.
struct Plan {
    k: usize,
    allowed: Option<Allowed>,
    on_floats: bool,
    /// How many of a walk's nodes it takes to hold `k` allowed ones.
    depth: usize,
    expansion: usize,
    /// The widest walk that is cheaper than a scan.
    widest: usize,
    /// Whether a scan must be in practice exact.
    thorough: bool,
    /// The nodes that a scan covers.
    nodes: OnceLock<Vec<Node>>,
}

impl Index {
    /// The `k` nearest allowed keys of each query, or all of them where there are fewer.
    pub fn search(&self, queries: &[f32], search: Search) -> Result<Found> {
        let ndim = self.settings.ndim;
        if !queries.len().is_multiple_of(ndim) {
            return Err(Error::Input(format!("queries must have dimension {ndim}")));
        }
        let count = queries.len() / ndim;
        let plan = self.plan(search, count);
        let width = plan.k;
        let mut found =
            Found { width, keys: zeros(count, width)?, distances: zeros(count, width)? };
        if width == 0 {
            return Ok(found);
        }
        let mut job = QUERIES_A_JOB;
        if plan.on_floats && count > job {
            let passes =
                count.div_ceil(QUERIES_A_PASS).next_multiple_of(parallel::usable(search.threads));
            job = count.div_ceil(passes).next_multiple_of(QUERY_TILE).max(job);
        }
        let outputs =
            found.keys.chunks_mut(job * width).zip(found.distances.chunks_mut(job * width));
        let jobs = queries.chunks(job * ndim).zip(outputs);
        let unloaded = parallel::map(search.threads, jobs, |(queries, (keys, distances))| {
            let answers = SCRATCH.with_borrow_mut(|scratch| {
                dispatch!(self.isa, |kernel| self.answer(kernel, &plan, queries, scratch))
            })?;
            for (place, hit) in
                answers.into_iter().flat_map(|ranking| ranking.hits.items).enumerate()
            {
                (distances[place], keys[place]) = hit;
            }
            Ok(())
        });
        let unloaded = Vec::from_iter(unloaded.into_iter().filter_map(Loaded::err).flatten());
        if unloaded.is_empty() { Ok(found) } else { Err(self.needs_floats(unloaded)) }
    }

    /// How many nodes a walk may visit for the cost of a scan of so many.
    pub(super) fn affordable_visits(nodes: usize, gated: bool) -> usize {
        if gated { nodes / 5 + 400 } else { nodes / 2 }
    }

    fn plan(&self, search: Search, queries: usize) -> Plan {
        let allowed =
            search.allow.map(|mask| dispatch!(self.isa, |kernel| self.slots.allow(kernel, mask)));
        let count = allowed.as_ref().map_or(self.len(), |allowed| allowed.count);
        let (k, nodes) = (search.k.min(count), count.min(self.by_digest.len()));
        let depth = (k * self.len()).div_ceil(count.max(1));
        let calibrated = self.ledger.expansion.max(LEAST_EXPANSION);
        let expansion = match search.expansion {
            0 => {
                let per_hit = (calibrated / CALIBRATED_K).clamp(5, 8);
                calibrated
                    .saturating_add(per_hit * k.saturating_sub(CALIBRATED_K) + 3 * (depth - k))
            }
            given => given.max(k).saturating_add(2 * (depth - k)),
        };
        let thorough = nodes <= THOROUGH_SCAN || calibrated == SCAN_ALWAYS;
        let walkable = nodes > THOROUGH_SCAN && self.waiting.len() < nodes / 2;
        let visits_a_step = self.graph.layers[0].degree() * 5 / 16 + 1;
        let widest =
            if walkable { Self::affordable_visits(nodes, !thorough) / visits_a_step } else { 0 };
        let few = if queries >= QUERY_TILE { BATCH_FLOAT_SCAN } else { FLOAT_SCAN };
        let on_floats = search.exact || self.by_digest.len() <= few;
        Plan { k, allowed, on_floats, depth, expansion, widest, thorough, nodes: OnceLock::new() }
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
                nodes.retain(|&node| visited.insert(node));
            }
            nodes
        })
    }

    fn answer<'a>(
        &'a self,
        kernel: impl Kernel,
        plan: &'a Plan,
        queries: &'a [f32],
        scratch: &mut Scratch,
    ) -> Loaded<Vec<Ranking<'a>>> {
        let mut rankings =
            Vec::from_iter(queries.chunks(self.settings.ndim).map(|query| Ranking {
                space: &self.space,
                slots: &self.slots,
                allowed: plan.allowed.as_ref(),
                origin: compiled!(kernel, Vector::new(kernel, query)),
                hits: Nearest::new(plan.k),
            }));
        if plan.on_floats {
            self.rank_on_floats(kernel, plan, &mut rankings, scratch)?;
            return Ok(rankings);
        }
        let mut gated =
            plan.allowed.as_ref().map_or(self.len(), |allowed| allowed.count) >= GATED_SCAN;
        let outcomes = rankings
            .iter_mut()
            .map(|ranking| self.rank_on_codes(kernel, plan, ranking, &mut gated, scratch));
        let unloaded = Vec::from_iter(outcomes.filter_map(Loaded::err).flatten());
        if unloaded.is_empty() { Ok(rankings) } else { Err(unloaded) }
    }

    fn rank_on_floats(
        &self,
        kernel: impl Kernel,
        plan: &Plan,
        rankings: &mut [Ranking],
        Scratch { walk, scan }: &mut Scratch,
    ) -> Loaded<()> {
        let nodes = self.scanned(kernel, plan, &mut walk.visited);
        let queries = Vec::from_iter(rankings.iter().map(|ranking| ranking.origin));
        let (mut floors, mut vectors) = (Vec::new(), Vec::new());
        for round in nodes.chunks(plan.k.max(1024)) {
            vectors.clear();
            vectors.reserve(round.len());
            vectors.extend(round.iter().filter_map(|&node| self.space.floats.get(node)));
            if vectors.len() < round.len() {
                return Err(nodes.to_vec());
            }
            float_floors(kernel, self.settings.metric, &queries, &vectors, &mut floors);
            for (ranking, floors) in
                rankings.iter_mut().zip(floors.chunks(floors.len() / queries.len()))
            {
                let judge = |shortlist: &mut [Scored]| ranking.rescore(kernel, shortlist);
                scan.selector.select(kernel, round, &floors[..round.len()], plan.k, judge)?;
            }
        }
        Ok(())
    }

    fn rank_on_codes(
        &self,
        kernel: impl Kernel,
        plan: &Plan,
        ranking: &mut Ranking,
        gated: &mut bool,
        Scratch { walk, scan }: &mut Scratch,
    ) -> Loaded<()> {
        let codes = &self.space.codes;
        walk.query.encode(kernel, codes, ranking.origin);
        if *gated || plan.expansion <= plan.widest {
            walk.query.tabulate(kernel, codes);
        }
        let narrowed: Vec<Node>;
        let rest = if self.shortlist_by_graph(
            kernel,
            plan,
            ranking.origin,
            walk,
            &mut scan.selector.shortlist,
        )? {
            ranking.rescore(kernel, &mut scan.selector.shortlist)?;
            if self.waiting.is_empty() {
                return Ok(());
            }
            narrowed =
                self.waiting.iter().copied().filter(|&node| self.is_allowed(plan, node)).collect();
            &narrowed
        } else if *gated {
            let nodes = self.scanned(kernel, plan, &mut walk.visited);
            let errors = if plan.thorough { THOROUGH_ERRORS } else { QUICK_ERRORS };
            narrowed = scan.gate(kernel, codes, &walk.query, nodes, plan.k, errors);
            // Where signs rule out few nodes, the queries that follow do without them.
            *gated = !plan.thorough || 3 * narrowed.len() < 2 * nodes.len();
            &narrowed
        } else {
            self.scanned(kernel, plan, &mut walk.visited)
        };
        scan.run(kernel, codes, &walk.query, rest, plan.k, |shortlist| {
            ranking.rescore(kernel, shortlist)
        })
    }

    /// Walks ever more widely until enough allowed keys turn up, or a scan would be cheaper.
    fn shortlist_by_graph(
        &self,
        kernel: impl Kernel,
        plan: &Plan,
        origin: Vector,
        walk: &mut Walk,
        shortlist: &mut Vec<Scored>,
    ) -> Loaded<bool> {
        let (mut depth, mut expansion, mut budget) = (plan.depth, plan.expansion, plan.widest);
        while expansion <= budget {
            let mut unloaded =
                self.walk(kernel, walk, Some(origin), Pace::adaptive(depth, expansion));
            unloaded.retain(|&node| self.slots.is_live(node));
            if !unloaded.is_empty() {
                return Err(unloaded);
            }
            if self.shortlist(plan, walk, expansion, shortlist) {
                return Ok(true);
            }
            // With no allowed key in sight, the filter has cut this whole region out.
            if shortlist.is_empty() {
                break;
            }
            (depth, expansion, budget) = (3 * depth, 3 * expansion, budget - expansion);
        }
        Ok(false)
    }

    /// Lists the pool's allowed nodes with their floors, and says whether the walk covered `k`.
    fn shortlist(
        &self,
        plan: &Plan,
        walk: &Walk,
        expansion: usize,
        shortlist: &mut Vec<Scored>,
    ) -> bool {
        let errors = (0.5 * (expansion as f32).log2() - 0.5).min(4.0);
        let everyone = plan.allowed.is_none() && self.dead.is_empty();
        let mut ceiling = f32::NEG_INFINITY;
        shortlist.clear();
        for entry in walk
            .pool
            .entries()
            .iter()
            .filter(|entry| everyone || self.is_allowed(plan, entry.node()))
        {
            let margin =
                errors * self.space.codes.error(&walk.query, entry.node(), entry.distance());
            if shortlist.len() < plan.k {
                if entry.distance() > walk.limit {
                    return false;
                }
                ceiling = ceiling.max(entry.distance() + margin);
            } else if entry.distance() - 1.5 * margin > ceiling {
                break;
            }
            shortlist.push(Scored::new(entry.distance() - margin, entry.node()));
        }
        shortlist.len() >= plan.k
    }

    fn is_allowed(&self, plan: &Plan, node: Node) -> bool {
        self.slots.first_key(node, plan.allowed.as_ref()).is_some()
    }

    /// Leaves the nearest nodes in the walk's pool. Returns those whose floats it lacked.
    pub(super) fn walk(
        &self,
        kernel: impl Kernel,
        walk: &mut Walk,
        origin: Option<Vector>,
        pace: Pace,
    ) -> Vec<Node> {
        let (space, base) = (&self.space, &self.graph.layers[0]);
        walk.descend(kernel, space, &self.graph, 0);
        walk.search(kernel, space, base, pace);
        match origin {
            Some(origin) if walk.is_blurred(space, pace) => {
                walk.sharpen(kernel, space, base, origin, pace.expansion)
            }
            _ => Vec::new(),
        }
    }
}
