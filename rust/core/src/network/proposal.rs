//! Importance sampling of (tau, beta) for a network of counts.
//!
//! tau takes the nodes of a lattice, each with a fixed share of the draws. Given tau, beta is Student t
//! around its Laplace approximation, in antithetic pairs. If the weights are poor, the t is moved to
//! the weighted draws' mean and covariance and the draws are taken again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use faer::{Mat, MatRef};
use fearless_simd::{Level, dispatch};
use rand::RngExt;
use rand_distr::{ChiSquared, StandardNormal};

use super::laplace::Laplace;
use super::lattice::{Axis, Lattice};
use super::{Counts, Spread};
use crate::importance::psis::{Kernel, Smoothed, standard_log_weights};
use crate::math::linalg;
use crate::math::simd::{LANES, add_scaled, log_sum_exp};
use crate::runtime::memory::{filled, require_room};
use crate::runtime::random;
use crate::{Result, Runner, invalid};

/// Shares of the draws follow this power of tau's posterior, to cover the leave-one-out posteriors too.
const TEMPERING: f64 = 0.6;
/// Studies whose log-likelihoods are held at once.
pub(super) const STUDY_BATCH: usize = 64;
const MAX_ADAPTATIONS: u64 = 4;
/// Weights with a lower k and a larger share of effective draws than these need no adapting.
const GOOD_K: f64 = 0.5;
const GOOD_SHARE: f64 = 0.4;

/// Weighted draws from the posterior without at most one study.
pub(super) struct Sample {
    pub lattice: Lattice,
    /// The draws of each of the lattice's nodes.
    pub strata: Vec<Range<usize>>,
    /// One column per coefficient.
    pub beta: Mat<f64>,
    /// The draws in the coordinates of their node's Laplace approximation, one column per draw.
    standard: Mat<f64>,
    /// log proposal - log (prior x likelihood), which PSIS takes as it takes a log-likelihood.
    pub negative_log_ratios: Vec<f64>,
    pub weights: Vec<f64>,
    pub smoothed: Smoothed,
    /// The log of the evidence, up to a constant that is the same for every sample of one network.
    pub log_evidence: f64,
}

/// The t's location and scale in Laplace coordinates.
struct Shape {
    centre: Vec<f64>,
    root: Mat<f64>,
}

impl Counts {
    /// `start` is a guess at beta.
    pub(super) fn sample(
        &self,
        runner: &Runner,
        without: Option<usize>,
        start: &[f64],
    ) -> Result<Sample> {
        let q = start.len();
        // Two samples, a batch of log-likelihoods, and two copies of each node's approximation.
        require_room(self.n_draws * (5 * q + STUDY_BATCH + 16) + 128 * q * q)?;
        let smallest_variance = self
            .studies(None)
            .map(|study| self.study(study).empirical_contrast(1).1)
            .fold(f64::INFINITY, f64::min);
        let axes = [
            Axis::for_tau(self.priors.tau, (0.5 * smallest_variance).sqrt()).for_rough_values(),
            Axis::for_sigma(Spread::Known(0.0), 0.0),
        ];
        let start = self.laplace(runner, axes[0].value(3.0), without, start)?.mode;
        let found = Mutex::new(HashMap::<u64, Laplace>::new());
        let cached = || found.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let approximate = |runner: &Runner, tau: f64| -> Result<Laplace> {
            let known = cached().get(&tau.to_bits()).cloned();
            let laplace = known.map_or_else(|| self.laplace(runner, tau, without, &start), Ok)?;
            cached().insert(tau.to_bits(), laplace.clone());
            Ok(laplace)
        };
        let lattice = Lattice::new(
            runner,
            20_000 * self.layout().n_studies(),
            axes,
            [3, 0],
            |serial, node| Ok(vec![approximate(serial, node.tau)?.log_evidence]),
        )?;
        let approximations = lattice
            .nodes
            .iter()
            .map(|node| approximate(runner, node.tau))
            .collect::<Result<Vec<_>>>()?;

        // Each sample has a range of streams to itself: one per round and node.
        let stream =
            |round: u64| (without.map_or(0, |study| study as u64 + 1) << 32) | (round << 24);
        let mut best = self.draw(
            runner,
            without,
            &lattice,
            &approximations,
            &Shape { centre: vec![0.0; q], root: Mat::identity(q, q) },
            stream(0),
        )?;
        for round in 1..=MAX_ADAPTATIONS {
            if best.smoothed.pareto_k < GOOD_K
                && best.smoothed.n_eff > GOOD_SHARE * best.weights.len() as f64
            {
                break;
            }
            let Some(shape) = best.matched_shape() else { break };
            let next =
                self.draw(runner, without, &lattice, &approximations, &shape, stream(round))?;
            if next.merit() > best.merit() {
                best = next;
            }
        }
        Ok(best)
    }

    fn draw(
        &self,
        runner: &Runner,
        without: Option<usize>,
        lattice: &Lattice,
        approximations: &[Laplace],
        shape: &Shape,
        stream: u64,
    ) -> Result<Sample> {
        let (level, q) = (runner.level, shape.centre.len());
        let shares = crate::estimate::pseudo_bma::softmax(
            lattice.nodes.iter().map(|node| TEMPERING * node.log_mass).collect(),
        );
        let mut strata: Vec<Range<usize>> = Vec::new();
        for share in shares {
            let start = strata.last().map_or(0, |last| last.end);
            strata.push(
                start
                    ..start
                        + LANES
                            * ((share * self.n_draws as f64 / LANES as f64).round() as usize)
                                .max(1),
            );
        }
        let n_draws = strata.last().map_or(0, |last| last.end);
        // In many dimensions a t with few degrees of freedom wastes most of its draws.
        let freedom = 5.0 + q as f64;
        let mixing = ChiSquared::new(freedom).map_err(|error| invalid!("{error}"))?;
        let (mut beta, mut standard, mut negative_log_ratios) =
            (Mat::zeros(n_draws, q), Mat::zeros(q, n_draws), filled(0.0, n_draws)?);
        for (number, (draws, laplace)) in strata.iter().zip(approximations).enumerate() {
            runner.check_interrupt()?;
            let mut rng = random::stream(self.seed, stream | number as u64);
            let constant = (draws.len() as f64 / n_draws as f64).ln()
                - lattice.nodes[number].log_prior_mass
                + 0.5
                    * (linalg::log_det_of_root(laplace.root.as_ref())
                        - linalg::log_det_of_root(shape.root.as_ref()));
            for pair in draws.clone().step_by(2) {
                let stretch = (freedom / rng.sample(mixing)).sqrt();
                let (mut radius, mut deviation) = (0.0, vec![0.0; q]);
                for column in 0..q {
                    let t = stretch * rng.sample::<f64, _>(StandardNormal);
                    radius += t * t;
                    add_scaled(
                        &mut deviation[column..],
                        t,
                        &shape.root.col_as_slice(column)[column..],
                    );
                }
                for (draw, sign) in [(pair, 1.0), (pair + 1, -1.0)] {
                    standard.col_as_slice_mut(draw).copy_from_slice(&shape.centre);
                    add_scaled(standard.col_as_slice_mut(draw), sign, &deviation);
                    negative_log_ratios[draw] =
                        constant - 0.5 * (freedom + q as f64) * (radius / freedom).ln_1p();
                }
            }
            let mut own = beta.subrows_mut(draws.start, draws.len()).transpose_mut();
            own.copy_from(standard.subcols(draws.start, draws.len()));
            linalg::solve_transposed(laplace.root.as_ref(), own);
            for (at, (mode, sd)) in laplace.mode.iter().zip(&self.priors.coefficients).enumerate() {
                for draw in draws.clone() {
                    beta[(draw, at)] += mode;
                    negative_log_ratios[draw] += 0.5 * (beta[(draw, at)] / sd).powi(2);
                }
            }
        }
        let studies: Vec<usize> = self.studies(without).collect();
        for batch in studies.chunks(STUDY_BATCH) {
            for column in runner.map(
                100 * n_draws * batch.len(),
                batch.len(),
                || (),
                |_, (), at| Ok(self.study_log_lik(level, batch[at], lattice, &strata, &beta)),
            )? {
                add_scaled(&mut negative_log_ratios, -1.0, &column);
            }
        }
        let mut weights = vec![0.0; n_draws];
        let smoothed = dispatch!(level, simd => standard_log_weights(simd, &mut Kernel::default(), &negative_log_ratios, &mut weights));
        let smoothed = smoothed.ok_or_else(|| {
            invalid!("the likelihood is not finite; check the counts and covariates for extremes")
        })?;
        weights.iter_mut().for_each(|weight| *weight = weight.exp());
        let log_evidence = log_mean_ratio(level, &negative_log_ratios);
        Ok(Sample {
            lattice: lattice.clone(),
            strata,
            beta,
            standard,
            negative_log_ratios,
            weights,
            smoothed,
            log_evidence,
        })
    }

    /// One study's log-likelihood under each draw.
    pub(super) fn study_log_lik(
        &self,
        level: Level,
        study: usize,
        lattice: &Lattice,
        strata: &[Range<usize>],
        beta: &Mat<f64>,
    ) -> Vec<f64> {
        let mut values = vec![0.0; beta.nrows()];
        for (node, draws) in lattice.nodes.iter().zip(strata) {
            let contrasts: Vec<_> = self
                .layout()
                .non_baseline_arms(study)
                .map(|arm| self.contrast(arm, beta, draws.clone()))
                .collect();
            self.study(study).log_lik_at_many(
                level,
                node.tau,
                &contrasts,
                &mut values[draws.clone()],
            );
        }
        values
    }

    /// x . beta for one arm, under some of the draws.
    pub(super) fn contrast(&self, arm: usize, beta: &Mat<f64>, draws: Range<usize>) -> Vec<f64> {
        let mut values = vec![0.0; draws.len()];
        for (at, &x) in self.layout().row(arm).iter().enumerate().filter(|(_, x)| **x != 0.0) {
            add_scaled(&mut values, x, &beta.col_as_slice(at)[draws.clone()]);
        }
        values
    }
}

/// The plain importance sampling estimate of an evidence. Unlike the smoothed one, it is unbiased.
pub(super) fn log_mean_ratio(level: Level, negative_log_ratios: &[f64]) -> f64 {
    let log_ratios: Vec<f64> = negative_log_ratios.iter().map(|value| -value).collect();
    dispatch!(level, simd => log_sum_exp(simd, &log_ratios)) - (log_ratios.len() as f64).ln()
}

impl Sample {
    /// The Monte Carlo SE of the log evidence.
    pub fn evidence_error(&self) -> f64 {
        self.standard_error(|draw| self.weights[draw])
    }

    fn merit(&self) -> f64 {
        self.smoothed.n_eff * (1.0 - (self.smoothed.pareto_k - GOOD_K).clamp(0.0, 0.9))
    }

    /// The weighted mean and covariance of draws that are the columns of `draws`.
    pub fn moments(&self, draws: MatRef<f64>) -> (Vec<f64>, Mat<f64>) {
        let mean: Vec<f64> = draws
            .row_iter()
            .map(|row| row.iter().zip(&self.weights).map(|(x, weight)| x * weight).sum())
            .collect();
        let scaled = Mat::from_fn(draws.nrows(), draws.ncols(), |at, draw| {
            (draws[(at, draw)] - mean[at]) * self.weights[draw].sqrt()
        });
        (mean, linalg::gram(scaled.as_ref()))
    }

    fn matched_shape(&self) -> Option<Shape> {
        let (centre, mut root) = self.moments(self.standard.as_ref());
        // With few effective draws the covariance is mostly noise, so lean on the Laplace one.
        let trust = self.smoothed.n_eff / (self.smoothed.n_eff + 5.0 * centre.len() as f64);
        root *= faer::Scale(trust);
        (0..centre.len()).for_each(|at| root[(at, at)] += 1.0 - trust);
        linalg::cholesky(root.as_mut()).map(|_| Shape { centre, root })
    }

    /// The Monte Carlo SE of a sum of one term per draw. Antithetic pairs are independent within a stratum.
    pub fn standard_error(&self, term: impl Fn(usize) -> f64) -> f64 {
        let variance = |draws: &Range<usize>| {
            let pairs: Vec<f64> =
                draws.clone().step_by(2).map(|draw| term(draw) + term(draw + 1)).collect();
            crate::math::total::sum_and_se(&pairs).1.powi(2)
        };
        self.strata.iter().map(variance).sum::<f64>().sqrt()
    }
}
