//! Which keys there are, the slot of each, and the node that holds its vector.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

use crate::Node;
use crate::kernels::{Kernel, prefetch};

pub type Slot = u32;
/// The node of a free slot, and the owner of a node without keys.
pub const NONE: u32 = u32::MAX;
const SHARED: u32 = u32::MAX - 1;

#[derive(Default)]
pub struct Slots {
    keys: Vec<u64>,
    nodes: Vec<Node>,
    /// One bit a slot.
    used: Vec<u64>,
    free: BTreeSet<Slot>,
    by_key: HashTable<Slot>,
    hasher: DefaultHashBuilder,
    /// For each node: its one slot, `SHARED` or `NONE`.
    owners: Vec<Slot>,
    shared: HashMap<Node, BTreeMap<u64, Slot>>,
}

impl Slots {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    /// The key and the node of every slot, free ones included.
    pub fn columns(&self) -> (&[u64], &[Node]) {
        (&self.keys, &self.nodes)
    }

    pub fn entries(&self) -> impl Iterator<Item = (u64, Node)> {
        self.keys.iter().copied().zip(self.nodes.iter().copied()).filter(|&(_, node)| node != NONE)
    }

    pub fn find(&self, key: u64) -> Option<Slot> {
        self.by_key
            .find(self.hasher.hash_one(key), |&slot| self.keys[slot as usize] == key)
            .copied()
    }

    pub fn node_of(&self, key: u64) -> Option<Node> {
        self.find(key).map(|slot| self.nodes[slot as usize])
    }

    #[inline(always)]
    pub fn is_live(&self, node: Node) -> bool {
        self.owners.get(node as usize).is_some_and(|&owner| owner != NONE)
    }

    #[inline(always)]
    pub fn prefetch_owner(&self, node: Node) {
        prefetch(self.owners.as_ptr().wrapping_add(node as usize));
    }

    #[inline(always)]
    pub fn prefetch_key(&self, node: Node) {
        prefetch(self.keys.as_ptr().wrapping_add(self.owners[node as usize] as usize));
    }

    /// Hands `take` a node's allowed keys, in ascending order, for as long as it returns true.
    #[inline(always)]
    pub fn take_keys(
        &self,
        node: Node,
        allowed: Option<&Allowed>,
        mut take: impl FnMut(u64) -> bool,
    ) {
        let is_allowed = |slot| allowed.is_none_or(|allowed| allowed.contains(slot));
        match self.owners[node as usize] {
            NONE => {}
            SHARED => {
                _ = self.shared[&node].iter().all(|(&key, &slot)| !is_allowed(slot) || take(key))
            }
            slot => _ = is_allowed(slot) && take(self.keys[slot as usize]),
        }
    }

    #[inline(always)]
    pub fn first_key(&self, node: Node, allowed: Option<&Allowed>) -> Option<u64> {
        let mut first = None;
        self.take_keys(node, allowed, |key| first.replace(key).is_some());
        first
    }

    pub fn reserve(&mut self, more: usize) {
        self.keys.reserve(more);
        self.nodes.reserve(more);
        self.by_key.reserve(more, |&slot| self.hasher.hash_one(self.keys[slot as usize]));
    }

    /// Points `key` at `node`, and returns the node that it had.
    pub fn assign(&mut self, key: u64, node: Node) -> Option<Node> {
        if let Some(slot) = self.find(key) {
            let old = self.detach(slot);
            self.attach(slot, node);
            return Some(old);
        }
        let slot = self.free.pop_first().unwrap_or_else(|| self.append());
        self.occupy(slot, key, node);
        None
    }

    /// Appends a slot for an absent key, or a free slot if `node` is `NONE`.
    pub fn push(&mut self, key: u64, node: Node) {
        let slot = self.append();
        if node == NONE {
            self.free.insert(slot);
        } else {
            self.occupy(slot, key, node);
        }
    }

    /// Frees the slot of `key`, and returns the node that it had.
    pub fn remove(&mut self, key: u64) -> Option<Node> {
        let entry = self
            .by_key
            .find_entry(self.hasher.hash_one(key), |&slot| self.keys[slot as usize] == key);
        let slot = entry.ok()?.remove().0;
        let node = self.detach(slot);
        (self.keys[slot as usize], self.nodes[slot as usize]) = (0, NONE);
        self.used[slot as usize / 64] &= !(1 << (slot % 64));
        self.free.insert(slot);
        Some(node)
    }

    /// The used slots whose byte in `mask` is set. Slots newer than the mask are not allowed.
    #[inline(always)]
    pub fn allow(&self, kernel: impl Kernel, mask: &[u8]) -> Allowed {
        let (whole, rest) = mask[..mask.len().min(self.keys.len())].as_chunks::<64>();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        let (mut bits, mut count) = (self.used.clone(), 0);
        bits.truncate(whole.len() + 1);
        for (place, word) in bits.iter_mut().enumerate() {
            *word &= kernel.nonzero_bits(whole.get(place).unwrap_or(&last));
            count += word.count_ones() as usize;
        }
        Allowed { bits, count }
    }

    /// The node of each allowed slot. A shared node may come more than once.
    #[inline(always)]
    pub fn nodes_of(&self, allowed: &Allowed) -> Vec<Node> {
        let mut nodes = Vec::with_capacity(allowed.count);
        for (place, mut word) in allowed.bits.iter().copied().enumerate() {
            while word != 0 {
                nodes.push(self.nodes[64 * place + word.trailing_zeros() as usize]);
                word &= word - 1;
            }
        }
        nodes
    }

    pub fn any_shared(&self) -> bool {
        !self.shared.is_empty()
    }

    pub fn bytes(&self) -> usize {
        const TREE_LEAF: usize = 144;
        let shared = self.shared.values().map(|keys| keys.len().div_ceil(8) * TREE_LEAF);
        8 * (self.keys.capacity() + self.used.capacity() + self.free.len())
            + 4 * (self.nodes.capacity() + self.owners.capacity())
            + self.by_key.allocation_size()
            + self.shared.allocation_size()
            + shared.sum::<usize>()
    }

    fn append(&mut self) -> Slot {
        self.keys.push(0);
        self.nodes.push(NONE);
        self.used.resize(self.keys.len().div_ceil(64), 0);
        self.keys.len() as Slot - 1
    }

    fn occupy(&mut self, slot: Slot, key: u64, node: Node) {
        self.keys[slot as usize] = key;
        self.used[slot as usize / 64] |= 1 << (slot % 64);
        self.by_key.insert_unique(self.hasher.hash_one(key), slot, |&slot| {
            self.hasher.hash_one(self.keys[slot as usize])
        });
        self.attach(slot, node);
    }

    fn attach(&mut self, slot: Slot, node: Node) {
        self.nodes[slot as usize] = node;
        self.owners.resize(self.owners.len().max(node as usize + 1), NONE);
        let owner = &mut self.owners[node as usize];
        if *owner == NONE {
            *owner = slot;
            return;
        }
        let sharers =
            [std::mem::replace(owner, SHARED), slot].into_iter().filter(|&slot| slot != SHARED);
        self.shared
            .entry(node)
            .or_default()
            .extend(sharers.map(|slot| (self.keys[slot as usize], slot)));
    }

    fn detach(&mut self, slot: Slot) -> Node {
        let node = self.nodes[slot as usize];
        let Some(sharers) = self.shared.get_mut(&node) else {
            self.owners[node as usize] = NONE;
            return node;
        };
        sharers.remove(&self.keys[slot as usize]);
        if sharers.len() == 1
            && let Some((_, last)) = sharers.pop_first()
        {
            self.owners[node as usize] = last;
            self.shared.remove(&node);
        }
        node
    }
}

/// The slots that a filter admits.
pub struct Allowed {
    bits: Vec<u64>,
    pub count: usize,
}

impl Allowed {
    #[inline(always)]
    fn contains(&self, slot: Slot) -> bool {
        self.bits.get(slot as usize / 64).is_some_and(|word| word >> (slot % 64) & 1 == 1)
    }
}
