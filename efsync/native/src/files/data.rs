//! Moves the bytes of one file, and checks that they are those of the version that was listed.

use std::os::fd::OwnedFd;

use rustix::fs;
use rustix::io::{self, Errno, Result};

use super::{Stop, nanoseconds};

/// The most that one call moves, so that a stop is noticed on a slow disk too.
const KERNEL_STEP: usize = 4 << 20;
const BUFFER: usize = 256 << 10;

/// What the listing said of a source file.
#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    pub size: u64,
    pub mtime: i64,
    pub ctime: i64,
    pub inode: u64,
}

pub struct Copier {
    in_kernel: bool,
    buffer: Vec<u8>,
}

impl Copier {
    pub fn new() -> Self {
        Self { in_kernel: true, buffer: Vec::new() }
    }

    pub fn copy(&mut self, source: &OwnedFd, target: &OwnedFd, size: u64, stop: &mut Stop) -> Result<()> {
        let mut left = usize::try_from(size).or(Err(Errno::FBIG))?;
        while left > 0 {
            stop.check()?;
            let moved = self.copy_some(source, target, left)?;
            if moved == 0 {
                return Err(Errno::AGAIN); // it shrank
            }
            left = left.checked_sub(moved).expect("the kernel copied more than it was asked to");
        }
        Ok(())
    }

    fn copy_some(&mut self, source: &OwnedFd, target: &OwnedFd, left: usize) -> Result<usize> {
        #[cfg(target_os = "linux")]
        if self.in_kernel {
            // This makes a reflink where it can, and is refused between most pairs of file systems.
            match fs::copy_file_range(source, None, target, None, left.min(KERNEL_STEP)) {
                Err(Errno::XDEV | Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP | Errno::PERM) => {
                    self.in_kernel = false;
                }
                result => return result,
            }
        }
        let wanted = left.min(BUFFER);
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
        let got = io::read(source, &mut self.buffer[..wanted])?;
        write_all(target, &self.buffer[..got])?;
        Ok(got)
    }
}

pub fn write_all(target: &OwnedFd, mut data: &[u8]) -> Result<()> {
    while !data.is_empty() {
        match io::write(target, data)? {
            0 => return Err(Errno::IO),
            written => data = &data[written..],
        }
    }
    Ok(())
}

/// Fails unless the file ends where the listing said, and has not changed since.
pub fn confirm(source: &OwnedFd, listed: Version, is_remote: bool) -> Result<()> {
    // Some file systems, as /proc, report a size that is less than the content.
    if io::pread(source, &mut [0], listed.size)? != 0 {
        return Err(Errno::AGAIN);
    }
    #[cfg(target_os = "linux")]
    if is_remote {
        // Makes the fstat below show what the server has, not what this client has cached.
        let flags = fs::AtFlags::EMPTY_PATH | fs::AtFlags::STATX_FORCE_SYNC;
        fs::statx(source, c"", flags, fs::StatxFlags::BASIC_STATS)?;
    }
    let stat = fs::fstat(source)?;
    let now = Version {
        size: stat.st_size as u64,
        mtime: nanoseconds(stat.st_mtime, stat.st_mtime_nsec)?,
        ctime: nanoseconds(stat.st_ctime, stat.st_ctime_nsec)?,
        inode: stat.st_ino,
    };
    if now == listed { Ok(()) } else { Err(Errno::AGAIN) }
}
