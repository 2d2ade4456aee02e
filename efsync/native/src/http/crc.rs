//! The CRCs that S3 keeps, under the names that its headers give them.

use crc_fast::{CrcAlgorithm, Digest};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::buffer::{Buffer, SMALL};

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
