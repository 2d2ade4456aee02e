//! Finds small subdirectories that are equal all the way down, so that Python need not enter them.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;

use rustix::fs::{self, AtFlags, Stat};
use rustix::io::{Errno, Result};

use super::Stop;
use super::listing::{self, Names, Status};

/// A larger subtree is left to Python, which shares it out. This also bounds the work that is done again
/// when something deep inside differs, and the number of descriptors that are open at once.
const MOST_ENTRIES: usize = 256;
const MOST_LEVELS: usize = 8;
const DIFFERS: Errno = Errno::AGAIN;

/// The source's names. They are read first, because listing costs far less than statting.
pub struct Tree {
    pub names: Names,
    pub subtrees: Vec<Tree>,
}

impl Tree {
    /// Fails unless it holds only files, symlinks and directories, and no more of them than `allowance`.
    pub fn read(
        parent: BorrowedFd,
        name: &OsStr,
        prefix: &str,
        allowance: &mut usize,
        stop: &mut Stop,
    ) -> Result<Self> {
        Self::read_within(parent, name, prefix, allowance, MOST_LEVELS, stop)
    }

    fn read_within(
        parent: BorrowedFd,
        name: &OsStr,
        prefix: &str,
        allowance: &mut usize,
        levels: usize,
        stop: &mut Stop,
    ) -> Result<Self> {
        let below = levels.checked_sub(1).ok_or(DIFFERS)?;
        let mut directory = listing::open(parent, name)?;
        let names = Names::read(&mut directory, prefix, allowance, stop)?;
        if !(names.specials.is_empty() && names.reserved.is_empty()) {
            return Err(DIFFERS);
        }
        let read = |name: &OsString| Self::read_within(directory.fd()?, name, prefix, allowance, below, stop);
        Ok(Self { subtrees: names.directories.iter().map(read).collect::<Result<_>>()?, names })
    }
}

pub struct Subtrees<'a> {
    pub prefix: &'a str,
    pub stop: Stop<'a>,
    /// The entries that may still be looked at, for all the subdirectories of one share together.
    pub budget: usize,
}

impl Subtrees<'_> {
    /// The number of files below `name`, if it holds some and the target mirrors it exactly.
    pub fn unchanged(&mut self, source: BorrowedFd, target: BorrowedFd, name: &OsStr) -> Option<usize> {
        if self.budget < MOST_ENTRIES {
            return None;
        }
        let top = fs::fstat(source).ok()?;
        same_directory(source, target, name, &top).ok()?;
        let mut allowance = MOST_ENTRIES;
        let tree = Tree::read(source, name, self.prefix, &mut allowance, &mut self.stop);
        self.budget -= MOST_ENTRIES - allowance;
        self.count(source, target, name, &tree.ok()?, &top).ok().filter(|&files| files > 0)
    }

    fn count(
        &mut self,
        source: BorrowedFd,
        target: BorrowedFd,
        name: &OsStr,
        tree: &Tree,
        top: &Stat,
    ) -> Result<usize> {
        let (source, mut target) = (listing::open(source, name)?, listing::open(target, name)?);
        if Names::read(&mut target, self.prefix, &mut { MOST_ENTRIES }, &mut self.stop)? != tree.names {
            return Err(DIFFERS);
        }
        let (source, target) = (source.fd()?, target.fd()?);
        for name in &tree.names.files {
            self.stop.check()?;
            if !Status::read(source, name)?.is_mirrored_by(&Status::read(target, name)?) {
                return Err(DIFFERS);
            }
        }
        let mut files = tree.names.files.len();
        for (name, subtree) in tree.names.directories.iter().zip(&tree.subtrees) {
            same_directory(source, target, name, top)?;
            files += self.count(source, target, name, subtree, top)?;
        }
        Ok(files)
    }
}

/// Fails unless both have the same owner, mode and mtime, and the source is on the same mount as `top`.
fn same_directory(source: BorrowedFd, target: BorrowedFd, name: &OsStr, top: &Stat) -> Result<()> {
    let kept = |stat: Stat| (stat.st_mode, stat.st_uid, stat.st_gid, stat.st_mtime, stat.st_mtime_nsec);
    let original = fs::statat(source, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let copy = fs::statat(target, name, AtFlags::SYMLINK_NOFOLLOW)?;
    if original.st_dev == top.st_dev && kept(original) == kept(copy) { Ok(()) } else { Err(DIFFERS) }
}
