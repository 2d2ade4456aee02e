//! Makes a new file, symlink or directory, and gives it its final name.
//!
//! The order is that of the general path: working name, data, check of the source, owner, xattrs, mode,
//! flush, mtime, close, rename. What fails is not removed here, because only Python can tell whether a
//! stage is still this run's.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use pyo3::prelude::*;
use rustix::fs::{
    self, AtFlags, Gid, Mode, OFlags, RenameFlags, Stat, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::status::{self, Version, Xattrs};
use super::{SECOND, UNUSUAL};

const ACLS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

/// The mode to create with, the final mode, and the owner, group and xattrs if they are kept.
#[derive(Clone, FromPyObject)]
pub struct Plan(u32, u32, Option<u32>, Option<u32>, Xattrs);

impl Plan {
    /// The arguments of the chown that a new entry needs, if it needs one.
    fn owner_change(&self, born: &Stat) -> Option<(Option<Uid>, Option<Gid>)> {
        let uid = self.2.filter(|&uid| uid != born.st_uid).map(Uid::from_raw_unchecked);
        let gid = self.3.filter(|&gid| gid != born.st_gid).map(Gid::from_raw_unchecked);
        (uid.is_some() || gid.is_some()).then_some((uid, gid))
    }
}

/// A new entry.
pub struct Item<'a> {
    pub name: &'a OsStr,
    pub plan: &'a Plan,
    pub mtime: i64,
    pub replaces: bool,
}

/// A directory of the destination.
pub struct Target<'a> {
    pub directory: BorrowedFd<'a>,
    /// It lies in a hidden directory, so its entries are written under their final names.
    pub is_hidden: bool,
    has_default_acl: OnceLock<bool>,
}

impl<'a> Target<'a> {
    pub fn new(directory: BorrowedFd<'a>, is_hidden: bool) -> Self {
        Self { directory, is_hidden, has_default_acl: OnceLock::new() }
    }

    /// Whether a new entry is born with an ACL that its plan does not have.
    fn passes_on_acl(&self, plan: &Plan) -> bool {
        let look = || status::xattrs(self.directory, ".".as_ref(), |name| name == ACLS[1]);
        plan.4.is_some()
            && *self
                .has_default_acl
                .get_or_init(|| look().map_or(true, |acls| acls.is_some_and(|acls| !acls.is_empty())))
    }

    /// An inherited ACL lets nobody in while the group's bits are 0.
    fn first_mode(&self, plan: &Plan) -> Mode {
        Mode::from_raw_mode(if self.passes_on_acl(plan) { plan.0 & 0o700 } else { plan.0 })
    }
}

/// How this run writes to its destination. posix/calls.py describes the fields.
#[derive(FromPyObject)]
pub struct Settings {
    stem: String,
    pub is_remote: bool,
    fsync: bool,
    pub flushes_directories: bool,
    spares_newcomers: bool,
    time_step: i64,
    kept_bits: u32,
}

pub struct Writer {
    pub settings: Settings,
    temporaries: AtomicU32,
    // What writing has shown of the file system so far.
    knows_time_step: AtomicBool,
    lacks_rename_flags: AtomicBool,
    folds_case: OnceLock<bool>,
}

/// An error, and the working name under which something may be left.
pub struct Failure(pub Option<OsString>);

impl From<Errno> for Failure {
    fn from(_: Errno) -> Self {
        Self(None)
    }
}

impl Writer {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            temporaries: 0.into(),
            knows_time_step: false.into(),
            lacks_rename_flags: false.into(),
            folds_case: OnceLock::new(),
        }
    }

    pub fn temporary_name(&self) -> OsString {
        format!("{}{:06x}", self.settings.stem, self.temporaries.fetch_add(1, Relaxed)).into()
    }

    /// Whether a time that was kept stands for the one that was asked for.
    pub fn is_same_time(&self, asked: i64, kept: i64) -> bool {
        let step = self.settings.time_step;
        asked == kept || (kept % step == 0 && asked.abs_diff(kept) < step as u64)
    }

    pub fn file(
        &self,
        target: &Target,
        item: &Item,
        fill: impl FnOnce(&OwnedFd) -> Result<()>,
    ) -> std::result::Result<(), Failure> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        self.entry(target, item, |working| {
            let file = fs::openat(target.directory, working, flags, target.first_mode(item.plan))?;
            let born = fs::fstat(&file)?; // after a write, this would cost a network mount a request
            fill(&file)?;
            self.seal(target, item, (file.as_fd(), born), self.settings.is_remote)?;
            self.check_time_step(item.mtime, file.as_fd())?;
            // Dropping the descriptor would hide a write error that NFS reports only now.
            nix::unistd::close(file).map_err(|error| Errno::from_raw_os_error(error as i32))
        })
    }

    pub fn symlink(&self, target: &Target, item: &Item, to: &OsStr) -> std::result::Result<(), Failure> {
        let (directory, itself) = (target.directory, AtFlags::SYMLINK_NOFOLLOW);
        if item.plan.4.as_ref().is_some_and(|xattrs| !xattrs.is_empty()) {
            return Err(UNUSUAL.into());
        }
        self.entry(target, item, |working| {
            fs::symlinkat(to, directory, working)?;
            if let Some((uid, gid)) = item.plan.owner_change(&fs::statat(directory, working, itself)?) {
                fs::chownat(directory, working, uid, gid, itself)?;
            }
            fs::utimensat(directory, working, &times(item.mtime), itself)
        })
    }

    fn entry(
        &self,
        target: &Target,
        item: &Item,
        make: impl FnOnce(&OsStr) -> Result<()>,
    ) -> std::result::Result<(), Failure> {
        if target.is_hidden {
            // A call that failed may still have made the name. But one that was taken is somebody else's.
            return make(item.name)
                .map_err(|error| Failure((error != Errno::EXIST).then(|| item.name.into())));
        }
        let working = self.temporary_name();
        make(&working).and_then(|()| self.publish(target, &working, item)).map_err(|_| Failure(Some(working)))
    }

    pub fn make_directory(&self, parent: &Target, working: &OsStr, plan: &Plan) -> Result<()> {
        fs::mkdirat(parent.directory, working, parent.first_mode(plan))
    }

    /// Sets the mtime last: in a stage, a file with the right size and mtime counts as complete.
    pub fn seal(
        &self,
        parent: &Target,
        item: &Item,
        (file, born): (BorrowedFd, Stat),
        flush_first: bool,
    ) -> Result<()> {
        let plan @ Plan(_, mode, _, _, xattrs) = item.plan;
        let mode = mode | (born.st_mode & self.settings.kept_bits);
        let mut needs_chmod = born.st_mode & 0o7777 != mode;
        if let Some((uid, gid)) = plan.owner_change(&born) {
            fs::fchown(file, uid, gid)?;
            needs_chmod |= mode & 0o6000 != 0; // chown clears setuid and setgid
        }
        for acl in ACLS.into_iter().filter(|_| parent.passes_on_acl(plan)) {
            fs::fremovexattr(file, acl)
                .or_else(|error| if error == Errno::NODATA { Ok(()) } else { Err(error) })?;
        }
        for (name, value) in xattrs.iter().flatten() {
            fs::fsetxattr(file, name, value, XattrFlags::empty())?;
            needs_chmod = true; // an ACL sets the mode too
        }
        if needs_chmod {
            fs::fchmod(file, Mode::from_raw_mode(mode))?;
        }
        if flush_first {
            fs::fsync(file)?; // free on NFS, and the only call sure to report a failed write in time
        }
        self.set_mtime(file, item.mtime)
    }

    pub fn set_mtime(&self, file: BorrowedFd, mtime: i64) -> Result<()> {
        fs::futimens(file, &times(mtime))?;
        if self.settings.fsync { fs::fsync(file) } else { Ok(()) }
    }

    /// Fails if the file system keeps times more or less finely than Python thinks, so that Python learns it.
    fn check_time_step(&self, asked: i64, file: BorrowedFd) -> Result<()> {
        if !self.knows_time_step.load(Relaxed) && asked % (2 * SECOND) != 0 {
            let kept = Version::fresh(file, "".as_ref(), false)?.mtime;
            if kept % self.settings.time_step != 0 || !self.is_same_time(asked, kept) {
                return Err(UNUSUAL);
            }
            self.knows_time_step.store(asked % 100 != 0, Relaxed);
        }
        Ok(())
    }

    /// Renames a temporary or a hidden directory. Unless the item `replaces`, its name should be free.
    pub fn publish(&self, target: &Target, working: &OsStr, item: &Item) -> Result<()> {
        let (directory, name) = (target.directory, item.name);
        if !item.replaces {
            if !self.lacks_rename_flags.load(Relaxed) {
                match fs::renameat_with(directory, working, directory, name, RenameFlags::NOREPLACE) {
                    Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                        self.lacks_rename_flags.store(true, Relaxed)
                    }
                    result => return result,
                }
            }
            // NFS lacks that flag. A link does the same for one more request, so it is used only where the
            // rules ask for it, or where two of the source's names could be one name here.
            let exists = |name: &OsStr| fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW).is_ok();
            let folds_case = *self.folds_case.get_or_init(|| exists(&working.to_ascii_uppercase()));
            if self.settings.spares_newcomers || folds_case {
                fs::linkat(directory, working, directory, name, AtFlags::empty())?;
                return fs::unlinkat(directory, working, AtFlags::empty());
            }
            if !name.is_ascii() && exists(name) {
                return Err(Errno::EXIST); // in another Unicode form
            }
        }
        fs::renameat(directory, working, directory, name)
    }
}

fn times(mtime: i64) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
        last_modification: Timespec {
            tv_sec: mtime.div_euclid(SECOND),
            tv_nsec: mtime.rem_euclid(SECOND) as _,
        },
    }
}
