//! The core's errors, and its panics, as the exceptions of `hardwon.errors`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hardwon_core::Error;
use pyo3::{PyErr, PyResult, Python, import_exception};

use crate::fork::Running;
use crate::gil;

import_exception!(hardwon.errors, DamagedError);
import_exception!(hardwon.errors, EngineError);
import_exception!(hardwon.errors, InputError);
import_exception!(hardwon.errors, InputTypeError);
import_exception!(hardwon.errors, LimitError);
import_exception!(hardwon.errors, NotFoundError);
import_exception!(hardwon.errors, VectorError);

pub fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Input(_) => InputError::new_err(message),
        Error::Limit(_) | Error::Memory(_) => LimitError::new_err(message),
        Error::NotFound(_) => NotFoundError::new_err(message),
        Error::Damaged(_) => DamagedError::new_err(message),
        Error::Kernel(_) | Error::NeedsFloats(_) => EngineError::new_err(message),
    }
}

/// Runs `work` without the GIL. A panic becomes an `EngineError`.
pub fn guarded<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> PyResult<R> {
    let running = Running::start();
    let run = || {
        let _running = running;
        catch_unwind(AssertUnwindSafe(work))
    };
    gil::released(py, run).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        EngineError::new_err(format!("a bug in the native engine stopped this call: {cause}"))
    })
}
