//! Copies or compares the bytes of a small file, and checks that they are those of the listed version.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use crc_fast::{CrcAlgorithm, Digest};
use ring::digest::{Context, SHA256};
use rustix::buffer::spare_capacity;
use rustix::fs::{self, Advice, Mode, OFlags};
use rustix::io::{self, Errno, Result};

use super::SECOND;
use super::status::Version;

const CHUNK: u64 = 512 << 10;
/// For a smaller file, one read and one write are quicker than a copy inside the kernel.
const KERNEL_COPY_FROM: u64 = 32 << 10;
const BLOCK: usize = 4096;
const CLOCK_TICK: i64 = 20_000_000;
const CHANGED: Errno = Errno::AGAIN;

/// The digest that the manifest wants of each file that is read.
pub enum Hash {
    None,
    Crc(Box<Digest>),
    Sha256(Box<Context>),
}

impl Hash {
    pub fn named(name: &str) -> Self {
        match name {
            "crc32c" => Self::Crc(Digest::new(CrcAlgorithm::Crc32Iscsi).into()),
            "crc64nvme" => Self::Crc(Digest::new(CrcAlgorithm::Crc64Nvme).into()),
            "sha256" => Self::Sha256(Context::new(&SHA256).into()),
            _ => Self::None,
        }
    }

    fn add(&mut self, data: &[u8]) {
        match self {
            Self::None => {}
            Self::Crc(crc) => crc.update(data),
            Self::Sha256(sha) => sha.update(data),
        }
    }

    /// Big-endian, and empty if no digest is wanted.
    pub fn finish(self) -> Vec<u8> {
        match self {
            Self::None => Vec::new(),
            Self::Crc(crc) => crc.finalize().to_be_bytes().into(),
            Self::Sha256(sha) => sha.finish().as_ref().into(),
        }
    }
}

/// One version of a file, read once from its start.
pub struct Reader {
    file: OwnedFd,
    listed: Version,
    is_remote: bool,
    offset: u64,
    buffer: Vec<u8>,
}

impl Reader {
    pub fn open(directory: BorrowedFd, name: &OsStr, listed: Version, is_remote: bool) -> Result<Self> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = fs::openat(directory, name, flags, Mode::empty())?;
        Ok(Self { file, listed, is_remote, offset: 0, buffer: Vec::new() })
    }

    /// Waits until the file has been at rest for a moment. A write in the same clock tick as the listing,
    /// or one that is still under way, would leave no trace in its times.
    pub fn settled(self) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
        let wait =
            self.listed.ctime.saturating_sub(now).saturating_add(CLOCK_TICK + 2 * self.listed.size as i64);
        // A time far ahead means that the server's clock is wrong, not that the file is being written.
        if (1..2 * SECOND).contains(&wait) {
            sleep(Duration::from_nanos(wait as u64));
        }
        self
    }

    /// Makes the reads go to the disk or the server. The kernel drops only pages that are written out.
    pub fn drop_from_cache(&self) -> Result<()> {
        fs::fdatasync(&self.file)?;
        fs::fadvise(&self.file, 0, None, Advice::DontNeed)
    }

    /// Gives `take` each chunk with its offset, and fails unless they were all of the listed version.
    fn each(&mut self, mut take: impl FnMut(&[u8], u64) -> Result<()>) -> Result<()> {
        loop {
            let offset = self.offset;
            take(self.next(CHUNK)?, offset)?;
            if self.offset == self.listed.size {
                return self.confirm();
            }
        }
    }

    fn next(&mut self, most: u64) -> Result<&[u8]> {
        let wanted = (self.listed.size - self.offset).min(most) as usize;
        // Asking for one byte more shows a file that holds more than its stated size, as those in /proc do.
        let room = wanted + usize::from(self.offset + wanted as u64 == self.listed.size);
        if self.buffer.capacity() != room {
            self.buffer = Vec::with_capacity(room);
        }
        self.buffer.clear();
        loop {
            let at = self.offset + self.buffer.len() as u64;
            if io::pread(&self.file, spare_capacity(&mut self.buffer), at)? == 0
                || self.buffer.len() >= wanted
            {
                break;
            }
        }
        self.offset += wanted as u64;
        if self.buffer.len() == wanted { Ok(&self.buffer) } else { Err(CHANGED) }
    }

    fn confirm(&self) -> Result<()> {
        let now = Version::fresh(self.file.as_fd(), "".as_ref(), self.is_remote)?;
        if now == self.listed { Ok(()) } else { Err(CHANGED) }
    }

    /// With `sparse`, blocks of zeros become holes.
    pub fn copy_to(mut self, target: &OwnedFd, hash: &mut Hash, sparse: bool) -> Result<()> {
        if self.listed.size >= KERNEL_COPY_FROM && matches!(hash, Hash::None) && !sparse {
            self.copy_in_kernel(target)?;
        }
        self.each(|chunk, offset| {
            hash.add(chunk);
            if !sparse {
                return write_at(target, chunk, offset);
            }
            let blocks = chunk.chunks(BLOCK).zip((offset..).step_by(BLOCK));
            let mut with_data = blocks.filter(|(block, _)| block.iter().any(|&byte| byte != 0));
            with_data.try_for_each(|(block, at)| write_at(target, block, at))
        })?;
        if sparse { fs::ftruncate(target, self.listed.size) } else { Ok(()) }
    }

    /// This makes a reflink where it can. Most pairs of file systems refuse it, and then nothing is copied.
    fn copy_in_kernel(&mut self, target: &OwnedFd) -> Result<()> {
        while let left @ 1.. = (self.listed.size - self.offset) as usize {
            match fs::copy_file_range(&self.file, None, target, None, left) {
                Ok(0) | Err(Errno::XDEV | Errno::INVAL | Errno::NOSYS | Errno::NOTSUP | Errno::PERM) => break,
                moved => self.offset += moved? as u64,
            }
            assert!(self.offset <= self.listed.size, "the kernel copied more than it was asked to");
        }
        Ok(())
    }

    pub fn read_all(mut self, hash: &mut Hash) -> Result<Vec<u8>> {
        hash.add(self.next(u64::MAX)?);
        self.confirm().map(|()| self.buffer)
    }

    /// For two files of one size.
    pub fn equals(mut self, mut other: Self, hash: &mut Hash) -> Result<bool> {
        let mut is_equal = true;
        self.each(|chunk, _| {
            hash.add(chunk);
            is_equal = is_equal && other.next(CHUNK)? == chunk;
            Ok(())
        })?;
        other.confirm().map(|()| is_equal)
    }
}

pub fn write_at(target: &OwnedFd, mut data: &[u8], mut offset: u64) -> Result<()> {
    while !data.is_empty() {
        match io::pwrite(target, data, offset)? {
            0 => return Err(Errno::IO),
            written => (data, offset) = (&data[written..], offset + written as u64),
        }
    }
    Ok(())
}
