//! The nearest nodes that a walk has met, and the set of all that it has met.

use crate::Node;

/// A node with its distance, packed so that integer order is order of distance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scored(u64);

const EXPANDED: u64 = 1;

impl Scored {
    #[inline(always)]
    pub fn new(distance: f32, node: Node) -> Self {
        Self(u64::from(ordered(distance)) << 32 | u64::from(node) << 1)
    }

    #[inline(always)]
    pub fn distance(self) -> f32 {
        unordered((self.0 >> 32) as u32)
    }

    #[inline(always)]
    pub fn node(self) -> Node {
        self.0 as u32 >> 1
    }
}

/// Bits that compare as the float does.
#[inline(always)]
pub fn ordered(value: f32) -> u32 {
    let bits = value.to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

#[inline(always)]
pub fn unordered(bits: u32) -> f32 {
    f32::from_bits(bits ^ ((!bits as i32 >> 31) as u32 | 1 << 31))
}

/// A sorted array of bounded length.
#[derive(Default)]
pub struct Pool {
    entries: Vec<Scored>,
    capacity: usize,
    /// Every entry before this one has been expanded.
    cursor: usize,
}

impl Pool {
    pub fn reset(&mut self, capacity: usize) {
        self.entries.clear();
        (self.capacity, self.cursor) = (capacity, 0);
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn entries(&self) -> &[Scored] {
        &self.entries
    }

    /// The distance that a node must beat to enter.
    #[inline(always)]
    pub fn limit(&self) -> f32 {
        self.entries.get(self.capacity - 1).map_or(f32::INFINITY, |last| last.distance())
    }

    #[inline(always)]
    pub fn insert(&mut self, entry: Scored) {
        let place = self.entries.partition_point(|&other| other < entry);
        self.entries.insert(place, entry);
        self.entries.truncate(self.capacity);
        self.cursor = self.cursor.min(place);
    }

    /// The nearest node that has not been expanded, which now counts as expanded.
    #[inline(always)]
    pub fn expand(&mut self) -> Option<Node> {
        while let Some(entry) = self.entries.get_mut(self.cursor) {
            self.cursor += 1;
            if entry.0 & EXPANDED == 0 {
                entry.0 |= EXPANDED;
                return Some(entry.node());
            }
        }
        None
    }
}

/// A set of nodes that is emptied by moving to the next mark.
#[derive(Default)]
pub struct Visited {
    marks: Vec<u8>,
    mark: u8,
}

impl Visited {
    pub fn reset(&mut self, nodes: usize) {
        if self.mark == u8::MAX {
            self.marks.clear();
            self.mark = 0;
        }
        self.mark += 1;
        self.marks.resize(self.marks.len().max(nodes), 0);
    }

    /// Whether the node is new.
    #[inline(always)]
    pub fn insert(&mut self, node: Node) -> bool {
        std::mem::replace(&mut self.marks[node as usize], self.mark) != self.mark
    }

    /// Inserts the nodes, and appends the new ones to `fresh`, without a branch on which they are.
    #[inline(always)]
    pub fn sift(&mut self, nodes: &[Node], fresh: &mut Vec<Node>) {
        fresh.reserve(nodes.len());
        let (marks, mark) = (self.marks.as_mut_slice(), self.mark);
        let (start, mut length) = (fresh.as_mut_ptr(), fresh.len());
        for &node in nodes {
            // SAFETY: `length` grows by at most one a node, and that much was reserved.
            unsafe { start.add(length).write(node) };
            length += usize::from(std::mem::replace(&mut marks[node as usize], mark) != mark);
        }
        // SAFETY: each place below `length` was written before `length` passed it.
        unsafe { fresh.set_len(length) };
    }
}
