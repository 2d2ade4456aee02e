//! The walker's work on a subdirectory: enter it, make it if it is new, and finish it once nothing is left.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use rustix::fs::{self, AtFlags, Dir, FileType};
use rustix::io::{Errno, Result};

use super::UNUSUAL;
use super::found::{Action, Entered, Found};
use super::listing::{self, join, twin};
use super::status::Status;
use super::walk::{Key, Walk};
use super::write::{Item, Plan, Target};

const RESERVED: &[u8] = b".efsync-";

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

impl<'a> Folder<'a> {
    pub fn top(path: OsString, source: BorrowedFd<'a>, old: Option<BorrowedFd<'a>>, is_hidden: bool) -> Self {
        Self { path, source, old, level: 0, birth: None, is_hidden, target: OnceLock::new() }
    }
}

/// A subdirectory on one side.
struct Side {
    status: Status,
    opened: Dir,
    keys: Vec<OsString>,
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

    pub fn subdirectory(&self, parent: &Folder, key: &Key) -> Found {
        let mut found = Found::default();
        if self.policy.is_turn_over() {
            found.rest.unreached.push(twin(key.name));
        } else if self.enter(parent, key, &mut found).is_err() {
            found.rest.odd.push(twin(key.name));
        }
        found
    }

    fn side(&self, parent: BorrowedFd, name: &OsStr, device: Option<u64>) -> Result<Side> {
        let status = Status::read(parent, name)?;
        if status.kind() != FileType::Directory || device.is_some_and(|device| device != status.device) {
            return Err(UNUSUAL);
        }
        let (status, (opened, keys)) = (self.describe(status, parent, name)?, listing::read(parent, name)?);
        // Work in progress may be a stage to take over, or something to clear away.
        if keys.iter().any(|key| key.as_bytes().starts_with(RESERVED)) {
            return Err(UNUSUAL);
        }
        Ok(Side { status, opened, keys })
    }

    /// Fails only before anything in the subdirectory was done. `above` is the parent's.
    fn enter(&self, parent: &Folder, key: &Key, above: &mut Found) -> Result<()> {
        let (rules, name, path) = (&self.rules, key.name, join(&parent.path, key.name));
        if parent.level >= rules.levels || (rules.new_only && key.is_paired) {
            return Err(UNUSUAL);
        }
        let ours = self.side(parent.source, name, Some(self.devices.0))?;
        if ours.status.version.inode == self.own_inode || (rules.new_only && ours.keys.is_empty()) {
            return Err(UNUSUAL);
        }
        let old_parent = parent.old.filter(|_| key.is_paired);
        let theirs = old_parent.map(|at| self.side(at, name, self.devices.1)).transpose()?;
        let (is_selected, left_out) = self.select(&path, &ours.keys)?;

        let is_new = rules.copies && !rules.dry_run && theirs.is_none();
        let plan = is_new.then(|| self.policy.plan(&ours.status, None)).transpose()?;
        let hides = is_new && !parent.is_hidden && (rules.stages || rules.hides_directories);
        let working = match hides {
            false => name.into(),
            true if rules.stages => self.policy.stage_name(name)?,
            true => self.writer.temporary_name(),
        };
        let made = OnceLock::new();
        let folder = Folder {
            path,
            source: ours.opened.fd()?,
            old: theirs.as_ref().map(|theirs| theirs.opened.fd()).transpose()?,
            level: parent.level + 1,
            birth: plan.as_ref().map(|plan| Birth { parent, working: &working, plan, made: &made }),
            is_hidden: parent.is_hidden || hides,
            target: OnceLock::new(),
        };
        let mut found = Found::default();
        if !(is_new && is_selected) || self.target(&folder).is_ok() {
            found =
                self.keys(&folder, &ours.keys, theirs.as_ref().map_or(&[], |theirs| &theirs.keys), &left_out);
        }
        if is_new && made.get().is_none() && folder.target.get().is_some() {
            // The mkdir failed, but may still have made the directory.
            above.rest.touched = true;
            above.rest.unfinished.extend(hides.then(|| working.clone()));
            return Err(UNUSUAL);
        }
        (found.own.path, found.own.is_selected) = (folder.path.clone(), is_selected);
        let old = theirs.as_ref().map(|theirs| theirs.status.clone());
        let (is_finished, made_as) =
            self.finish(parent, &folder, (name, &ours.status, old.as_ref()), &mut found, above);

        self.note_subdirectory(above, name, &ours.status, is_selected);
        let Found { mut own, mut done, rest } = found;
        own.identity =
            if is_finished { (ours.status.version.inode, ours.status.version.ctime) } else { (0, 0) };
        done.add(own, rules.lists_directories);
        done.directories += u64::from(is_finished);
        above.done.merge(done);
        if !is_finished {
            let (source, old) = (ours.status.clone().into_fields(), old.map(Status::into_fields));
            let is_empty = ours.keys.is_empty();
            above.rest.below.push(Entered { name: name.into(), source, old, made_as, is_empty, rest });
        }
        self.policy.note_progress(0);
        Ok(())
    }

    /// A subdirectory is one of its parent's entries in a listing, and in the sum of its metadata.
    fn note_subdirectory(&self, above: &mut Found, name: &OsStr, status: &Status, is_selected: bool) {
        let rules = &self.rules;
        if rules.sums_metadata {
            above.own.sum_metadata(name, status);
        } else if rules.lists_entries && is_selected && !(rules.has_destination() || rules.removes) {
            let fields = status.clone().into_fields();
            above.own.entries.push((Action::Counted as usize, name.into(), fields, Vec::new()));
        }
    }

    /// Returns whether Python has nothing left to do there, and its present name if this walk made it.
    fn finish(
        &self,
        parent: &Folder,
        folder: &Folder,
        (name, source, old): (&OsStr, &Status, Option<&Status>),
        found: &mut Found,
        above: &mut Found,
    ) -> (bool, Option<OsString>) {
        let (rules, is_done) = (&self.rules, found.rest.is_empty());
        let is_taken = found.own.is_selected || found.rest.touched;
        if rules.packs_below.is_some() && is_taken {
            above.rest.touched = true;
            return (is_done && self.pack_directory(&folder.path, source).is_ok(), Some(name.into()));
        }
        if let Some(birth) = &folder.birth
            && let (Some(made), Some(Ok(at))) = (birth.made.get(), parent.target.get())
        {
            (above.rest.touched, found.rest.touched, found.done.wrote) = (true, true, true);
            let item = Item { name, plan: birth.plan, mtime: source.version.mtime, replaces: false };
            let (is_finished, name_now) = self.finish_new(at, (made.as_fd(), birth.working), &item, found);
            return (is_finished, Some(name_now.into()));
        }
        if is_done && rules.removes && !rules.dry_run && is_taken {
            let removed = fs::unlinkat(parent.source, name, AtFlags::REMOVEDIR);
            above.rest.touched |= removed.is_ok();
            return (matches!(removed, Ok(()) | Err(Errno::NOTEMPTY)), None);
        }
        let has_copy = rules.has_destination() && !rules.dry_run;
        (is_done && (!has_copy || self.finish_old(folder, source, old, found) == Ok(true)), None)
    }

    /// Returns whether it is finished, and the name that it has now.
    fn finish_new<'n>(
        &self,
        parent: &Target,
        (made, working): (BorrowedFd, &'n OsStr),
        item: &Item<'n>,
        found: &mut Found,
    ) -> (bool, &'n OsStr) {
        let seal =
            |born| self.writer.seal(parent, item, (made, born), self.writer.settings.flushes_directories);
        let is_sealed = found.rest.is_empty() && fs::fstat(made).and_then(seal).is_ok();
        if working == item.name {
            return (is_sealed, working);
        }
        found.done.staged += u64::from(self.rules.stages);
        // A stage stays hidden until all in it is done. Any other directory hides only to save renames.
        let may_show = is_sealed || !(self.rules.stages || found.rest.has_unfinished_files());
        // After a reconnect, NFS can report an error for a rename that worked.
        let has_arrived = || {
            Ok::<_, Errno>(
                Status::read(parent.directory, item.name)?.version.inode == fs::fstat(made)?.st_ino,
            )
        };
        let shows =
            may_show && (self.writer.publish(parent, working, item).is_ok() || has_arrived() == Ok(true));
        if shows { (is_sealed, item.name) } else { (false, working) }
    }

    /// For a directory that this walk did not make. False if Python must mend it or report on it.
    fn finish_old(
        &self,
        folder: &Folder,
        source: &Status,
        old: Option<&Status>,
        found: &mut Found,
    ) -> Result<bool> {
        let (Some(old), Some(directory)) = (old, folder.old) else { return Ok(!found.own.is_selected) };
        let touched = found.rest.touched;
        let is_on_time = !touched && self.writer.is_same_time(source.version.mtime, old.version.mtime);
        if !self.policy.is_settled(source, old)? || (self.rules.verifies && !is_on_time) {
            return Ok(false);
        }
        if touched && self.writer.settings.flushes_directories {
            fs::fsync(directory)?;
        }
        if !is_on_time {
            found.done.wrote = true;
            self.writer.set_mtime(directory, source.version.mtime)?;
        }
        Ok(true)
    }
}
