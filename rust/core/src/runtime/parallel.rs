//! Running independent tasks on Rayon threads, interruptibly and with a deterministic outcome.
//!
//! The calling thread works too. That keeps small jobs free of wake-up latency, and lets it poll for
//! Ctrl-C, which only that thread can see.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use fearless_simd::Level;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

/// A job of fewer cells (elements touched, roughly) ends before a second thread would wake.
const CELLS_PER_THREAD: usize = 30_000;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// More threads than this only cost memory.
const MAX_THREADS: usize = 1024;

/// Where and how work runs: SIMD level, thread count and a way to stop.
pub struct Runner<'a> {
    pub level: Level,
    threads: usize,
    interrupted: Option<&'a dyn Fn() -> bool>,
    /// `None` if asking is cheap, or already rationed by a parent runner.
    last_poll: Option<Cell<Instant>>,
}

impl Default for Runner<'_> {
    fn default() -> Self {
        Self::new(crate::math::simd::level(), None)
    }
}

impl<'a> Runner<'a> {
    /// `threads = None` means `RAYON_NUM_THREADS`, or else every available core.
    pub fn new(level: Level, threads: Option<usize>) -> Self {
        let threads = threads.unwrap_or_else(default_threads).clamp(1, MAX_THREADS);
        Self { level, threads, interrupted: None, last_poll: Some(Instant::now().into()) }
    }

    /// `interrupted` is asked on the calling thread, between tasks, about 20 times a second.
    pub fn with_interrupt(self, interrupted: &'a dyn Fn() -> bool) -> Self {
        Self { interrupted: Some(interrupted), ..self }
    }

    /// The number of threads worth using on a job of this many cells.
    pub fn threads_for(&self, cells: usize) -> usize {
        (cells / CELLS_PER_THREAD).clamp(1, self.threads)
    }

    /// For serial loops: fails with [`Error::Interrupted`] once the caller wants to stop.
    pub fn check_interrupt(&self) -> Result<()> {
        if let Some(last_poll) = &self.last_poll {
            if last_poll.get().elapsed() < POLL_INTERVAL {
                return Ok(());
            }
            last_poll.set(Instant::now());
        }
        if self.interrupted.is_some_and(|interrupted| interrupted()) {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }

    /// Runs `work` on every task, with one `scratch()` per thread. `cells` sizes the whole job.
    ///
    /// A task should take between 20 microseconds and 0.1 s. If several fail, the error is the
    /// earliest task's, whatever the number of threads.
    pub fn for_each<Task, Scratch>(
        &self,
        cells: usize,
        tasks: impl Iterator<Item = Task> + Send,
        scratch: impl Fn() -> Scratch + Sync,
        work: impl Fn(&mut Scratch, Task) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each_nested(cells, tasks, scratch, |_, own, task| work(own, task))
    }

    /// [`Self::for_each`] for tasks that can be long. Each gets a serial runner, through which it sees
    /// an interrupt.
    pub fn for_each_nested<Task, Scratch>(
        &self,
        cells: usize,
        tasks: impl Iterator<Item = Task> + Send,
        scratch: impl Fn() -> Scratch + Sync,
        work: impl Fn(&Runner, &mut Scratch, Task) -> Result<()> + Sync,
    ) -> Result<()> {
        let (level, threads) =
            (self.level, self.threads_for(cells).min(tasks.size_hint().1.unwrap_or(usize::MAX)));
        let queue = Mutex::new(tasks.enumerate());
        let failure: Mutex<Option<(usize, Error)>> = Mutex::new(None);
        let (failed, cancelled) = (AtomicBool::new(false), AtomicBool::new(false));
        let poll = || {
            cancelled.fetch_or(self.check_interrupt().is_err(), Ordering::Relaxed);
            cancelled.load(Ordering::Relaxed)
        };
        let drain = |interrupted: &dyn Fn() -> bool| {
            let serial =
                Runner { level, threads: 1, interrupted: Some(interrupted), last_poll: None };
            let mut own = None;
            while !failed.load(Ordering::Relaxed) && !interrupted() {
                let Some((index, task)) = lock(&queue).next() else { break };
                if let Err(error) = work(&serial, own.get_or_insert_with(&scratch), task) {
                    failed.store(true, Ordering::Relaxed);
                    let mut failure = lock(&failure);
                    if failure.as_ref().is_none_or(|(first, _)| index < *first) {
                        *failure = Some((index, error));
                    }
                }
            }
        };
        match (threads > 1).then(|| helpers(self.threads - 1)).flatten() {
            Some(pool) => pool.in_place_scope(|scope| {
                // The channel closes when the last helper is done.
                let (working, done) = mpsc::channel::<()>();
                for working in std::iter::repeat_n(working, threads - 1) {
                    scope.spawn(|_| {
                        drain(&|| cancelled.load(Ordering::Relaxed));
                        drop(working);
                    });
                }
                drain(&poll);
                while done.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    poll();
                }
            }),
            None => drain(&poll),
        }
        if cancelled.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        lock(&failure).take().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// [`Self::for_each_nested`] over `0..count`, collecting the results in order.
    pub fn map<T: Send, Scratch>(
        &self,
        cells: usize,
        count: usize,
        scratch: impl Fn() -> Scratch + Sync,
        work: impl Fn(&Runner, &mut Scratch, usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results: Vec<Option<T>> = (0..count).map(|_| None).collect();
        let batch = (CELLS_PER_THREAD * count / cells.max(1)).max(1);
        self.for_each_nested(
            cells,
            results.chunks_mut(batch).enumerate(),
            scratch,
            |serial, own, (number, slots)| {
                for (index, slot) in (number * batch..).zip(slots) {
                    *slot = Some(work(serial, own, index)?);
                }
                Ok(())
            },
        )?;
        Ok(results.into_iter().flatten().collect())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// `RAYON_NUM_THREADS`, or else the number of available cores.
pub fn default_threads() -> usize {
    // Asking for the core count reads cgroup files, which costs as much as a small job.
    thread_local!(static CORES: usize = std::thread::available_parallelism().map_or(1, usize::from));
    let requested = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    requested.filter(|&threads| threads > 0).unwrap_or_else(|| CORES.with(|cores| *cores))
}

/// A pool, and the process in which its threads exist.
struct Helpers {
    process: u32,
    pool: Rc<ThreadPool>,
}

impl Drop for Helpers {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            // A forked child has the pool's locks but not its threads: shutting it down could hang.
            std::mem::forget(self.pool.clone());
        }
    }
}

/// The calling thread's own pool, so that callers never queue behind each other. `None` if the
/// system refuses more threads; the job then runs on the caller alone.
fn helpers(count: usize) -> Option<Rc<ThreadPool>> {
    thread_local!(static HELPERS: RefCell<Option<Helpers>> = const { RefCell::new(None) });
    HELPERS.with_borrow_mut(|cached| {
        let process = std::process::id();
        if cached
            .as_ref()
            .is_none_or(|old| old.process != process || old.pool.current_num_threads() != count)
        {
            let builder = ThreadPoolBuilder::new()
                .num_threads(count)
                .thread_name(|index| format!("heldout-{index}"));
            *cached = builder.build().ok().map(|pool| Helpers { process, pool: Rc::new(pool) });
        }
        cached.as_ref().map(|helpers| helpers.pool.clone())
    })
}
