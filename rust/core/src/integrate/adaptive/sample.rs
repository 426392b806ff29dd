//! Weighted draws, and the estimates and Monte Carlo errors that they give.

use faer::{Mat, MatRef};
use fearless_simd::{Level, dispatch};

use super::proposal::{Draws, Shape};
use crate::importance::psis::{Kernel, Smoothed, standard_log_weights};
use crate::integrate::density::{Failure, LogDensity, Points, Stratum};
use crate::integrate::lattice::Lattice;
use crate::integrate::summary::{Summary, Weighted, whole_shares};
use crate::math::linalg;
use crate::math::simd::log_sum_exp;
use crate::math::total::sum_and_se;
use crate::runtime::memory::require_room;
use crate::{Result, Runner};

/// With few effective draws a covariance is mostly noise. In adapting, Laplace's own therefore
/// counts for this many draws per parameter.
const LAPLACE_DRAWS_PER_PARAMETER: f64 = 5.0;

/// Weighted draws from a density and its scales.
pub struct Sample<const N: usize> {
    /// One stratum for each node of the lattice.
    pub points: Points<N>,
    /// Smoothed, and summing to 1.
    pub weights: Vec<f64>,
    pub pareto_k: f64,
    pub n_eff: f64,
    /// The log of the density's integral, without the constants of the lattice's priors.
    pub log_evidence: f64,
    /// log (proposal / target), which PSIS takes as it takes a log-likelihood.
    pub(super) negative_log_ratios: Vec<f64>,
    lattice: Lattice<N>,
    /// Parameters x draws, in the proposal's standard coordinates.
    standard: Mat<f64>,
}

impl<const N: usize> Sample<N> {
    pub(super) fn weigh(
        runner: &Runner,
        density: &impl LogDensity<N>,
        lattice: Lattice<N>,
        draws: Draws<N>,
    ) -> Result<Self> {
        let Draws { points, standard, mut log_ratios } = draws;
        density.add_values(runner, &points, &mut log_ratios)?;
        let negative_log_ratios = negated(&log_ratios);
        let mut weights = vec![0.0; points.len()];
        let Smoothed { pareto_k, n_eff, .. } =
            smooth(runner.level, &mut Kernel::default(), &negative_log_ratios, &mut weights)
                .ok_or_else(|| density.explain(Failure::NotFinite))?;
        exponentiate(&mut weights);
        Ok(Self {
            log_evidence: log_mean(runner.level, &log_ratios),
            points,
            weights,
            pareto_k,
            n_eff,
            negative_log_ratios,
            lattice,
            standard,
        })
    }

    pub fn n_draws(&self) -> usize {
        self.weights.len()
    }

    /// The posterior mean of the parameters.
    pub fn mean(&self) -> Vec<f64> {
        self.mean_of(self.points.values.transpose())
    }

    /// The posterior covariance of the parameters.
    pub fn covariance(&self) -> Mat<f64> {
        self.covariance_of(self.points.values.transpose(), &self.mean())
    }

    /// `values` has one for each draw.
    pub fn summary_of(&self, values: &[f64]) -> Summary {
        let weighted = values.iter().zip(&self.weights);
        let points = weighted.map(|(&value, &weight)| Weighted { value, weight }).collect();
        self.with_mcse(Summary::of_points(points), values)
    }

    /// `None` if that scale is known.
    pub fn summary_of_scale(&self, axis: usize) -> Option<Summary> {
        // The lattice's own masses are only Laplace's approximations.
        let mut lattice = self.lattice.clone();
        for (node, stratum) in lattice.nodes.iter_mut().zip(&self.points.strata) {
            node.log_mass = self.weights[stratum.points.clone()].iter().sum::<f64>().ln();
        }
        Some(self.with_mcse(Summary::of_axis(&lattice, axis)?, &self.points.scale(axis)))
    }

    /// `count` equally weighted points, from `weights` on these that sum to 1.
    pub fn resampled(&self, weights: &[f64], count: usize) -> Result<Points<N>> {
        let (values, shares) = (&self.points.values, whole_shares(weights.iter().copied(), count));
        require_room(count.saturating_mul(values.ncols() + 1))?;
        let (mut chosen, mut strata) = (Vec::with_capacity(count), Vec::new());
        for stratum in &self.points.strata {
            let start = chosen.len();
            for draw in stratum.points.clone() {
                chosen.extend(std::iter::repeat_n(draw, shares[draw]));
            }
            if chosen.len() > start {
                strata.push(Stratum { scales: stratum.scales, points: start..chosen.len() });
            }
        }
        let values = Mat::from_fn(count, values.ncols(), |at, column| values[(chosen[at], column)]);
        Ok(Points { values, strata })
    }

    /// One scale of some resampled points, spread over the cells that their nodes stand for.
    pub fn spread_scale(&self, axis: usize, points: &Points<N>) -> Vec<f64> {
        let of_stratum = |stratum: &Stratum<N>| {
            let node = self.lattice.nodes.iter().find(|node| node.scales == stratum.scales);
            let index = node.map_or(0, |node| node.index[axis]);
            self.lattice.axes[axis].around_node(index, stratum.points.len())
        };
        points.strata.iter().flat_map(of_stratum).collect()
    }

    /// The Monte Carlo SE of the log evidence.
    pub fn evidence_error(&self) -> f64 {
        self.standard_error(|draw| self.weights[draw])
    }

    /// The Monte Carlo SE of a sum of one term per draw. The antithetic pairs of a stratum are
    /// independent, and so are the strata.
    pub fn standard_error(&self, term: impl Fn(usize) -> f64) -> f64 {
        let variance = |stratum: &Stratum<N>| {
            let firsts = stratum.points.clone().step_by(2);
            let pairs: Vec<f64> = firsts.map(|draw| term(draw) + term(draw + 1)).collect();
            let (_, se) = sum_and_se(&pairs);
            se.powi(2)
        };
        self.points.strata.iter().map(variance).sum::<f64>().sqrt()
    }

    /// The shape with the weighted draws' moments. `None` if their covariance is singular.
    pub(super) fn matched_shape(&self) -> Option<Shape> {
        let centre = self.mean_of(self.standard.as_ref());
        let mut root = self.covariance_of(self.standard.as_ref(), &centre);
        let trust = self.n_eff / (self.n_eff + LAPLACE_DRAWS_PER_PARAMETER * centre.len() as f64);
        root *= faer::Scale(trust);
        for parameter in 0..centre.len() {
            root[(parameter, parameter)] += 1.0 - trust;
        }
        linalg::cholesky(root.as_mut())?;
        Some(Shape { centre, root })
    }

    fn with_mcse(&self, summary: Summary, values: &[f64]) -> Summary {
        let mcse = self.standard_error(|draw| self.weights[draw] * (values[draw] - summary.mean));
        Summary { mcse, ..summary }
    }

    /// `draws` is parameters x draws.
    fn mean_of(&self, draws: MatRef<f64>) -> Vec<f64> {
        let rows = draws.row_iter();
        rows.map(|row| row.iter().zip(&self.weights).map(|(x, weight)| x * weight).sum()).collect()
    }

    fn covariance_of(&self, draws: MatRef<f64>, mean: &[f64]) -> Mat<f64> {
        let scaled = Mat::from_fn(draws.nrows(), draws.ncols(), |parameter, draw| {
            (draws[(parameter, draw)] - mean[parameter]) * self.weights[draw].sqrt()
        });
        linalg::gram(scaled.as_ref())
    }
}

/// Writes normalised log weights. `None` if a ratio is not finite.
pub(super) fn smooth(
    level: Level,
    kernel: &mut Kernel,
    negative_log_ratios: &[f64],
    log_weights: &mut [f64],
) -> Option<Smoothed> {
    dispatch!(level, simd => standard_log_weights(simd, kernel, negative_log_ratios, log_weights))
}

/// The log of the mean ratio. Unlike the smoothed estimate of an integral, that mean is unbiased.
pub(super) fn log_mean(level: Level, log_ratios: &[f64]) -> f64 {
    dispatch!(level, simd => log_sum_exp(simd, log_ratios)) - (log_ratios.len() as f64).ln()
}

pub(super) fn negated(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| -value).collect()
}

pub(super) fn exponentiate(values: &mut [f64]) {
    for value in values {
        *value = value.exp();
    }
}
