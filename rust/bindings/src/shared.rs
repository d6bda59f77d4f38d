//! An index shared between Python threads.
//!
//! The lock is waited for only without the GIL, and Python is called only without the lock. So the
//! two cannot deadlock, and a callback may use the index.

use std::sync::RwLock;

use hardwon_core::{Error, Index, Result};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::arrays::Rows;
use crate::errors::{DamagedError, guarded, raise};

const POISONED: &str = "an earlier call left the index half changed";
/// Floats are fetched at most this many bytes at a time.
const FETCH_BYTES: usize = 64 << 20;

pub struct Shared {
    index: RwLock<Index>,
    pub ndim: usize,
    /// Gives the floats of keys that came from a snapshot.
    pub source: Option<Py<PyAny>>,
}

impl Shared {
    pub fn new(index: Index, ndim: usize, source: Option<Py<PyAny>>) -> Self {
        Self { index: RwLock::new(index), ndim, source }
    }

    /// A read so short that giving up the GIL would cost more.
    pub fn peek<R: Send>(&self, py: Python<'_>, work: impl Fn(&Index) -> R + Sync) -> PyResult<R> {
        if let Ok(index) = self.index.try_read() {
            return Ok(work(&index));
        }
        self.read(py, |index| Ok(work(index)))
    }

    pub fn read<R: Send>(
        &self,
        py: Python<'_>,
        work: impl Fn(&Index) -> Result<R> + Sync,
    ) -> PyResult<R> {
        self.with_floats(py, || work(&self.index.read().expect(POISONED)))
    }

    pub fn write<R: Send>(
        &self,
        py: Python<'_>,
        work: impl Fn(&mut Index) -> Result<R> + Sync,
    ) -> PyResult<R> {
        self.with_floats(py, || work(&mut self.index.write().expect(POISONED)))
    }

    /// Finishes the index's pending work. Between steps, other threads and Ctrl-C get their turn,
    /// and `report` hears the backlog.
    pub fn settle(
        &self,
        py: Python<'_>,
        threads: usize,
        mut report: impl FnMut(usize) -> PyResult<()>,
    ) -> PyResult<()> {
        const TURN: std::time::Duration = std::time::Duration::from_millis(20);
        let take_turn = |index: &mut Index| {
            let start = std::time::Instant::now();
            while index.upkeep(threads)? {
                if start.elapsed() > TURN {
                    return Ok(Some(index.backlog()));
                }
            }
            Ok(None)
        };
        while let Some(backlog) = self.write(py, take_turn)? {
            py.check_signals()?;
            report(backlog)?;
            // The lock favours writers. Queueing as a reader lets the waiting readers in.
            self.read(py, |_| Ok(()))?;
        }
        Ok(())
    }

    /// Fetches the floats of `keys` from `source`.
    fn fetch(&self, source: &Bound<'_, PyAny>, keys: &[u64]) -> PyResult<()> {
        let py = source.py();
        for keys in keys.chunks(FETCH_BYTES / (4 * self.ndim)) {
            let vectors =
                Rows::new(&source.call1((PyArray1::from_slice(py, keys),))?, Some(self.ndim))?;
            self.supply(py, keys, vectors.values())?;
        }
        Ok(())
    }

    pub fn supply(&self, py: Python<'_>, keys: &[u64], vectors: &[f32]) -> PyResult<()> {
        match self.write(py, |index| index.supply(keys, vectors))? {
            Some(key) => Err(DamagedError::new_err(format!(
                "the stored vector of key {key} is not the one in the index snapshot"
            ))),
            None => Ok(()),
        }
    }

    fn with_floats<R: Send>(
        &self,
        py: Python<'_>,
        attempt: impl Fn() -> Result<R> + Sync,
    ) -> PyResult<R> {
        loop {
            match (guarded(py, &attempt)?, &self.source) {
                (Err(Error::NeedsFloats(keys)), Some(source)) => {
                    self.fetch(source.bind(py), &keys)?
                }
                (outcome, _) => return outcome.map_err(raise),
            }
            py.check_signals()?;
        }
    }
}
