//! Rows of one width in page-aligned memory, on huge pages where the system has them.

use std::marker::PhantomData;

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::kernels::prefetch;
use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
pub const CACHE_LINE: usize = 64;

pub struct Table<T> {
    memory: MmapMut,
    width: usize,
    rows: usize,
    item: PhantomData<T>,
}

impl<T: Pod> Table<T> {
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self { memory: MmapMut::map_anon(0)?, width, rows: 0, item: PhantomData })
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.rows * self.width * size_of::<T>()
    }

    /// Makes room for `rows` in all. Room that is never written takes no memory.
    pub fn reserve(&mut self, rows: usize) -> Result<()> {
        let needed = rows * self.width * size_of::<T>();
        if needed <= self.memory.len() {
            return Ok(());
        }
        let mut size = needed + needed / 2;
        if size >= HUGE_PAGE {
            size = size.next_multiple_of(HUGE_PAGE);
        }
        let mut memory = MmapMut::map_anon(size)?;
        // Only a hint, which a kernel without huge pages refuses.
        #[cfg(target_os = "linux")]
        memory.advise(memmap2::Advice::HugePage).ok();
        memory[..self.bytes()].copy_from_slice(&self.memory[..self.bytes()]);
        self.memory = memory;
        Ok(())
    }

    /// Appends zeroed rows until there are at least `rows`.
    pub fn grow(&mut self, rows: usize) -> Result<()> {
        self.reserve(rows)?;
        self.rows = self.rows.max(rows);
        Ok(())
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &[T] {
        assert!((row as usize) < self.rows);
        // SAFETY: the mapping is page-aligned and holds `rows` rows, and any bytes are a valid `T`.
        unsafe { std::slice::from_raw_parts(self.address(row), self.width) }
    }

    pub fn row_mut(&mut self, row: u32) -> &mut [T] {
        let width = self.width;
        &mut self.all_mut()[row as usize * width..][..width]
    }

    pub fn all(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory[..self.bytes()])
    }

    pub fn all_mut(&mut self) -> &mut [T] {
        let bytes = self.bytes();
        bytemuck::cast_slice_mut(&mut self.memory[..bytes])
    }

    #[inline(always)]
    pub fn prefetch(&self, row: u32) {
        let start = self.address(row).cast::<u8>();
        let mut offset = 0;
        loop {
            prefetch(start.wrapping_add(offset));
            offset += CACHE_LINE;
            if offset >= self.width * size_of::<T>() {
                break;
            }
        }
    }

    #[inline(always)]
    fn address(&self, row: u32) -> *const T {
        self.memory.as_ptr().cast::<T>().wrapping_add(row as usize * self.width)
    }
}

/// A matrix for results, whose size the caller chose and so may be absurd.
pub fn zeros<T: Pod>(rows: usize, columns: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(rows.saturating_mul(columns))
        .map_err(|()| Error::Limit(format!("{rows} by {columns} results do not fit in memory")))
}
