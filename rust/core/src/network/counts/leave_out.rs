//! Leave-study-out for counts: log p(a study's other arms | its baseline arm, the other studies).
//!
//! PSIS reweights the draws of the shared parameters. Where that fails, the study is refitted: its
//! likelihood's mean is then the ratio of the evidence with it to the evidence without it, and both
//! of those have a k of their own.

use fearless_simd::Level;

use super::CountFit;
use super::density::{CELLS_PER_DRAW, Points, STUDY_BATCH, TAU};
use super::fit::Sample;
use crate::importance::psis::Kernel;
use crate::integrate::adaptive::Reweighted;
use crate::integrate::summary::{Component, Mixture};
use crate::math::simd::add_scaled;
use crate::network::Forecast;
use crate::{Result, Runner};

/// A study is refitted above this k. That is far below the usual 0.7 because a refit is cheap, and
/// an estimate of 0.47 has been seen to hide a bias of 4 MCSE.
const REFIT_K: f64 = 0.3;
/// It is also refitted if its ESS is under this share of the draws, where a refit would cut its
/// error to about a third.
const REFIT_SHARE: f64 = 0.05;
/// Smoothing may move a score by this many nats, however small its MCSE. No comparison turns on it.
const NEGLIGIBLE_DISTORTION: f64 = 0.005;

/// Every study, held out in turn.
#[derive(Clone, Debug)]
pub struct CountScores {
    /// `None` for a study that the others cannot predict.
    pub terms: Vec<Option<CountTerm>>,
    /// The Monte Carlo SE of the total. The terms share draws, so their errors are not independent.
    pub mcse: f64,
}

/// One held-out study.
#[derive(Clone, Debug)]
pub struct CountTerm {
    /// The log probability of its non-baseline arms' counts.
    pub elpd: f64,
    /// The Monte Carlo SE of that.
    pub mcse: f64,
    /// For a refit, the larger of its two samples'.
    pub pareto_k: f64,
    /// For a refit, the smaller of its two samples'.
    pub n_eff: f64,
    /// Whether it was scored from a fit without it.
    pub refitted: bool,
    /// For each non-baseline arm, on the link scale and with approximate sampling error.
    pub forecasts: Vec<Forecast>,
}

/// What became of reweighting for one study.
enum Attempt {
    NotEstimable,
    NeedsRefit,
    Scored { term: CountTerm, influence: Vec<f64> },
}

impl CountFit {
    /// Scores each study given the others.
    pub fn leave_out(&self, runner: &Runner) -> Result<CountScores> {
        let sample = &self.sample;
        let estimable = self.skeleton.estimable(runner, &self.model.layout.study_units())?;
        let refit_start = sample.mean();
        let mut terms = Vec::new();
        // The total's error has a term for each of the fit's draws, and one for each refit.
        let (mut total_influence, mut refit_variance) = (vec![0.0; sample.n_draws()], 0.0);
        for batch in estimable.chunks(STUDY_BATCH) {
            for attempt in self.attempt_batch(runner, terms.len(), batch)? {
                let study = terms.len();
                let term = match attempt {
                    Attempt::NotEstimable => None,
                    Attempt::Scored { term, influence } => {
                        add_scaled(&mut total_influence, 1.0, &influence);
                        Some(term)
                    }
                    Attempt::NeedsRefit => {
                        let without = self.refit(runner, study, &refit_start)?;
                        add_scaled(&mut total_influence, 1.0, &sample.weights);
                        refit_variance += without.evidence_error().powi(2);
                        Some(self.score_by_evidence(runner.level, study, &without))
                    }
                };
                terms.push(term);
            }
        }
        let shared_error = sample.standard_error(|draw| total_influence[draw]);
        Ok(CountScores { terms, mcse: shared_error.hypot(refit_variance.sqrt()) })
    }

    /// `estimable` has a flag for each study from number `first`.
    fn attempt_batch(
        &self,
        runner: &Runner,
        first: usize,
        estimable: &[bool],
    ) -> Result<Vec<Attempt>> {
        let cells = CELLS_PER_DRAW * self.sample.n_draws() * estimable.len();
        runner.map(cells, estimable.len(), Kernel::default, |serial, kernel, at| {
            if !estimable[at] {
                return Ok(Attempt::NotEstimable);
            }
            Ok(self.score_by_reweighting(serial.level, kernel, first + at))
        })
    }

    fn score_by_reweighting(&self, level: Level, kernel: &mut Kernel, study: usize) -> Attempt {
        let points = &self.sample.points;
        let log_lik = self.model.log_lik(level, study, points);
        let Some(without) = self.sample.without(level, kernel, log_lik).filter(is_reliable) else {
            return Attempt::NeedsRefit;
        };
        let term = CountTerm {
            elpd: without.log_mean - self.model.study(study).log_probability_of_given(level),
            mcse: without.mcse,
            pareto_k: without.pareto_k,
            n_eff: without.n_eff,
            refitted: false,
            forecasts: self.forecasts(study, points, &without.weights),
        };
        Attempt::Scored { term, influence: without.influence }
    }

    fn score_by_evidence(&self, level: Level, study: usize, without: &Sample) -> CountTerm {
        let with = &self.sample;
        let log_mean = with.log_evidence - without.log_evidence;
        CountTerm {
            elpd: log_mean - self.model.study(study).log_probability_of_given(level),
            mcse: with.evidence_error().hypot(without.evidence_error()),
            pareto_k: without.pareto_k.max(with.pareto_k),
            n_eff: without.n_eff.min(with.n_eff),
            refitted: true,
            forecasts: self.forecasts(study, &without.points, &without.weights),
        }
    }

    /// From draws that are weighted to the posterior without the study.
    fn forecasts(&self, study: usize, points: &Points, weights: &[f64]) -> Vec<Forecast> {
        let (layout, taus) = (&self.model.layout, points.scale(TAU));
        let forecast = |arm: usize| {
            let position = arm - layout.baseline_arm(study);
            let observed = self.model.study(study).empirical_contrast(position);
            let contrasts = self.model.contrast(arm, points, 0..points.len());
            let Mixture { mean, sd } = Mixture::of((0..points.len()).map(|draw| Component {
                weight: weights[draw],
                mean: contrasts[draw],
                variance: taus[draw].powi(2) + observed.variance,
            }));
            Forecast { arm, observed: observed.value, mean, sd }
        };
        layout.non_baseline_arms(study).map(forecast).collect()
    }
}

/// False also if a diagnostic is NaN.
fn is_reliable(reweighted: &Reweighted) -> bool {
    reweighted.pareto_k <= REFIT_K
        && reweighted.n_eff >= REFIT_SHARE * reweighted.weights.len() as f64
        && reweighted.distortion <= reweighted.mcse.max(NEGLIGIBLE_DISTORTION)
}
