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
    use std::sync::{Arc, Condvar, OnceLock, mpsc};
    use std::thread;
    use std::time::Duration;

    use decode_checkpoint::Checkpoint;
    use rayon::prelude::*;

    use super::*;
    use crate::InstructionSet;
    use crate::activations::Activations;
    use crate::layout::Layout;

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
    fn a_slow_worker_leaves_most_of_its_half_of_a_product_to_the_other_and_changes_no_bit() {
        let checkpoint = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../xtask/tests/data/tiny/llama"));
        let source = checkpoint.unwrap().architecture().embedding.clone();
        let mut layout = Layout::new(InstructionSet::current(), None);
        let (matrix, panels) = (layout.output(&source).unwrap(), layout.pack().unwrap());
        let mut input = panels.input();
        input.write(|input| input.write_rows(&source.to_f32().unwrap()[..3 * source.cols()], source.cols()));
        let (mut alone, mut uneven) = (Activations::default(), Activations::default());
        Threads::new(1).unwrap().run(|| panels.multiply(&matrix, &input, &mut alone));

        // The thread that starts first is so slow that the other does three quarters of the parts during its first.
        let (slow, done, progress) = (OnceLock::new(), Mutex::new(0), Condvar::new());
        Threads::new(2).unwrap().run(|| {
            let parts = matrix.parts(input.rows(), &mut uneven);
            let most = parts.len() * 3 / 4;
            parts.for_each(|(index, part)| {
                if *slow.get_or_init(rayon::current_thread_index) == rayon::current_thread_index() {
                    let waited = progress.wait_timeout_while(done.lock().unwrap(), WATCHDOG, |done| *done < most);
                    assert!(!waited.unwrap().1.timed_out(), "the slow worker was dealt more than a quarter");
                }
                panels.multiply_part(&matrix, index, &input, part);
                *done.lock().unwrap() += 1;
                progress.notify_all();
            });
        });
        assert!(alone.lines().iter().zip(uneven.lines()).all(|(alone, uneven)| alone.0 == uneven.0));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_working() {
        let mut threads = Threads::new(3).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| threads.run(|| panic!("in the work")))).is_err());
        assert_eq!(threads.run(|| leaves(2)), 4);
    }
}
