//! Taking nodes out of the graph, and keeping the others reachable.

use super::link::with_tools;
use super::prune::LENIENT;
use super::{Graph, LEVELS};
use crate::Node;
use crate::kernels::{Isa, dispatch};
use crate::space::Space;

impl Graph {
    /// Unlinks the nodes. Whoever linked to one chooses replacements among that one's links.
    pub fn unlink(&mut self, isa: Isa, threads: usize, space: &Space, nodes: &[Node]) {
        nodes.iter().for_each(|&node| self.linked[node as usize] = false);
        for level in 0..LEVELS {
            let (layer, linked) = (&self.layers[level], &self.linked);
            let is_gone = |link: &Node| !linked[*link as usize];
            let bereaved = Vec::from_iter(
                self.members(level).filter(|&node| layer.row(node).iter().any(is_gone)),
            );
            let rows = Vec::from_iter(with_tools(threads, &bereaved, 32, |&node, walk, pruner| {
                let old = layer.links(node);
                let (gone, mut links): (Vec<Node>, Vec<Node>) =
                    old.iter().copied().partition(is_gone);
                walk.visited.reset(linked.len());
                walk.visited.insert(node);
                walk.visited.extend(old, drop);
                let known = walk.visited.nodes().len();
                for &link in &gone {
                    walk.visited.extend(layer.row(link), drop);
                }
                let others = Vec::from_iter(
                    walk.visited.nodes()[known..].iter().copied().filter(|link| !is_gone(link)),
                );
                dispatch!(isa, |kernel| {
                    pruner.measure(kernel, space, node, &others);
                    pruner.candidates.truncate(4 * gone.len() + 4);
                    links.extend(pruner.choose(kernel, space, LENIENT, gone.len(), gone.len()));
                });
                links
            }));
            for (&node, links) in bereaved.iter().zip(rows) {
                self.layers[level].set(node, &links);
            }
        }
        for &node in nodes {
            for layer in &mut self.layers[..=super::level_of(node)] {
                layer.table.row_mut(node >> layer.shift).fill(0);
            }
        }
        if self.entry.is_some_and(|entry| !self.linked[entry as usize]) {
            self.choose_entry();
        }
        self.adopt_orphans();
    }

    /// Gives each node that few others link to a link from its own neighbours.
    pub fn adopt_orphans(&mut self) {
        const ENOUGH: u32 = 2;
        let members = Vec::from_iter(self.members(0));
        let base = &mut self.layers[0];
        let mut incoming = vec![0_u32; self.linked.len()];
        for &node in &members {
            base.links(node).iter().for_each(|&link| incoming[link as usize] += 1);
        }
        for orphan in members {
            for place in 0..base.degree() {
                if incoming[orphan as usize] >= ENOUGH {
                    break;
                }
                let parent = base.row(orphan)[place];
                let row = base.table.row_mut(parent);
                if parent == orphan || row.contains(&orphan) {
                    continue;
                }
                let unused = row.iter().position(|&link| link == parent);
                let spare = || row.iter().rposition(|&link| incoming[link as usize] > 2 * ENOUGH);
                if let Some(place) = unused.or_else(spare) {
                    incoming[row[place] as usize] -= u32::from(unused.is_none());
                    incoming[orphan as usize] += 1;
                    row[place] = orphan;
                }
            }
        }
    }
}
