//! The walker's work on directories: pair their keys, go down, and finish each one that has nothing left.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use pyo3::prelude::*;
use rustix::fs::{self, AtFlags, FileType};
use rustix::io::{Errno, Result};

use super::found::{Action, Done, Entered, Found, Rest};
use super::listing::{self, directory_name, join, twin};
use super::pack::{Members, Packed};
use super::rules::{Policy, Rules};
use super::status::Status;
use super::threads::{Permit, side_by_side};
use super::write::{Item, Plan, Settings, Target, Writer};
use super::{UNUSUAL, borrow, detached};

/// The files that one thread stats in a row.
const SHARE: usize = 256;
const RESERVED: &[u8] = b".efsync-";

pub struct Walk {
    pub rules: Rules,
    pub policy: Policy,
    pub writer: Writer,
    pub source_is_remote: bool,
    pub threads: usize,
    pub members: Members,
    /// Of the top directory on each side. Python judges a directory on any other device.
    devices: (u64, Option<u64>),
    /// The inode of the destination's root, which a walk of the source must never enter.
    own_inode: u64,
}

/// One directory, on both sides.
pub struct Folder<'a> {
    pub path: OsString,
    pub source: BorrowedFd<'a>,
    /// The destination's, if it was there before this walk.
    pub old: Option<BorrowedFd<'a>>,
    level: usize,
    /// Where and how to make it if it is new. The top has none: Python makes that.
    birth: Option<Birth<'a>>,
    is_hidden: bool,
    /// A new directory is made on need, as the filters may take nothing in it.
    target: OnceLock<Result<Target<'a>>>,
}

struct Birth<'a> {
    parent: &'a dyn Parent,
    working: &'a OsStr,
    plan: &'a Plan,
    made: &'a OnceLock<OwnedFd>,
}

/// Hides the lifetime of a parent folder, which is longer than its child's.
trait Parent: Sync {
    fn target(&self, walk: &Walk) -> Result<&Target<'_>>;
}

impl Parent for Folder<'_> {
    fn target(&self, walk: &Walk) -> Result<&Target<'_>> {
        walk.target(self)
    }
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
    /// The directory to write into.
    pub fn target<'f>(&self, folder: &'f Folder) -> Result<&'f Target<'f>> {
        let open = || match (folder.old, &folder.birth) {
            (Some(old), _) => Ok(old),
            (None, None) => self.policy.make_top(),
            (None, Some(Birth { parent, working, plan, made })) => {
                let parent = parent.target(self)?;
                self.writer.make_directory(parent, working, plan)?;
                let opened = listing::open(parent.directory, working)?;
                Ok(made.get_or_init(|| opened).as_fd())
            }
        };
        let target = folder.target.get_or_init(|| Ok(Target::new(open()?, folder.is_hidden)));
        target.as_ref().map_err(|error| *error)
    }

    /// Whether the filters take the directory for its own sake, and the keys in it that they leave out.
    fn select(&self, path: &OsStr, keys: &[OsString]) -> Result<(bool, Vec<OsString>)> {
        if self.rules.has_patterns {
            self.policy.select(path, keys)
        } else {
            Ok((!self.rules.is_bounded(), Vec::new()))
        }
    }

    fn keys(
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

    fn subdirectory(&self, parent: &Folder, key: &Key) -> Found {
        let mut found = Found::default();
        if self.policy.is_turn_over() {
            found.rest.unreached.push(twin(key.name));
        } else if self.enter(parent, key, &mut found).is_err() {
            found.rest.odd.push(twin(key.name));
        }
        found
    }

    /// Fails only before anything in the subdirectory was done. `above` is the parent's.
    fn enter(&self, parent: &Folder, key: &Key, above: &mut Found) -> Result<()> {
        let (rules, name, path) = (&self.rules, key.name, join(&parent.path, key.name));
        let look = |at, device: Option<u64>| {
            let status = Status::read(at, name)?;
            if status.kind() != FileType::Directory || device.is_some_and(|device| device != status.device) {
                return Err(UNUSUAL);
            }
            Ok((self.describe(status, at, name)?, listing::read(at, name)?))
        };
        if parent.level >= rules.levels || (rules.new_only && key.is_paired) {
            return Err(UNUSUAL);
        }
        let (source, (ours, keys)) = look(parent.source, Some(self.devices.0))?;
        let (old, theirs) =
            parent.old.filter(|_| key.is_paired).map(|at| look(at, self.devices.1)).transpose()?.unzip();
        let (theirs, old_keys) = theirs.map_or((None, Vec::new()), |(theirs, keys)| (Some(theirs), keys));
        // Work in progress may be a stage to take over, or something to clear away.
        let has_hidden = keys.iter().chain(&old_keys).any(|key| key.as_bytes().starts_with(RESERVED));
        if has_hidden || source.version.inode == self.own_inode || (rules.new_only && keys.is_empty()) {
            return Err(UNUSUAL);
        }
        let (is_selected, left_out) = self.select(&path, &keys)?;

        let is_new = rules.copies && !rules.dry_run && old.is_none();
        let plan = is_new.then(|| self.policy.plan(&source, None)).transpose()?;
        let hides = is_new && !parent.is_hidden && (rules.stages || rules.hides_directories);
        let mut working = match hides {
            false => name.into(),
            true if rules.stages => self.policy.stage_name(name)?,
            true => self.writer.temporary_name(),
        };
        let (made, born_as) = (OnceLock::new(), working.clone());
        let folder = Folder {
            path,
            source: ours.fd()?,
            old: theirs.as_ref().map(|theirs| theirs.fd()).transpose()?,
            level: parent.level + 1,
            birth: plan.as_ref().map(|plan| Birth { parent, working: &born_as, plan, made: &made }),
            is_hidden: parent.is_hidden || hides,
            target: OnceLock::new(),
        };
        if is_new && is_selected && self.target(&folder).is_err() {
            return self.give_up_directory(hides.then_some(working), above);
        }
        let Found { mut own, mut done, mut rest } = self.keys(&folder, &keys, &old_keys, &left_out);
        if is_new && made.get().is_none() && folder.target.get().is_some() {
            return self.give_up_directory(hides.then_some(working), above);
        }

        let (mut is_finished, flushes) = (rest.is_empty(), self.writer.settings.flushes_directories);
        let is_packed = rules.packs_below.is_some() && (is_selected || rest.touched);
        if is_packed {
            is_finished = is_finished && self.pack_directory(&folder.path, &source).is_ok();
            above.rest.touched = true;
        } else if let (Some(made), Some(plan)) = (made.get(), &plan) {
            let (at, item) =
                (self.target(parent)?, Item { name, plan, mtime: source.version.mtime, replaces: false });
            let seal = |born| self.writer.seal(at, &item, (made.as_fd(), born), flushes);
            is_finished = is_finished && fs::fstat(made).and_then(seal).is_ok();
            // A stage stays hidden until all in it is done. Any other directory hides only to save renames.
            if hides && (is_finished || !(rules.stages || rest.has_unfinished_files())) {
                let is_published = self.publish_directory(at, &working, &item, made.as_fd());
                (is_finished, working) =
                    if is_published { (is_finished, name.into()) } else { (false, working) };
            }
            above.rest.touched = true;
            done.wrote = true;
            done.staged += u64::from(hides && rules.stages);
        } else if is_finished && rules.removes && !rules.dry_run && (is_selected || rest.touched) {
            let removed = fs::unlinkat(parent.source, name, AtFlags::REMOVEDIR);
            above.rest.touched |= removed.is_ok();
            is_finished = matches!(removed, Ok(()) | Err(Errno::NOTEMPTY));
        } else if is_finished && rules.has_destination() && !rules.dry_run {
            is_finished =
                self.finish_old(&folder, &source, old.as_ref(), is_selected, (rest.touched, &mut done.wrote))
                    == Ok(true);
        }

        if rules.sums_metadata {
            above.own.sum_metadata(name, &source);
        } else if rules.lists_entries && is_selected && !(rules.has_destination() || rules.removes) {
            above.own.entries.push((
                Action::Counted as usize,
                name.into(),
                source.clone().into_fields(),
                Vec::new(),
            ));
        }
        (own.path, own.is_selected) = (folder.path.clone(), is_selected);
        own.identity = if is_finished { (source.version.inode, source.version.ctime) } else { (0, 0) };
        done.add(own, rules.lists_directories);
        done.directories += u64::from(is_finished);
        above.done.merge(done);
        if !is_finished {
            rest.touched |= made.get().is_some();
            above.rest.below.push(Entered {
                name: name.into(),
                source: source.into_fields(),
                old: old.map(Status::into_fields),
                made_as: (made.get().is_some() || is_packed).then_some(working),
                is_empty: keys.is_empty(),
                rest,
            });
        }
        self.policy.note_progress();
        Ok(())
    }

    /// The mkdir failed, but may still have made the directory.
    fn give_up_directory(&self, hidden_name: Option<OsString>, above: &mut Found) -> Result<()> {
        above.rest.touched = true;
        above.rest.unfinished.extend(hidden_name);
        Err(UNUSUAL)
    }

    fn publish_directory(&self, parent: &Target, working: &OsStr, item: &Item, made: BorrowedFd) -> bool {
        // After a reconnect, NFS can report an error for a rename that worked.
        let has_arrived = || {
            Ok::<_, Errno>(
                Status::read(parent.directory, item.name)?.version.inode == fs::fstat(made)?.st_ino,
            )
        };
        self.writer.publish(parent, working, item).is_ok() || has_arrived() == Ok(true)
    }

    /// For a directory that this walk did not make. False if Python must mend it or report on it.
    fn finish_old(
        &self,
        folder: &Folder,
        source: &Status,
        old: Option<&Status>,
        is_selected: bool,
        (touched, mended): (bool, &mut bool),
    ) -> Result<bool> {
        let (Some(old), Some(directory)) = (old, folder.old) else { return Ok(!is_selected) };
        let is_on_time = !touched && self.writer.is_same_time(source.version.mtime, old.version.mtime);
        if !self.policy.is_settled(source, old)? || (self.rules.verifies && !is_on_time) {
            return Ok(false);
        }
        if touched && self.writer.settings.flushes_directories {
            fs::fsync(directory)?;
        }
        if !is_on_time {
            *mended = true;
            self.writer.set_mtime(directory, source.version.mtime)?;
        }
        Ok(true)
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
    let folder = Folder { path, source, old, level: 0, birth: None, is_hidden, target: OnceLock::new() };
    let (policy, writer) = (Policy::new(policy), Writer::new(settings));
    let run = || -> Result<(Done, Rest, Packed)> {
        let _working = Permit::count(1);
        let devices = (fs::fstat(source)?.st_dev, old.map(fs::fstat).transpose()?.map(|stat| stat.st_dev));
        let members = Members::default();
        let walk = Walk { rules, policy, writer, source_is_remote, threads, members, devices, own_inode };
        let (is_selected, left_out) = walk.select(&folder.path, &keys)?;
        let Found { mut own, mut done, rest } = walk.keys(&folder, &keys, &old_keys, &left_out);
        (own.path, own.is_selected) = (folder.path.clone(), is_selected);
        done.add(own, walk.rules.lists_directories);
        Ok((done, rest, walk.members.into_inner().or(Err(UNUSUAL))?))
    };
    detached(py, || run().ok())
}
