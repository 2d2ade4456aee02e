//! Writes a batch of files and symlinks into one directory.
//!
//! The order is that of the general path: working name, data, check of the source, owner, mode, flush,
//! mtime, close. The renames come after all of that, so a panic on the way publishes nothing.
//! Nothing is removed here, because only Python can tell whether a stage is still this run's.

use std::ffi::{OsStr, OsString};
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyString, PyTuple};
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, RenameFlags, Stat, Timespec, Timestamps, Uid};
use rustix::io::{Errno, Result};

use super::data::{Copier, Version, confirm, write_all};
use super::{SECOND, Stop, borrow, panic_message};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Untouched,
    /// Something may be left under the working name.
    Unfinished,
    Published,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Plan {
    pub first_mode: Mode,
    mode: Mode,
    uid: Option<u32>,
    gid: Option<u32>,
}

impl<'py> FromPyObject<'_, 'py> for Plan {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (first_mode, mode, uid, gid) = object.extract()?;
        Ok(Self { first_mode: Mode::from_raw_mode(first_mode), mode: Mode::from_raw_mode(mode), uid, gid })
    }
}

impl Plan {
    /// The arguments of the chown that a new file needs, if it needs one.
    fn owner_change(&self, born: &Stat) -> Option<(Option<Uid>, Option<Gid>)> {
        let uid = self.uid.filter(|&uid| uid != born.st_uid).map(Uid::from_raw_unchecked);
        let gid = self.gid.filter(|&gid| gid != born.st_gid).map(Gid::from_raw_unchecked);
        (uid.is_some() || gid.is_some()).then_some((uid, gid))
    }
}

pub enum Content {
    /// That of the source's file of the same name.
    File(Version),
    Bytes(PyBackedBytes),
    Symlink(OsString),
    /// Only fill.rs writes one.
    Directory,
}

pub struct Item {
    pub name: OsString,
    /// None in a hidden directory, where a file is written under its final name.
    pub temporary: Option<OsString>,
    pub replaces: bool,
    pub mtime: i64,
    pub plan: Plan,
    pub content: Content,
}

impl Item {
    fn from_python(item: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (name, temporary, replaces, mtime, plan, content) = item.extract()?;
        let content: Bound<'_, PyAny> = content;
        let content = if content.is_instance_of::<PyTuple>() {
            let (size, ctime, inode) = content.extract()?;
            Content::File(Version { size, mtime, ctime, inode })
        } else if content.is_instance_of::<PyString>() {
            Content::Symlink(content.extract()?)
        } else {
            Content::Bytes(content.extract()?)
        };
        Ok(Self { name, temporary, replaces, mtime, plan, content })
    }

    pub fn working_name(&self) -> &OsStr {
        self.temporary.as_ref().unwrap_or(&self.name)
    }

    fn times(&self) -> Timestamps {
        let (tv_sec, rest) = (self.mtime.div_euclid(SECOND), self.mtime.rem_euclid(SECOND));
        Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
            last_modification: Timespec { tv_sec, tv_nsec: rest as _ },
        }
    }
}

pub struct Batch<'a> {
    pub source: Option<BorrowedFd<'a>>,
    pub target: BorrowedFd<'a>,
    pub source_waits: bool,
    target_waits: bool,
    stop: Stop<'a>,
    copier: Copier,
    /// A file of this plan needed no chown or chmod here, so the next one needs no fstat.
    born_right: Option<Plan>,
}

impl<'a> Batch<'a> {
    /// For a local target.
    pub fn new(
        source: Option<BorrowedFd<'a>>,
        target: BorrowedFd<'a>,
        source_waits: bool,
        stopped: &'a Py<PyAny>,
    ) -> Self {
        let (stop, copier) = (Stop::new(stopped), Copier::new());
        Self { source, target, source_waits, target_waits: false, stop, copier, born_right: None }
    }

    fn run(&mut self, items: &[Item], states: &mut [State]) {
        let written = items.iter().zip(&mut *states).map_while(|(item, state)| self.write(item, state).ok());
        let written = written.count();
        for (item, state) in items.iter().zip(states).take(written) {
            if self.publish(item).is_ok() {
                *state = State::Published;
            }
        }
    }

    pub fn write(&mut self, item: &Item, state: &mut State) -> Result<()> {
        self.stop.check()?;
        let file = match &item.content {
            Content::Symlink(target) => return self.make_symlink(item, target, state),
            Content::Directory => return Err(Errno::ISDIR),
            Content::Bytes(bytes) => {
                let file = self.create(item, state)?;
                write_all(&file, bytes)?;
                file
            }
            Content::File(version) => {
                let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                let source = fs::openat(self.source.ok_or(Errno::BADF)?, &item.name, flags, Mode::empty())?;
                let file = self.create(item, state)?;
                self.copier.copy(&source, &file, version.size, &mut self.stop)?;
                confirm(&source, *version, self.source_waits)?;
                file
            }
        };
        self.seal(item, &file)?;
        // Dropping the descriptor would hide a write error that NFS reports only now.
        nix::unistd::close(file).map_err(|error| Errno::from_raw_os_error(error as i32))
    }

    fn create(&self, item: &Item, state: &mut State) -> Result<OwnedFd> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        note_creation(item, state, fs::openat(self.target, item.working_name(), flags, item.plan.first_mode))
    }

    /// Sets the mtime last: in a stage, a file with the right size and mtime counts as complete.
    pub fn seal(&mut self, item: &Item, file: &OwnedFd) -> Result<()> {
        // A directory can be born with more than a file is: its parent's setgid bit.
        if self.born_right != Some(item.plan) || matches!(item.content, Content::Directory) {
            let born = fs::fstat(file)?;
            let change = item.plan.owner_change(&born);
            if let Some((uid, gid)) = change {
                fs::fchown(file, uid, gid)?;
            }
            if Mode::from_raw_mode(born.st_mode) != item.plan.mode {
                fs::fchmod(file, item.plan.mode)?;
            } else if change.is_none() {
                self.born_right = Some(item.plan);
            }
        }
        if self.target_waits {
            fs::fsync(file)?; // free on NFS, and the only call sure to report a failed write in time
        }
        fs::futimens(file, &item.times())
    }

    fn make_symlink(&self, item: &Item, target: &OsStr, state: &mut State) -> Result<()> {
        let (directory, name, itself) = (self.target, item.working_name(), AtFlags::SYMLINK_NOFOLLOW);
        note_creation(item, state, fs::symlinkat(target, directory, name))?;
        if let Some((uid, gid)) = item.plan.owner_change(&fs::statat(directory, name, itself)?) {
            fs::chownat(directory, name, uid, gid, itself)?;
        }
        fs::utimensat(directory, name, &item.times(), itself)
    }

    pub fn publish(&mut self, item: &Item) -> Result<()> {
        let (directory, Some(temporary)) = (self.target, &item.temporary) else { return Ok(()) };
        self.stop.check()?;
        if !item.replaces {
            // A name that the listing lacked may be another spelling of one that is there. NFS refuses
            // this flag, but only after the kernel has looked the name up, so it is tried every time.
            match fs::renameat_with(directory, temporary, directory, &item.name, RenameFlags::NOREPLACE) {
                Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {}
                result => return result,
            }
        }
        fs::renameat(directory, temporary, directory, &item.name)
    }
}

/// A call that failed may still have made the name. But a final name that was taken is somebody else's.
fn note_creation<T>(item: &Item, state: &mut State, result: Result<T>) -> Result<T> {
    if item.temporary.is_some() || !matches!(result, Err(Errno::EXIST)) {
        *state = State::Unfinished;
    }
    result
}

#[pyfunction]
pub fn put(
    py: Python<'_>,
    source: Option<RawFd>,
    target: RawFd,
    items: Vec<Bound<'_, PyAny>>,
    source_waits: bool,
    target_waits: bool,
    stopped: Py<PyAny>,
) -> PyResult<(Vec<u8>, Option<String>)> {
    let items = items.iter().map(Item::from_python).collect::<PyResult<Vec<_>>>()?;
    let mut states = vec![State::Untouched; items.len()];
    let local = Batch::new(source.map(borrow).transpose()?, borrow(target)?, source_waits, &stopped);
    let mut batch = Batch { target_waits, ..local };
    let panic = py.detach(|| catch_unwind(AssertUnwindSafe(|| batch.run(&items, &mut states))).err());
    Ok((states.into_iter().map(|state| state as u8).collect(), panic.map(panic_message)))
}
