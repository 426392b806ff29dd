//! Running independent tasks on Rayon threads, interruptibly and with a deterministic outcome.
//!
//! The calling thread works too. That keeps small jobs free of wake-up latency, and lets it poll
//! for Ctrl-C, which only that thread can see.

use std::cell::Cell;
use std::iter::Enumerate;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use fearless_simd::Level;

use super::levels;
use super::threads::{default_threads, helper_pool};
use crate::{Error, Result};

/// A job of fewer cells (elements touched, roughly) ends before a second thread would wake.
const CELLS_PER_THREAD: usize = 30_000;
/// Ctrl-C feels immediate at this rate, and the host is seldom disturbed.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// More threads than this only cost memory.
const MAX_THREADS: usize = 1024;

/// Where and how work runs: SIMD level, thread count and a way to stop.
pub struct Runner<'a> {
    /// The SIMD instructions to use. By default, the best that the CPU has.
    pub level: Level,
    threads: usize,
    interrupted: Option<&'a dyn Fn() -> bool>,
    /// `None` if asking is cheap, or already rationed by a parent runner.
    last_poll: Option<Cell<Instant>>,
}

impl Default for Runner<'_> {
    fn default() -> Self {
        Self::new(levels::level(), None)
    }
}

impl<'a> Runner<'a> {
    /// `threads = None` means `RAYON_NUM_THREADS`, or else the first entry of `OMP_NUM_THREADS`, or
    /// else every available core.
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

    /// [`Self::for_each`] for tasks that can be long. Each gets a serial runner, through which it
    /// sees an interrupt.
    pub fn for_each_nested<Task, Scratch>(
        &self,
        cells: usize,
        tasks: impl Iterator<Item = Task> + Send,
        scratch: impl Fn() -> Scratch + Sync,
        work: impl Fn(&Runner, &mut Scratch, Task) -> Result<()> + Sync,
    ) -> Result<()> {
        let level = self.level;
        let most_tasks = tasks.size_hint().1.unwrap_or(usize::MAX);
        let threads = self.threads_for(cells).min(most_tasks);
        let job = Job::new(tasks);
        let poll = || {
            if self.check_interrupt().is_err() {
                job.cancel();
            }
            job.is_cancelled()
        };
        let pool = if threads > 1 { helper_pool(self.threads - 1) } else { None };
        match pool {
            Some(pool) => pool.in_place_scope(|scope| {
                // The channel closes when the last helper is done.
                let (working, done) = mpsc::channel::<()>();
                for working in std::iter::repeat_n(working, threads - 1) {
                    scope.spawn(|_| {
                        job.drain(level, &|| job.is_cancelled(), &scratch, &work);
                        drop(working);
                    });
                }
                job.drain(level, &poll, &scratch, &work);
                while done.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    poll();
                }
            }),
            None => job.drain(level, &poll, &scratch, &work),
        }
        job.outcome()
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

/// What the threads of one call share: the tasks that are left, and why to stop.
struct Job<Tasks> {
    queue: Mutex<Enumerate<Tasks>>,
    earliest_failure: Mutex<Option<Failure>>,
    failed: AtomicBool,
    cancelled: AtomicBool,
}

struct Failure {
    task: usize,
    error: Error,
}

impl<Tasks: Iterator> Job<Tasks> {
    fn new(tasks: Tasks) -> Self {
        Self {
            queue: Mutex::new(tasks.enumerate()),
            earliest_failure: Mutex::new(None),
            failed: AtomicBool::new(false),
            cancelled: AtomicBool::new(false),
        }
    }

    /// Works on this thread until the tasks run out, one fails or the job is interrupted.
    fn drain<Scratch>(
        &self,
        level: Level,
        interrupted: &dyn Fn() -> bool,
        scratch: &impl Fn() -> Scratch,
        work: &impl Fn(&Runner, &mut Scratch, Tasks::Item) -> Result<()>,
    ) {
        let serial = Runner { level, threads: 1, interrupted: Some(interrupted), last_poll: None };
        let mut own = None;
        while !self.failed.load(Ordering::Relaxed) && !interrupted() {
            let Some((index, task)) = lock(&self.queue).next() else { break };
            if let Err(error) = work(&serial, own.get_or_insert_with(scratch), task) {
                self.fail(Failure { task: index, error });
            }
        }
    }

    fn fail(&self, failure: Failure) {
        self.failed.store(true, Ordering::Relaxed);
        let mut earliest = lock(&self.earliest_failure);
        if earliest.as_ref().is_none_or(|earliest| failure.task < earliest.task) {
            *earliest = Some(failure);
        }
    }

    fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    fn outcome(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::Interrupted);
        }
        match lock(&self.earliest_failure).take() {
            Some(failure) => Err(failure.error),
            None => Ok(()),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
