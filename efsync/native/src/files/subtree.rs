//! Finds the subdirectories that Python need not enter, because their totals say all about them.
//!
//! Such a subtree holds only directories, symlinks and files with one name. If there is a target, that mirrors it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::ops::AddAssign;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rustix::fs::{self, AtFlags, Dir, Stat};
use rustix::io::Result;

use super::listing::{self, Names, Status};
use super::threads::side_by_side;
use super::{MOST_LEVELS, Stop, UNUSUAL};

const TURN: Duration = Duration::from_millis(500); // then other workers may share what is left
/// A longer directory is left to Python: one that differs is listed twice, and each thread holds a listing.
const MOST_NAMES: usize = 32_000;
/// The files that one thread stats in turn.
const SHARE: usize = 1000;

/// Files, directories and bytes.
#[derive(Clone, Copy, Default, FromPyObject, IntoPyObject)]
pub struct Totals(pub u64, pub u64, pub u128);

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        *self = Self(self.0 + more.0, self.1 + more.1, self.2 + more.2);
    }
}

#[derive(FromPyObject, IntoPyObject)]
pub enum Finding {
    Whole(Totals),
    /// Python must enter it. It passes these back then, so that its subdirectories are not searched again.
    Partly(Findings),
}

/// By name. A subdirectory that was not reached is left out.
pub type Findings = HashMap<OsString, Finding>;

/// A directory of the source, and the target's of the same path.
#[derive(Clone, Copy)]
pub struct Pair<'a>(pub BorrowedFd<'a>, pub Option<BorrowedFd<'a>>);

pub struct Search<'a> {
    prefix: &'a str,
    threads: usize,
    stopped: &'a Py<PyAny>,
    top: Stat,
    began: Instant,
}

impl<'a> Search<'a> {
    pub fn new(source: BorrowedFd, prefix: &'a str, threads: usize, stopped: &'a Py<PyAny>) -> Result<Self> {
        Ok(Self { prefix, threads, stopped, top: fs::fstat(source)?, began: Instant::now() })
    }

    /// Looks into the named subdirectories, which lie `level` below the top.
    pub fn look_into(&self, parent: Pair, names: &[OsString], level: usize) -> Findings {
        let look = |name: &OsString| {
            let is_in_reach = level < MOST_LEVELS && self.began.elapsed() < TURN;
            let finding = is_in_reach.then(|| self.examine(parent, name, level))?;
            Some((name.clone(), finding.unwrap_or(Finding::Partly(Findings::new()))))
        };
        side_by_side(names, self.threads, look).into_iter().flatten().collect()
    }

    fn examine(&self, Pair(source, target): Pair, name: &OsStr, level: usize) -> Result<Finding> {
        let mut stop = Stop::new(self.stopped);
        let original = fs::statat(source, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let copy = target.map(|target| fs::statat(target, name, AtFlags::SYMLINK_NOFOLLOW)).transpose()?;
        let kept = |stat: Stat| (stat.st_mode, stat.st_uid, stat.st_gid, stat.st_mtime, stat.st_mtime_nsec);
        if original.st_dev != self.top.st_dev || copy.is_some_and(|copy| kept(copy) != kept(original)) {
            return Err(UNUSUAL);
        }

        let (source, names) = self.list(source, name, &mut stop)?;
        let (target, copied) = target.map(|target| self.list(target, name, &mut stop)).transpose()?.unzip();
        if !names.are_ordinary() || copied.is_some_and(|copied| copied != names) {
            return Err(UNUSUAL);
        }

        let inside = Pair(source.fd()?, target.as_ref().map(Dir::fd).transpose()?);
        let mut totals = Totals(0, 1, 0);
        totals += inside.sift(&names.files, self.threads, self.stopped, |_, _| Err(UNUSUAL))?;
        let findings = self.look_into(inside, &names.directories, level + 1);
        for name in &names.directories {
            let Some(Finding::Whole(more)) = findings.get(name) else { return Ok(Finding::Partly(findings)) };
            totals += *more;
        }
        Ok(Finding::Whole(totals))
    }

    fn list(&self, parent: BorrowedFd, name: &OsStr, stop: &mut Stop) -> Result<(Dir, Names)> {
        let mut directory = listing::open(parent, name)?;
        let names = Names::read(&mut directory, self.prefix, &mut { MOST_NAMES }, stop)?;
        Ok((directory, names))
    }
}

/// The status of a file on each side.
pub type Statuses = (Result<Status>, Option<Result<Status>>);

impl Pair<'_> {
    /// Adds up the named files, except those that Python must see, which go to `keep`.
    pub fn sift(
        self,
        names: &[OsString],
        threads: usize,
        stopped: &Py<PyAny>,
        keep: impl Fn(&OsStr, Statuses) -> Result<()> + Sync,
    ) -> Result<Totals> {
        let sift_share = |names: &&[OsString]| {
            let (mut stop, mut totals) = (Stop::new(stopped), Totals::default());
            if names.len() == SHARE {
                stop.ask()?; // there may be very many shares, each too quick for `check` to ask
            }
            for name in *names {
                stop.check()?;
                let statuses = (Status::read(self.0, name), self.1.map(|target| Status::read(target, name)));
                match size_if_settled(&statuses) {
                    Some(size) => totals += Totals(1, 0, size),
                    None => keep(name, statuses)?,
                }
            }
            Ok(totals)
        };
        let mut totals = Totals::default();
        for share in side_by_side(&Vec::from_iter(names.chunks(SHARE)), threads, sift_share) {
            totals += share?;
        }
        Ok(totals)
    }
}

/// A file with several names is never settled: Python must keep them linked, and count their bytes once.
fn size_if_settled((file, copy): &Statuses) -> Option<u128> {
    let file @ &Status(_, size, .., links, _, _) = file.as_ref().ok()?;
    let is_mirrored = copy.as_ref().is_none_or(|copy| copy.as_ref().is_ok_and(|it| file.is_mirrored_by(it)));
    (links == 1 && is_mirrored).then_some(size as u128)
}
