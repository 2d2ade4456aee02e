//! Signs requests to S3, sends each once, parses listings and computes CRCs. Python decides what to do about
//! a failure.
//!
//! There are no background threads. A Python thread borrows a `Lane`, and drives it with the GIL released.

use pyo3::prelude::*;

mod batch;
pub mod buffer;
mod client;
mod connection;
mod crc;
mod exchange;
mod failure;
mod lane;
mod page;
mod route;
mod signer;
mod trust;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<client::Client>()?;
    module.add_class::<exchange::Exchange>()?;
    module.add("WireError", module.py().get_type::<failure::WireError>())?;
    module.add("PanicException", module.py().get_type::<pyo3::panic::PanicException>())?;
    module.add_function(wrap_pyfunction!(page::parse_page, module)?)?;
    module.add_function(wrap_pyfunction!(crc::crc, module)?)?;
    module.add_function(wrap_pyfunction!(crc::combine, module)?)
}
