//! Reads the names of a small subtree.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;

use rustix::io::Result;

use super::listing::{self, Names};
use super::{MOST_LEVELS, Stop, UNUSUAL};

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
        let below = levels.checked_sub(1).ok_or(UNUSUAL)?;
        let mut directory = listing::open(parent, name)?;
        let names = Names::read(&mut directory, prefix, allowance, stop)?;
        if !names.are_ordinary() {
            return Err(UNUSUAL);
        }
        let read = |name: &OsString| Self::read_within(directory.fd()?, name, prefix, allowance, below, stop);
        Ok(Self { subtrees: names.directories.iter().map(read).collect::<Result<_>>()?, names })
    }
}
