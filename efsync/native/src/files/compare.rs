//! Lists a directory on both sides, and drops the pairs that are equal in every kept field.

use std::ffi::{OsStr, OsString};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::thread;

use pyo3::prelude::*;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::{Stop, borrow, nanoseconds};

/// The names that one thread stats. Python shares out a longer list of new or changed files between
/// its workers, so statting those here would only fill memory.
const SHARE: usize = 1000;

/// A regular file or a symlink.
#[derive(IntoPyObject)]
pub struct Status(OsString, i64, i64, u32, u32, u32, i64, u64, u64, Option<OsString>, bool);

impl Status {
    #[allow(clippy::useless_conversion)] // the widths in `Stat` differ between platforms
    fn read(directory: BorrowedFd, name: &OsStr) -> Result<Self> {
        let stat = fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let (size, target) = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => (stat.st_size, None),
            FileType::Symlink => {
                let target = fs::readlinkat(directory, name, Vec::new())?.into_bytes();
                (target.len() as i64, Some(OsString::from_vec(target)))
            }
            _ => return Err(Errno::INVAL),
        };
        let has_holes = target.is_none() && stat.st_blocks.saturating_mul(512) < size;
        Ok(Self(
            name.into(),
            size,
            nanoseconds(stat.st_mtime, stat.st_mtime_nsec)?,
            stat.st_mode.into(),
            stat.st_uid,
            stat.st_gid,
            nanoseconds(stat.st_ctime, stat.st_ctime_nsec)?,
            stat.st_ino,
            stat.st_nlink.into(),
            target,
            has_holes,
        ))
    }

    fn kept_fields(&self) -> impl PartialEq {
        let Self(_, size, mtime, mode, uid, gid, _, _, _, target, _) = self;
        (size, mtime, mode, uid, gid, target)
    }

    /// A file with several names never is: Python must check that the copies are linked alike.
    fn is_mirrored_by(&self, copy: &Self) -> bool {
        let Self(.., links, _, _) = self;
        *links == 1 && self.kept_fields() == copy.kept_fields()
    }
}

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

    fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
        self.1.extend(other.1);
    }
}

/// The sorted names of the files and symlinks, and a `Side` with every other key.
fn list(directory: BorrowedFd, reserved: &str, stop: &mut Stop) -> Result<(Vec<OsString>, Side)> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let (mut files, mut others, mut temporaries) = (Vec::new(), Vec::new(), Vec::new());
    for item in Dir::new(fs::openat(directory, c".", flags, Mode::empty())?)? {
        stop.check()?;
        let item = item?;
        let name = item.file_name().to_bytes();
        if name == b"." || name == b".." {
            continue;
        }
        let kind = match item.file_type() {
            FileType::Unknown => {
                FileType::from_raw_mode(fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
            }
            known => known,
        };
        let mut key = OsStr::from_bytes(name).to_owned();
        if kind == FileType::Directory {
            key.push("/");
        }
        match kind {
            _ if name.starts_with(reserved.as_bytes()) => temporaries.push(key),
            FileType::RegularFile | FileType::Symlink => files.push(key),
            _ => others.push(key),
        }
    }
    files.sort_unstable();
    Ok((files, Side(Vec::new(), others, temporaries)))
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

fn compare_directories(
    source: BorrowedFd,
    target: Option<BorrowedFd>,
    reserved: &str,
    threads: usize,
    stopped: &Py<PyAny>,
) -> Result<Changes> {
    let mut stop = Stop::new(stopped);
    let (mut new, mut sources) = list(source, reserved, &mut stop)?;
    let (mut targets, mut unchanged) = (Side::default(), 0);
    if let Some(target) = target {
        let mut extras;
        (extras, targets) = list(target, reserved, &mut stop)?;
        let pairs: Vec<_> = extras.extract_if(.., |name| new.binary_search(name).is_ok()).collect();
        new.retain(|name| pairs.binary_search(name).is_err());
        targets.1.append(&mut extras);

        let mut shares = pairs.chunks(pairs.len().div_ceil(threads.max(1)).max(SHARE));
        let own = shares.next().unwrap_or_default();
        let work = |names| compare_pairs(source, target, names, Stop::new(stopped));
        thread::scope(|scope| {
            let helpers: Vec<_> =
                shares.map(|names| thread::Builder::new().spawn_scoped(scope, move || work(names))).collect();
            let helped = helpers.into_iter().map(|helper| helper.ok()?.join().ok());
            for result in [Some(work(own))].into_iter().chain(helped) {
                let (files, copies, count) = result.ok_or(Errno::AGAIN)??;
                sources.absorb(files);
                targets.absorb(copies);
                unchanged += count;
            }
            Ok::<_, Errno>(())
        })?;
    }
    if new.len() > SHARE {
        sources.1.append(&mut new);
    }
    for name in &new {
        stop.check()?;
        sources.keep(name, Status::read(source, name));
    }
    Ok((sources, targets, unchanged))
}

#[pyfunction]
pub fn compare(
    py: Python<'_>,
    source: RawFd,
    target: Option<RawFd>,
    reserved: &str,
    threads: usize,
    stopped: Py<PyAny>,
) -> PyResult<Option<Changes>> {
    let (source, target) = (borrow(source)?, target.map(borrow).transpose()?);
    // Nothing was changed, so after a panic the general path can simply list again.
    let attempt =
        std::panic::AssertUnwindSafe(|| compare_directories(source, target, reserved, threads, &stopped));
    Ok(py.detach(|| std::panic::catch_unwind(attempt).ok()?.ok()))
}
