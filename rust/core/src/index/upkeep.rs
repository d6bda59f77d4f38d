//! The work that keeps searches quick and accurate as vectors come and go, in short steps.

use super::Index;
use crate::hnsw::Refinement;
use crate::metric::Vector;
use crate::quantize::Frame;
use crate::slots::{NONE, Slots};
use crate::{Node, Result};

/// With fewer nodes than this there is no graph, since a scan is as quick.
pub const GRAPH_FROM: usize = 1024;
/// Dead nodes are unlinked together once they are one in this many, since that reads every link.
const DEAD_SHARE: usize = 64;
const LARGEST_BATCH: usize = 1024;
const CENTRE_SAMPLE: usize = 1024;
const DRIFT_LIMIT: f64 = 0.04;

/// What has happened since each kind of upkeep was last done.
#[derive(Default)]
pub struct Ledger {
    pub changes_since_centring: usize,
    pub changes_since_calibration: usize,
    /// The expansion at which a search for ten has good recall, or 0 before it is measured.
    pub expansion: usize,
    /// Whether the graph is as a fresh build leaves it.
    pub pristine: bool,
    shuffled: bool,
    /// How many nodes have been linked since none was waiting.
    streak: usize,
    /// Whether so many are being linked that the whole graph will be refined afterwards.
    bulk: bool,
}

impl Ledger {
    pub fn note_arrival(&mut self) {
        self.note_departure();
        self.shuffled = false;
    }

    pub fn note_departure(&mut self) {
        self.changes_since_centring += 1;
        self.changes_since_calibration += 1;
        self.pristine = false;
    }
}

impl Index {
    /// Does one short step of the pending work, and says whether there was any.
    pub fn upkeep(&mut self, threads: usize) -> Result<bool> {
        let live = self.by_digest.len();
        if let Some(refinement) = &mut self.refinement {
            if !refinement.step(
                self.isa,
                threads,
                &self.space,
                &mut self.graph,
                self.settings.expansion_add,
            ) {
                self.refinement = None;
                self.ledger.pristine = self.waiting.is_empty() && self.dead.is_empty();
                self.ledger.expansion = 0;
            }
        } else if self.digests.len() >= GRAPH_FROM && live * 5 < self.digests.len() * 2 {
            self.renumber()?;
        } else if self.dead.len() * DEAD_SHARE > live {
            self.bury(threads);
        } else if self.ledger.changes_since_centring > (live / 4).max(32) {
            self.follow_drift(threads)?;
        } else if self.has_graph() && !self.waiting.is_empty() {
            self.link_batch(threads);
        } else if self.has_graph()
            && (self.ledger.expansion == 0 || self.ledger.changes_since_calibration > live / 4)
        {
            self.ledger.expansion = self.calibrate(threads);
            self.ledger.changes_since_calibration = 0;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Roughly how many nodes' worth of linking is pending.
    pub fn backlog(&self) -> usize {
        let waiting = if self.has_graph() { self.waiting.len() } else { 0 };
        match &self.refinement {
            Some(refinement) => waiting + refinement.remaining(),
            None if self.is_bulk() && waiting > 0 => waiting + self.by_digest.len(),
            None => waiting,
        }
    }

    /// Gives back the space of removed keys, and leaves the graph for `upkeep` to build afresh.
    pub fn optimize(&mut self) -> Result<()> {
        if !self.ledger.pristine || self.by_digest.len() < self.digests.len() {
            self.floats_of(&self.live_nodes())?;
            self.renumber()?;
        }
        let mut slots = Slots::default();
        slots.reserve(self.len());
        self.slots.entries().for_each(|(key, node)| slots.push(key, node));
        self.slots = slots;
        Ok(())
    }

    pub(super) fn has_graph(&self) -> bool {
        self.graph.entry.is_some() || self.by_digest.len() >= GRAPH_FROM
    }

    /// Takes the dead nodes out of the graph, wipes them and frees their numbers.
    pub(super) fn bury(&mut self, threads: usize) {
        let dead = std::mem::take(&mut self.dead);
        self.waiting.retain(|&node| self.slots.is_live(node));
        let linked =
            Vec::from_iter(dead.iter().copied().filter(|&node| self.graph.linked[node as usize]));
        if !linked.is_empty() {
            self.refinement = None;
            self.graph.unlink(self.isa, threads, &self.space, &linked);
        }
        for &node in &dead {
            self.space.codes.heads.row_mut(node).fill(0);
            self.space.codes.nibbles.row_mut(node).fill(0);
            self.digests[node as usize] = 0;
        }
        self.free.extend(dead);
    }

    /// Moves the live nodes into arrays of just their size. Slots stay, and the graph is dropped.
    fn renumber(&mut self) -> Result<()> {
        let live = self.live_nodes();
        let mut packed = Self::new(self.settings, self.isa)?;
        packed.reserve(live.len())?;
        packed.space.codes.frame =
            Frame::new(self.settings.metric, self.space.codes.frame.centre().to_vec());
        packed.space.codes.grow(live.len())?;
        packed.graph.grow(live.len())?;
        packed.digests.resize(live.len(), 0);
        let mut numbers = vec![NONE; self.digests.len()];
        for (new, &old) in (0..).zip(&live) {
            numbers[old as usize] = new;
            let (from, to) = (&self.space, &mut packed.space);
            to.codes.heads.row_mut(new).copy_from_slice(from.codes.heads.row(old));
            to.codes.nibbles.row_mut(new).copy_from_slice(from.codes.nibbles.row(old));
            if let Some(vector) = from.floats.get(old) {
                to.floats.fill(new, vector)?;
            }
            packed.register(new, self.digests[old as usize]);
            packed.waiting.push(new);
            packed.ledger.note_arrival();
        }
        let (keys, nodes) = self.slots.columns();
        for (&key, &node) in keys.iter().zip(nodes) {
            packed.slots.push(key, numbers.get(node as usize).copied().unwrap_or(NONE));
        }
        *self = packed;
        Ok(())
    }

    fn is_bulk(&self) -> bool {
        self.ledger.bulk || self.waiting.len() * 4 > self.by_digest.len()
    }

    fn link_batch(&mut self, threads: usize) {
        self.ledger.bulk = self.is_bulk();
        if !std::mem::replace(&mut self.ledger.shuffled, true) {
            fastrand::Rng::with_seed(self.digests.len() as u64).shuffle(&mut self.waiting);
        }
        // The nodes of a batch do not see each other, so it stays a small part of what has come.
        let size = (self.ledger.streak / 16).clamp(1, LARGEST_BATCH).min(self.waiting.len());
        let batch = self.waiting.split_off(self.waiting.len() - size);
        self.graph.link(
            self.isa,
            threads,
            &self.space,
            &batch,
            self.settings.expansion_add,
            self.ledger.bulk,
        );
        self.ledger.streak += size;
        if self.waiting.is_empty() {
            self.waiting = Vec::new();
            self.ledger.streak = 0;
            if std::mem::take(&mut self.ledger.bulk) {
                self.refinement = Some(Refinement::new(&self.graph));
            }
        }
    }

    /// Encodes every node again if the vectors' mean has moved away from the codes' centre.
    fn follow_drift(&mut self, threads: usize) -> Result<()> {
        let live = self.live_nodes();
        let sample = sample(&live, CENTRE_SAMPLE);
        if sample.len() >= 32 && self.space.codes.drift(&sample) > DRIFT_LIMIT {
            self.floats_of(&live)?;
            self.space.codes.frame =
                Frame::new(self.settings.metric, self.centre_of(self.floats_of(&sample)?));
            let floats = &self.space.floats;
            let vectors = live.iter().filter_map(|&node| Some((node, floats.get(node)?)));
            self.space.codes.encode(self.isa, threads, vectors);
            // The dead have no floats to be encoded from.
            self.bury(threads);
        }
        self.ledger.changes_since_centring = 0;
        Ok(())
    }

    /// The mean without outliers, rounded so coarsely that it tells nothing of any one vector.
    fn centre_of(&self, vectors: Vec<Vector>) -> Vec<f32> {
        let frame = &self.space.codes.frame;
        let scaled = |vector: Vector| {
            let scale = frame.scale(vector);
            Vec::from_iter(vector.values.iter().map(|&value| f64::from(value * scale)))
        };
        let square = |row: &[f64]| row.iter().map(|value| value * value).sum::<f64>();
        let mut rows =
            Vec::from_iter(vectors.into_iter().map(scaled).map(|row| (square(&row), row)));
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        let outlying = 100.0 * rows[rows.len() / 2].0;
        rows.retain(|(square, _)| *square <= outlying);

        let mut mean = vec![0.0; self.settings.ndim];
        for (_, row) in &rows {
            mean.iter_mut().zip(row).for_each(|(mean, value)| *mean += value / rows.len() as f64);
        }
        let gaps = rows
            .iter()
            .flat_map(|(_, row)| row.iter().zip(&mean).map(|(value, mean)| (value - mean).powi(2)));
        let variance = gaps.sum::<f64>() / (rows.len() * mean.len()) as f64;
        let grid = (variance.sqrt() / 8.0).max(1e-30).log2().floor().exp2();
        mean.iter().map(|value| ((value / grid).round() * grid) as f32).collect()
    }
}

/// Up to `count` of the nodes, the same for the same nodes.
pub(super) fn sample(nodes: &[Node], count: usize) -> Vec<Node> {
    fastrand::Rng::with_seed(nodes.len() as u64).choose_multiple(nodes.iter().copied(), count)
}
