//! Adding nodes to the graph, a batch at a time.
//!
//! Threads only read the graph, and their findings are written afterwards. So there are no locks,
//! and the graph is the same for any number of threads.

use std::cell::RefCell;

use super::prune::{LENIENT, Pruner, STRICT};
use super::{Graph, LEVELS, Walk, level_of};
use crate::kernels::{Isa, dispatch};
use crate::space::Space;
use crate::{Node, parallel};

thread_local! {
    static TOOLS: RefCell<(Walk, Pruner)> = RefCell::default();
}

/// Runs `work` on each item, on several threads, with working memory that is reused.
pub(super) fn with_tools<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    items_a_job: usize,
    work: impl Fn(&T, &mut Walk, &mut Pruner) -> R + Sync,
) -> impl Iterator<Item = R> {
    let jobs = parallel::map(threads, items.chunks(items_a_job), |items| {
        TOOLS.with_borrow_mut(|(walk, pruner)| {
            Vec::from_iter(items.iter().map(|item| work(item, walk, pruner)))
        })
    });
    jobs.into_iter().flatten()
}

impl Graph {
    /// Links the nodes to the graph, but not to each other. A `draft`, which is to be refined,
    /// leaves room in the rows, so that fewer overflow. It searches no less: a refinement starts
    /// from a node's links, and cannot find the neighbours that none of them leads to.
    pub fn link(
        &mut self,
        isa: Isa,
        threads: usize,
        space: &Space,
        nodes: &[Node],
        expansion: usize,
        draft: bool,
    ) {
        let room = |degree: usize| if draft { degree / 4 } else { 0 };
        let top = self.entry.map(level_of);
        let found = Vec::from_iter(with_tools(threads, nodes, 8, |&node, walk, pruner| {
            let mut links = vec![Vec::new(); level_of(node) + 1];
            let Some(top) = top else { return links };
            dispatch!(isa, |kernel| {
                space.aim(kernel, node, &mut walk.query);
                walk.descend(kernel, space, self, level_of(node));
                for (layer, links) in self.layers[..=top].iter().zip(&mut links).rev() {
                    pruner.explore(kernel, space, layer, node, walk, expansion);
                    let degree = layer.degree();
                    *links = pruner.choose(
                        kernel,
                        space,
                        LENIENT,
                        degree / 2 - room(degree),
                        degree - room(degree),
                    );
                }
            });
            links
        }));
        let mut back_links: [Vec<(Node, Node)>; LEVELS] = Default::default();
        for (&node, links) in nodes.iter().zip(&found) {
            for (level, links) in links.iter().enumerate() {
                self.layers[level].set(node, links);
                back_links[level].extend(links.iter().map(|&link| (link, node)));
            }
            self.linked[node as usize] = true;
            if self.entry.is_none_or(|entry| level_of(node) > level_of(entry)) {
                self.entry = Some(node);
            }
        }
        for (level, back_links) in back_links.into_iter().enumerate() {
            let degree = self.layers[level].degree();
            self.offer(isa, threads, space, level, back_links, degree - room(degree));
        }
    }

    /// Adds each link, given as (from, to), and prunes the rows that overflow to `least` or more.
    fn offer(
        &mut self,
        isa: Isa,
        threads: usize,
        space: &Space,
        level: usize,
        mut links: Vec<(Node, Node)>,
        least: usize,
    ) {
        let layer = &mut self.layers[level];
        links.iter().for_each(|&(from, _)| layer.prefetch(from));
        links.retain(|&(from, to)| {
            let row = layer.table.row_mut(from >> layer.shift);
            row.iter_mut()
                .find(|link| **link == from || **link == to)
                .map(|link| *link = to)
                .is_none()
        });
        links.sort_unstable();
        let overflows = Vec::from_iter(links.chunk_by(|a, b| a.0 == b.0));
        let rows = Vec::from_iter(with_tools(threads, &overflows, 32, |links, _, pruner| {
            let node = links[0].0;
            let others = Vec::from_iter(
                layer.links(node).iter().copied().chain(links.iter().map(|link| link.1)),
            );
            dispatch!(isa, |kernel| {
                pruner.measure(kernel, space, node, &others);
                (node, pruner.choose(kernel, space, STRICT, least, layer.degree()))
            })
        }));
        for (node, links) in rows {
            layer.set(node, &links);
        }
    }
}
