//! The CRCs that S3 keeps, under the names that its headers give them.

use std::os::fd::RawFd;

use crc_fast::{CrcAlgorithm, Digest};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustix::io::{pread, retry_on_intr};

use super::buffer::{self, Buffer, SMALL};
use super::failure::os_error;

/// Small enough to be still in the CPU's cache when it is summed.
const READ_STEP: usize = 256 << 10;

fn named(name: &str) -> PyResult<CrcAlgorithm> {
    match name {
        "crc32" => Ok(CrcAlgorithm::Crc32IsoHdlc),
        "crc32c" => Ok(CrcAlgorithm::Crc32Iscsi),
        "crc64nvme" => Ok(CrcAlgorithm::Crc64Nvme),
        _ => Err(PyValueError::new_err(format!("unknown CRC {name}"))),
    }
}

/// A running CRC. With no name it sums nothing, and its value is 0.
pub struct Sum(Option<Digest>);

impl Sum {
    pub fn new(name: &str) -> PyResult<Self> {
        Ok(Self(if name.is_empty() { None } else { Some(Digest::new(named(name)?)) }))
    }

    pub fn add(&mut self, data: &[u8]) {
        if let Some(digest) = &mut self.0 {
            digest.update(data);
        }
    }

    pub fn value(&self) -> u64 {
        self.0.as_ref().map_or(0, Digest::finalize)
    }
}

#[pyfunction]
pub fn crc(py: Python<'_>, algorithm: &str, data: Buffer, previous: u64) -> PyResult<u64> {
    let (algorithm, data) = (named(algorithm)?, data.as_ref());
    let compute = || {
        // All three CRCs end by inverting their state, so inverting a value takes the state up again.
        let ones = if algorithm == CrcAlgorithm::Crc64Nvme { u64::MAX } else { u32::MAX.into() };
        let mut digest = Digest::new_with_init_state(algorithm, previous ^ ones);
        digest.update(data);
        digest.finalize()
    };
    Ok(if data.len() < SMALL { compute() } else { py.detach(compute) })
}

#[pyfunction]
pub fn combine(algorithm: &str, first: u64, second: u64, second_length: u64) -> PyResult<u64> {
    Ok(crc_fast::checksum_combine(named(algorithm)?, first, second, second_length))
}

/// Fills `into` from a file. Returns the count, which is short only at the file's end, and the CRC.
#[pyfunction]
pub fn read_with_crc(
    py: Python<'_>,
    descriptor: RawFd,
    offset: u64,
    mut into: Buffer,
    algorithm: &str,
) -> PyResult<(usize, u64)> {
    let (file, into, mut sum) = (buffer::descriptor(&descriptor)?, into.writable()?, Sum::new(algorithm)?);
    py.detach(|| {
        let mut filled = 0;
        while filled < into.len() {
            let end = into.len().min(filled + READ_STEP);
            let count = retry_on_intr(|| pread(file, &mut into[filled..end], offset + filled as u64))
                .map_err(|errno| os_error(errno.into()))?;
            if count == 0 {
                break;
            }
            sum.add(&into[filled..filled + count]);
            filled += count;
        }
        Ok((filled, sum.value()))
    })
}
