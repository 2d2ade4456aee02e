//! The ways in which a request can fail, and the Python exceptions that they become.

use std::io;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(http, WireError, PyException, "Its arguments are a kind and a detail.");

pub enum Failure {
    /// No connection was made, so nothing was sent.
    Unreachable(String),
    /// rustls and the server came to no terms, over the certificate or anything else. Nothing was sent.
    Untrusted(String),
    /// HTTP cannot carry the request.
    Malformed(String),
    Dropped,
    Stalled,
    TooLong,
    /// The local file failed, not the network.
    File(io::Error),
}

impl Failure {
    pub fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}

impl From<hyper::Error> for Failure {
    fn from(_: hyper::Error) -> Self {
        Self::Dropped
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let (kind, detail) = match failure {
            Failure::Unreachable(detail) => ("unreachable", detail),
            Failure::Untrusted(detail) => ("untrusted", detail),
            Failure::Malformed(detail) => ("malformed", detail),
            Failure::Dropped => ("dropped", String::new()),
            Failure::Stalled => ("stalled", String::new()),
            Failure::TooLong => ("too long", String::new()),
            Failure::File(error) => return os_error(error),
        };
        WireError::new_err((kind, detail))
    }
}

/// An OSError with its errno, which PyO3's own conversion leaves out.
pub fn os_error(error: io::Error) -> PyErr {
    match error.raw_os_error() {
        Some(number) => pyo3::exceptions::PyOSError::new_err((number, describe(&error))),
        None => error.into(),
    }
}

/// The system's words for an error, without the number that Rust appends.
pub fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}
