//! Running independent tasks on Rayon threads, interruptibly and with a deterministic outcome.
//!
//! The calling thread works too. That keeps small jobs free of wake-up latency, and lets it poll for
//! Ctrl-C, which only that thread can see.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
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
    last_poll: std::cell::Cell<Instant>,
}

impl Default for Runner<'_> {
    fn default() -> Self {
        Self::new(crate::simd::level(), None)
    }
}

impl<'a> Runner<'a> {
    /// `threads = None` means `RAYON_NUM_THREADS`, or else every available core.
    pub fn new(level: Level, threads: Option<usize>) -> Self {
        let threads = threads.unwrap_or_else(default_threads).clamp(1, MAX_THREADS);
        Self { level, threads, interrupted: None, last_poll: Instant::now().into() }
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
        if let Some(interrupted) = self.interrupted
            && self.last_poll.get().elapsed() >= POLL_INTERVAL
        {
            self.last_poll.set(Instant::now());
            if interrupted() {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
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
        let threads = self.threads_for(cells).min(tasks.size_hint().1.unwrap_or(usize::MAX));
        let queue = Mutex::new(tasks.enumerate());
        let failure: Mutex<Option<(usize, Error)>> = Mutex::new(None);
        let stop = AtomicBool::new(false);
        let drain = |poll: &dyn Fn() -> Result<()>| {
            let mut own = None;
            while !stop.load(Ordering::Relaxed) {
                let Some((index, task)) = lock(&queue).next() else { break };
                if let Err(error) =
                    poll().and_then(|()| work(own.get_or_insert_with(&scratch), task))
                {
                    stop.store(true, Ordering::Relaxed);
                    let mut failure = lock(&failure);
                    if failure.as_ref().is_none_or(|(first, _)| index < *first) {
                        *failure = Some((index, error));
                    }
                }
            }
        };
        match (threads > 1).then(|| helpers(self.threads - 1)).flatten() {
            Some(pool) => pool.in_place_scope(|scope| {
                for _ in 1..threads {
                    scope.spawn(|_| drain(&|| Ok(())));
                }
                drain(&|| self.check_interrupt());
            }),
            None => drain(&|| self.check_interrupt()),
        }
        lock(&failure).take().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// [`Self::for_each`] over `0..count`, collecting the results in order.
    pub fn map<T: Send, Scratch>(
        &self,
        cells: usize,
        count: usize,
        scratch: impl Fn() -> Scratch + Sync,
        work: impl Fn(&mut Scratch, usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let mut results: Vec<Option<T>> = (0..count).map(|_| None).collect();
        let batch = (CELLS_PER_THREAD * count / cells.max(1)).max(1);
        self.for_each(
            cells,
            results.chunks_mut(batch).enumerate(),
            scratch,
            |own, (number, slots)| {
                for (index, slot) in (number * batch..).zip(slots) {
                    *slot = Some(work(own, index)?);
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
