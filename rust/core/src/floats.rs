//! The nodes' float vectors. After a snapshot is loaded, only those that were needed are here.

use crate::table::Table;
use crate::{Node, Result};

const ABSENT: u32 = u32::MAX;

pub struct Floats {
    /// Filled in order of arrival, so that a few scattered vectors touch only a few pages.
    pub table: Table<f32>,
    row_of: Vec<u32>,
    free_rows: Vec<u32>,
}

impl Floats {
    pub fn new(ndim: usize) -> Result<Self> {
        Ok(Self { table: Table::new(ndim)?, row_of: Vec::new(), free_rows: Vec::new() })
    }

    #[inline(always)]
    pub fn get(&self, node: Node) -> Option<&[f32]> {
        self.row(node).map(|row| self.table.row(row))
    }

    #[inline(always)]
    pub fn prefetch(&self, node: Node) {
        if let Some(row) = self.row(node) {
            self.table.prefetch(row);
        }
    }

    /// Keeps `vector`, unless the node has one.
    pub fn fill(&mut self, node: Node, vector: &[f32]) -> Result<()> {
        if self.row(node).is_none() {
            let row = self.free_rows.pop().unwrap_or(self.table.rows() as u32);
            self.table.grow(row as usize + 1)?;
            self.table.row_mut(row).copy_from_slice(vector);
            self.row_of.resize(self.row_of.len().max(node as usize + 1), ABSENT);
            self.row_of[node as usize] = row;
        }
        Ok(())
    }

    pub fn forget(&mut self, node: Node) {
        if let Some(row) = self.row(node) {
            self.free_rows.push(row);
            self.row_of[node as usize] = ABSENT;
        }
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + 4 * (self.row_of.capacity() + self.free_rows.capacity())
    }

    #[inline(always)]
    fn row(&self, node: Node) -> Option<u32> {
        self.row_of.get(node as usize).copied().filter(|&row| row != ABSENT)
    }
}
