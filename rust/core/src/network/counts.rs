//! Networks of binomial or Poisson arms, cross-validated by study.
//!
//! A study scores log p(its other arms | its baseline arm, the other studies). PSIS reweights the draws
//! of the shared parameters. Where that fails, the study is refitted: its score is the ratio of the
//! evidence with it to the evidence without it, and both of those have a k of their own.

use fearless_simd::{Level, dispatch};

use super::proposal::{STUDY_BATCH, Sample, log_mean_ratio};
use super::study_lik::Study;
use super::summary::mixture_moments;
use super::{Forecast, Layout, Means, Posterior, Priors, Summary};
use crate::importance::psis::{Kernel, Smoothed, standard_log_weights};
use crate::integrate::quadrature::family::{Binomial, Count, Family, Poisson};
use crate::math::simd::{add_scaled, log_sum_exp};
use crate::{Result, Runner, invalid};

/// A study is refitted above this k, or if its ESS is under this share of the draws. The k is far below
/// the usual 0.7 because a refit is cheap, and an estimate of 0.47 has been seen to hide a bias of 4 MCSE.
const REFIT_K: f64 = 0.3;
const REFIT_SHARE: f64 = 0.05;
/// Nats.
const NEGLIGIBLE: f64 = 0.005;

pub struct Counts {
    skeleton: Means,
    counts: Vec<Count>,
    offsets: Vec<f64>,
    pub(super) priors: Priors,
    pub(super) n_draws: usize,
    pub(super) seed: u64,
}

impl Counts {
    /// `sizes` are the numbers of trials, or for Poisson arms the exposures. The baseline arms' rows of
    /// the design must be zero.
    pub fn new(
        layout: Layout,
        events: &[f64],
        sizes: &[f64],
        poisson: bool,
        priors: Priors,
        n_draws: usize,
        seed: u64,
    ) -> Result<Self> {
        if [events.len(), sizes.len()] != [layout.n_arms(); 2]
            || priors.coefficients.len() != layout.n_parameters
        {
            return Err(invalid!("the counts and priors do not fit the arms"));
        }
        let counts = events
            .iter()
            .zip(sizes)
            .map(
                |(&y, &size)| {
                    if poisson { Poisson::count(y, 0.0) } else { Binomial::count(y, size) }
                },
            )
            .collect();
        let offsets = sizes
            .iter()
            .map(|size| priors.baseline.0 + if poisson { size.ln() } else { 0.0 })
            .collect();
        Ok(Self { skeleton: Means::skeleton(layout), counts, offsets, priors, n_draws, seed })
    }

    pub(super) fn layout(&self) -> &Layout {
        &self.skeleton.layout
    }

    pub(super) fn studies(&self, without: Option<usize>) -> impl Iterator<Item = usize> {
        (0..self.layout().n_studies()).filter(move |&study| Some(study) != without)
    }

    pub(super) fn study(&self, number: usize) -> Study<'_> {
        let arms = self.layout().arms(number);
        Study {
            counts: &self.counts[arms.clone()],
            offsets: &self.offsets[arms],
            baseline_sd: self.priors.baseline.1,
        }
    }

    pub fn fit(self, runner: &Runner) -> Result<CountFit> {
        self.skeleton.estimable(runner, &[])?;
        let sample = self.sample(runner, None, &vec![0.0; self.layout().n_parameters])?;
        Ok(CountFit { counts: self, sample })
    }
}

pub struct CountFit {
    counts: Counts,
    sample: Sample,
}

/// One held-out study.
#[derive(Clone, Debug)]
pub struct CountTerm {
    pub elpd: f64,
    pub mcse: f64,
    pub pareto_k: f64,
    pub n_eff: f64,
    pub refitted: bool,
    /// For each non-baseline arm, on the link scale and with approximate sampling error.
    pub forecasts: Vec<Forecast>,
}

impl CountFit {
    /// The number of draws, and the k and effective sample size of their weights.
    pub fn diagnostics(&self) -> (usize, f64, f64) {
        (self.sample.weights.len(), self.sample.smoothed.pareto_k, self.sample.smoothed.n_eff)
    }

    pub fn posterior(&self) -> Posterior {
        let Sample { beta, weights, strata, .. } = &self.sample;
        let with_mcse = |summary: Summary, values: &[f64]| Summary {
            mcse: self.sample.standard_error(|draw| weights[draw] * (values[draw] - summary.mean)),
            ..summary
        };
        let of_coefficient = |values: &[f64]| {
            with_mcse(
                Summary::of_points(values.iter().copied().zip(weights.iter().copied()).collect()),
                values,
            )
        };
        let mut lattice = self.sample.lattice.clone();
        lattice.nodes.iter_mut().zip(strata).for_each(|(node, draws)| {
            node.log_mass = weights[draws.clone()].iter().sum::<f64>().ln()
        });
        Posterior {
            coefficients: (0..beta.ncols())
                .map(|at| of_coefficient(beta.col_as_slice(at)))
                .collect(),
            covariance: crate::math::linalg::flattened(
                self.sample.moments(beta.transpose()).1.as_ref(),
            ),
            tau: Summary::of_axis(&lattice, 0)
                .map(|summary| with_mcse(summary, &taus(&self.sample))),
            sigma: None,
        }
    }

    /// Each study's term, `None` if the others cannot predict it, and the MCSE of their total. The terms
    /// share draws, so that is not the root sum of their squared MCSEs.
    pub fn leave_out(&self, runner: &Runner) -> Result<(Vec<Option<CountTerm>>, f64)> {
        let (counts, sample, level) = (&self.counts, &self.sample, runner.level);
        let units: Vec<_> =
            counts.studies(None).map(|study| counts.layout().non_baseline_arms(study)).collect();
        let estimable = counts.skeleton.estimable(runner, &units)?;
        let start = sample.moments(sample.beta.transpose()).0;
        let (mut terms, mut total_influence, mut refit_variance) =
            (Vec::new(), vec![0.0; sample.weights.len()], 0.0);
        for batch in estimable.chunks(STUDY_BATCH) {
            let first = terms.len();
            let reweighed = runner.map(
                100 * sample.weights.len() * batch.len(),
                batch.len(),
                Kernel::default,
                |_, kernel, at| Ok(batch[at].then(|| self.reweigh(level, kernel, first + at))),
            )?;
            for (study, reweighed) in (first..).zip(reweighed) {
                terms.push(match reweighed {
                    None => None,
                    Some(Some((term, influence))) => {
                        add_scaled(&mut total_influence, 1.0, &influence);
                        Some(term)
                    }
                    Some(None) => {
                        let without = counts.sample(runner, Some(study), &start)?;
                        add_scaled(&mut total_influence, 1.0, &sample.weights);
                        refit_variance += without.evidence_error().powi(2);
                        Some(self.by_evidence(level, study, &without))
                    }
                });
            }
        }
        Ok((
            terms,
            sample.standard_error(|draw| total_influence[draw]).hypot(refit_variance.sqrt()),
        ))
    }

    fn by_evidence(&self, level: Level, study: usize, without: &Sample) -> CountTerm {
        let with = &self.sample;
        CountTerm {
            elpd: with.log_evidence
                - without.log_evidence
                - self.counts.study(study).baseline_log_lik(level),
            mcse: with.evidence_error().hypot(without.evidence_error()),
            pareto_k: without.smoothed.pareto_k.max(with.smoothed.pareto_k),
            n_eff: without.smoothed.n_eff.min(with.smoothed.n_eff),
            refitted: true,
            forecasts: self.forecasts(study, without, &without.weights),
        }
    }

    /// The term by PSIS, and each draw's share in its Monte Carlo error. `None` if it needs a refit.
    fn reweigh(
        &self,
        level: Level,
        kernel: &mut Kernel,
        study: usize,
    ) -> Option<(CountTerm, Vec<f64>)> {
        let sample = &self.sample;
        let mut log_lik =
            self.counts.study_log_lik(level, study, &sample.lattice, &sample.strata, &sample.beta);
        let (mut column, mut weights) = (log_lik.clone(), vec![0.0; log_lik.len()]);
        add_scaled(&mut column, 1.0, &sample.negative_log_ratios);
        let smoothed =
            dispatch!(level, simd => standard_log_weights(simd, kernel, &column, &mut weights))?;
        add_scaled(&mut log_lik, 1.0, &weights);
        let joint = dispatch!(level, simd => log_sum_exp(simd, &log_lik));
        weights.iter_mut().for_each(|weight| *weight = weight.exp());
        let influence: Vec<f64> = log_lik
            .iter()
            .zip(&weights)
            .map(|(product, weight)| (product - joint).exp() - weight)
            .collect();
        let (mcse, Smoothed { pareto_k, n_eff, .. }) =
            (sample.standard_error(|draw| influence[draw]), smoothed);
        // Weights cluster by tau's node, a shape that smoothing can distort even when k is low.
        let distortion = (sample.log_evidence - log_mean_ratio(level, &column) - joint).abs();
        if !(pareto_k <= REFIT_K
            && n_eff >= REFIT_SHARE * weights.len() as f64
            && distortion <= mcse.max(NEGLIGIBLE))
        {
            return None;
        }
        let (elpd, forecasts) = (
            joint - self.counts.study(study).baseline_log_lik(level),
            self.forecasts(study, sample, &weights),
        );
        Some((CountTerm { elpd, mcse, pareto_k, n_eff, refitted: false, forecasts }, influence))
    }

    fn forecasts(&self, study: usize, sample: &Sample, weights: &[f64]) -> Vec<Forecast> {
        let taus = taus(sample);
        let forecast = |(position, arm): (usize, usize)| {
            let (observed, sampling) = self.counts.study(study).empirical_contrast(position + 1);
            let contrasts = self.counts.contrast(arm, &sample.beta, 0..weights.len());
            let (mean, sd) = mixture_moments(
                (0..weights.len())
                    .map(|draw| (weights[draw], contrasts[draw], taus[draw].powi(2) + sampling)),
            );
            Forecast { observed, mean, sd }
        };
        self.counts.layout().non_baseline_arms(study).enumerate().map(forecast).collect()
    }
}

/// Each draw's tau.
fn taus(sample: &Sample) -> Vec<f64> {
    sample
        .lattice
        .nodes
        .iter()
        .zip(&sample.strata)
        .flat_map(|(node, draws)| draws.clone().map(|_| node.tau))
        .collect()
}
