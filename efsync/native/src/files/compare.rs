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
const SUBTREE_SHARE: usize = 4;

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

/// Cuts `names` into at most `threads` shares of at least `least`, and gives each a thread.
fn in_shares<T: Send>(
    names: &[OsString],
    threads: usize,
    least: usize,
    work: impl Fn(&[OsString]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut shares = names.chunks(names.len().div_ceil(threads.max(1)).max(least));
    let (own, work) = (shares.next().unwrap_or_default(), &work);
    thread::scope(|scope| {
        let helpers: Vec<_> =
            shares.map(|names| thread::Builder::new().spawn_scoped(scope, move || work(names))).collect();
        let mut results = vec![work(own)?];
        for helper in helpers {
            results.push(helper.ok().and_then(|it| it.join().ok()).ok_or(Errno::AGAIN)??);
        }
        Ok(results)
    })
}

/// The names that both sorted lists have.
fn common(left: &[OsString], right: &[OsString]) -> Vec<OsString> {
    right.iter().filter(|name| left.binary_search(name).is_ok()).cloned().collect()
}

fn remove(sorted: &[OsString], lists: [&mut Vec<OsString>; 2]) {
    for list in lists {
        list.retain(|name| sorted.binary_search(name).is_err());
    }
}

fn compare_directories(
    source: BorrowedFd,
    target: Option<BorrowedFd>,
    prefix: &str,
    threads: usize,
    budget: usize,
    stopped: &Py<PyAny>,
) -> Result<Changes> {
    let mut stop = Stop::new(stopped);
    let mut list = |directory| {
        Names::read(&mut listing::open(directory, ".".as_ref())?, prefix, &mut { usize::MAX }, &mut stop)
    };
    let mut new = list(source)?;
    let (mut sources, mut targets, mut unchanged) = Changes::default();
    if let Some(target) = target {
        let mut old = list(target)?;
        let pairs = common(&new.files, &old.files);
        remove(&pairs, [&mut new.files, &mut old.files]);
        let compare = |names: &[OsString]| compare_pairs(source, target, names, Stop::new(stopped));
        for (files, copies, count) in in_shares(&pairs, threads, SHARE, compare)? {
            sources.absorb(files);
            targets.absorb(copies);
            unchanged += count;
        }
        let find_equal = |names: &[OsString]| {
            let mut subtrees = Subtrees { prefix, stop: Stop::new(stopped), budget };
            let equal = |name: &OsString| Some((name.clone(), subtrees.unchanged(source, target, name)?));
            Ok(names.iter().filter_map(equal).collect::<Vec<_>>())
        };
        let found =
            in_shares(&common(&new.directories, &old.directories), threads, SUBTREE_SHARE, find_equal)?;
        let (equal, files): (Vec<_>, Vec<_>) = found.into_iter().flatten().unzip();
        remove(&equal, [&mut new.directories, &mut old.directories]);
        unchanged += files.iter().sum::<usize>();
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
    let attempt = AssertUnwindSafe(|| compare_directories(source, target, prefix, threads, budget, &stopped));
    // Nothing was changed, so after a panic the general path can simply list again.
    Ok(py.detach(|| catch_unwind(attempt).ok()?.ok()))
}
