//! Copies ordinary files, and small subtrees that hold nothing else, into a directory that is new.
//!
//! A subtree is written under one hidden name, and one rename publishes all of it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use pyo3::prelude::*;
use rustix::fs::{self, AtFlags, FileType};
use rustix::io::{Errno, Result};

use super::data::Version;
use super::listing::{self, Status};
use super::put::{Batch, Content, Item, Plan, State};
use super::subtree::Totals;
use super::tree::Tree;
use super::{Stop, UNUSUAL, borrow, nanoseconds, panic_message};

/// What Python allows. files.pyi describes the fields.
#[derive(FromPyObject)]
pub struct Rules {
    prefix: String,
    stem: String,
    largest: u64,
    most_entries: usize,
    most_bytes: u128,
    source_waits: bool,
    seconds: f64,
    changed_before: i64,
    mtime_step: i64,
    own_inode: u64,
    plan: Py<PyAny>,
}

/// An entry that is ready to be written, with all that is below it.
struct Planned {
    item: Item,
    below: Vec<Planned>,
}

struct Planner<'a> {
    rules: &'a Rules,
    device: u64,
    plans: HashMap<(u32, u32, u32), Option<Plan>>,
    stop: Stop<'a>,
    counts: Totals,
}

impl Planner<'_> {
    fn key(&mut self, parent: BorrowedFd, key: &OsStr) -> Result<Planned> {
        self.counts = Totals::default();
        let Some(name) = key.as_bytes().strip_suffix(b"/").map(OsStr::from_bytes) else {
            return self.file(parent, key);
        };
        let tree =
            Tree::read(parent, name, &self.rules.prefix, &mut { self.rules.most_entries }, &mut self.stop)?;
        self.directory(parent, name, &tree)
    }

    fn file(&mut self, parent: BorrowedFd, name: &OsStr) -> Result<Planned> {
        self.stop.check()?;
        let Status(name, size, mtime, mode, uid, gid, ctime, inode, links, target, has_holes) =
            Status::read(parent, name)?;
        let (size, rules) = (size as u64, self.rules);
        self.counts += Totals(1, 0, size.into());
        let is_wanted_as_probe = target.is_none() && mtime % rules.mtime_step != 0;
        let is_large = size > rules.largest || self.counts.2 > rules.most_bytes;
        if links != 1 || has_holes || is_large || is_wanted_as_probe || ctime >= rules.changed_before {
            return Err(UNUSUAL);
        }
        let content = target.map_or(Content::File(Version { size, mtime, ctime, inode }), Content::Symlink);
        Ok(Planned { item: self.item(name, mtime, (mode, uid, gid), content)?, below: Vec::new() })
    }

    #[allow(clippy::useless_conversion)] // the widths in `Stat` differ between platforms
    fn directory(&mut self, parent: BorrowedFd, name: &OsStr, tree: &Tree) -> Result<Planned> {
        let stat = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let is_directory = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
        if !is_directory || stat.st_dev as u64 != self.device || stat.st_ino == self.rules.own_inode {
            return Err(UNUSUAL);
        }
        self.counts.1 += 1;
        let opened = listing::open(parent, name)?;
        let mut below = Vec::new();
        for name in &tree.names.files {
            below.push(self.file(opened.fd()?, name)?);
        }
        for (name, subtree) in tree.names.directories.iter().zip(&tree.subtrees) {
            below.push(self.directory(opened.fd()?, name, subtree)?);
        }
        let mtime = nanoseconds(stat.st_mtime, stat.st_mtime_nsec)?;
        let kept = (stat.st_mode.into(), stat.st_uid, stat.st_gid);
        Ok(Planned { item: self.item(name.into(), mtime, kept, Content::Directory)?, below })
    }

    fn item(&mut self, name: OsString, mtime: i64, kept: (u32, u32, u32), content: Content) -> Result<Item> {
        let ask = || Python::attach(|py| self.rules.plan.bind(py).call1(kept).ok()?.extract().ok());
        let plan = self.plans.entry(kept).or_insert_with(ask).ok_or(UNUSUAL)?;
        Ok(Item { name, temporary: None, replaces: false, mtime, plan, content })
    }
}

fn write(batch: &mut Batch, planned: &Planned, stop: &mut Stop) -> Result<()> {
    stop.check()?;
    let item = &planned.item;
    if !matches!(item.content, Content::Directory) {
        return batch.write(item, &mut State::Untouched);
    }
    fs::mkdirat(batch.target, item.working_name(), item.plan.first_mode)?;
    let source = listing::open_descriptor(batch.source.ok_or(Errno::BADF)?, &item.name)?;
    let target = listing::open_descriptor(batch.target, item.working_name())?;
    let mut inside = Batch::new(Some(source.as_fd()), target.as_fd(), batch.source_waits, stop.stopped);
    for child in &planned.below {
        write(&mut inside, child, stop)?;
    }
    batch.seal(item, &target)
}

/// What was copied, the places of the keys that were passed over, how many keys were looked at, and the
/// hidden name of what was left unfinished.
#[derive(Default, IntoPyObject)]
pub struct Filled(Totals, Vec<usize>, usize, Option<OsString>);

fn run(mut batch: Batch, mut planner: Planner, keys: &[OsString], filled: &mut Filled) -> Result<()> {
    let (source, began) = (batch.source.ok_or(Errno::BADF)?, Instant::now());
    let Filled(counts, passed_over, reached, unfinished) = filled;
    for (place, key) in keys.iter().enumerate() {
        if place > 0 && began.elapsed().as_secs_f64() > planner.rules.seconds {
            break;
        }
        *reached = place + 1;
        passed_over.push(place); // until it is published
        let Ok(mut planned) = planner.key(source, key) else { continue };
        *unfinished = Some(format!("{}{place:05x}", planner.rules.stem).into());
        planned.item.temporary.clone_from(unfinished);
        write(&mut batch, &planned, &mut planner.stop)?;
        batch.publish(&planned.item)?;
        *unfinished = None;
        passed_over.pop();
        *counts += planner.counts;
    }
    Ok(())
}

#[pyfunction]
pub fn fill(
    py: Python<'_>,
    source: RawFd,
    target: RawFd,
    keys: Vec<OsString>,
    rules: Rules,
    stopped: Py<PyAny>,
) -> PyResult<(Filled, Option<(usize, String)>)> {
    let (source, target, mut filled) = (borrow(source)?, borrow(target)?, Filled::default());
    let attempt = AssertUnwindSafe(|| {
        let (device, stop) = (fs::fstat(source)?.st_dev as u64, Stop::new(&stopped));
        let planner =
            Planner { rules: &rules, device, plans: HashMap::new(), stop, counts: Totals::default() };
        run(Batch::new(Some(source), target, rules.source_waits, &stopped), planner, &keys, &mut filled)
    });
    let failure = match py.detach(|| catch_unwind(attempt)) {
        Ok(Ok(())) => return Ok((filled, None)),
        Ok(Err(_)) => None,
        Err(panic) => filled.1.pop().map(|place| (place, panic_message(panic))), // the key that it was at
    };
    // After any trouble, the general path takes all that is left.
    filled.1.extend(filled.2..keys.len());
    filled.2 = keys.len();
    Ok((filled, failure))
}
