//! What a walk comes to. stores/walker.py describes the fields.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use ring::digest::{SHA256, digest};

use super::status::{Access, Fields, Status, Version};

/// In the order of Python's Action.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Copied,
    Unchanged,
    Skipped,
    Matched,
    Removed,
    Counted,
    LeftOut,
    Read,
}

/// The files and bytes of each action.
#[derive(Clone, Copy, Default, IntoPyObject)]
pub struct Tallies([(u64, u128); 8]);

impl Tallies {
    pub fn add(&mut self, action: usize, (files, bytes): (u64, u128)) {
        self.0[action] = (self.0[action].0 + files, self.0[action].1 + bytes);
    }

    fn merge(&mut self, other: &Self) {
        other.0.into_iter().enumerate().for_each(|(action, more)| self.add(action, more));
    }
}

/// The finished entries of one directory, without those below it.
#[derive(Default)]
pub struct Row {
    pub path: OsString,
    /// The inode and ctime of the directory itself, unless Python sees those.
    pub identity: (u64, i64),
    pub is_selected: bool,
    pub tallies: Tallies,
    pub entries: Vec<(usize, OsString, Fields, Vec<u8>)>,
    metadata_sum: u128,
    newest_ctime: i64,
}

impl Row {
    /// The sum does not depend on the order, so the spans of a long directory add up.
    pub fn sum_metadata(&mut self, name: &OsStr, status: &Status) {
        let (Version { size, mtime, ctime, inode }, Access(mode, uid, gid, _)) =
            (status.version, &status.access);
        let mut record = Vec::with_capacity(name.len() + 64);
        record.extend(name.as_bytes());
        record.push(0);
        record.extend([inode, size, mtime as u64, ctime as u64].map(u64::to_le_bytes).as_flattened());
        record.extend([*mode, *uid, *gid].map(u32::to_le_bytes).as_flattened());
        let first = digest(&SHA256, &record).as_ref().first_chunk().copied().unwrap_or_default();
        self.metadata_sum = self.metadata_sum.wrapping_add(u128::from_le_bytes(first));
        self.newest_ctime = self.newest_ctime.max(ctime);
    }

    fn merge(&mut self, other: Self) {
        self.tallies.merge(&other.tallies);
        self.entries.extend(other.entries);
        self.metadata_sum = self.metadata_sum.wrapping_add(other.metadata_sum);
        self.newest_ctime = self.newest_ctime.max(other.newest_ctime);
    }
}

/// All that was finished in a subtree.
#[derive(Default)]
pub struct Done {
    pub tallies: Tallies,
    pub directories: u64,
    pub staged: u64,
    pub wrote: bool,
    pub paths: Vec<OsString>,
    pub sizes: Vec<u64>,
    pub rows: Vec<Row>,
}

impl Done {
    pub fn merge(&mut self, other: Self) {
        self.tallies.merge(&other.tallies);
        self.directories += other.directories;
        self.staged += other.staged;
        self.wrote |= other.wrote;
        self.paths.extend(other.paths);
        self.sizes.extend(other.sizes);
        self.rows.extend(other.rows);
    }

    /// Adds a directory's own entries.
    pub fn add(&mut self, row: Row, is_listed: bool) {
        self.tallies.merge(&row.tallies);
        if is_listed || !row.entries.is_empty() {
            self.rows.push(row);
        }
    }
}

/// What is left to Python in one directory.
#[derive(Default)]
pub struct Rest {
    pub odd: Vec<OsString>,
    pub unreached: Vec<OsString>,
    pub old_keys: Vec<OsString>,
    pub unfinished: Vec<OsString>,
    pub touched: bool,
    pub below: Vec<Entered>,
}

impl Rest {
    pub fn is_empty(&self) -> bool {
        self.odd.is_empty() && self.unreached.is_empty() && self.old_keys.is_empty() && self.below.is_empty()
    }

    pub fn has_unfinished_files(&self) -> bool {
        !self.unfinished.is_empty() || self.below.iter().any(|entered| entered.rest.has_unfinished_files())
    }
}

/// A subdirectory that the walk entered and did not finish.
pub struct Entered {
    pub name: OsString,
    pub source: Fields,
    pub old: Option<Fields>,
    pub made_as: Option<OsString>,
    pub is_empty: bool,
    pub rest: Rest,
}

/// What some keys of one directory came to.
#[derive(Default)]
pub struct Found {
    pub own: Row,
    pub done: Done,
    pub rest: Rest,
}

impl Found {
    pub fn merge(&mut self, other: Self) {
        self.own.merge(other.own);
        self.done.merge(other.done);
        self.rest.odd.extend(other.rest.odd);
        self.rest.unreached.extend(other.rest.unreached);
        self.rest.unfinished.extend(other.rest.unfinished);
        self.rest.below.extend(other.rest.below);
        self.rest.touched |= other.rest.touched;
    }
}

/// Python gets these as tuples, which are quicker to make than dicts.
macro_rules! as_tuple {
    ($name:ident: $($field:ident),+) => {
        impl<'py> IntoPyObject<'py> for $name {
            type Target = PyTuple;
            type Output = Bound<'py, PyTuple>;
            type Error = PyErr;

            fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
                ($(self.$field),+).into_pyobject(py)
            }
        }
    };
}
as_tuple!(Row: path, identity, is_selected, tallies, entries, metadata_sum, newest_ctime);
as_tuple!(Done: tallies, directories, staged, wrote, paths, sizes, rows);
as_tuple!(Rest: odd, unreached, old_keys, unfinished, touched, below);
as_tuple!(Entered: name, source, old, made_as, is_empty, rest);
