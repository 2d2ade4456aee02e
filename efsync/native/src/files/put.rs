//! Writes small files whose bytes are in memory, such as downloaded objects.

use std::ffi::OsString;
use std::os::fd::RawFd;

use pyo3::prelude::*;

use super::data::write_at;
use super::write::{Failure, Item, Plan, Settings, Target, Writer};
use super::{borrow, detached};
use crate::http::buffer::Buffer;

#[derive(FromPyObject)]
enum Content {
    Bytes(Buffer),
    Symlink(OsString),
}

/// The name, whether it replaces a file, the mtime, the plan and the content.
#[derive(FromPyObject)]
pub struct Download(OsString, bool, i64, Plan, Content);

/// Returns how many it published, and the working name that the next one may have left.
#[pyfunction]
pub fn put(
    py: Python<'_>,
    directory: RawFd,
    is_hidden: bool,
    downloads: Vec<Download>,
    settings: Settings,
) -> PyResult<(usize, Option<OsString>)> {
    let (target, writer) = (Target::new(borrow(directory)?, is_hidden), Writer::new(settings));
    detached(py, || {
        for (place, Download(name, replaces, mtime, plan, content)) in downloads.iter().enumerate() {
            let item = Item { name, plan, mtime: *mtime, replaces: *replaces };
            let written = match content {
                Content::Bytes(bytes) => {
                    writer.file(&target, &item, |file| write_at(file, bytes.as_ref(), 0))
                }
                Content::Symlink(to) => writer.symlink(&target, &item, to),
            };
            if let Err(Failure(working)) = written {
                return (place, working);
            }
        }
        (downloads.len(), None)
    })
}
