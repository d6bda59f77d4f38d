//! An index as bytes, without its floats.
//!
//! A header and the centre are followed by pages. Page `p` holds slots, nodes and rows of links
//! from `p * PAGE` on, so a change or an append moves nothing else. A checksum ends the whole.

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut};
use xxhash_rust::xxh3::xxh3_64;

use super::{Index, Settings};
use crate::quantize::Frame;
use crate::slots::NONE;
use crate::{Error, Isa, Metric, Node, Result};

/// The version of the bytes that [`Index::dump`] writes.
pub const LAYOUT: u32 = 3;
/// A number, so that a machine of the other byte order refuses the snapshot.
const MAGIC: u32 = u32::from_le_bytes(*b"HWIX");
const PAGE: usize = 1024;
const CHECKSUM: usize = size_of::<u64>();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: u32,
    layout: u32,
    ndim: u32,
    metric: u32,
    connectivity: u32,
    expansion_add: u32,
    slots: u32,
    nodes: u32,
    entry: u32,
    expansion: u32,
    changes_since_centring: u32,
    changes_since_calibration: u32,
}

/// An array that is spread over the pages.
#[derive(Clone, Copy)]
struct Column {
    bytes: usize,
    bytes_a_page: usize,
}

/// Which column each stretch of the pages belongs to, and where in it, in the order written.
fn stretches(columns: &[Column]) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    let pages = columns.iter().map(|column| column.bytes.div_ceil(column.bytes_a_page)).max();
    (0..pages.unwrap_or(0)).flat_map(move |page| {
        columns.iter().enumerate().map(move |(which, column)| {
            let at = |page: usize| (page * column.bytes_a_page).min(column.bytes);
            (which, at(page)..at(page + 1))
        })
    })
}

impl Index {
    /// Wipes what is left of removed vectors, which [`Index::dump`] requires.
    pub fn purge(&mut self) {
        if !self.dead.is_empty() {
            self.bury(0);
        }
    }

    /// A snapshot, or `None` if the index is too small to have a graph.
    pub fn dump(&self) -> Option<Vec<u8>> {
        assert!(self.dead.is_empty(), "purge comes before dump");
        let header = Header {
            magic: MAGIC,
            layout: LAYOUT,
            ndim: self.settings.ndim as u32,
            metric: self.settings.metric as u32,
            connectivity: self.settings.connectivity as u32,
            expansion_add: self.settings.expansion_add as u32,
            slots: self.slot_count() as u32,
            nodes: self.digests.len() as u32,
            entry: self.graph.entry?,
            expansion: self.ledger.expansion as u32,
            changes_since_centring: self.ledger.changes_since_centring as u32,
            changes_since_calibration: self.ledger.changes_since_calibration as u32,
        };
        let ((keys, nodes), codes) = (self.slots.columns(), &self.space.codes);
        let mut arrays: Vec<&[u8]> = vec![
            cast_slice(keys),
            cast_slice(nodes),
            cast_slice(&self.graph.linked),
            cast_slice(&self.digests),
            codes.heads.all(),
            codes.nibbles.all(),
        ];
        arrays.extend(self.graph.layers.iter().map(|layer| cast_slice(layer.table.all())));
        let columns = self.columns(&header);

        let mut bytes = [bytes_of(&header), cast_slice(codes.frame.centre())].concat();
        bytes.reserve(columns.iter().map(|column| column.bytes).sum::<usize>() + CHECKSUM);
        for (which, range) in stretches(&columns) {
            bytes.extend_from_slice(&arrays[which][range]);
        }
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        Some(bytes)
    }

    /// The index that wrote `snapshot`, with no floats loaded.
    pub fn load(snapshot: &[u8], ndim: usize, metric: Metric, isa: Isa) -> Result<Self> {
        let (body, checksum) =
            snapshot.split_last_chunk::<CHECKSUM>().ok_or(Error::Damaged("it is cut short"))?;
        let (header, rest) =
            body.split_at_checked(size_of::<Header>()).ok_or(Error::Damaged("it is cut short"))?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        require(header.magic == MAGIC && header.layout == LAYOUT, "it has another layout")?;
        require(xxh3_64(body) == u64::from_le_bytes(*checksum), "its checksum is wrong")?;
        require(
            header.ndim as usize == ndim && header.metric == metric as u32,
            "it has another dimension or metric",
        )?;
        let settings = Settings {
            ndim,
            metric,
            connectivity: header.connectivity as usize,
            expansion_add: header.expansion_add as usize,
        };
        let mut index = Self::new(
            settings.resolved().map_err(|_| Error::Damaged("a setting is out of range"))?,
            isa,
        )?;

        let columns = index.columns(&header);
        let size = columns.iter().map(|column| column.bytes).sum::<usize>();
        require(rest.len() == 4 * ndim + size, "its length does not match its header")?;
        let (centre, mut pages) = rest.split_at(4 * ndim);
        let (slots, nodes) = (header.slots as usize, header.nodes as usize);
        let (mut keys, mut slot_nodes, mut linked) =
            (vec![0_u64; slots], vec![NONE; slots], vec![0_u8; nodes]);
        let codes = &mut index.space.codes;
        codes.frame = Frame::new(metric, bytemuck::pod_collect_to_vec(centre));
        codes.grow(nodes)?;
        index.graph.grow(nodes)?;
        index.digests = vec![0; nodes];
        let mut arrays: Vec<&mut [u8]> = vec![
            cast_slice_mut(&mut keys),
            cast_slice_mut(&mut slot_nodes),
            &mut linked,
            cast_slice_mut(&mut index.digests),
            codes.heads.all_mut(),
            codes.nibbles.all_mut(),
        ];
        arrays.extend(
            index.graph.layers.iter_mut().map(|layer| cast_slice_mut(layer.table.all_mut())),
        );
        for (which, range) in stretches(&columns) {
            let stretch;
            (stretch, pages) = pages.split_at(range.len());
            arrays[which][range].copy_from_slice(stretch);
        }
        index.graph.linked = linked.into_iter().map(|flag| flag != 0).collect();
        index.adopt(&header, &keys, &slot_nodes)?;
        Ok(index)
    }

    /// Asks for every float that is not loaded.
    pub fn require_floats(&self) -> Result<()> {
        self.floats_of(&self.live_nodes()).map(drop)
    }

    /// Checks what was read, and rebuilds what follows from it.
    fn adopt(&mut self, header: &Header, keys: &[u64], slot_nodes: &[Node]) -> Result<()> {
        self.slots.reserve(keys.len());
        for (&key, &node) in keys.iter().zip(slot_nodes) {
            require(
                node == NONE || (node < header.nodes && self.slots.find(key).is_none()),
                "a key is repeated or has no vector",
            )?;
            self.slots.push(key, node);
        }
        self.by_digest.reserve(self.digests.len(), |_| 0);
        for node in 0..header.nodes {
            let linked = self.graph.linked[node as usize];
            require(self.space.codes.factors(node).are_sound(), "a code's scale is out of range")?;
            if self.slots.is_live(node) {
                self.register(node, self.digests[node as usize]);
                self.waiting.extend((!linked).then_some(node));
            } else {
                require(!linked, "a linked node has no key")?;
                self.free.insert(node);
            }
        }
        require(
            self.space.codes.frame.centre().iter().all(|value| value.abs() <= 2e18),
            "its centre is out of range",
        )?;
        require(
            self.graph.linked.get(header.entry as usize) == Some(&true) && self.graph.is_sound(),
            "a link leads nowhere",
        )?;
        self.graph.entry = Some(header.entry);
        self.ledger.expansion = header.expansion as usize;
        self.ledger.changes_since_centring = header.changes_since_centring as usize;
        self.ledger.changes_since_calibration = header.changes_since_calibration as usize;
        Ok(())
    }

    fn columns(&self, header: &Header) -> Vec<Column> {
        let (slots, nodes, codes) =
            (header.slots as usize, header.nodes as usize, &self.space.codes);
        let column = |(rows, width): (usize, usize)| Column {
            bytes: rows * width,
            bytes_a_page: PAGE * width,
        };
        let plain = [
            (slots, 8),
            (slots, 4),
            (nodes, 1),
            (nodes, 8),
            (nodes, codes.heads.width()),
            (nodes, codes.nibbles.width()),
        ];
        let links = self.graph.layers.iter().map(|layer| Column {
            bytes: layer.rows_for(nodes) * 4 * layer.degree(),
            bytes_a_page: layer.rows_for(PAGE) * 4 * layer.degree(),
        });
        plain.into_iter().map(column).chain(links).collect()
    }
}

fn require(holds: bool, fault: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Damaged(fault)) }
}
