//! The optional compiled part of efsync. It moves bytes outside the GIL; Python makes every decision.

use pyo3::prelude::*;

mod files;
mod http;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let files = PyModule::new(module.py(), "files")?;
    files::register(&files)?;
    module.add_submodule(&files)?;

    let http = PyModule::new(module.py(), "http")?;
    http::register(&http)?;
    module.add_submodule(&http)
}
