//! The nodes' float vectors. After a snapshot is loaded, only those that were needed are here.

use crate::kernels::prefetch;
use crate::metric::Vector;
use crate::table::{CACHE_LINE, Table};
use crate::{Node, Result};

#[derive(Clone, Copy)]
struct Place {
    row: u32,
    square: f32,
}

/// The most vectors that are read side by side.
pub const WARMED_TOGETHER: usize = 12;
const ABSENT: Place = Place { row: u32::MAX, square: 0.0 };

pub struct Floats {
    /// Filled in order of arrival, so that a few scattered vectors touch only a few pages.
    pub table: Table<f32>,
    places: Vec<Place>,
    free_rows: Vec<u32>,
}

impl Floats {
    pub fn new(ndim: usize) -> Result<Self> {
        Ok(Self { table: Table::new(ndim)?, places: Vec::new(), free_rows: Vec::new() })
    }

    #[inline(always)]
    pub fn get(&self, node: Node) -> Option<Vector<'_>> {
        let Place { row, square } = self.place(node)?;
        Some(Vector { values: self.table.row(row), square })
    }

    #[inline(always)]
    pub fn prefetch_place(&self, node: Node) {
        prefetch(self.places.as_ptr().wrapping_add(node as usize));
    }

    /// Asks for the first line of a vector, and so for the translation of its page.
    #[inline(always)]
    pub fn prefetch_start(&self, node: Node) {
        if let Some(vector) = self.get(node) {
            prefetch(vector.values.as_ptr());
        }
    }

    /// Reads some vectors side by side, which memory serves faster than one after another.
    #[inline(always)]
    pub fn warm(&self, nodes: impl Iterator<Item = Node>) {
        let mut vectors: [&[f32]; WARMED_TOGETHER] = [&[]; _];
        let loaded = nodes.filter_map(|node| self.get(node));
        let count = vectors.iter_mut().zip(loaded).map(|(to, from)| *to = from.values).count();
        for place in (0..self.table.width()).step_by(CACHE_LINE / size_of::<f32>()) {
            for vector in &vectors[..count] {
                // SAFETY: a reference is valid to read.
                unsafe { std::ptr::read_volatile(&raw const vector[place]) };
            }
        }
    }

    /// Keeps `vector`, unless the node has one.
    pub fn fill(&mut self, node: Node, vector: Vector) -> Result<()> {
        if self.place(node).is_none() {
            let row = self.free_rows.pop().unwrap_or(self.table.rows() as u32);
            self.table.grow(row as usize + 1)?;
            self.table.row_mut(row).copy_from_slice(vector.values);
            self.places.resize(self.places.len().max(node as usize + 1), ABSENT);
            self.places[node as usize] = Place { row, square: vector.square };
        }
        Ok(())
    }

    pub fn forget(&mut self, node: Node) {
        if let Some(place) = self.place(node) {
            self.free_rows.push(place.row);
            self.places[node as usize] = ABSENT;
        }
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes()
            + size_of::<Place>() * self.places.capacity()
            + 4 * self.free_rows.capacity()
    }

    #[inline(always)]
    fn place(&self, node: Node) -> Option<Place> {
        self.places.get(node as usize).copied().filter(|place| place.row != ABSENT.row)
    }
}
