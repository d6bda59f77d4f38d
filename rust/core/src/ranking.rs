//! The final ranking of keys, on floats.

use crate::Node;
use crate::floats::WARMED_TOGETHER;
use crate::hnsw::Scored;
use crate::kernels::{Kernel, compiled};
use crate::metric::Vector;
use crate::slots::{Allowed, Slots};
use crate::space::Space;

/// A result, or the nodes whose floats must be loaded first.
pub type Loaded<T> = Result<T, Vec<Node>>;

/// Floats that take more bytes than this are read into the cache a few vectors at a time.
const CACHED_BYTES: usize = 1 << 21;
/// Once there are `k` hits, each new one may end the ranking, so only so many are read ahead.
const RUNNERS_UP: usize = 4;

/// The `k` nearest of some items, which come nearly in order.
pub struct Nearest<T> {
    pub items: Vec<(f32, T)>,
    k: usize,
}

impl<T: PartialOrd + Copy> Nearest<T> {
    pub fn new(k: usize) -> Self {
        Self { items: Vec::with_capacity(k + 1), k }
    }

    /// The distance of the `k`th, or infinity while there are fewer.
    #[inline(always)]
    pub fn limit(&self) -> f32 {
        self.items.get(self.k - 1).map_or(f32::INFINITY, |last| last.0)
    }

    /// Whether the item is among the nearest so far.
    #[inline(always)]
    pub fn offer(&mut self, distance: f32, item: T) -> bool {
        let entry = (distance, item);
        let mut place = self.items.len();
        if self.items.last().is_some_and(|last| entry < *last) {
            place = self.items.partition_point(|other| *other < entry);
        }
        self.items.insert(place, entry);
        self.items.truncate(self.k);
        place < self.k
    }
}

pub struct Ranking<'a> {
    pub space: &'a Space,
    pub slots: &'a Slots,
    pub allowed: Option<&'a Allowed>,
    pub origin: Vector<'a>,
    pub hits: Nearest<u64>,
}

impl Ranking<'_> {
    /// Ranks the nodes of a shortlist, lowest floor first, until no other can be a hit. Returns
    /// the floor above which that is so.
    pub fn rescore(&mut self, kernel: impl Kernel, shortlist: &mut [Scored]) -> Loaded<f32> {
        let (floats, metric) = (&self.space.floats, self.space.metric());
        let scattered = floats.table.bytes() > CACHED_BYTES;
        let (mut unloaded, mut warmed) = (Vec::new(), 0);
        shortlist.sort_unstable();
        if scattered {
            self.prefetch(&shortlist[..shortlist.len().min(self.hits.k + RUNNERS_UP)]);
        }
        compiled!(
            kernel,
            for (place, entry) in shortlist.iter().enumerate() {
                let limit = self.hits.limit() * metric.estimate_unit();
                if entry.distance() > limit {
                    break;
                }
                if scattered && place == warmed {
                    warmed += self.warm(&shortlist[place..], limit);
                }
                let Some(vector) = floats.get(entry.node()) else {
                    unloaded.push(entry.node());
                    continue;
                };
                let distance = metric.distance(kernel, self.origin, vector);
                if distance <= self.hits.limit() {
                    self.slots.take_keys(
                        entry.node(),
                        self.allowed,
                        #[inline(always)]
                        |key| self.hits.offer(distance, key),
                    );
                }
            }
        );
        if unloaded.is_empty() {
            Ok(self.hits.limit() * metric.estimate_unit())
        } else {
            Err(unloaded)
        }
    }

    /// Reads the floats of the next entries that are likely to be ranked, and says of how many.
    #[inline(always)]
    fn warm(&self, rest: &[Scored], limit: f32) -> usize {
        let lacking = self.hits.k - self.hits.items.len();
        let most = if lacking == 0 { RUNNERS_UP } else { lacking.min(WARMED_TOGETHER) };
        let next = rest.iter().take(most).take_while(|entry| entry.distance() <= limit);
        self.space.floats.warm(next.clone().map(|entry| entry.node()));
        next.count()
    }

    /// Each hit takes two chains of dependent reads. This starts them all, a step at a time.
    fn prefetch(&self, likely: &[Scored]) {
        let (floats, nodes) = (&self.space.floats, likely.iter().map(|entry| entry.node()));
        for node in nodes.clone() {
            floats.prefetch_place(node);
            self.slots.prefetch_owner(node);
        }
        for node in nodes {
            floats.prefetch_start(node);
            self.slots.prefetch_key(node);
        }
    }
}
