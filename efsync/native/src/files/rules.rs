//! The run's rules, and the questions that Python answers. stores/walker.py describes both.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::hash::Hash;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use pyo3::call::PyCallArgs;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use rustix::io::Result;

use super::status::{self, Access, Status};
use super::write::Plan;
use super::{UNUSUAL, borrow};

/// Asking takes the GIL, so the walker asks whether its turn is over only this often, or after many bytes.
const POLL_MICROSECONDS: u64 = 2000;

#[derive(FromPyObject)]
pub struct Rules {
    pub copies: bool,
    pub verifies: bool,
    pub removes: bool,
    pub dry_run: bool,
    pub has_patterns: bool,
    pub sizes: (u64, u64),
    pub mtimes: (i64, i64),
    pub guarded: HashSet<OsString>,
    pub follow_symlinks: bool,
    pub levels: usize,
    pub size_only: bool,
    pub checksum: bool,
    pub ignore_times: bool,
    pub update: bool,
    pub no_overwrite: bool,
    pub suspect_since: (i64, i64),
    pub new_only: bool,
    pub replaces: bool,
    pub wants_extras: bool,
    pub largest: u64,
    pub sparse: bool,
    pub hides_directories: bool,
    pub stages: bool,
    pub packs_below: Option<OsString>,
    pub packed_a_turn: usize,
    pub hash: String,
    pub lists_paths: bool,
    pub lists_entries: bool,
    pub lists_directories: bool,
    pub sums_metadata: bool,
}

impl Rules {
    /// Whether it filters by size or age.
    pub fn is_bounded(&self) -> bool {
        self.sizes != (0, u64::MAX) || self.mtimes != (i64::MIN, i64::MAX)
    }

    pub fn has_destination(&self) -> bool {
        self.copies || self.verifies
    }
}

/// Python's answers to one kind of question. Most trees have only a few kinds of entry.
struct Answers<Q, A>(Mutex<HashMap<Q, A>>);

impl<Q: Eq + Hash + Clone, A: Clone> Answers<Q, A> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, question: Q, ask: impl FnOnce(Q) -> Result<A>) -> Result<A> {
        let known = || self.0.lock().or(Err(UNUSUAL));
        if let Some(answer) = known()?.get(&question) {
            return Ok(answer.clone());
        }
        let answer = ask(question.clone())?;
        known()?.insert(question, answer.clone());
        Ok(answer)
    }
}

pub struct Policy {
    python: Py<PyAny>,
    plans: Answers<(Access, Option<Access>), Option<Plan>>,
    settled: Answers<(Access, Access), bool>,
    xattrs: Answers<OsString, bool>,
    began: Instant,
    pieces_done: AtomicU64,
    next_poll: AtomicU64,
    bytes_since_poll: AtomicU64,
    bytes_a_poll: u64,
    is_over: AtomicBool,
}

impl Policy {
    pub fn new(python: Py<PyAny>, bytes_a_poll: u64) -> Self {
        Self {
            python,
            plans: Answers::new(),
            settled: Answers::new(),
            xattrs: Answers::new(),
            began: Instant::now(),
            pieces_done: 0.into(),
            next_poll: POLL_MICROSECONDS.into(),
            bytes_since_poll: 0.into(),
            bytes_a_poll,
            is_over: false.into(),
        }
    }

    /// If Python raises, the entry is handed back, and the general path meets that error again.
    fn ask<A>(&self, method: &str, arguments: impl for<'py> PyCallArgs<'py>) -> Result<A>
    where
        A: for<'py> FromPyObjectOwned<'py>,
    {
        Python::attach(|py| self.python.bind(py).call_method1(method, arguments).ok()?.extract().ok())
            .ok_or(UNUSUAL)
    }

    pub fn plan(&self, source: &Status, old: Option<&Status>) -> Result<Plan> {
        let question = (source.access.clone(), old.map(|old| old.access.clone()));
        self.plans.get(question, |question| self.ask("plan", question))?.ok_or(UNUSUAL)
    }

    pub fn is_settled(&self, source: &Status, old: &Status) -> Result<bool> {
        self.settled.get((source.access.clone(), old.access.clone()), |pair| self.ask("is_settled", pair))
    }

    pub fn xattrs(&self, directory: BorrowedFd, name: &OsStr) -> Result<status::Xattrs> {
        let is_kept = |key: &OsStr| self.xattrs.get(key.into(), |key| self.ask("keeps_xattr", (key,)));
        status::xattrs(directory, name, |key| is_kept(key).unwrap_or(true))
    }

    /// Whether the filters take a directory for its own sake, and the keys in it that they leave out.
    pub fn select(&self, path: &OsStr, keys: &[OsString]) -> Result<(bool, Vec<OsString>)> {
        self.ask("select", (path.to_owned(), keys.join("\0".as_ref() as &OsStr)))
    }

    pub fn stage_name(&self, name: &OsStr) -> Result<OsString> {
        self.ask("stage_name", (name.to_owned(),))
    }

    pub fn make_top<'call>(&self) -> Result<BorrowedFd<'call>> {
        borrow(self.ask::<RawFd>("make_top", ())?).or(Err(UNUSUAL))
    }

    /// Call with the bytes that a piece of work read. Calling it only afterwards lets every turn get something done.
    pub fn note_progress(&self, bytes: u64) {
        self.pieces_done.fetch_add(1, Relaxed);
        let has_read_much =
            bytes > 0 && self.bytes_since_poll.fetch_add(bytes, Relaxed) + bytes > self.bytes_a_poll;
        let now = self.began.elapsed().as_micros() as u64;
        let is_due = self
            .next_poll
            .fetch_update(Relaxed, Relaxed, |due| (now >= due).then_some(now + POLL_MICROSECONDS));
        if is_due.is_ok() || has_read_much {
            self.poll();
        }
    }

    /// Tells Python how far the walk has come, and ends the turn if it says so.
    pub fn poll(&self) {
        let progress = (self.pieces_done.load(Relaxed), self.bytes_since_poll.swap(0, Relaxed));
        if self.ask("is_turn_over", progress).unwrap_or(true) {
            self.end_turn();
        }
    }

    pub fn end_turn(&self) {
        self.is_over.store(true, Relaxed);
    }

    /// From then on no key is started.
    pub fn is_turn_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }
}
