use std::sync::atomic::{AtomicBool, Ordering};

use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::Error;

const MAX_THREADS: usize = 1024;
/// Looks for work between two offers of the core to another process.
const SPINS: u32 = 256;

#[derive(Debug)]
pub(crate) struct Threads(ThreadPool);

impl Threads {
    pub(crate) fn new(threads: usize) -> Result<Self, Error> {
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::ThreadCount { threads, limit: MAX_THREADS });
        }
        let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("decode-cpu-{index}"));
        builder.build().map(Self).map_err(|cause| Error::Spawn { threads, cause: cause.to_string() })
    }

    /// Runs `work` in the pool and keeps every other thread awake meanwhile. A pass through a model has hundreds of
    /// parallel phases of some microseconds each, and waking a thread for each would take longer than the phase.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        struct Release<'a>(&'a AtomicBool);
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let done = &AtomicBool::new(false);
        self.0.scope(|scope| {
            let _release = Release(done);
            let leader = rayon::current_thread_index();
            scope.spawn_broadcast(move |_, thread| {
                if Some(thread.index()) != leader {
                    help_until(done);
                }
            });
            work()
        })
    }
}

fn help_until(done: &AtomicBool) {
    let mut idle = 0;
    while !done.load(Ordering::Relaxed) {
        idle = if rayon::yield_now() == Some(Yield::Executed) { 0 } else { idle + 1 };
        if idle == SPINS {
            idle = 0;
            std::thread::yield_now();
        }
        std::hint::spin_loop();
    }
}
