//! Reads the names in a directory, and the status of a file.

use std::ffi::{OsStr, OsString};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use pyo3::prelude::*;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::{Stop, nanoseconds};

pub fn open(parent: BorrowedFd, name: &OsStr) -> Result<Dir> {
    Dir::new(open_descriptor(parent, name)?)
}

pub fn open_descriptor(parent: BorrowedFd, name: &OsStr) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(parent, name, flags, Mode::empty())
}

#[derive(Default, PartialEq)]
pub struct Names {
    /// With the symlinks. Sorted, as are the directories.
    pub files: Vec<OsString>,
    pub directories: Vec<OsString>,
    pub specials: Vec<OsString>,
    /// The keys that start with the reserved prefix, of whatever kind.
    pub reserved: Vec<OsString>,
}

impl Names {
    /// Takes each name off `allowance`, and fails if that runs out.
    pub fn read(directory: &mut Dir, prefix: &str, allowance: &mut usize, stop: &mut Stop) -> Result<Self> {
        let mut names = Self::default();
        while let Some(item) = directory.read().transpose()? {
            stop.check()?;
            let name = OsStr::from_bytes(item.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            *allowance = allowance.checked_sub(1).ok_or(Errno::TOOBIG)?;
            let mut kind = item.file_type();
            if kind == FileType::Unknown {
                let stat = fs::statat(directory.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)?;
                kind = FileType::from_raw_mode(stat.st_mode);
            }
            let is_reserved = name.as_bytes().starts_with(prefix.as_bytes());
            match kind {
                FileType::Directory if is_reserved => names.reserved.push(directory_key(name.into())),
                _ if is_reserved => names.reserved.push(name.into()),
                FileType::RegularFile | FileType::Symlink => names.files.push(name.into()),
                FileType::Directory => names.directories.push(name.into()),
                _ => names.specials.push(name.into()),
            }
        }
        names.files.sort_unstable();
        names.directories.sort_unstable();
        Ok(names)
    }

    pub fn are_ordinary(&self) -> bool {
        self.specials.is_empty() && self.reserved.is_empty()
    }
}

pub fn directory_key(mut name: OsString) -> OsString {
    name.push("/");
    name
}

/// A regular file or a symlink. files.pyi names the fields.
#[derive(IntoPyObject)]
pub struct Status(
    pub OsString,
    pub i64,
    pub i64,
    pub u32,
    pub u32,
    pub u32,
    pub i64,
    pub u64,
    pub u64,
    pub Option<OsString>,
    pub bool,
);

impl Status {
    #[allow(clippy::useless_conversion)] // the widths in `Stat` differ between platforms
    pub fn read(directory: BorrowedFd, name: &OsStr) -> Result<Self> {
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

    pub fn is_mirrored_by(&self, copy: &Self) -> bool {
        self.kept_fields() == copy.kept_fields()
    }
}
