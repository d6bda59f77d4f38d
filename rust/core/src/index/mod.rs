//! The index: keyed vectors that can be added, removed and searched at any time.

mod calibrate;
mod search;
mod snapshot;
mod upkeep;

use std::collections::BTreeSet;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

pub use search::{Found, Search};
pub use snapshot::LAYOUT;

use crate::floats::Floats;
use crate::hnsw::{Graph, Refinement};
use crate::kernels::dispatch;
use crate::metric::Vector;
use crate::quantize::Codes;
use crate::slots::Slots;
use crate::space::Space;
use crate::{Error, Isa, Metric, Node, Result};

const MAX_NDIM: usize = 8192;
const MAX_CONNECTIVITY: usize = 1024;
const MAX_EXPANSION_ADD: usize = 1 << 16;
const MAX_KEYS: usize = (1 << 31) - 1;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub ndim: usize,
    pub metric: Metric,
    /// Links a node in the upper layers; the base has twice as many. 0 asks for the default.
    pub connectivity: usize,
    /// About how many candidates a node's links are chosen from. 0 asks for the default.
    pub expansion_add: usize,
}

impl Settings {
    fn resolved(mut self) -> Result<Self> {
        for (name, value, least, most) in [
            ("the dimension", self.ndim, 1, MAX_NDIM),
            ("connectivity", self.connectivity, 0, MAX_CONNECTIVITY),
            ("expansion_add", self.expansion_add, 0, MAX_EXPANSION_ADD),
        ] {
            if !(least..=most).contains(&value) {
                return Err(Error::Limit(format!(
                    "{name} must be from {least} to {most}, not {value}"
                )));
            }
        }
        self.connectivity = if self.connectivity == 0 { 16 } else { self.connectivity.max(2) };
        self.expansion_add = if self.expansion_add == 0 { 100 } else { self.expansion_add.max(8) };
        Ok(self)
    }
}

/// Writes take effect at once. They leave work on the graph for [`Index::upkeep`], and searches
/// are right, though slower, until that is done.
pub struct Index {
    settings: Settings,
    isa: Isa,
    slots: Slots,
    space: Space,
    graph: Graph,
    /// A hash of each node's floats, by which an identical vector finds it.
    digests: Vec<u64>,
    by_digest: HashTable<Node>,
    /// Nodes that are not in the graph yet.
    waiting: Vec<Node>,
    /// Nodes without keys that are still in the graph or waiting.
    dead: Vec<Node>,
    free: BTreeSet<Node>,
    refinement: Option<Refinement>,
    ledger: upkeep::Ledger,
}

impl Index {
    pub fn new(settings: Settings, isa: Isa) -> Result<Self> {
        let settings = settings.resolved()?;
        Ok(Self {
            settings,
            isa,
            slots: Slots::default(),
            space: Space {
                codes: Codes::new(settings.metric, vec![0.0; settings.ndim])?,
                floats: Floats::new(settings.ndim)?,
            },
            graph: Graph::new(settings.connectivity)?,
            digests: Vec::new(),
            by_digest: HashTable::new(),
            waiting: Vec::new(),
            dead: Vec::new(),
            free: BTreeSet::new(),
            refinement: None,
            ledger: upkeep::Ledger::default(),
        })
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn slot_count(&self) -> usize {
        self.slots.columns().0.len()
    }

    pub fn keys(&self) -> Vec<u64> {
        self.slots.entries().map(|(key, _)| key).collect()
    }

    pub fn slot(&self, key: u64) -> Option<u32> {
        self.slots.find(key)
    }

    /// Makes room for `more` vectors, so that adding them copies nothing.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if self.slot_count().max(self.digests.len()) + more > MAX_KEYS {
            return Err(Error::Limit(format!("an index holds at most {MAX_KEYS} vectors")));
        }
        let more = more.saturating_sub(self.free.len());
        let Space { codes, floats } = &mut self.space;
        floats.table.reserve(floats.table.rows() + more)?;
        codes.heads.reserve(self.digests.len() + more)?;
        codes.nibbles.reserve(self.digests.len() + more)?;
        self.graph.layers[0].table.reserve(self.digests.len() + more)?;
        self.slots.reserve(more);
        self.digests.reserve(more);
        self.by_digest.reserve(more, |&node| self.digests[node as usize]);
        Ok(())
    }

    /// Adds the keys, replacing those that are present.
    pub fn add(&mut self, keys: &[u64], vectors: &[f32], threads: usize) -> Result<()> {
        self.check_rows(keys, vectors)?;
        self.reserve(keys.len())?;
        let mut fresh = Vec::new();
        let stored =
            keys.iter().zip(vectors.chunks(self.settings.ndim)).try_for_each(|(&key, vector)| {
                let (digest, vector) =
                    (digest(vector), dispatch!(self.isa, |kernel| Vector::new(kernel, vector)));
                let node = match self.twin(digest, vector.values) {
                    Some(twin) => twin,
                    None => {
                        let node = self.new_node(digest, vector)?;
                        fresh.push((node, vector));
                        node
                    }
                };
                self.space.floats.fill(node, vector)?;
                if let Some(old) = self.slots.assign(key, node) {
                    self.release(old);
                }
                Ok(())
            });
        self.space.codes.encode(self.isa, threads, fresh.into_iter());
        stored
    }

    /// Removes the keys that are present, and says how many were.
    pub fn remove(&mut self, keys: &[u64]) -> usize {
        let before = self.len();
        for &key in keys {
            if let Some(node) = self.slots.remove(key) {
                self.release(node);
            }
        }
        before - self.len()
    }

    /// Takes the floats that [`Error::NeedsFloats`] asked for. A key that has since been removed or
    /// replaced is passed over; the first whose vector is not the indexed one is returned.
    pub fn supply(&mut self, keys: &[u64], vectors: &[f32]) -> Result<Option<u64>> {
        self.check_rows(keys, vectors)?;
        let floats = &mut self.space.floats;
        floats.table.reserve(self.by_digest.len())?;
        for (&key, vector) in keys.iter().zip(vectors.chunks(self.settings.ndim)) {
            if let Some(node) = self.slots.node_of(key)
                && floats.get(node).is_none()
            {
                if digest(vector) != self.digests[node as usize] {
                    return Ok(Some(key));
                }
                floats.fill(node, dispatch!(self.isa, |kernel| Vector::new(kernel, vector)))?;
            }
        }
        Ok(None)
    }

    /// The vectors of present keys, as they were added.
    pub fn get(&self, keys: &[u64]) -> Result<Vec<f32>> {
        Ok(Vec::from_iter(self.vectors_of(keys)?.iter().map(|vector| vector.values)).concat())
    }

    pub fn distances(&self, query: &[f32], keys: &[u64]) -> Result<Vec<f32>> {
        self.check_rows(&[0], query)?;
        let vectors = self.vectors_of(keys)?;
        Ok(dispatch!(self.isa, |kernel| {
            let origin = Vector::new(kernel, query);
            vectors
                .iter()
                .map(|&vector| self.settings.metric.distance(kernel, origin, vector))
                .collect()
        }))
    }

    pub fn memory_usage(&self) -> usize {
        let Space { codes, floats } = &self.space;
        let lists = 4 * (self.waiting.capacity() + self.dead.capacity()) + 8 * self.free.len();
        let digests = 8 * self.digests.capacity() + self.by_digest.allocation_size();
        codes.heads.bytes()
            + codes.nibbles.bytes()
            + floats.bytes()
            + self.graph.bytes()
            + self.slots.bytes()
            + digests
            + lists
    }

    fn check_rows(&self, keys: &[u64], vectors: &[f32]) -> Result<()> {
        let (rows, ndim) = (keys.len(), self.settings.ndim);
        if vectors.len() == rows * ndim {
            return Ok(());
        }
        Err(Error::Input(format!(
            "expected {rows} vectors of dimension {ndim}, not {} numbers",
            vectors.len()
        )))
    }

    fn vectors_of(&self, keys: &[u64]) -> Result<Vec<Vector<'_>>> {
        let nodes = keys.iter().map(|&key| self.slots.node_of(key).ok_or(Error::NotFound(key)));
        self.floats_of(&nodes.collect::<Result<Vec<_>>>()?)
    }

    fn floats_of(&self, nodes: &[Node]) -> Result<Vec<Vector<'_>>> {
        let vectors = nodes.iter().map(|&node| self.space.floats.get(node));
        vectors.collect::<Option<_>>().ok_or_else(|| self.needs_floats(nodes.to_vec()))
    }

    fn needs_floats(&self, mut nodes: Vec<Node>) -> Error {
        nodes.retain(|&node| self.space.floats.get(node).is_none());
        nodes.sort_unstable();
        nodes.dedup();
        Error::NeedsFloats(
            nodes.into_iter().filter_map(|node| self.slots.first_key(node, None)).collect(),
        )
    }

    fn live_nodes(&self) -> Vec<Node> {
        let mut nodes = Vec::from_iter(0..self.digests.len() as Node);
        if self.by_digest.len() < nodes.len() {
            nodes.retain(|&node| self.slots.is_live(node));
        }
        nodes
    }

    /// The live node that holds this very vector.
    fn twin(&self, digest: u64, vector: &[f32]) -> Option<Node> {
        let is_twin = |&node: &Node| {
            self.digests[node as usize] == digest
                && self.space.floats.get(node).is_none_or(|held| held.values == vector)
        };
        self.by_digest.find(digest, is_twin).copied()
    }

    /// Takes the lowest free number, so the nodes of one call ascend.
    fn new_node(&mut self, digest: u64, vector: Vector) -> Result<Node> {
        let node = self.free.first().copied().unwrap_or(self.digests.len() as Node);
        if node as usize == self.digests.len() {
            self.space.codes.grow(node as usize + 1)?;
            self.graph.grow(node as usize + 1)?;
        }
        self.space.floats.fill(node, vector)?;
        if !self.free.remove(&node) {
            self.digests.push(0);
        }
        self.register(node, digest);
        self.waiting.push(node);
        self.ledger.note_arrival();
        Ok(node)
    }

    fn register(&mut self, node: Node, digest: u64) {
        self.digests[node as usize] = digest;
        self.by_digest.insert_unique(digest, node, |&node| self.digests[node as usize]);
    }

    /// Lets a node die if it has lost its last key.
    fn release(&mut self, node: Node) {
        if !self.slots.is_live(node)
            && let Ok(entry) =
                self.by_digest.find_entry(self.digests[node as usize], |&other| other == node)
        {
            entry.remove();
            self.space.floats.forget(node);
            self.dead.push(node);
            self.ledger.note_departure();
        }
    }
}

fn digest(vector: &[f32]) -> u64 {
    xxh3_64(bytemuck::cast_slice(vector))
}
