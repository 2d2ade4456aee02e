//! Compares directories and writes batches of small files. files.pyi describes the interface.
//!
//! Nothing here words an error. What does not go smoothly is handed back to the general Python path,
//! which meets the same trouble and knows what it means.

use std::any::Any;
use std::os::fd::{BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustix::io::{Errno, Result};

mod compare;
mod data;
mod fill;
mod listing;
mod put;
mod subtree;
mod threads;
mod tree;

const SECOND: i64 = 1_000_000_000;
/// How deep one call goes into a subtree. Each level holds descriptors.
const MOST_LEVELS: usize = 16;
/// The error for what only the general path can deal with.
const UNUSUAL: Errno = Errno::NOTSUP;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("UNTOUCHED", put::State::Untouched as u8)?;
    module.add("UNFINISHED", put::State::Unfinished as u8)?;
    module.add("PUBLISHED", put::State::Published as u8)?;
    module.add_function(wrap_pyfunction!(compare::compare, module)?)?;
    module.add_function(wrap_pyfunction!(fill::fill, module)?)?;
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

fn panic_message(payload: Box<dyn Any + Send>) -> String {
    match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(other) => other.downcast_ref::<&str>().unwrap_or(&"no cause was given").to_string(),
    }
}

/// A time as Python's `st_mtime_ns` has it. Fails after the year 2262.
fn nanoseconds(seconds: impl Into<i128>, rest: impl Into<i128>) -> Result<i64> {
    (seconds.into() * i128::from(SECOND) + rest.into()).try_into().or(Err(Errno::OVERFLOW))
}

/// Asks Python whether the run was told to stop. That takes the GIL, so it asks only now and then.
struct Stop<'a> {
    stopped: &'a Py<PyAny>,
    asked: Instant,
}

impl<'a> Stop<'a> {
    const INTERVAL: Duration = Duration::from_millis(50);

    fn new(stopped: &'a Py<PyAny>) -> Self {
        Self { stopped, asked: Instant::now() }
    }

    fn check(&mut self) -> Result<()> {
        if self.asked.elapsed() >= Self::INTERVAL { self.ask() } else { Ok(()) }
    }

    fn ask(&mut self) -> Result<()> {
        if Python::attach(|py| self.stopped.bind(py).call0()?.is_truthy()).unwrap_or(true) {
            return Err(Errno::CANCELED);
        }
        self.asked = Instant::now();
        Ok(())
    }
}
