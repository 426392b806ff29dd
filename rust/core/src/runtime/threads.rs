//! How many threads there are by default, and the pool that they come from.

use std::cell::RefCell;
use std::rc::Rc;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// `RAYON_NUM_THREADS`, or else `OMP_NUM_THREADS`, or else the number of available cores.
pub fn default_threads() -> usize {
    thread_local! {
        // Asking for the core count reads cgroup files, which costs as much as a small job.
        static CORES: usize = std::thread::available_parallelism().map_or(1, usize::from);
    }
    requested_threads(|name| std::env::var(name).ok()).unwrap_or_else(|| CORES.with(|cores| *cores))
}

/// The count that the environment asks for. Anything but a positive whole number counts as unset.
fn requested_threads(variable: impl Fn(&str) -> Option<String>) -> Option<usize> {
    if let Some(count) = variable("RAYON_NUM_THREADS").as_deref().and_then(positive_count) {
        return Some(count);
    }
    // OpenMP lists one count per level of nesting, outermost first.
    let counts = variable("OMP_NUM_THREADS")?;
    positive_count(counts.split(',').next()?)
}

fn positive_count(text: &str) -> Option<usize> {
    text.trim().parse().ok().filter(|&count| count > 0)
}

/// A pool, and the process in which its threads exist.
struct Helpers {
    process: u32,
    pool: Rc<ThreadPool>,
}

impl Helpers {
    fn start(count: usize) -> Option<Self> {
        let builder = ThreadPoolBuilder::new()
            .num_threads(count)
            .thread_name(|index| format!("heldout-{index}"));
        Some(Self { process: std::process::id(), pool: Rc::new(builder.build().ok()?) })
    }

    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        if self.is_inherited() {
            // A forked child has the pool's locks but not its threads: shutting it down could hang.
            std::mem::forget(self.pool.clone());
        }
    }
}

/// The calling thread's own pool, so that callers never queue behind each other. `None` if the
/// system refuses more threads; the job then runs on the caller alone.
pub(super) fn helper_pool(count: usize) -> Option<Rc<ThreadPool>> {
    thread_local!(static HELPERS: RefCell<Option<Helpers>> = const { RefCell::new(None) });
    let fits = |old: &Helpers| !old.is_inherited() && old.pool.current_num_threads() == count;
    HELPERS.with_borrow_mut(|cached| {
        if !cached.as_ref().is_some_and(fits) {
            *cached = Helpers::start(count);
        }
        cached.as_ref().map(|helpers| helpers.pool.clone())
    })
}

#[cfg(test)]
mod tests {
    use super::requested_threads;

    fn requested(rayon: Option<&str>, omp: Option<&str>) -> Option<usize> {
        requested_threads(|name| match name {
            "RAYON_NUM_THREADS" => rayon.map(String::from),
            "OMP_NUM_THREADS" => omp.map(String::from),
            _ => None,
        })
    }

    #[test]
    fn rayon_comes_before_openmp() {
        assert_eq!(requested(Some("3"), Some("5")), Some(3));
        assert_eq!(requested(Some("3"), None), Some(3));
        assert_eq!(requested(None, Some("5")), Some(5));
        assert_eq!(requested(None, None), None);
    }

    #[test]
    fn an_openmp_list_gives_its_first_entry() {
        for list in ["4,2", " 4 , 2 ", "4,", "4,2,1", "4\n"] {
            assert_eq!(requested(None, Some(list)), Some(4), "{list:?}");
        }
    }

    #[test]
    fn an_unusable_count_is_as_if_unset() {
        for text in ["", "0", "-1", "two", "1.5", ",2", "0,2", "99999999999999999999999"] {
            assert_eq!(requested(None, Some(text)), None, "{text:?}");
            assert_eq!(requested(Some(text), Some("5")), Some(5), "{text:?}");
        }
    }
}
