//! Lists a directory, and drops the entries of which only the totals are needed.

use std::ffi::{OsStr, OsString};
use std::mem::take;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use pyo3::prelude::*;
use rustix::io::{Errno, Result};

use super::listing::{self, Names, Status, directory_key};
use super::subtree::{Finding, Findings, Pair, Search, Totals};
use super::{Stop, borrow};

/// Python shares out a longer list of new or changed files between its workers, so statting those here
/// would only fill memory.
const MOST_STATTED: usize = 1000;

/// What remains of one directory: the statted files, the other keys, and the keys with the reserved prefix.
#[derive(Default, IntoPyObject)]
pub struct Side(Vec<Status>, Vec<OsString>, Vec<OsString>);

impl Side {
    fn keep(&mut self, name: &OsStr, status: Result<Status>) {
        let Self(statted, keys, _) = self;
        match status {
            Ok(status) if statted.len() < MOST_STATTED => statted.push(status),
            _ => keys.push(name.into()),
        }
    }

    fn add_unstatted(&mut self, names: Names) {
        self.1.extend(names.files);
        self.1.extend(names.specials);
        self.1.extend(names.directories.into_iter().map(directory_key));
        self.2 = names.reserved;
    }
}

/// What remains of the source and of the target, what was dropped, and the findings in what remains.
#[derive(Default, IntoPyObject)]
pub struct Changes(Side, Side, Totals, Findings);

impl Changes {
    fn sift_files(
        &mut self,
        pair: Pair,
        names: &[OsString],
        threads: usize,
        stopped: &Py<PyAny>,
    ) -> Result<()> {
        let sides = Mutex::new((&mut self.0, &mut self.1));
        self.2 += pair.sift(names, threads, stopped, |name, (file, copy)| {
            let mut sides = sides.lock().or(Err(Errno::CANCELED))?;
            sides.0.keep(name, file);
            copy.into_iter().for_each(|copy| sides.1.keep(name, copy));
            Ok(())
        })?;
        Ok(())
    }

    /// Returns the names that remain.
    fn sift_directories(&mut self, mut names: Vec<OsString>, mut findings: Findings) -> Vec<OsString> {
        names.retain(|name| match findings.remove(name) {
            // One with no file stays, so that a directory of empty ones is not taken for empty itself.
            Some(Finding::Whole(totals)) if totals.0 > 0 => {
                self.2 += totals;
                false
            }
            Some(partly @ Finding::Partly(_)) => {
                self.3.insert(directory_key(name.clone()), partly);
                true
            }
            _ => true,
        });
        names
    }
}

/// Takes the names that both sorted lists have out of both. With no second list, takes all of the first.
fn take_common(left: &mut Vec<OsString>, right: Option<&mut Vec<OsString>>) -> Vec<OsString> {
    let Some(right) = right else { return take(left) };
    let common = Vec::from_iter(right.extract_if(.., |name| left.binary_search(name).is_ok()));
    left.retain(|name| common.binary_search(name).is_err());
    common
}

fn compare_directories(
    pair @ Pair(source, target): Pair,
    known: Option<Findings>,
    prefix: &str,
    threads: usize,
    stopped: &Py<PyAny>,
) -> Result<Changes> {
    let mut stop = Stop::new(stopped);
    let mut list = |directory| {
        Names::read(&mut listing::open(directory, ".".as_ref())?, prefix, &mut { usize::MAX }, &mut stop)
    };
    let (mut new, mut old, mut changes) = (list(source)?, target.map(list).transpose()?, Changes::default());
    if let Some(mut findings) = known {
        let files = take_common(&mut new.files, old.as_mut().map(|old| &mut old.files));
        changes.sift_files(pair, &files, threads, stopped)?;

        let names = take_common(&mut new.directories, old.as_mut().map(|old| &mut old.directories));
        let unknown = Vec::from_iter(names.iter().filter(|name| !findings.contains_key(*name)).cloned());
        findings.extend(Search::new(source, prefix, threads, stopped)?.look_into(pair, &unknown, 0));
        let remaining = changes.sift_directories(names, findings);
        for side in [Some(&mut new), old.as_mut()].into_iter().flatten() {
            side.directories.extend_from_slice(&remaining);
        }
    }
    if new.files.len() <= MOST_STATTED {
        for name in new.files.drain(..) {
            stop.check()?;
            changes.0.keep(&name, Status::read(source, &name));
        }
    }
    changes.0.add_unstatted(new);
    changes.1.add_unstatted(old.unwrap_or_default());
    Ok(changes)
}

#[pyfunction]
pub fn compare(
    py: Python<'_>,
    source: RawFd,
    target: Option<RawFd>,
    known: Option<Findings>,
    prefix: &str,
    threads: usize,
    stopped: Py<PyAny>,
) -> PyResult<Option<Changes>> {
    let pair = Pair(borrow(source)?, target.map(borrow).transpose()?);
    let attempt = AssertUnwindSafe(|| compare_directories(pair, known, prefix, threads, &stopped));
    // Nothing was changed, so after a panic the general path can simply list again.
    Ok(py.detach(|| catch_unwind(attempt).ok()?.ok()))
}
