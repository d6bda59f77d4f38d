//! Work shared among scoped threads. No pool outlives a call, so forking is safe.

use std::num::NonZero;
use std::sync::{LazyLock, Mutex, mpsc};
use std::thread;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// How many threads to use. Asking for 0 gives one for each core.
pub fn usable(threads: usize) -> usize {
    if threads == 0 { *CORES } else { threads.min(*CORES) }
}

/// Runs `work` on every job and returns the results in order.
pub fn map<J: Send, R: Send>(
    threads: usize,
    jobs: impl ExactSizeIterator<Item = J> + Send,
    work: impl Fn(J) -> R + Sync,
) -> Vec<R> {
    if threads == 1 || jobs.len() <= 1 {
        return jobs.map(work).collect();
    }
    let threads = usable(threads).min(jobs.len());
    let queue = Mutex::new(jobs.enumerate());
    let next = || queue.lock().expect("taking a job does not panic").next();
    let drain = || Vec::from_iter(std::iter::from_fn(next).map(|(place, job)| (place, work(job))));
    let mut results = thread::scope(|scope| {
        // Where the system refuses a thread, the others take its share.
        let (starting, all_started) = mpsc::channel::<()>();
        let spawn = |starting| {
            let run = move || {
                drop(starting);
                drain()
            };
            thread::Builder::new().spawn_scoped(scope, run).ok()
        };
        let workers = Vec::from_iter(std::iter::repeat_n(starting, threads - 1).filter_map(spawn));
        // A new thread may be queued behind this one for milliseconds. Sleeping until it starts
        // lets the system wake this one on an idle core.
        all_started.recv().ok();
        let mut results = drain();
        for worker in workers {
            results.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}
