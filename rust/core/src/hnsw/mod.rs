//! The HNSW graph: its layers here, and the ways to search and to change it in the submodules.
//!
//! A node's level follows from its number. Of every 16 rows of a layer, one, picked by a hash, is
//! also in the layer above. So each layer is one flat array, and nothing maps nodes to rows.

mod link;
mod pace;
mod pool;
mod prune;
mod refine;
mod repair;
mod walk;

pub use pace::Pace;
pub use pool::{Scored, Visited, ordered, unordered};
pub use refine::Refinement;
pub use walk::Walk;

use crate::table::Table;
use crate::{Node, Result};

const LEVEL_BITS: usize = 4;
pub const LEVELS: usize = 6;

/// The links of one level. A row's unused places hold its own node, which a walk has always met.
pub struct Layer {
    pub table: Table<Node>,
    shift: usize,
}

impl Layer {
    pub fn degree(&self) -> usize {
        self.table.width()
    }

    pub fn rows_for(&self, nodes: usize) -> usize {
        nodes.div_ceil(1 << self.shift)
    }

    #[inline(always)]
    pub fn row(&self, node: Node) -> &[Node] {
        self.table.row(node >> self.shift)
    }

    #[inline(always)]
    pub fn prefetch(&self, node: Node) {
        self.table.prefetch(node >> self.shift);
    }

    pub fn links(&self, node: Node) -> &[Node] {
        let row = self.row(node);
        &row[..row.iter().position(|&link| link == node).unwrap_or(row.len())]
    }

    fn set(&mut self, node: Node, links: &[Node]) {
        let (used, unused) = self.table.row_mut(node >> self.shift).split_at_mut(links.len());
        used.copy_from_slice(links);
        unused.fill(node);
    }
}

pub struct Graph {
    pub layers: Vec<Layer>,
    /// Whether each node is in the graph.
    pub linked: Vec<bool>,
    /// A linked node of the highest level.
    pub entry: Option<Node>,
}

impl Graph {
    pub fn new(connectivity: usize) -> Result<Self> {
        let layer = |level| {
            let degree = if level == 0 { 2 * connectivity } else { connectivity };
            Ok(Layer { table: Table::new(degree)?, shift: LEVEL_BITS * level })
        };
        Ok(Self {
            layers: (0..LEVELS).map(layer).collect::<Result<_>>()?,
            linked: Vec::new(),
            entry: None,
        })
    }

    pub fn grow(&mut self, nodes: usize) -> Result<()> {
        for layer in &mut self.layers {
            layer.table.grow(layer.rows_for(nodes))?;
        }
        self.linked.resize(self.linked.len().max(nodes), false);
        Ok(())
    }

    /// The linked nodes that reach `level`.
    pub fn members(&self, level: usize) -> impl Iterator<Item = Node> {
        let rows = 0..self.layers[level].table.rows() as u32;
        let nodes = rows.map(move |row| (0..level).rev().fold(row, promoted));
        nodes.filter(|&node| self.linked.get(node as usize) == Some(&true))
    }

    pub fn choose_entry(&mut self) {
        self.entry = (0..LEVELS).rev().find_map(|level| self.members(level).next());
    }

    /// Whether every link leads to a linked node that reaches the link's level.
    pub fn is_sound(&self) -> bool {
        let mut member = vec![false; self.linked.len()];
        self.layers.iter().enumerate().all(|(level, layer)| {
            member.fill(false);
            self.members(level).for_each(|node| member[node as usize] = true);
            let is_member = |link: Node| member.get(link as usize).is_some_and(|&member| member);
            self.members(level)
                .all(|node| layer.row(node).iter().fold(true, |all, &link| all & is_member(link)))
        })
    }

    pub fn bytes(&self) -> usize {
        self.linked.capacity() + self.layers.iter().map(|layer| layer.table.bytes()).sum::<usize>()
    }
}

/// The row of `level` that row `above` of the next level stands for.
fn promoted(above: u32, level: usize) -> u32 {
    let mixed = (above + 1 + ((level as u32) << 28)).wrapping_mul(0x9E37_79B1);
    above << LEVEL_BITS | (mixed ^ mixed >> 15).wrapping_mul(0x85EB_CA6B) >> (32 - LEVEL_BITS)
}

fn level_of(node: Node) -> usize {
    let is_promoted = |&level: &usize| {
        let row = node >> (LEVEL_BITS * level);
        promoted(row >> LEVEL_BITS, level) == row
    };
    (0..LEVELS - 1).take_while(is_promoted).count()
}
