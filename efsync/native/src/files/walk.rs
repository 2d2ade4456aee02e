//! The walker's entry point, and the pairing of one directory's keys.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;

use pyo3::prelude::*;
use rustix::fs::{self, AtFlags};
use rustix::io::Result;

use super::directory::Folder;
use super::found::{Action, Done, Found, Rest};
use super::listing::{directory_name, join, twin};
use super::pack::{Members, Packed};
use super::rules::{Policy, Rules};
use super::status::Status;
use super::threads::{Permit, side_by_side};
use super::write::{Settings, Writer};
use super::{UNUSUAL, borrow, detached};

/// The files that one thread stats in a row.
const SHARE: usize = 256;

pub struct Walk {
    pub rules: Rules,
    pub policy: Policy,
    pub writer: Writer,
    pub source_is_remote: bool,
    pub threads: usize,
    pub members: Members,
    /// Of the top directory on each side. Python judges a directory on any other device.
    pub devices: (u64, Option<u64>),
    /// The inode of the destination's root, which a walk of the source must never enter.
    pub own_inode: u64,
}

/// A key of the source, and whether the destination has it too.
pub struct Key<'a> {
    pub name: &'a OsStr,
    pub is_paired: bool,
}

enum Task<'a> {
    Files(&'a [Key<'a>]),
    Directory(&'a Key<'a>),
}

impl Walk {
    /// Whether the filters take the directory for its own sake, and the keys in it that they leave out.
    pub fn select(&self, path: &OsStr, keys: &[OsString]) -> Result<(bool, Vec<OsString>)> {
        if self.rules.has_patterns {
            self.policy.select(path, keys)
        } else {
            Ok((!self.rules.is_bounded(), Vec::new()))
        }
    }

    pub fn keys(
        &self,
        folder: &Folder,
        keys: &[OsString],
        old_keys: &[OsString],
        left_out: &[OsString],
    ) -> Found {
        let (mut found, mut files, mut directories) = (Found::default(), Vec::new(), Vec::new());
        let mut unpaired = HashSet::<&OsString>::from_iter(old_keys);
        let paired = Vec::from_iter(keys.iter().map(|key| unpaired.remove(key)));
        let left_out = HashSet::<&OsString>::from_iter(left_out);
        for (key, is_paired) in keys.iter().zip(paired) {
            let name = directory_name(key).unwrap_or(key);
            // The destination may have the name as another kind of entry, or in another spelling.
            let is_taken = |old| unpaired.contains(&twin(key)) || Status::read(old, name).is_ok();
            let is_guarded =
                !self.rules.guarded.is_empty() && self.rules.guarded.contains(&join(&folder.path, name));
            if is_guarded || (!is_paired && !unpaired.is_empty() && folder.old.is_some_and(is_taken)) {
                found.rest.odd.push(key.clone());
            } else if left_out.contains(key) {
                found.own.tallies.add(Action::LeftOut as usize, (1, 0));
            } else {
                (if name.len() < key.len() { &mut directories } else { &mut files })
                    .push(Key { name, is_paired });
            }
        }
        if self.rules.packs_below.is_some() {
            // A restore goes by name, and reads its neighbours ahead.
            files.sort_by_key(|key| key.name);
            directories.sort_by_key(|key| key.name);
        }
        if self.writer.settings.is_remote
            && !self.source_is_remote
            && folder.old.is_none_or(|_| old_keys.is_empty())
        {
            // The long directories take longest on NFS, so they start first.
            let length = |key: &Key| {
                fs::statat(folder.source, key.name, AtFlags::SYMLINK_NOFOLLOW).map(|it| it.st_size)
            };
            directories.sort_by_cached_key(|key| Reverse(length(key).ok()));
        }
        let tasks = Vec::from_iter(
            files.chunks(SHARE).map(Task::Files).chain(directories.iter().map(Task::Directory)),
        );
        let run = |task: &Task| match task {
            Task::Files(keys) => self.files(folder, keys),
            Task::Directory(key) => self.subdirectory(folder, key),
        };
        side_by_side(&tasks, (usize::MAX, self.threads), run, |more| found.merge(more));

        let rest = &mut found.rest;
        let needs_extras = self.rules.wants_extras || !(rest.odd.is_empty() && rest.unreached.is_empty());
        let left = HashSet::<&OsString>::from_iter(rest.odd.iter().chain(&rest.unreached));
        let is_left = |key: &&OsString| needs_extras && (unpaired.contains(key) || left.contains(key));
        rest.old_keys = old_keys.iter().filter(is_left).cloned().collect();
        found
    }
}

/// The directory at which a walk starts. files.pyi names the fields.
#[derive(FromPyObject)]
pub struct Top(OsString, RawFd, Option<RawFd>, Vec<OsString>, Vec<OsString>, bool, bool, u64, usize);

#[pyfunction]
pub fn walk(
    py: Python<'_>,
    top: Top,
    rules: Rules,
    settings: Settings,
    policy: Py<PyAny>,
) -> PyResult<Option<(Done, Rest, Packed)>> {
    let Top(path, source, old, keys, old_keys, is_hidden, source_is_remote, own_inode, threads) = top;
    let (source, old) = (borrow(source)?, old.map(borrow).transpose()?);
    let folder = Folder::top(path, source, old, is_hidden);
    let (policy, writer) = (Policy::new(policy, rules.largest), Writer::new(settings));
    let run = || -> Result<(Done, Rest, Packed)> {
        let _working = Permit::count(1);
        let devices = (fs::fstat(source)?.st_dev, old.map(fs::fstat).transpose()?.map(|stat| stat.st_dev));
        let members = Members::default();
        let walk = Walk { rules, policy, writer, source_is_remote, threads, members, devices, own_inode };
        let (is_selected, left_out) = walk.select(&folder.path, &keys)?;
        let Found { mut own, mut done, rest } = walk.keys(&folder, &keys, &old_keys, &left_out);
        walk.policy.poll(); // so that the last bytes count against --bwlimit too
        (own.path, own.is_selected) = (folder.path.clone(), is_selected);
        done.add(own, walk.rules.lists_directories);
        Ok((done, rest, walk.members.into_inner().or(Err(UNUSUAL))?))
    };
    detached(py, || run().ok())
}
