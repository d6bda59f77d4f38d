//! Choosing a node's links: near ones that lie in different directions.

use super::{Layer, Pace, Scored, Walk};
use crate::kernels::{Kernel, compiled, each_within};
use crate::quantize::Query;
use crate::space::Space;
use crate::{Metric, Node};

/// A candidate is dropped if a chosen link is this many times nearer to it, in squared distance.
pub const STRICT: f32 = 1.0;
pub const LENIENT: f32 = 1.05;

#[derive(Default)]
pub struct Pruner {
    /// Sorted by their distance from `owner`.
    pub candidates: Vec<Scored>,
    owner: Node,
    chosen: Vec<Node>,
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
            self.owner = node;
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
        space: &Space,
        layer: &Layer,
        node: Node,
        walk: &mut Walk,
        expansion: usize,
    ) {
        let pace = Pace::linking(expansion);
        walk.search(kernel, space, layer, pace);
        if walk.is_blurred(space, pace)
            && let Some(origin) = space.floats.get(node)
        {
            walk.sharpen(kernel, space, layer, origin, expansion);
        }
        self.owner = node;
        self.candidates.clear();
        self.candidates.extend(walk.pool.entries().iter().filter(|entry| entry.node() != node));
    }

    /// Up to `most` candidates that no nearer choice covers, made up to `least` with the nearest.
    pub fn choose(
        &mut self,
        kernel: impl Kernel,
        space: &Space,
        slack: f32,
        least: usize,
        most: usize,
    ) -> Vec<Node> {
        self.chosen.clear();
        self.nodes.clear();
        self.distances.clear();
        self.nodes.extend(self.candidates.iter().map(|candidate| candidate.node()));
        self.distances.extend(self.candidates.iter().map(|candidate| candidate.distance()));
        as_angles(space, self.owner, &self.nodes, &mut self.distances);
        while let Some(&nearest) = self.nodes.first() {
            self.chosen.push(nearest);
            if self.chosen.len() == most {
                break;
            }
            compiled!(kernel, self.drop_covered(kernel, space, slack));
        }
        for node in self.candidates.iter().map(|candidate| candidate.node()) {
            if self.chosen.len() < least && !self.chosen.contains(&node) {
                self.chosen.push(node);
            }
        }
        self.chosen.clone()
    }

    /// Drops the first of the remaining nodes, and those that it covers.
    #[inline(always)]
    fn drop_covered(&mut self, kernel: impl Kernel, space: &Space, slack: f32) {
        let (nearest, rest) = (self.nodes[0], &self.nodes[1..]);
        space.between(kernel, nearest, rest, &mut self.query, &mut self.scores);
        as_angles(space, nearest, rest, &mut self.scores);
        for (score, distance) in self.scores.iter_mut().zip(&self.distances[1..]) {
            *score = distance - slack * *score;
        }
        let mut kept = 0;
        each_within(
            kernel,
            &self.scores,
            0.0,
            #[inline(always)]
            |place| {
                (self.nodes[kept], self.distances[kept]) =
                    (self.nodes[place + 1], self.distances[place + 1]);
                kept += 1;
            },
        );
        self.nodes.truncate(kept);
    }
}

/// Turns inner-product distances into cosine ones. Otherwise one long vector would cover all.
#[inline(always)]
fn as_angles(space: &Space, from: Node, others: &[Node], distances: &mut [f32]) {
    if space.metric() == Metric::InnerProduct {
        let norm = space.codes.square(from).sqrt();
        for (distance, &other) in distances.iter_mut().zip(others) {
            *distance = 1.0 - (1.0 - *distance) / (norm * space.codes.square(other).sqrt());
        }
    }
}
