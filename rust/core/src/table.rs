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
    pub fn view(&self) -> View<'_, T> {
        View {
            start: self.memory.as_ptr().cast(),
            width: self.width,
            rows: self.rows,
            table: PhantomData,
        }
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &[T] {
        self.view().row(row)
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
        self.view().prefetch(row);
    }
}

/// A table's shape by value, which a loop can keep in registers.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    start: *const T,
    width: usize,
    rows: usize,
    table: PhantomData<&'a T>,
}

impl<'a, T: Copy> View<'a, T> {
    #[inline(always)]
    pub fn row(self, row: u32) -> &'a [T] {
        let [row] = self.rows([row]);
        row
    }

    #[inline(always)]
    pub fn rows<const N: usize>(self, rows: [u32; N]) -> [&'a [T]; N] {
        let mut slices: [&[T]; N] = [&[]; N];
        for place in 0..N {
            assert!((rows[place] as usize) < self.rows);
            // SAFETY: the mapping is page-aligned and holds `self.rows` rows of plain data.
            slices[place] =
                unsafe { std::slice::from_raw_parts(self.address(rows[place]), self.width) };
        }
        slices
    }

    #[inline(always)]
    pub fn prefetch(self, row: u32) {
        let (start, bytes) = (self.address(row).cast::<u8>(), self.width * size_of::<T>());
        let mut offset = 0;
        loop {
            prefetch(start.wrapping_add(offset));
            offset += CACHE_LINE;
            if offset >= bytes {
                break;
            }
        }
    }

    /// Processors drop some of a long burst of prefetches. So this pays just before the rows are
    /// read, even if they were asked for earlier: the dropped ones then come together.
    #[inline(always)]
    pub fn prefetch_all(self, rows: &[u32]) {
        rows.iter().for_each(|&row| self.prefetch(row));
    }

    #[inline(always)]
    fn address(self, row: u32) -> *const T {
        self.start.wrapping_add(row as usize * self.width)
    }
}

/// A matrix for results, whose size the caller chose and so may be absurd.
pub fn zeros<T: Pod>(rows: usize, columns: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(rows.saturating_mul(columns))
        .map_err(|()| Error::Limit(format!("{rows} by {columns} results do not fit in memory")))
}
