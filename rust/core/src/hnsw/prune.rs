//! Choosing a node's links: near ones that lie in different directions.

use super::{Graph, Layer, Pace, Scored, Walk};
use crate::Node;
use crate::kernels::{Kernel, compiled};
use crate::quantize::Query;
use crate::space::Space;

/// A candidate is dropped if a chosen link is this many times nearer to it, in squared distance.
pub const STRICT: f32 = 1.0;
pub const LENIENT: f32 = 1.15;

#[derive(Default)]
pub struct Pruner {
    pub candidates: Vec<Scored>,
    pub chosen: Vec<Scored>,
    query: Query,
    nodes: Vec<Node>,
    distances: Vec<f32>,
    scores: Vec<f32>,
}

impl Pruner {
    /// Makes `others` the candidates for links from `node`.
    pub fn measure(&mut self, kernel: impl Kernel, space: &Space, node: Node, others: &[Node]) {
        compiled!(kernel, {
            for &other in others {
                space.codes.heads.prefetch(other);
                space.codes.nibbles.prefetch(other);
            }
            space.between(kernel, node, others, &mut self.query, &mut self.scores);
            self.candidates.clear();
            self.candidates.extend(
                others.iter().zip(&self.scores).map(|(&other, &score)| Scored::new(score, other)),
            );
            self.candidates.sort_unstable();
        })
    }

    /// Makes the nodes nearest to `node` in a layer the candidates, walking from the walk's pool.
    pub fn explore(
        &mut self,
        kernel: impl Kernel,
        (space, graph): (&Space, &Graph),
        layer: &Layer,
        node: Node,
        walk: &mut Walk,
        expansion: usize,
    ) {
        walk.search(kernel, space, graph, layer, Pace { expansion, gate_errors: 0.5 });
        if walk.is_blurred(space, expansion.div_ceil(4))
            && let Some(vector) = space.floats.get(node)
        {
            let origin = crate::metric::Origin::new(kernel, space.link_metric(), vector);
            walk.sharpen(kernel, space, graph, layer, origin);
        }
        self.candidates.clear();
        let others = walk.pool.entries().iter().filter(|entry| entry.node() != node);
        self.candidates.extend(others.map(|entry| Scored::new(entry.distance(), entry.node())));
    }

    /// Chooses up to `most` of the candidates, which must be sorted.
    pub fn prune(&mut self, kernel: impl Kernel, space: &Space, slack: f32, most: usize) {
        compiled!(kernel, {
            self.chosen.clear();
            self.nodes.clear();
            self.distances.clear();
            self.nodes.extend(self.candidates.iter().map(|candidate| candidate.node()));
            self.distances.extend(self.candidates.iter().map(|candidate| candidate.distance()));
            while let Some(&nearest) = self.nodes.first() {
                self.chosen.push(Scored::new(self.distances[0], nearest));
                if self.chosen.len() == most {
                    break;
                }
                space.between(kernel, nearest, &self.nodes[1..], &mut self.query, &mut self.scores);
                let mut kept = 0;
                for (place, score) in (1..).zip(&self.scores) {
                    let distance = self.distances[place];
                    (self.nodes[kept], self.distances[kept]) = (self.nodes[place], distance);
                    kept += usize::from(slack * score >= distance);
                }
                self.nodes.truncate(kept);
            }
        })
    }

    /// Adds the nearest candidates that were dropped, until `count` are chosen.
    pub fn fill(&mut self, count: usize) {
        for candidate in &self.candidates {
            if self.chosen.len() < count && !self.chosen.contains(candidate) {
                self.chosen.push(*candidate);
            }
        }
    }

    pub fn chosen_nodes(&self) -> Vec<Node> {
        self.chosen.iter().map(|link| link.node()).collect()
    }
}
