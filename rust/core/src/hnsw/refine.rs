//! Choosing every link of the base layer again, now that every node is there to choose from.

use super::Graph;
use super::link::with_tools;
use super::prune::{LENIENT, STRICT};
use crate::Node;
use crate::kernels::{Isa, dispatch};
use crate::space::Space;

const NODES_A_STEP: usize = 2048;

/// A refinement under way. Nothing else may change the graph until it is done.
pub struct Refinement {
    /// Neighbours come close together, so that each search finds the cache warm.
    order: Vec<Node>,
    /// For each node, the links that it chose and the nodes that chose it.
    proposals: Vec<Vec<Node>>,
    searched: usize,
    merged: usize,
}

impl Refinement {
    pub fn new(graph: &Graph) -> Self {
        let mut seen = vec![false; graph.linked.len()];
        let (mut order, mut stack) = (Vec::new(), Vec::from_iter(graph.members(0)));
        while let Some(node) = stack.pop() {
            if !std::mem::replace(&mut seen[node as usize], true) {
                order.push(node);
                let nearest =
                    graph.layers[0].links(node).iter().filter(|&&link| !seen[link as usize]);
                stack.extend(nearest.take(4).collect::<Vec<_>>().into_iter().rev());
            }
        }
        Self { order, proposals: vec![Vec::new(); graph.linked.len()], searched: 0, merged: 0 }
    }

    /// How many nodes have yet to search for links.
    pub fn remaining(&self) -> usize {
        self.order.len() - self.searched
    }

    /// Does a bounded amount of the work, and says whether more is left.
    pub fn step(
        &mut self,
        isa: Isa,
        threads: usize,
        space: &Space,
        graph: &mut Graph,
        expansion: usize,
    ) -> bool {
        if self.remaining() > 0 {
            self.search(isa, threads, space, graph, expansion);
        } else {
            self.merge(isa, threads, space, graph);
        }
        if self.merged == self.order.len() {
            graph.adopt_orphans();
        }
        self.merged < self.order.len()
    }

    fn search(&mut self, isa: Isa, threads: usize, space: &Space, graph: &Graph, expansion: usize) {
        let nodes = &self.order[self.searched..][..self.remaining().min(NODES_A_STEP)];
        let base = &graph.layers[0];
        let found = with_tools(threads, nodes, 64, |&node, walk, pruner| {
            dispatch!(isa, |kernel| {
                space.aim(kernel, node, &mut walk.query);
                walk.start_at(kernel, space, node);
                pruner.explore(kernel, space, base, node, walk, expansion / 2);
                // The old links include long ones, which a search for the nearest does not return.
                let mut candidates = std::mem::take(&mut pruner.candidates);
                let is_new = |link: &Node| candidates.iter().all(|near| near.node() != *link);
                let old = Vec::from_iter(base.links(node).iter().copied().filter(is_new));
                pruner.measure(kernel, space, node, &old);
                pruner.candidates.append(&mut candidates);
                pruner.candidates.sort();
                pruner.choose(kernel, space, LENIENT, base.degree() / 2, base.degree())
            })
        });
        for (&node, links) in nodes.iter().zip(found) {
            for &link in &links {
                self.proposals[link as usize].push(node);
            }
            self.proposals[node as usize].extend(links);
        }
        self.searched += nodes.len();
    }

    fn merge(&mut self, isa: Isa, threads: usize, space: &Space, graph: &mut Graph) {
        let rest = &self.order[self.merged..];
        let nodes = &rest[..rest.len().min(8 * NODES_A_STEP)];
        let degree = graph.layers[0].degree();
        let rows = with_tools(threads, nodes, 64, |&node, _, pruner| {
            let mut links = self.proposals[node as usize].clone();
            links.sort_unstable();
            links.dedup();
            if links.len() <= degree {
                return links;
            }
            dispatch!(isa, |kernel| {
                pruner.measure(kernel, space, node, &links);
                pruner.choose(kernel, space, STRICT, degree, degree)
            })
        });
        for (&node, links) in nodes.iter().zip(rows) {
            graph.layers[0].set(node, &links);
        }
        self.merged += nodes.len();
    }
}
