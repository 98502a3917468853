//! The thread pool for large snapshots. It starts on first use.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

const MAX_THREADS: usize = 8;

static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let thread_count = std::thread::available_parallelism().ok()?.get().min(MAX_THREADS);
    ThreadPoolBuilder::new().num_threads(thread_count).build().ok()
});

fn get_pool(in_parallel: bool) -> Option<&'static ThreadPool> {
    in_parallel.then(|| POOL.as_ref())?
}

/// Returns the results in the order of `items`.
pub fn map_items<T: Sync, R: Send>(items: &[T], in_parallel: bool, function: impl Fn(&T) -> R + Sync) -> Vec<R> {
    match get_pool(in_parallel) {
        Some(pool) => pool.install(|| items.par_iter().with_max_len(4).map(&function).collect()),
        None => items.iter().map(function).collect(),
    }
}

/// Calls `worker` once on each thread.
pub fn run_workers<R: Send>(in_parallel: bool, worker: impl Fn() -> R + Sync) -> Vec<R> {
    match get_pool(in_parallel) {
        Some(pool) => pool.broadcast(|_| worker()),
        None => vec![worker()],
    }
}
