//! Memory that will be read next, asked for a cache line at a time from inside a loop of arithmetic.
//!
//! Reading a column takes about as long as its exps do. A burst of prefetches would wait like any
//! other read, but one in each pass of that loop costs nothing, and the two then overlap.

use super::prefetch_address;

const LINE: usize = 64;

/// Equal runs of bytes at even steps. It is only ever a hint, so the addresses need not be valid.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lookahead {
    next: usize,
    run_end: usize,
    run_len: usize,
    step: isize,
    runs_left: usize,
}

impl Lookahead {
    /// `n_runs` of `run_len` bytes, the first at `address` and the others each `step` bytes on.
    pub(crate) fn new(address: usize, run_len: usize, step: isize, n_runs: usize) -> Self {
        let run_end = address.wrapping_add(run_len);
        Self { next: address / LINE * LINE, run_end, run_len, step, runs_left: n_runs }
    }

    /// Asks for one more line, if any is left.
    #[inline(always)]
    pub(crate) fn advance(&mut self) {
        if self.runs_left == 0 {
            return;
        }
        prefetch_address(std::ptr::without_provenance::<u8>(self.next));
        self.next = self.next.wrapping_add(LINE);
        if self.next >= self.run_end {
            self.run_end = self.run_end.wrapping_add_signed(self.step);
            self.next = self.run_end.wrapping_sub(self.run_len) / LINE * LINE;
            self.runs_left -= 1;
        }
    }
}
