//! NumPy arrays as slices, and Python integers as counts.

use numpy::{Element, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::{InputError, InputTypeError, VectorError};

/// An array of `T` whose items lie in order in memory.
pub struct Array<'py, T>(Bound<'py, PyArrayDyn<T>>);

impl<'py, T: Element> Array<'py, T> {
    /// The object itself, if it is such an array.
    pub fn exactly(object: &Bound<'py, PyAny>) -> Option<Self> {
        let array = object.cast::<PyArrayDyn<T>>().ok()?;
        (array.is_c_contiguous() && array.data().is_aligned()).then(|| Self(array.clone()))
    }

    /// The object itself, or else a converted copy.
    pub fn new(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Some(array) = Self::exactly(object) {
            return Ok(array);
        }
        let (py, dtype) = (object.py(), T::get_dtype(object.py()));
        let converted = py.import("numpy")?.call_method1("require", (object, &dtype, "CAE"));
        converted
            .ok()
            .and_then(|array| Self::exactly(&array))
            .ok_or_else(|| InputTypeError::new_err(format!("expected an array of {dtype}")))
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    pub fn items(&self) -> &[T] {
        self.view()
    }

    fn view<U>(&self) -> &[U] {
        const { assert!(size_of::<U>() == size_of::<T>() && align_of::<U>() <= align_of::<T>()) };
        // SAFETY: the array is contiguous and aligned, and this reference keeps it alive. As with
        // NumPy's own functions, the caller must not write to it from another thread meanwhile.
        unsafe { std::slice::from_raw_parts(self.0.data().cast(), self.0.len()) }
    }
}

impl Array<'_, bool> {
    /// NumPy lets a bool hold any byte, which Rust does not.
    pub fn bytes(&self) -> &[u8] {
        self.view()
    }
}

/// A matrix of vectors.
pub struct Rows<'py> {
    array: Array<'py, f32>,
    pub count: usize,
    pub ndim: usize,
}

impl<'py> Rows<'py> {
    pub fn new(object: &Bound<'py, PyAny>, expected: Option<usize>) -> PyResult<Self> {
        let array = Array::new(object)?;
        let (count, ndim) = match *array.shape() {
            [ndim] => (1, ndim),
            [count, ndim] => (count, ndim),
            ref shape => {
                return Err(VectorError::new_err(format!(
                    "expected a matrix, not shape {shape:?}"
                )));
            }
        };
        match expected {
            Some(expected) if expected != ndim => Err(VectorError::new_err(format!(
                "expected vectors of dimension {expected}, not {ndim}"
            ))),
            _ => Ok(Self { array, count, ndim }),
        }
    }

    pub fn values(&self) -> &[f32] {
        self.array.items()
    }
}

/// An integer argument that is not negative. One too large for the machine counts as the largest.
#[derive(Clone, Copy)]
pub struct Count(pub usize);

impl<'py> FromPyObject<'_, 'py> for Count {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        object.extract().map(Self).or_else(|_| match object.call_method0("__index__") {
            Ok(number) if number.gt(0)? => Ok(Self(usize::MAX)),
            Ok(number) => {
                Err(InputError::new_err(format!("a count cannot be negative, as {number} is")))
            }
            Err(_) => {
                Err(InputTypeError::new_err(format!("expected an integer, not {}", object.repr()?)))
            }
        })
    }
}
