//! The walker, and the writing of small downloaded files. files.pyi describes the interface.
//!
//! Nothing here words an error. Whatever does not go smoothly is handed back to the general Python path,
//! which meets the same trouble and knows what it means.

use std::os::fd::{BorrowedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rustix::io::Errno;

mod data;
mod directory;
mod file;
mod found;
mod listing;
mod pack;
mod put;
mod rules;
mod status;
mod threads;
mod walk;
mod write;

const SECOND: i64 = 1_000_000_000;
/// The error for what only the general path can deal with.
const UNUSUAL: Errno = Errno::NOTSUP;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(walk::walk, module)?)?;
    module.add_function(wrap_pyfunction!(put::put, module)?)
}

/// A directory that Python has open.
fn borrow<'call>(descriptor: RawFd) -> PyResult<BorrowedFd<'call>> {
    if descriptor < 0 {
        return Err(PyValueError::new_err("the directory is not open"));
    }
    // SAFETY: a folder is used by one thread, and that thread is inside this call until the borrow ends.
    Ok(unsafe { BorrowedFd::borrow_raw(descriptor) })
}

/// Runs without the GIL. A panic becomes a RuntimeError, which fails only the entries of this call.
fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(work))).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        PyRuntimeError::new_err(text.unwrap_or("no cause was given").to_string())
    })
}
