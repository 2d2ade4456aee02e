//! Reads the keys of a directory. A key is a name, with a slash appended for a subdirectory.

use std::ffi::{OsStr, OsString};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

/// A longer directory is left to Python, which shares it out between the workers.
const MOST_KEYS: usize = 32_000;

pub fn open(parent: BorrowedFd, name: &OsStr) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat(parent, name, flags, Mode::empty())
}

/// The open subdirectory, and its keys in no order.
pub fn read(parent: BorrowedFd, name: &OsStr) -> Result<(Dir, Vec<OsString>)> {
    let (mut directory, mut keys) = (Dir::new(open(parent, name)?)?, Vec::new());
    while let Some(item) = directory.read().transpose()? {
        let name = OsStr::from_bytes(item.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        if keys.len() == MOST_KEYS {
            return Err(Errno::TOOBIG);
        }
        let mut kind = item.file_type();
        if kind == FileType::Unknown {
            kind = FileType::from_raw_mode(
                fs::statat(directory.fd()?, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode,
            );
        }
        keys.push(if kind == FileType::Directory { twin(name) } else { name.into() });
    }
    Ok((directory, keys))
}

/// The name in a subdirectory's key. None for the key of a file.
pub fn directory_name(key: &OsStr) -> Option<&OsStr> {
    key.as_bytes().strip_suffix(b"/").map(OsStr::from_bytes)
}

/// The key of an entry with the same name and the other kind.
pub fn twin(key: &OsStr) -> OsString {
    directory_name(key).map_or_else(|| OsString::from_iter([key, "/".as_ref()]), OsString::from)
}

/// The path of an entry below the root, whose own path is empty.
pub fn join(directory: &OsStr, name: &OsStr) -> OsString {
    if directory.is_empty() { name.into() } else { OsString::from_iter([directory, "/".as_ref(), name]) }
}
