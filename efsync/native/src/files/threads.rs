//! Shares a list out between threads, with one limit for the whole process.

use std::iter::from_fn;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::thread;

/// The threads at work in all walks together. There is no pool, as that would not survive a fork.
static BUSY: AtomicIsize = AtomicIsize::new(0);

/// A change to that count, which lasts until it is dropped.
pub struct Permit(isize);

impl Permit {
    /// For a thread that is there already: 1 while it works, and then -1 while it only waits.
    pub fn count(change: isize) -> Self {
        BUSY.fetch_add(change, Relaxed);
        Self(change)
    }

    fn take(threads: usize) -> Option<Self> {
        let one_more = |busy: isize| (busy < threads as isize).then_some(busy + 1);
        BUSY.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Self(1))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        BUSY.fetch_sub(self.0, Relaxed);
    }
}

/// Does `work` for each item, and gives the results to `take` in no order. At most `width` threads work on
/// these items, and at most `threads` in the process. `work` may call this again.
pub fn side_by_side<I: Sync, T: Send>(
    items: &[I],
    (width, threads): (usize, usize),
    work: impl Fn(&I) -> T + Sync,
    mut take: impl FnMut(T),
) {
    let taken = AtomicUsize::new(0);
    let next = || items.get(taken.fetch_add(1, Relaxed));
    let help = |_permit: Permit| Vec::from_iter(from_fn(next).map(&work));
    thread::scope(|scope| {
        let mut helpers = Vec::new();
        while let Some(item) = next() {
            for _ in (taken.load(Relaxed)..items.len()).take(width.saturating_sub(helpers.len() + 1)) {
                let Some(permit) = Permit::take(threads) else { break };
                helpers.extend(thread::Builder::new().spawn_scoped(scope, move || help(permit)));
            }
            take(work(item));
        }
        for helper in helpers {
            let _waiting = Permit::count(-1);
            helper.join().unwrap_or_else(|panic| resume_unwind(panic)).into_iter().for_each(&mut take);
        }
    });
}
