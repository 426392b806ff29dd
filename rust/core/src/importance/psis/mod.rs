//! Pareto smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).
//!
//! A column holds log-likelihoods x, so the log ratios are -x and the tail of the ratios is the
//! *smallest* M values. Their weights are replaced by the expected order statistics of a
//! generalised Pareto fit, capped at the largest raw weight. Everything is computed relative to the
//! column's minimum, so an offset costs no digits.

mod body;
mod draw_weights;
mod kernel;
mod pareto;
mod rule;
mod tail;
mod tail_shape;
mod weights;

pub use crate::math::moments::{Moments, moments};
pub use draw_weights::DrawWeights;
pub use kernel::{Kernel, Smoothed, smooth};
pub use rule::{REff, Tail, TailRule};
pub use weights::{Diagnostics, Input, log_weights};

pub(crate) use draw_weights::{WeightedScratch, score_weighted};
pub(crate) use kernel::log_mean_likelihood;
pub(crate) use tail_shape::both_tails_k;
pub(crate) use weights::{Weigher, standard_log_weights};

/// The log-likelihood that stands for a log ratio of -inf.
const ZERO_WEIGHT: f64 = f64::MAX;

/// Whether a column's tail was fitted, and if not, why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    /// The tail was fitted and smoothed.
    #[default]
    Ok,
    /// Every draw is equal, so the answer is exact and k is undefined.
    Constant,
    /// The tail has under 5 draws.
    TooFewDraws,
    /// The tail is flat, or its first quartile equals the cutoff.
    TiedTail,
    /// The first quartile is under 1e-300 of the largest exceedance.
    TailUnderflow,
}

impl Status {
    /// Indexed by `status as usize`.
    pub const NAMES: [&str; 5] = ["ok", "constant", "too_few_draws", "tied_tail", "tail_underflow"];
}
