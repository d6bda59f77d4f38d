//! The class that fulfils `hardwon.engine.contract.VectorIndex`.

use hardwon_core::{self as core, Error, Found, Isa, Metric, Search, Settings};
use numpy::{PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use pyo3::{PyTraverseError, PyVisit};

use crate::arrays::{Array, Count, Rows};
use crate::errors::{InputError, guarded, raise};
use crate::shared::Shared;

/// Long calls come up for Ctrl-C after about this many floats of input.
const FLOATS_A_TURN: usize = 1 << 22;

type Object<'py> = Bound<'py, PyAny>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;
type Matrix<'py, T> = Bound<'py, PyArray2<T>>;

#[pyclass(frozen, weakref, module = "hardwon._native")]
pub struct Index {
    shared: Shared,
    metric: Metric,
    isa: Isa,
}

#[pymethods]
impl Index {
    #[new]
    #[pyo3(signature = (ndim, metric, connectivity=Count(0), expansion_add=Count(0)))]
    fn new(ndim: Count, metric: &str, connectivity: Count, expansion_add: Count) -> PyResult<Self> {
        let (metric, isa) = (metric.parse().map_err(raise)?, Isa::chosen().map_err(raise)?);
        let settings = Settings {
            ndim: ndim.0,
            metric,
            connectivity: connectivity.0,
            expansion_add: expansion_add.0,
        };
        let index = core::Index::new(settings, isa).map_err(raise)?;
        Ok(Self { shared: Shared::new(index, ndim.0, None), metric, isa })
    }

    /// The index that wrote `snapshot`, which asks `source` for floats as it needs them.
    #[staticmethod]
    fn load(
        py: Python<'_>,
        snapshot: &Object<'_>,
        ndim: Count,
        metric: &str,
        source: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let (metric, isa) = (metric.parse().map_err(raise)?, Isa::chosen().map_err(raise)?);
        // A view, since extracting a bytearray would copy it.
        let snapshot =
            Array::<u8>::new(&py.import("numpy")?.call_method1("frombuffer", (snapshot, "u1"))?)?;
        let bytes = snapshot.items();
        let index =
            guarded(py, || core::Index::load(bytes, ndim.0, metric, isa))?.map_err(raise)?;
        Ok(Self { shared: Shared::new(index, ndim.0, source), metric, isa })
    }

    /// The index that wrote `snapshot`, given all its keys and their vectors.
    #[staticmethod]
    fn restore(
        py: Python<'_>,
        snapshot: &Object<'_>,
        metric: &str,
        keys: &Object<'_>,
        vectors: &Object<'_>,
    ) -> PyResult<Self> {
        let (keys, vectors) = (Array::<u64>::new(keys)?, Rows::new(vectors, None)?);
        let restored = Self::load(py, snapshot, Count(vectors.ndim), metric, None)?;
        let keys = keys.items();
        restored.shared.supply(py, keys, vectors.values())?;
        restored.shared.read(py, |index| {
            let same =
                keys.len() == index.len() && keys.iter().all(|&key| index.slot(key).is_some());
            if same && index.require_floats().is_ok() {
                Ok(())
            } else {
                Err(Error::Damaged("it holds other keys"))
            }
        })?;
        Ok(restored)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.shared.source)
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.shared.peek(py, core::Index::len)
    }

    #[getter]
    fn slot_count(&self, py: Python<'_>) -> PyResult<usize> {
        self.shared.peek(py, core::Index::slot_count)
    }

    #[getter]
    fn memory_usage(&self, py: Python<'_>) -> PyResult<usize> {
        self.shared.peek(py, core::Index::memory_usage)
    }

    #[pyo3(signature = (keys, vectors, threads=Count(0), progress=None))]
    fn add(
        &self,
        py: Python<'_>,
        keys: &Object<'_>,
        vectors: &Object<'_>,
        threads: Count,
        progress: Option<&Object<'_>>,
    ) -> PyResult<()> {
        let ndim = self.shared.ndim;
        let (keys, vectors) = (Array::<u64>::new(keys)?, Rows::new(vectors, Some(ndim))?);
        let total = keys.items().len();
        if total != vectors.count {
            return Err(InputError::new_err(format!(
                "there are {total} keys but {} vectors",
                vectors.count
            )));
        }
        let rows = FLOATS_A_TURN / ndim.max(64);
        if total > rows {
            self.shared.write(py, |index| index.reserve(total))?;
        }
        let mut most = 0;
        for (keys, vectors) in keys.items().chunks(rows).zip(vectors.values().chunks(rows * ndim)) {
            py.check_signals()?;
            most = self
                .shared
                .write(py, |index| index.add(keys, vectors, threads.0).map(|()| index.backlog()))?;
        }
        let report = |done: usize| {
            progress.map_or(Ok(()), |progress| progress.call1((done, total)).map(drop))
        };
        let mut done = 0;
        self.shared.settle(py, threads.0, |backlog| {
            done = done.max(total * most.saturating_sub(backlog) / (most + 1));
            report(done)
        })?;
        report(total)
    }

    fn remove(&self, py: Python<'_>, keys: &Object<'_>) -> PyResult<usize> {
        let keys = Array::<u64>::new(keys)?;
        let keys = keys.items();
        let removed = self.shared.write(py, |index| Ok(index.remove(keys)))?;
        self.shared.settle(py, 0, |_| Ok(()))?;
        Ok(removed)
    }

    fn keys<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, u64>> {
        Ok(PyArray1::from_vec(py, self.shared.read(py, |index| Ok(index.keys()))?))
    }

    fn slots<'py>(&self, py: Python<'py>, keys: &Object<'py>) -> PyResult<Vector<'py, i64>> {
        let keys = Array::<u64>::new(keys)?;
        let keys = keys.items();
        let slots = |index: &core::Index| {
            keys.iter().map(|&key| index.slot(key).map_or(-1, i64::from)).collect()
        };
        Ok(PyArray1::from_vec(py, self.shared.peek(py, slots)?))
    }

    fn get<'py>(&self, py: Python<'py>, keys: &Object<'py>) -> PyResult<Matrix<'py, f32>> {
        let keys = Array::<u64>::new(keys)?;
        let keys = keys.items();
        PyArray1::from_vec(py, self.shared.read(py, |index| index.get(keys))?)
            .reshape([keys.len(), self.shared.ndim])
    }

    fn distances<'py>(
        &self,
        py: Python<'py>,
        query: &Object<'py>,
        keys: &Object<'py>,
    ) -> PyResult<Vector<'py, f32>> {
        let (query, keys) = (Rows::new(query, Some(self.shared.ndim))?, Array::<u64>::new(keys)?);
        let (query, keys) = (query.values(), keys.items());
        Ok(PyArray1::from_vec(py, self.shared.read(py, |index| index.distances(query, keys))?))
    }

    #[pyo3(signature = (queries, k, expansion=Count(0), threads=Count(0), exact=false, allow=None))]
    fn search<'py>(
        &self,
        queries: &Object<'py>,
        k: Count,
        expansion: Count,
        threads: Count,
        exact: bool,
        allow: Option<&Object<'py>>,
    ) -> PyResult<(Matrix<'py, u64>, Matrix<'py, f32>)> {
        let (py, ndim) = (queries.py(), self.shared.ndim);
        let (queries, allow) =
            (Rows::new(queries, Some(ndim))?, allow.map(Array::new).transpose()?);
        let search = Search {
            k: k.0,
            expansion: expansion.0,
            threads: threads.0,
            exact,
            allow: allow.as_ref().map(Array::bytes),
        };
        let answer = |queries: &[f32]| self.shared.read(py, |index| index.search(queries, search));
        let mut turns = queries.values().chunks(ndim * if exact { 256 } else { 4096 });
        let mut found: Found = answer(turns.next().unwrap_or_default())?;
        for turn in turns {
            py.check_signals()?;
            let more = answer(turn)?;
            if more.width != found.width {
                // Another thread changed how many keys there are to find.
                found = answer(queries.values())?;
                break;
            }
            found.keys.extend(more.keys);
            found.distances.extend(more.distances);
        }
        let shape = [queries.count, found.width];
        Ok((
            PyArray1::from_vec(py, found.keys).reshape(shape)?,
            PyArray1::from_vec(py, found.distances).reshape(shape)?,
        ))
    }

    #[pyo3(signature = (query, k, expansion=Count(0), exact=false, allow=None))]
    fn search_one<'py>(
        &self,
        query: &Object<'py>,
        k: Count,
        expansion: Count,
        exact: bool,
        allow: Option<&Object<'py>>,
    ) -> PyResult<(Vector<'py, u64>, Vector<'py, f32>)> {
        let py = query.py();
        let (query, allow) = (self.checked(query)?, allow.map(Array::new).transpose()?);
        let search = Search {
            k: k.0,
            expansion: expansion.0,
            threads: 1,
            exact,
            allow: allow.as_ref().map(Array::bytes),
        };
        let query = query.items();
        let found = self.shared.read(py, |index| index.search(query, search))?;
        Ok((PyArray1::from_slice(py, &found.keys), PyArray1::from_slice(py, &found.distances)))
    }

    #[pyo3(signature = (threads=Count(0)))]
    fn optimize(&self, py: Python<'_>, threads: Count) -> PyResult<()> {
        self.shared.write(py, core::Index::optimize)?;
        self.shared.settle(py, threads.0, |_| Ok(()))
    }

    fn dump<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let snapshot = self.shared.write(py, |index| {
            index.purge();
            Ok(index.dump())
        })?;
        Ok(snapshot.map(|bytes| PyBytes::new(py, &bytes)))
    }
}

impl Index {
    /// The query itself if it is plainly valid. Python converts or refuses any other.
    fn checked<'py>(&self, query: &Object<'py>) -> PyResult<Array<'py, f32>> {
        let is_valid = |array: &Array<f32>| {
            array.shape() == [self.shared.ndim]
                && self.metric.surely_accepts(self.isa, array.items())
        };
        if let Some(array) = Array::exactly(query).filter(is_valid) {
            return Ok(array);
        }
        let checks = query.py().import("hardwon.engine.checks")?;
        Array::new(
            &checks.call_method1("check_query", (query, self.shared.ndim, self.metric.name()))?,
        )
    }
}
