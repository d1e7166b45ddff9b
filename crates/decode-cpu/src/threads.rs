use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::Error;

/// More than any machine has cores, so a greater count is taken for a mistake.
const MAX_THREADS: usize = 1024;
/// How often an idle thread looks for work before it offers its core to another process. That takes some microseconds,
/// about as long as the wait between two phases of a pass.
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

    /// One for each physical core that this process may use. Two threads on one core share its vector units.
    pub(crate) fn usual_count() -> usize {
        let allowed = std::thread::available_parallelism().map_or(1, usize::from);
        allowed.min(sysinfo::System::physical_core_count().unwrap_or(allowed)).max(1)
    }

    /// Runs `work` in the pool and keeps every other thread awake meanwhile. A pass through a model has hundreds of
    /// parallel phases of some microseconds each, and waking a thread for each would take longer than the phase.
    ///
    /// No schedule can hang. Helping ends only when `work` does, so the danger is a thread that starts to help inside a
    /// piece of `work`, as it could if it stole the piece before it took its own job. Here the last thread to take its
    /// job is the one that starts `work`, so while any piece exists no such job is left to take. Pieces then wait only
    /// for other pieces, as in any use of rayon. `&mut self` keeps the jobs of a second run out of the pool.
    pub(crate) fn run<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> T {
        /// Lets the helpers go, after a panic too.
        struct Release<'a>(&'a AtomicBool);
        impl Drop for Release<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let (arrived, done, work) = (AtomicUsize::new(0), AtomicBool::new(false), Mutex::new(Some(work)));
        let results = self.0.broadcast(|thread| {
            if arrived.fetch_add(1, Ordering::AcqRel) + 1 < thread.num_threads() {
                help_until(&done);
                return None;
            }
            let _release = Release(&done);
            let work = work.lock().ok()?.take()?;
            Some(work())
        });
        results.into_iter().flatten().next().expect("one thread is the last to arrive")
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

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::{Arc, mpsc};
    use std::thread;
    use std::time::Duration;

    use super::*;

    /// Only a hang takes this long over one run, however busy the machine is.
    const WATCHDOG: Duration = Duration::from_secs(30);

    /// Counts the leaves of a tree of joins. Each leaf gives up its core, so that its sibling is often stolen.
    fn leaves(depth: u32) -> usize {
        if depth == 0 {
            thread::yield_now();
            return 1;
        }
        let (left, right) = rayon::join(|| leaves(depth - 1), || leaves(depth - 1));
        left + right
    }

    #[test]
    fn many_short_runs_all_end_on_a_busy_machine() {
        const RUNS: usize = 1000;
        let (sender, results) = mpsc::channel();
        let running = Arc::new(());
        for _ in 0..2 {
            let running = Arc::downgrade(&running);
            thread::spawn(move || {
                while running.strong_count() > 0 {
                    thread::sleep(Duration::from_micros(20));
                }
            });
        }
        thread::spawn(move || {
            let mut threads = Threads::new(8).unwrap();
            (0..RUNS).try_for_each(|_| sender.send(threads.run(|| leaves(4))))
        });
        for run in 0..RUNS {
            assert_eq!(results.recv_timeout(WATCHDOG), Ok(16), "run {run} hung");
        }
    }

    #[test]
    fn work_starts_only_once_a_delayed_thread_has_arrived() {
        let mut threads = Threads::new(3).unwrap();
        let (delay_began, began) = mpsc::channel();
        let (delay_ended, ended) = mpsc::channel();
        threads.0.spawn(move || {
            delay_began.send(()).unwrap();
            thread::sleep(Duration::from_millis(200));
            delay_ended.send(()).unwrap();
        });
        began.recv().unwrap();
        assert_eq!(threads.run(move || ended.try_recv()), Ok(()));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_working() {
        let mut threads = Threads::new(3).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| threads.run(|| panic!("in the work")))).is_err());
        assert_eq!(threads.run(|| leaves(2)), 4);
    }
}
