//! Shares a list out between threads, with one limit for the whole process.

use std::iter::from_fn;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Helpers at work in all calls together. There is no pool, as that would not survive a fork.
static HELPERS: AtomicIsize = AtomicIsize::new(0);

/// A change to that count, which lasts until it is dropped.
struct Permit(isize);

impl Permit {
    fn take(threads: usize) -> Option<Self> {
        let one_more = |busy: isize| (busy + 1 < threads as isize).then_some(busy + 1);
        HELPERS.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Self(1))
    }

    /// A thread that only waits lets another work in its place.
    fn lend() -> Self {
        HELPERS.fetch_sub(1, Relaxed);
        Self(-1)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        HELPERS.fetch_sub(self.0, Relaxed);
    }
}

/// `work` for each item, in order. It may call this again: helpers join in wherever items wait.
pub fn side_by_side<I: Sync, T: Send>(items: &[I], threads: usize, work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let taken = AtomicUsize::new(0);
    let next = || {
        let place = taken.fetch_add(1, Relaxed);
        items.get(place).map(|item| (place, item))
    };
    let help = |_permit: Permit| Vec::from_iter(from_fn(next).map(|(place, item)| (place, work(item))));
    let mut results = thread::scope(|scope| {
        let (mut results, mut helpers) = (Vec::new(), Vec::new());
        while let Some((place, item)) = next() {
            for _ in taken.load(Relaxed)..items.len() {
                let Some(permit) = Permit::take(threads) else { break };
                helpers.extend(thread::Builder::new().spawn_scoped(scope, move || help(permit)));
            }
            results.push((place, work(item)));
        }
        for helper in helpers {
            let _lent = Permit::lend();
            results.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}
