//! Beam search over the graph.

use super::pool::{Pool, Scored, Visited};
use super::{Graph, Layer, level_of};
use crate::Node;
use crate::kernels::{Kernel, compiled};
use crate::metric::Origin;
use crate::quantize::Query;
use crate::space::Space;

/// How a walk trades work for recall.
#[derive(Clone, Copy)]
pub struct Pace {
    /// How many of the nearest nodes it keeps.
    pub expansion: usize,
    /// The benefit of the doubt that a sign estimate gets, in standard errors.
    pub gate_errors: f32,
}

/// The working memory of a walk, kept from one to the next.
#[derive(Default)]
pub struct Walk {
    pub query: Query,
    pub pool: Pool,
    pub visited: Visited,
    /// A node to treat as absent.
    pub hidden: Option<Node>,
    fresh: Vec<Node>,
    kept: Vec<Node>,
    scores: Vec<f32>,
}

impl Walk {
    /// Goes greedily from the entry down to `level`, and leaves the nodes to start from in the pool.
    pub fn descend(&mut self, kernel: impl Kernel, space: &Space, graph: &Graph, level: usize) {
        let Some(entry) = graph.entry else { return self.pool.reset(1) };
        self.start_at(kernel, space, &[entry]);
        for layer in graph.layers[..=level_of(entry)].iter().skip(level + 1).rev() {
            self.search(kernel, space, graph, layer, Pace { expansion: 1, gate_errors: 0.5 });
        }
    }

    pub fn start_at(&mut self, kernel: impl Kernel, space: &Space, nodes: &[Node]) {
        compiled!(kernel, {
            self.pool.reset(nodes.len());
            space.codes.estimate(kernel, &self.query, 0.0, nodes, &mut self.scores);
            for (&node, &score) in nodes.iter().zip(&self.scores) {
                self.pool.insert(Scored::new(score, node));
            }
        })
    }

    /// Searches one layer on the codes, starting from the nodes in the pool.
    pub fn search(
        &mut self,
        kernel: impl Kernel,
        space: &Space,
        graph: &Graph,
        layer: &Layer,
        pace: Pace,
    ) {
        compiled!(kernel, {
            let codes = &space.codes;
            self.restart(graph, pace.expansion, |entry| entry);
            while self.gather(layer) {
                for &node in &self.fresh {
                    codes.heads.prefetch(node);
                }
                let limit = self.pool.limit();
                if limit < f32::INFINITY {
                    codes.gate(
                        kernel,
                        &self.query,
                        pace.gate_errors,
                        limit,
                        &self.fresh,
                        &mut self.kept,
                    );
                } else {
                    std::mem::swap(&mut self.fresh, &mut self.kept);
                    self.kept.iter().for_each(|&node| codes.nibbles.prefetch(node));
                }
                codes.estimate(kernel, &self.query, 0.0, &self.kept, &mut self.scores);
                for (&node, &score) in self.kept.iter().zip(&self.scores) {
                    if score < self.pool.limit() {
                        layer.prefetch(node);
                        self.pool.insert(Scored::new(score, node));
                    }
                }
            }
        })
    }

    /// Whether the codes' errors are too large to tell the pool's first `wanted` from its last.
    pub fn is_blurred(&self, space: &Space, wanted: usize) -> bool {
        let entries = self.pool.entries();
        if entries.len() < self.pool.capacity() || entries.len() <= wanted {
            return false;
        }
        let (inner, outer) = (entries[wanted - 1], entries[entries.len() - 1]);
        let error = space.codes.error(&self.query, inner.node(), inner.distance());
        outer.distance() - inner.distance()
            <= 1.5 * error * (entries.len() as f32 / wanted as f32).ln()
    }

    /// Searches one layer on the floats, starting from the nodes in the pool. Returns the nodes
    /// whose floats are not loaded, for which the codes stood in.
    pub fn sharpen(
        &mut self,
        kernel: impl Kernel,
        space: &Space,
        graph: &Graph,
        layer: &Layer,
        origin: Origin,
    ) -> Vec<Node> {
        compiled!(kernel, {
            let mut unloaded = Vec::new();
            let mut measure = |estimate: Scored| match space.floats.get(estimate.node()) {
                Some(vector) => Scored::new(
                    origin.distance(kernel, vector) * origin.metric.estimate_unit(),
                    estimate.node(),
                ),
                None => {
                    unloaded.push(estimate.node());
                    estimate
                }
            };
            self.restart(graph, self.pool.capacity(), &mut measure);
            while self.gather(layer) {
                self.fresh.iter().for_each(|&node| space.codes.nibbles.prefetch(node));
                space.codes.estimate(kernel, &self.query, 0.0, &self.fresh, &mut self.scores);
                for (&node, &score) in self.fresh.iter().zip(&self.scores) {
                    let limit = self.pool.limit();
                    if score - 3.0 * space.codes.error(&self.query, node, limit) < limit {
                        self.pool.insert(measure(Scored::new(score, node)));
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
        graph: &Graph,
        capacity: usize,
        mut rescore: impl FnMut(Scored) -> Scored,
    ) {
        self.visited.reset(graph.linked.len());
        if let Some(node) = self.hidden {
            self.visited.insert(node);
        }
        self.kept.clear();
        self.scores.clear();
        for entry in self.pool.entries() {
            self.kept.push(entry.node());
            self.scores.push(entry.distance());
        }
        self.pool.reset(capacity);
        for (&node, &score) in self.kept.iter().zip(&self.scores) {
            if self.visited.insert(node) {
                self.pool.insert(rescore(Scored::new(score, node)));
            }
        }
    }

    /// Collects the unvisited links of the next few nodes: several, so that their reads overlap.
    #[inline(always)]
    fn gather(&mut self, layer: &Layer) -> bool {
        const NODES_A_ROUND: usize = 4;
        self.fresh.clear();
        for round in 0..NODES_A_ROUND {
            let Some(node) = self.pool.expand() else { return round > 0 };
            self.visited.sift(layer.row(node), &mut self.fresh);
        }
        true
    }
}
