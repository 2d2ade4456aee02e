//! Memory and descriptors that Python lends. All of this module's unsafe code is here.
//!
//! The contract is that of `os.readv`: no other thread uses a buffer, or closes a descriptor, during the call.

use std::os::fd::{BorrowedFd, RawFd};
use std::slice;

use bytes::Bytes;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::prelude::*;

/// Below this size, a copy or a CRC costs less than giving up the GIL and taking it back.
pub const SMALL: usize = 64 << 10;

/// The bytes of a `bytes`, `bytearray` or `memoryview`.
pub struct Buffer(PyBuffer<u8>);

impl<'py> FromPyObject<'_, 'py> for Buffer {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(&object)?;
        if !buffer.is_c_contiguous() {
            return Err(PyBufferError::new_err("the buffer is not contiguous"));
        }
        Ok(Self(buffer))
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the memory is contiguous, and Python keeps it in place while `self` holds its export.
            length => unsafe { slice::from_raw_parts(self.0.buf_ptr().cast(), length) },
        }
    }
}

impl Buffer {
    pub fn writable(&mut self) -> PyResult<&mut [u8]> {
        match self.0.len_bytes() {
            0 => Ok(&mut []),
            _ if self.0.readonly() => Err(PyBufferError::new_err("the buffer is read-only")),
            // SAFETY: as in `as_ref`, and the memory is writable.
            length => Ok(unsafe { slice::from_raw_parts_mut(self.0.buf_ptr().cast(), length) }),
        }
    }

    pub fn into_bytes(self) -> Bytes {
        if self.0.len_bytes() < SMALL {
            Bytes::copy_from_slice(self.as_ref())
        } else {
            Bytes::from_owner(self)
        }
    }
}

pub fn descriptor(number: &RawFd) -> PyResult<BorrowedFd<'_>> {
    if *number < 0 {
        return Err(PyValueError::new_err("a descriptor cannot be negative"));
    }
    // SAFETY: the caller keeps it open until the call returns.
    Ok(unsafe { BorrowedFd::borrow_raw(*number) })
}
