//! `hardwon._native`: converts arguments, releases the GIL, calls the core and maps its errors.

mod arrays;
mod errors;
mod fork;
mod gil;
mod index;
mod qtable;
mod shared;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use hardwon_core::Isa;
    use numpy::{PyArray1, PyArray2, PyArrayMethods};
    use pyo3::prelude::*;

    use crate::arrays::Rows;
    use crate::errors::{guarded, raise};
    #[pymodule_export]
    use crate::index::Index;
    #[pymodule_export]
    use crate::qtable::qtable;

    #[pymodule_export]
    const LAYOUT: u32 = hardwon_core::LAYOUT;

    /// The instruction set that new indexes use.
    #[pyfunction]
    fn kernel() -> PyResult<&'static str> {
        Isa::chosen().map(Isa::name).map_err(raise)
    }

    /// The instruction sets that this processor runs, fastest first.
    #[pyfunction]
    fn kernels() -> Vec<&'static str> {
        Isa::available().into_iter().map(Isa::name).collect()
    }

    /// The distance from every row of `left` to every row of `right`.
    #[pyfunction]
    fn pairwise<'py>(
        left: &Bound<'py, PyAny>,
        right: &Bound<'py, PyAny>,
        metric: &str,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let py = left.py();
        let left = Rows::new(left, None)?;
        let right = Rows::new(right, Some(left.ndim))?;
        let (ndim, shape) = (left.ndim, [left.count, right.count]);
        let (left, right) = (left.values(), right.values());
        let distances = guarded(py, || {
            hardwon_core::pairwise(Isa::chosen()?, metric.parse()?, ndim, left, right)
        })?;
        PyArray1::from_vec(py, distances.map_err(raise)?).reshape(shape)
    }
}
