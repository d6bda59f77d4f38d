//! The nearest nodes that a walk has met, and the set of all that it has met.

use crate::Node;

/// A node with its distance, packed so that its order is that of the distance, both as an integer
/// and as a normal `f64`. That costs the distance its last three bits, which are rounded down.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scored(u64);

const EXPANDED: u64 = 1;
const NORMAL: u64 = 1 << 61;

impl Scored {
    const FIRST: Self = Self(NORMAL);
    const LAST: Self = Self::new(f32::INFINITY, Node::MAX >> 1);

    #[inline(always)]
    pub const fn new(distance: f32, node: Node) -> Self {
        Self(NORMAL | (ordered(distance) as u64 >> 3) << 32 | (node as u64) << 1)
    }

    #[inline(always)]
    pub fn distance(self) -> f32 {
        unordered(((self.0 >> 32) as u32) << 3)
    }

    #[inline(always)]
    pub fn node(self) -> Node {
        self.0 as u32 >> 1
    }
}

/// Bits that compare as the float does.
#[inline(always)]
pub const fn ordered(value: f32) -> u32 {
    let bits = value.to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

#[inline(always)]
pub fn unordered(bits: u32) -> f32 {
    f32::from_bits(bits ^ ((!bits as i32 >> 31) as u32 | 1 << 31))
}

/// How many entries an insertion moves at once.
const STRIDE: usize = 8;

/// A sorted array of bounded length.
#[derive(Default)]
pub struct Pool {
    /// `Scored::FIRST`, the entries, and `Scored::LAST` up to a whole stride past the capacity.
    padded: Vec<Scored>,
    length: usize,
    capacity: usize,
    /// Every entry before this one has been expanded.
    cursor: usize,
}

impl Pool {
    pub fn reset(&mut self, capacity: usize) {
        self.padded.clear();
        self.padded.resize(1 + capacity + STRIDE, Scored::LAST);
        self.padded[0] = Scored::FIRST;
        (self.length, self.capacity, self.cursor) = (0, capacity, 0);
    }

    #[inline(always)]
    pub fn entries(&self) -> &[Scored] {
        &self.padded[1..=self.length]
    }

    /// The distance of the `rank`th nearest, or infinity while there are fewer.
    #[inline(always)]
    pub fn distance_at(&self, rank: usize) -> f32 {
        if rank > self.length { f32::INFINITY } else { self.padded[rank].distance() }
    }

    /// The distance about `ahead` places past the next node to expand.
    #[inline(always)]
    pub fn horizon(&self, ahead: usize) -> f32 {
        self.distance_at(self.cursor + 1 + ahead)
    }

    /// Each place takes the middle one of its entry, the one before and the new one, which the
    /// processor does for a whole stride without a branch.
    #[inline(always)]
    pub fn insert(&mut self, entry: Scored) {
        let new = f64::from_bits(entry.0);
        self.length = (self.length + 1).min(self.capacity);
        let mut start = (self.length - 1) / STRIDE * STRIDE;
        loop {
            let window: &mut [Scored; STRIDE + 1] =
                self.padded[start..].first_chunk_mut().expect("the pool is padded");
            let old = *window;
            for place in 0..STRIDE {
                let (before, here) =
                    (f64::from_bits(old[place].0), f64::from_bits(old[place + 1].0));
                let lesser = if here < new { here } else { new };
                window[place + 1].0 = (if before > lesser { before } else { lesser }).to_bits();
            }
            if old[0] <= entry {
                break;
            }
            start -= STRIDE;
        }
        self.cursor = self.cursor.min(start);
    }

    /// The nearest node that has not been expanded, if it is within `limit`.
    #[inline(always)]
    pub fn upcoming(&mut self, limit: f32) -> Option<Node> {
        let entries = &self.padded[1..=self.length];
        self.cursor +=
            entries[self.cursor..].iter().take_while(|entry| entry.0 & EXPANDED != 0).count();
        entries.get(self.cursor).filter(|entry| entry.distance() <= limit).map(|entry| entry.node())
    }

    /// Drops the entries past both `limit` and the first `keep`, so that insertions move fewer.
    #[inline(always)]
    pub fn trim(&mut self, keep: usize, limit: f32) {
        while self.length > keep && self.padded[self.length].distance() > limit {
            self.padded[self.length] = Scored::LAST;
            self.length -= 1;
        }
        self.cursor = self.cursor.min(self.length);
    }

    /// The upcoming node, which now counts as expanded.
    #[inline(always)]
    pub fn expand(&mut self, limit: f32) -> Option<Node> {
        let node = self.upcoming(limit)?;
        self.cursor += 1;
        self.padded[self.cursor].0 |= EXPANDED;
        Some(node)
    }
}

/// A set of nodes, which also lists them in order of arrival.
#[derive(Default)]
pub struct Visited {
    bits: Vec<u64>,
    nodes: Vec<Node>,
}

impl Visited {
    pub fn reset(&mut self, nodes: usize) {
        if self.bits.len() < 4 * self.nodes.len() {
            self.bits.fill(0);
        } else {
            self.nodes.iter().for_each(|&node| self.bits[node as usize / 64] = 0);
        }
        self.nodes.clear();
        self.bits.resize(self.bits.len().max(nodes.div_ceil(64)), 0);
    }

    #[inline(always)]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Whether the node is new.
    #[inline(always)]
    pub fn insert(&mut self, node: Node) -> bool {
        let word = &mut self.bits[node as usize / 64];
        let is_new = *word >> (node % 64) & 1 == 0;
        if is_new {
            *word |= 1 << (node % 64);
            self.nodes.push(node);
        }
        is_new
    }

    /// Inserts a row of links, and calls `greet` with each that is new.
    ///
    /// All are tested before any is stored. Otherwise each test would wait for the last store on
    /// machines that forbid a load to pass a store whose address is unknown, as clouds do.
    #[inline(always)]
    pub fn extend(&mut self, links: &[Node], greet: impl Fn(Node)) {
        let bits = self.bits.as_mut_slice();
        for links in links.chunks(64) {
            let seen = links.iter().rev().fold(u64::MAX, |seen, &node| {
                seen << 1 | bits[node as usize / 64] >> (node % 64) & 1
            });
            let mut new = !seen;
            let (length, count) = (self.nodes.len(), new.count_ones() as usize);
            self.nodes.reserve(count);
            for place in &mut self.nodes.spare_capacity_mut()[..count] {
                let node = links[new.trailing_zeros() as usize];
                new &= new - 1;
                greet(node);
                bits[node as usize / 64] |= 1 << (node % 64);
                place.write(node);
            }
            // SAFETY: the loop has written that many.
            unsafe { self.nodes.set_len(length + count) };
        }
    }
}
