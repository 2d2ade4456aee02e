//! What the file system says of one entry.

use std::ffi::{CStr, OsStr, OsString};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use pyo3::prelude::*;
use rustix::fs::{self, AtFlags, FileType, Stat, StatxFlags};
use rustix::io::{Errno, Result};
use rustix::path::Arg;

use super::SECOND;

/// Of a value, and of the list of names.
const LONGEST_XATTR: usize = 64 << 10;

/// Names and values. None where the file system has no extended attributes, or the run ignores them.
pub type Xattrs = Option<Vec<(OsString, Vec<u8>)>>;

/// The mode with its type bits, the owner, the group and the xattrs. Python decides what they mean.
#[derive(Clone, PartialEq, Eq, Hash, IntoPyObject)]
pub struct Access(pub u32, pub u32, pub u32, pub Xattrs);

/// Changes whenever the content may have.
#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    pub size: u64,
    pub mtime: i64,
    pub ctime: i64,
    pub inode: u64,
}

impl Version {
    pub fn of(stat: &Stat) -> Result<Self> {
        // As Python's `st_mtime_ns`. It fails after the year 2262.
        let nanoseconds = |seconds: i64, rest| {
            seconds.checked_mul(SECOND).and_then(|whole| whole.checked_add(rest)).ok_or(Errno::OVERFLOW)
        };
        Ok(Self {
            size: if FileType::from_raw_mode(stat.st_mode) == FileType::Directory {
                0
            } else {
                stat.st_size as _
            },
            mtime: nanoseconds(stat.st_mtime, stat.st_mtime_nsec as _)?,
            ctime: nanoseconds(stat.st_ctime, stat.st_ctime_nsec as _)?,
            inode: stat.st_ino,
        })
    }

    /// As it is now. An empty name means `at` itself. On a network mount the server is asked, not the cache.
    pub fn fresh(at: BorrowedFd, name: &OsStr, is_remote: bool) -> Result<Self> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW;
        if is_remote {
            fs::statx(at, name, flags | AtFlags::STATX_FORCE_SYNC, StatxFlags::BASIC_STATS)?;
        }
        Self::of(&if name.is_empty() { fs::fstat(at)? } else { fs::statat(at, name, flags)? })
    }
}

#[derive(Clone)]
pub struct Status {
    pub version: Version,
    pub access: Access,
    pub device: u64,
    pub links: u64,
    pub has_holes: bool,
    /// Of a symlink, once it has been read.
    pub target: Option<OsString>,
}

/// The first fields of Python's Entry from `size` on, and then the xattrs.
pub type Fields = (u64, i64, u32, u32, u32, i64, u64, u64, Option<OsString>, Xattrs);

impl Status {
    pub fn read(directory: BorrowedFd, name: &OsStr) -> Result<Self> {
        let stat = fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(Self {
            version: Version::of(&stat)?,
            access: Access(stat.st_mode, stat.st_uid, stat.st_gid, None),
            device: stat.st_dev,
            links: stat.st_nlink as _,
            has_holes: stat.st_blocks.saturating_mul(512) < stat.st_size,
            target: None,
        })
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.access.0)
    }

    pub fn read_target(&mut self, directory: BorrowedFd, name: &OsStr) -> Result<()> {
        if self.kind() == FileType::Symlink {
            let target = fs::readlinkat(directory, name, Vec::new())?.into_bytes();
            self.version.size = target.len() as u64;
            self.target = Some(OsString::from_vec(target));
        }
        Ok(())
    }

    pub fn into_fields(self) -> Fields {
        let links = if self.kind() == FileType::Directory { 1 } else { self.links };
        let (Version { size, mtime, ctime, inode }, Access(mode, uid, gid, xattrs)) =
            (self.version, self.access);
        (size, mtime, mode, uid, gid, ctime, inode, links, self.target, xattrs)
    }
}

/// Reads the xattrs whose names are `wanted`.
pub fn xattrs(directory: BorrowedFd, name: &OsStr, wanted: impl Fn(&OsStr) -> bool) -> Result<Xattrs> {
    // Most calls for xattrs take no directory descriptor.
    let path = || OsString::from_iter([format!("/proc/self/fd/{}/", directory.as_raw_fd()).as_ref(), name]);
    let mut buffer = match name.into_with_c_str(|name| xattr_names_length(directory, name)) {
        Ok(0) => return Ok(Some(Vec::new())),
        Err(Errno::NOTSUP) => return Ok(None),
        _ => Vec::with_capacity(LONGEST_XATTR),
    };
    let names = match fs::llistxattr(path(), buffer.spare_capacity_mut()) {
        Err(Errno::NOTSUP | Errno::NOSYS) => return Ok(None),
        names => names?.0.to_vec(),
    };
    let names = names.split(|&byte| byte == 0).map(OsStr::from_bytes);
    let read =
        |key: &OsStr| Ok((key.into(), fs::lgetxattr(path(), key, buffer.spare_capacity_mut())?.0.to_vec()));
    names.filter(|key| !key.is_empty() && wanted(key)).map(read).collect::<Result<_>>().map(Some)
}

/// listxattrat(2), which Linux has since 6.13. It takes a third of the time of a path through /proc.
fn xattr_names_length(directory: BorrowedFd, name: &CStr) -> Result<usize> {
    const LISTXATTRAT: libc::c_long = 465;
    let (at, no_buffer) = (directory.as_raw_fd(), std::ptr::null_mut::<u8>());
    // SAFETY: `name` ends in NUL, and with a size of 0 the kernel writes nothing.
    let length = unsafe {
        libc::syscall(LISTXATTRAT, at, name.as_ptr(), libc::AT_SYMLINK_NOFOLLOW, no_buffer, 0usize)
    };
    usize::try_from(length).map_err(|_| Errno::from_raw_os_error(nix::errno::Errno::last_raw()))
}
