//! The search for a map under which the importance weights are even.

use faer::Mat;
use fearless_simd::dispatch;

use super::affine::{Affine, Moments};
use crate::estimate::refit::NEGLIGIBLE;
use crate::importance::psis::{Kernel, standard_log_weights};
use crate::{Result, Runner};

/// The search ends with weights this good. Better ones would hardly lower the error.
const GOOD_SHARE: f64 = 0.65;
const GOOD_K: f64 = 0.5;
/// With a smaller share of the draws left, the ESS says little about which map is nearer.
const FAR_SHARE: f64 = 0.05;
/// A map is kept if it raises the ESS by this factor, or from afar, the mean log weight by its log.
const LEAST_GAIN: f64 = 1.05;
/// Each round tries every kind of step. A map that needs more is not near an affine one.
const MAX_ROUNDS: usize = 8;
/// The share of the log weights that is clipped at each end, where a few could decide a mean.
const CLIPPED_SHARE: f64 = 0.005;

/// A close match is at last stretched a little, which costs about this share of the ESS. That
/// bounds the weights where the target's tails are slightly longer, as k would otherwise report.
const STRETCH_COST: f64 = 0.1;
/// With more parameters, that cost buys too small a stretch to matter.
const MAX_STRETCHED: usize = 10;

#[derive(Clone, Copy)]
enum Step {
    /// Moves the mean by the covariance of the parameters with the log weight. That is exact for a
    /// Gaussian and a linear log weight, and uses every draw however uneven the weights are.
    Slope,
    Match(Moments),
}

const STEPS: [Step; 4] = [
    Step::Slope,
    Step::Match(Moments::Covariance),
    Step::Match(Moments::Variances),
    Step::Match(Moments::Means),
];

/// Maps, to be applied in turn.
#[derive(Default)]
pub struct Path(Vec<Affine>);

impl Path {
    pub fn log_det(&self) -> f64 {
        self.0.iter().map(Affine::log_det).sum()
    }

    pub fn applied(&self, mut sample: Mat<f64>) -> Mat<f64> {
        self.0.iter().for_each(|map| map.apply(&mut sample));
        sample
    }

    pub fn undone(&self, mut sample: Mat<f64>) -> Mat<f64> {
        self.0.iter().rev().for_each(|map| map.undo(&mut sample));
        sample
    }
}

/// Importance weights, and how good they are.
struct Weights {
    smoothed: Vec<f64>,
    clipped_logs: Vec<f64>,
    mean_log: f64,
    /// The ESS, as a share of the draws.
    share: f64,
    pareto_k: f64,
}

impl Weights {
    /// `None` if all are zero.
    fn new(runner: &Runner, log_weights: &[f64]) -> Option<Self> {
        let largest = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let negated: Vec<f64> =
            log_weights.iter().map(|log| (largest - log).min(NEGLIGIBLE)).collect();
        let (kernel, mut smoothed) = (&mut Kernel::default(), vec![0.0; negated.len()]);
        let fit = dispatch!(runner.level, simd => standard_log_weights(simd, kernel, &negated, &mut smoothed))
            .filter(|_| largest.is_finite())?;
        smoothed.iter_mut().for_each(|weight| *weight = weight.exp());

        let mut sorted = negated.clone();
        sorted.sort_by(f64::total_cmp);
        let n_clipped = (CLIPPED_SHARE * sorted.len() as f64) as usize;
        let (low, high) = (sorted[n_clipped], sorted[sorted.len() - 1 - n_clipped]);
        let clipped_logs: Vec<f64> =
            negated.iter().map(|below| largest - below.clamp(low, high)).collect();
        let n_draws = negated.len() as f64;
        Some(Self {
            mean_log: clipped_logs.iter().sum::<f64>() / n_draws,
            share: fit.n_eff / n_draws,
            pareto_k: fit.pareto_k,
            smoothed,
            clipped_logs,
        })
    }

    fn are_good(&self) -> bool {
        self.share >= GOOD_SHARE && (self.pareto_k <= GOOD_K || self.pareto_k.is_nan())
    }

    /// The mean log weight is a constant less the divergence from the target.
    fn are_better_than(&self, old: &Self) -> bool {
        self.share > LEAST_GAIN * old.share
            || (old.share < FAR_SHARE && self.mean_log > old.mean_log + LEAST_GAIN.ln())
    }

    fn map(&self, sample: &Mat<f64>, step: Step) -> Option<Affine> {
        let n_draws = sample.ncols() as f64;
        match step {
            Step::Slope => {
                let linear =
                    self.clipped_logs.iter().map(|log| (1.0 + log - self.mean_log) / n_draws);
                Affine::matching(sample.as_ref(), &linear.collect::<Vec<_>>(), Moments::Means)
            }
            // The noise in d (d + 1) / 2 entries costs about d^2 / (4 ESS) nats, which must be
            // small.
            Step::Match(Moments::Covariance)
                if (sample.nrows() as f64).powi(2) > 2.0 * self.share * n_draws =>
            {
                None
            }
            Step::Match(moments) => Affine::matching(sample.as_ref(), &self.smoothed, moments),
        }
    }
}

/// `log_weights` gives those of a moved sample, but for the Jacobian. `unmoved` is those of
/// `sample`.
pub fn search(
    runner: &Runner,
    mut sample: Mat<f64>,
    unmoved: &[f64],
    log_weights: impl Fn(&Mat<f64>) -> Result<Vec<f64>>,
) -> Result<Path> {
    let mut path = Path::default();
    let Some(mut weights) = Weights::new(runner, unmoved) else { return Ok(path) };
    let mut n_failed_in_a_row = 0;
    for step in STEPS.into_iter().cycle().take(MAX_ROUNDS * STEPS.len()) {
        if weights.are_good() || n_failed_in_a_row == STEPS.len() {
            break;
        }
        n_failed_in_a_row += 1;
        let Some(map) = weights.map(&sample, step) else { continue };
        let (mut moved, log_det) = (sample.clone(), path.log_det() + map.log_det());
        map.apply(&mut moved);
        let tried: Vec<f64> = log_weights(&moved)?.iter().map(|log| log + log_det).collect();
        if let Some(better) =
            Weights::new(runner, &tried).filter(|new| new.are_better_than(&weights))
        {
            (sample, weights, n_failed_in_a_row) = (moved, better, 0);
            path.0.push(map);
        }
    }
    if weights.share >= GOOD_SHARE && sample.nrows() <= MAX_STRETCHED {
        let factor = 1.0 + (0.5 * STRETCH_COST / sample.nrows() as f64).sqrt();
        path.0.extend(Affine::stretching(sample.as_ref(), factor));
    }
    Ok(path)
}
