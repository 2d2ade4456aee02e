//! The walker's work on files and symlinks: look at both sides, decide, and act.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;

use rustix::fs::{self, AtFlags, FileType};
use rustix::io::{Errno, Result};

use super::data::{Hash, Reader};
use super::directory::Folder;
use super::found::{Action, Found};
use super::listing::join;
use super::status::{Status, Version};
use super::threads::side_by_side;
use super::walk::{Key, Walk};
use super::write::{Failure, Item};
use super::{SECOND, UNUSUAL};

/// NFS makes the files of one directory in turn, so more threads than this would only queue for its lock.
const WRITERS_A_DIRECTORY: usize = 6;
/// So many files would end last unless they get their threads at once.
const LONG_DIRECTORY: usize = 64;

/// What a file needs.
#[derive(Clone, Copy)]
enum Need {
    Nothing(Action),
    Copy,
    Compare,
    Remove,
}

struct File<'a> {
    name: &'a OsStr,
    source: Status,
    old: Option<Status>,
    need: Need,
}

impl Walk {
    /// Stats the files first, while a network mount still has their attributes from the listing.
    pub fn files(&self, folder: &Folder, keys: &[Key]) -> Found {
        let (mut found, mut waiting) = (Found::default(), Vec::new());
        for key in keys {
            match (!self.policy.is_turn_over()).then(|| self.look_at(folder, key)) {
                None => found.rest.unreached.push(key.name.into()),
                Some(Err(_)) => found.rest.odd.push(key.name.into()),
                Some(Ok(File { need: Need::Nothing(action), source, .. })) => {
                    self.record(&mut found, folder, action, key.name, &source, Vec::new());
                    self.policy.note_progress(0);
                }
                Some(Ok(file)) => waiting.push(file),
            }
        }
        let queues = if self.rules.removes {
            self.source_is_remote
        } else {
            self.rules.copies && self.writer.settings.is_remote
        };
        let room = if !queues {
            (waiting.len().div_ceil(2), self.threads)
        } else if waiting.len() >= LONG_DIRECTORY && self.threads > WRITERS_A_DIRECTORY {
            (WRITERS_A_DIRECTORY, 2 * self.threads)
        } else {
            (WRITERS_A_DIRECTORY, self.threads)
        };
        let act = |file| (file, (!self.policy.is_turn_over()).then(|| self.act(folder, file)));
        side_by_side(
            &Vec::from_iter(&waiting),
            room,
            |&file| act(file),
            |(file, result)| {
                let changes = matches!(result, Some(Err(_) | Ok((Action::Copied | Action::Removed, _))));
                found.rest.touched |= changes
                    && ((!self.rules.dry_run && !self.rules.verifies) || self.rules.packs_below.is_some());
                match result {
                    None => found.rest.unreached.push(file.name.into()),
                    Some(Ok((action, digest))) => {
                        if action == Action::Matched {
                            found
                                .own
                                .tallies
                                .add(Action::Read as usize, (1, file.source.version.size.into()));
                        }
                        self.record(&mut found, folder, action, file.name, &file.source, digest)
                    }
                    Some(Err(Failure(working))) => {
                        found.rest.odd.push(file.name.into());
                        found.rest.unfinished.extend(working);
                    }
                }
            },
        );
        found
    }

    /// Adds to a status what the rules compare or report.
    pub fn describe(&self, mut status: Status, directory: BorrowedFd, name: &OsStr) -> Result<Status> {
        if self.rules.has_destination() || self.rules.lists_entries {
            status.read_target(directory, name)?;
        }
        if self.rules.has_destination() {
            status.access.3 = self.policy.xattrs(directory, name)?;
        }
        Ok(status)
    }

    fn look_at<'a>(&self, folder: &Folder, key: &Key<'a>) -> Result<File<'a>> {
        let (rules, name) = (&self.rules, key.name);
        let source = Status::read(folder.source, name)?;
        let is_ordinary = match source.kind() {
            FileType::RegularFile => true,
            FileType::Symlink => !rules.follow_symlinks,
            _ => false,
        };
        // Python keeps a file's several names linked, and counts their bytes once.
        if !is_ordinary || (source.links > 1 && !rules.removes) {
            return Err(UNUSUAL);
        }
        let Version { size, mtime, .. } = source.version;
        if !(rules.sizes.0..=rules.sizes.1).contains(&size)
            || !(rules.mtimes.0..=rules.mtimes.1).contains(&mtime)
        {
            return Ok(File { name, source, old: None, need: Need::Nothing(Action::LeftOut) });
        }
        let source = self.describe(source, folder.source, name)?;
        let old = match folder.old.filter(|_| key.is_paired).map(|at| (at, Status::read(at, name))) {
            None | Some((_, Err(Errno::NOENT))) => None,
            Some((at, old)) => Some(self.describe(old?, at, name)?),
        };
        let need = match &old {
            Some(old) => self.decide(&source, old)?,
            None if rules.verifies => return Err(UNUSUAL),
            None if rules.copies => Need::Copy,
            None if rules.removes => Need::Remove,
            None => Need::Nothing(Action::Counted),
        };
        if size > rules.largest && matches!(need, Need::Copy | Need::Compare) {
            return Err(UNUSUAL);
        }
        Ok(File { name, source, old, need })
    }

    /// The rule of stores/compare.py, for two entries of file systems.
    fn decide(&self, source: &Status, old: &Status) -> Result<Need> {
        let (rules, ours, theirs) = (&self.rules, source.version, old.version);
        let is_same_time = self.writer.is_same_time(ours.mtime, theirs.mtime);
        // A round mtime that is nearly right may come from a file system that keeps coarse times.
        let is_doubtful =
            !is_same_time && theirs.mtime % 100 == 0 && ours.mtime.abs_diff(theirs.mtime) < 2 * SECOND as u64;
        if rules.new_only || is_doubtful || source.kind() != old.kind() {
            return Err(UNUSUAL);
        }
        if rules.no_overwrite || (rules.update && theirs.mtime > ours.mtime && !is_same_time) {
            return Ok(Need::Nothing(Action::Skipped));
        }
        if rules.ignore_times || ours.size != theirs.size || source.target != old.target {
            return self.replacement();
        }
        if source.target.is_none() {
            let is_suspect = ours.ctime >= rules.suspect_since.0 || theirs.ctime >= rules.suspect_since.1;
            if !(is_same_time || rules.size_only || rules.checksum) {
                return self.replacement();
            }
            if rules.checksum || is_suspect {
                return Ok(Need::Compare);
            }
        }
        self.leave_as_it_is(source, old).map(Need::Nothing)
    }

    fn replacement(&self) -> Result<Need> {
        if self.rules.replaces { Ok(Need::Copy) } else { Err(UNUSUAL) }
    }

    /// For a copy with the right content. Python mends one whose metadata is wrong.
    fn leave_as_it_is(&self, source: &Status, old: &Status) -> Result<Action> {
        let is_on_time =
            self.rules.size_only || self.writer.is_same_time(source.version.mtime, old.version.mtime);
        if !(is_on_time && self.policy.is_settled(source, old)?) {
            return Err(UNUSUAL);
        }
        Ok(if self.rules.verifies { Action::Matched } else { Action::Unchanged })
    }

    /// Returns what became of the file, and its digest.
    fn act(&self, folder: &Folder, file: &File) -> std::result::Result<(Action, Vec<u8>), Failure> {
        let mut hash = Hash::named(if file.source.target.is_none() { &self.rules.hash } else { "" });
        let result = match (file.need, folder.old, &file.old) {
            (Need::Remove, ..) => self.remove(folder, file).map(|()| Action::Removed).map_err(Failure::from),
            (Need::Compare, Some(at), Some(old)) => {
                let theirs = Reader::open(at, file.name, old.version, self.writer.settings.is_remote)?;
                if old.version.ctime >= self.rules.suspect_since.1 {
                    theirs.drop_from_cache()?;
                }
                if !self.read(folder, file)?.equals(theirs, &mut hash)? {
                    return self.act(
                        folder,
                        &File {
                            need: self.replacement()?,
                            source: file.source.clone(),
                            old: file.old.clone(),
                            ..*file
                        },
                    );
                }
                self.leave_as_it_is(&file.source, old).map_err(Failure::from)
            }
            _ if self.rules.packs_below.is_some() => {
                let reader = file.source.target.is_none().then(|| self.read(folder, file)).transpose()?;
                self.pack(&join(&folder.path, file.name), &file.source, reader, &mut hash)?;
                Ok(Action::Copied)
            }
            _ if self.rules.dry_run => return Ok((Action::Copied, Vec::new())),
            _ => self.copy(folder, file, &mut hash).map(|()| Action::Copied),
        };
        if matches!(result, Err(Failure(Some(_)))) {
            self.policy.end_turn(); // Python may learn something from it, such as that chown is refused
        }
        let has_read = !matches!(file.need, Need::Remove);
        self.policy.note_progress(if has_read { file.source.version.size } else { 0 });
        result.map(|action| (action, hash.finish()))
    }

    fn read(&self, folder: &Folder, file: &File) -> Result<Reader> {
        Reader::open(folder.source, file.name, file.source.version, self.source_is_remote)
            .map(Reader::settled)
    }

    fn copy(&self, folder: &Folder, file: &File, hash: &mut Hash) -> std::result::Result<(), Failure> {
        let (File { name, source, old, .. }, sparse) = (file, self.rules.sparse || file.source.has_holes);
        let plan = &self.policy.plan(source, old.as_ref())?;
        let item = Item { name, plan, mtime: source.version.mtime, replaces: old.is_some() };
        if let Some(to) = &source.target {
            return self.writer.symlink(self.target(folder)?, &item, to);
        }
        let reader = self.read(folder, file)?;
        self.writer.file(self.target(folder)?, &item, |copy| reader.copy_to(copy, hash, sparse))
    }

    fn remove(&self, folder: &Folder, file: &File) -> Result<()> {
        if self.rules.dry_run {
            return Ok(());
        }
        // It may have been rewritten since its age or size was judged.
        if self.rules.is_bounded()
            && Version::fresh(folder.source, file.name, self.source_is_remote)? != file.source.version
        {
            return Err(UNUSUAL);
        }
        fs::unlinkat(folder.source, file.name, AtFlags::empty())
    }

    pub fn record(
        &self,
        found: &mut Found,
        folder: &Folder,
        action: Action,
        name: &OsStr,
        status: &Status,
        digest: Vec<u8>,
    ) {
        let (rules, size) = (&self.rules, status.version.size);
        found.own.tallies.add(action as usize, (1, size.into()));
        if action == Action::LeftOut {
            return;
        }
        if rules.sums_metadata {
            found.own.sum_metadata(name, status);
        }
        if rules.lists_entries {
            found.own.entries.push((action as usize, name.into(), status.clone().into_fields(), digest));
        } else if rules.lists_paths && matches!(action, Action::Copied | Action::Matched | Action::Removed) {
            found.done.paths.push(join(&folder.path, name));
            found.done.sizes.push(size);
        }
    }
}
