//! Lists a directory on both sides, and drops the pairs that are equal in every kept field.

use std::ffi::{OsStr, OsString};
use std::os::fd::{BorrowedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use pyo3::prelude::*;
use rustix::io::{Errno, Result};

use super::listing::{self, Names, Status, directory_key};
use super::subtree::Subtrees;
use super::{Stop, borrow};

/// The names that one thread stats. Python shares out a longer list of new or changed files between
/// its workers, so statting those here would only fill memory.
const SHARE: usize = 1000;

/// What remains of one directory: the statted files, the other keys, and the keys with the reserved prefix.
#[derive(Default, IntoPyObject)]
pub struct Side(Vec<Status>, Vec<OsString>, Vec<OsString>);

impl Side {
    fn keep(&mut self, name: &OsStr, status: Result<Status>) {
        let Self(statted, keys, _) = self;
        match status {
            Ok(status) if statted.len() < SHARE => statted.push(status),
            _ => keys.push(name.into()),
        }
    }

    fn add_unstatted(&mut self, names: Names) {
        self.1.extend(names.files);
        self.1.extend(names.specials);
        self.1.extend(names.directories.into_iter().map(directory_key));
        self.2 = names.reserved;
    }

    fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
        self.1.extend(other.1);
    }
}

/// What remains of the source and of the target, and the number of files that were dropped.
type Changes = (Side, Side, usize);

fn compare_pairs(
    source: BorrowedFd,
    target: BorrowedFd,
    names: &[OsString],
    mut stop: Stop,
) -> Result<Changes> {
    let (mut sources, mut targets, mut unchanged) = Changes::default();
    for name in names {
        stop.check()?;
        match (Status::read(source, name), Status::read(target, name)) {
            (Ok(file), Ok(copy)) if file.is_mirrored_by(&copy) => unchanged += 1,
            (file, copy) => {
                sources.keep(name, file);
                targets.keep(name, copy);
            }
        }
    }
    Ok((sources, targets, unchanged))
}

/// A big directory is statted by several threads, each with a share of the names.
fn compare_shares(
    source: BorrowedFd,
    target: BorrowedFd,
    names: &[OsString],
    threads: usize,
    stopped: &Py<PyAny>,
) -> Result<Changes> {
    let mut shares = names.chunks(names.len().div_ceil(threads.max(1)).max(SHARE));
    let own = shares.next().unwrap_or_default();
    let work = |names| compare_pairs(source, target, names, Stop::new(stopped));
    thread::scope(|scope| {
        let helpers: Vec<_> =
            shares.map(|names| thread::Builder::new().spawn_scoped(scope, move || work(names))).collect();
        let (mut sources, mut targets, mut unchanged) = work(own)?;
        for helper in helpers {
            let (files, copies, count) = helper.ok().and_then(|it| it.join().ok()).ok_or(Errno::AGAIN)??;
            sources.absorb(files);
            targets.absorb(copies);
            unchanged += count;
        }
        Ok((sources, targets, unchanged))
    })
}

/// Removes the names that both sorted lists have and that `wanted` accepts, and returns them.
fn take_common(
    left: &mut Vec<OsString>,
    right: &mut Vec<OsString>,
    mut wanted: impl FnMut(&OsStr) -> bool,
) -> Vec<OsString> {
    let common: Vec<_> =
        right.extract_if(.., |name| left.binary_search(name).is_ok() && wanted(name)).collect();
    left.retain(|name| common.binary_search(name).is_err());
    common
}

fn compare_directories(
    source: BorrowedFd,
    target: Option<BorrowedFd>,
    threads: usize,
    mut subtrees: Subtrees,
) -> Result<Changes> {
    let (prefix, stopped) = (subtrees.prefix, subtrees.stop.stopped);
    let mut stop = Stop::new(stopped);
    let mut list = |directory| {
        Names::read(&mut listing::open(directory, ".".as_ref())?, prefix, &mut { usize::MAX }, &mut stop)
    };
    let mut new = list(source)?;
    let (mut sources, mut targets, mut unchanged) = Changes::default();
    if let Some(target) = target {
        let mut old = list(target)?;
        let pairs = take_common(&mut new.files, &mut old.files, |_| true);
        (sources, targets, unchanged) = compare_shares(source, target, &pairs, threads, stopped)?;
        take_common(&mut new.directories, &mut old.directories, |name| {
            subtrees.unchanged(source, target, name).inspect(|files| unchanged += files).is_some()
        });
        targets.add_unstatted(old);
    }
    if new.files.len() <= SHARE {
        for name in new.files.drain(..) {
            stop.check()?;
            sources.keep(&name, Status::read(source, &name));
        }
    }
    sources.add_unstatted(new);
    Ok((sources, targets, unchanged))
}

#[pyfunction]
pub fn compare(
    py: Python<'_>,
    source: RawFd,
    target: Option<RawFd>,
    prefix: &str,
    threads: usize,
    budget: usize,
    stopped: Py<PyAny>,
) -> PyResult<Option<Changes>> {
    let (source, target) = (borrow(source)?, target.map(borrow).transpose()?);
    let subtrees = Subtrees { prefix, stop: Stop::new(&stopped), budget };
    let attempt = AssertUnwindSafe(|| compare_directories(source, target, threads, subtrees));
    // Nothing was changed, so after a panic the general path can simply list again.
    Ok(py.detach(|| catch_unwind(attempt).ok()?.ok()))
}
