//! Lets threads that make short calls take turns with the GIL without going to sleep.
//!
//! A thread that finds the GIL taken sleeps, and waking it costs more than a search. One that has
//! just returned from a call is likely to start the next within microseconds, so it pays to spin.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use pyo3::Python;

const TURN_NANOSECONDS: u64 = 5_000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
/// When the turn of the thread that last went back to Python is over.
static TURN_ENDS: AtomicU64 = AtomicU64::new(0);

/// Runs `work` without the GIL.
pub fn released<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> R {
    // Made with the GIL, so that no fork can find it half made.
    let start = *START;
    py.detach(|| {
        TURN_ENDS.store(0, Relaxed);
        let result = work();
        await_turn(start);
        result
    })
}

/// Spins for one turn at most.
fn await_turn(start: Instant) {
    let now = || start.elapsed().as_nanos() as u64;
    let mut time = now();
    let patience = time + TURN_NANOSECONDS;
    let take = |time: u64| {
        let if_free = |ends| (ends <= time).then_some(time + TURN_NANOSECONDS);
        TURN_ENDS.fetch_update(Relaxed, Relaxed, if_free).is_ok()
    };
    while !take(time) && time < patience {
        std::hint::spin_loop();
        time = now();
    }
}
