//! Beam search over the graph.
//!
//! A round visits the links of the nearest unexpanded nodes, estimates them by their signs, and
//! admits the promising ones to be scored on 4 bits in the next round, when their codes have come.

use super::pool::{Pool, Scored, Visited};
use super::{Graph, Layer, Pace, level_of};
use crate::Node;
use crate::kernels::{Kernel, SIGN_BATCH, compiled, each_within};
use crate::metric::Vector;
use crate::quantize::Query;
use crate::space::Space;

/// In its first rounds a walk closes in so fast that it takes one node at a time.
const OPENING_ROUNDS: usize = 3;
/// After those, so many nodes are expanded together, so that their reads overlap.
const NODES_A_ROUND: usize = 2;
/// For so many rounds a walk scores only the best few that it sees. Later it no longer waits for
/// the signs of the nodes that it has just visited, but leaves them to the next round.
const APPROACH_ROUNDS: usize = 5;
/// A node waits to be admitted until it may be among so many next to be expanded.
const HORIZON: usize = 6;
const MOST_WAITING: usize = 512;

/// The working memory of a walk, kept from one to the next.
#[derive(Default)]
pub struct Walk {
    pub query: Query,
    pub pool: Pool,
    pub visited: Visited,
    /// A node to treat as absent.
    pub hidden: Option<Node>,
    /// Every node in the pool that is this near has been expanded.
    pub limit: f32,
    /// The sign estimates of the latest visited nodes. One that has been admitted is NaN.
    glances: Vec<f32>,
    /// How many visited nodes come before those.
    settled: usize,
    admitted: Vec<Node>,
    scores: Vec<f32>,
}

impl Walk {
    /// Hops from the entry down to `level`, and leaves the node to start from in the pool. Signs
    /// alone steer it, since the search that follows makes up for their errors.
    pub fn descend(&mut self, kernel: impl Kernel, space: &Space, graph: &Graph, level: usize) {
        let Some(entry) = graph.entry else { return self.pool.reset(1) };
        let mut best = Scored::new(f32::INFINITY, entry);
        compiled!(kernel, {
            for above in (level + 1..=level_of(entry)).rev() {
                loop {
                    graph.layers[above - 1].prefetch(best.node());
                    match self.nearest_link(kernel, space, &graph.layers[above], best.node()) {
                        Some(link) if link < best => best = link,
                        _ => break,
                    }
                }
            }
            space.codes.nibbles.prefetch(best.node());
        });
        self.start_at(kernel, space, best.node());
    }

    pub fn start_at(&mut self, kernel: impl Kernel, space: &Space, node: Node) {
        compiled!(
            kernel,
            space.codes.estimate(kernel, &self.query, 0.0, &[node], &mut self.scores)
        );
        self.pool.reset(1);
        self.pool.insert(Scored::new(self.scores[0], node));
    }

    /// Searches one layer on the codes, starting from the nodes in the pool.
    pub fn search(&mut self, kernel: impl Kernel, space: &Space, layer: &Layer, pace: Pace) {
        compiled!(kernel, {
            self.restart(space, pace.most, |entry| entry);
            self.tighten(space, pace);
            for round in 0.. {
                let (opening, approaching) = (round < OPENING_ROUNDS, round < APPROACH_ROUNDS);
                let nodes = if opening { 1 } else { NODES_A_ROUND };
                let known = self.visited.nodes().len();
                // Once close, a walk expands before it scores, so each hides the other's reads.
                let early = !opening && self.gather(space, layer, nodes);
                if !self.admitted.is_empty() {
                    self.score(kernel, space, layer);
                    self.tighten(space, pace);
                }
                if !early && !self.gather(space, layer, nodes) && self.settled == known {
                    break;
                }
                let ready = if early && !approaching { known } else { self.visited.nodes().len() };
                self.glance(kernel, space, pace, ready);
                self.admit(kernel, space, approaching);
            }
        })
    }

    /// Whether the codes' errors are too large to tell the wanted nodes from the pool's last.
    pub fn is_blurred(&self, space: &Space, pace: Pace) -> bool {
        let count = self.pool.entries().len().min(pace.expansion);
        if pace.expansion < 2 * pace.wanted || count <= pace.wanted {
            return false;
        }
        let (inner, outer) = (self.pool.entries()[pace.wanted - 1], self.pool.distance_at(count));
        let error = space.codes.error(&self.query, inner.node(), inner.distance());
        outer - inner.distance() <= 1.5 * error * (count as f32 / pace.wanted as f32).ln()
    }

    /// Searches one layer on the floats, starting from the nodes in the pool. Returns the nodes
    /// whose floats are not loaded, for which the codes stood in.
    pub fn sharpen(
        &mut self,
        kernel: impl Kernel,
        space: &Space,
        layer: &Layer,
        origin: Vector,
        expansion: usize,
    ) -> Vec<Node> {
        compiled!(kernel, {
            let mut unloaded = Vec::new();
            let mut measure = |estimate: Scored| {
                let distance = compiled!(kernel, space.measure(kernel, origin, estimate.node()));
                unloaded.extend(distance.is_none().then_some(estimate.node()));
                distance.map_or(estimate, |distance| Scored::new(distance, estimate.node()))
            };
            self.restart(space, expansion, &mut measure);
            self.limit = self.pool.distance_at(expansion);
            while self.gather(space, layer, NODES_A_ROUND) {
                let fresh = &self.visited.nodes()[self.settled..];
                self.settled += fresh.len();
                space.codes.nibbles.view().prefetch_all(fresh);
                space.codes.estimate(kernel, &self.query, 0.0, fresh, &mut self.scores);
                for (&node, &score) in fresh.iter().zip(&self.scores) {
                    if score - 3.0 * space.codes.error(&self.query, node, self.limit) < self.limit {
                        self.pool.insert(measure(Scored::new(score, node)));
                        self.limit = self.pool.distance_at(expansion);
                    }
                }
            }
            unloaded
        })
    }

    /// Forgets all but the pool's nodes, which are rescored and will be expanded again.
    #[inline(always)]
    fn restart(
        &mut self,
        space: &Space,
        capacity: usize,
        mut rescore: impl FnMut(Scored) -> Scored,
    ) {
        self.visited.reset(space.codes.heads.rows());
        if let Some(node) = self.hidden {
            self.visited.insert(node);
        }
        self.admitted.clear();
        self.scores.clear();
        for entry in self.pool.entries() {
            self.admitted.push(entry.node());
            self.scores.push(entry.distance());
        }
        self.pool.reset(capacity);
        for (node, &score) in self.admitted.drain(..).zip(&self.scores) {
            if self.visited.insert(node) {
                self.pool.insert(rescore(Scored::new(score, node)));
            }
        }
        self.glances.clear();
        self.settled = self.visited.nodes().len();
    }

    #[inline(always)]
    fn nearest_link(
        &mut self,
        kernel: impl Kernel,
        space: &Space,
        layer: &Layer,
        node: Node,
    ) -> Option<Scored> {
        let row = layer.row(node);
        if row[0] == node {
            return None;
        }
        space.codes.heads.view().prefetch_all(row);
        self.glances.clear();
        space.codes.glance(kernel, &self.query, 0.0, 0.0, row, &mut self.glances);
        let links = row.iter().zip(&self.glances).filter(|&(&link, _)| Some(link) != self.hidden);
        links.map(|(&link, &glance)| Scored::new(glance, link)).min()
    }

    /// Visits the links of the next `nodes`, and says whether there were any such nodes.
    #[inline(always)]
    fn gather(&mut self, space: &Space, layer: &Layer, nodes: usize) -> bool {
        let heads = space.codes.heads.view();
        for round in 0..nodes {
            let Some(node) = self.pool.expand(self.limit) else { return round > 0 };
            self.visited.extend(layer.row(node), |node| heads.prefetch(node));
        }
        true
    }

    /// Estimates the first `ready` visited nodes by their signs, and any that fill the last batch.
    #[inline(always)]
    fn glance(&mut self, kernel: impl Kernel, space: &Space, pace: Pace, ready: usize) {
        let done = self.settled + self.glances.len();
        let fresh = &self.visited.nodes()[done..];
        let fresh = &fresh[..fresh.len().min((ready - done).next_multiple_of(SIGN_BATCH))];
        space.codes.heads.view().prefetch_all(fresh);
        let (errors, limit) = (pace.gate_errors, self.limit);
        space.codes.glance(kernel, &self.query, errors, limit, fresh, &mut self.glances);
    }

    #[inline(always)]
    fn admit(&mut self, kernel: impl Kernel, space: &Space, approaching: bool) {
        let unsettled = &self.visited.nodes()[self.settled..];
        let mut horizon = self.limit;
        if self.glances.len() < MOST_WAITING && self.pool.upcoming(horizon).is_some() {
            horizon = horizon.min(self.pool.horizon(HORIZON));
        }
        if approaching {
            horizon = horizon.min(about_eighth_least(&self.glances));
        }
        let nibbles = space.codes.nibbles.view();
        each_within(
            kernel,
            &self.glances,
            horizon,
            #[inline(always)]
            |place| {
                nibbles.prefetch(unsettled[place]);
                self.admitted.push(place as u32);
            },
        );
        for place in &mut self.admitted {
            self.glances[*place as usize] = f32::NAN;
            *place = unsettled[*place as usize];
        }
        if horizon == self.limit {
            self.settled += self.glances.len();
            self.glances.clear();
        }
    }

    #[inline(always)]
    fn score(&mut self, kernel: impl Kernel, space: &Space, layer: &Layer) {
        space.codes.nibbles.view().prefetch_all(&self.admitted);
        space.codes.estimate(kernel, &self.query, 0.0, &self.admitted, &mut self.scores);
        // One just past the limit is not worth expanding, but may yet be a hit on its floats.
        let doubt = space.codes.error(&self.query, self.admitted[0], self.limit);
        each_within(
            kernel,
            &self.scores,
            self.limit + doubt,
            #[inline(always)]
            |place| {
                layer.prefetch(self.admitted[place]);
                self.pool.insert(Scored::new(self.scores[place], self.admitted[place]));
            },
        );
        self.admitted.clear();
    }

    #[inline(always)]
    fn tighten(&mut self, space: &Space, pace: Pace) {
        self.limit = self.pool.distance_at(pace.least);
        if let Some(wanted) = self.pool.entries().get(pace.wanted - 1) {
            let span = wanted.distance() - space.least_distance(self.query.norm, wanted.node());
            let stretched = wanted.distance() + (pace.stretch - 1.0) * span;
            self.limit = self.limit.max(stretched).min(self.pool.distance_at(pace.most));
            self.pool.trim(pace.expansion + 4, self.limit);
        }
    }
}

/// The greatest of the minima of four interleaved parts. NaNs are passed over.
#[inline(always)]
fn about_eighth_least(values: &[f32]) -> f32 {
    let mut minima = [f32::INFINITY; 4];
    for values in values.as_chunks::<4>().0 {
        for (minimum, &value) in minima.iter_mut().zip(values) {
            *minimum = if value < *minimum { value } else { *minimum };
        }
    }
    minima.into_iter().fold(f32::NEG_INFINITY, f32::max)
}
