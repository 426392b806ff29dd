//! The log probability of held-out counts: the evidence with them over the evidence without them.
//!
//! Where a study keeps no arm, nothing predicts its level. What is scored is then the split of its
//! events between the arms, given their total, which [`totals`](super::totals) turns it into.

use fearless_simd::dispatch;

use super::CountFit;
use super::density::STUDY_BATCH;
use super::fit::Change;
use super::reach::Reached;
use super::totals::add_log_corrections;
use crate::importance::psis::Kernel;
use crate::math::simd::{add_scaled, log_sum_exp};
use crate::math::total::sum_and_se;
use crate::{Result, Runner, invalid};

/// The corrections vary by a few per cent over the draws, so this many leave an error near 0.001.
const CORRECTION_DRAWS: usize = 512;

/// What is held out of one study. Arms go by their position in it, and any others are dropped.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its number.
    pub study: usize,
    /// The arms whose counts are predicted.
    pub scored: Vec<usize>,
    /// The arms that they are predicted from, beside the other studies.
    pub kept: Vec<usize>,
}

/// Some units, each held out in turn.
#[derive(Clone, Debug)]
pub struct CountScores {
    /// One for each unit.
    pub terms: Vec<CountTerm>,
    /// The Monte Carlo SE of the total. The terms share draws, so their errors are not independent.
    pub mcse: f64,
}

/// One held-out unit.
#[derive(Clone, Copy, Debug)]
pub struct CountTerm {
    /// Its log probability.
    pub elpd: f64,
    /// The Monte Carlo SE of that.
    pub mcse: f64,
    /// The larger of its two samples'. NaN for counts that are certain.
    pub pareto_k: f64,
    /// The smaller of its two samples'.
    pub n_eff: f64,
    /// Whether it needed a new sample.
    pub refitted: bool,
}

/// A term, with its error in two parts.
pub(super) struct Scored {
    pub term: CountTerm,
    /// From each of the fit's draws.
    pub influence: Vec<f64>,
    /// From draws that no other unit uses.
    pub own_variance: f64,
}

impl CountFit {
    /// Each unit is parts of different studies. The caller decides which the rest can predict.
    pub fn leave_out(&self, runner: &Runner, units: &[Vec<Part>]) -> Result<CountScores> {
        let fits = |part: &Part| {
            let n_arms = self.model.studies.get(part.study).map_or(0, |study| study.n_arms());
            !part.scored.is_empty() && part.scored.iter().chain(&part.kept).all(|&arm| arm < n_arms)
        };
        if !units.iter().flatten().all(fits) {
            return Err(invalid!("a held-out part names a study or an arm that is not there"));
        }
        self.score_each(runner, units.len(), |serial, kernel, unit| {
            self.score(serial, kernel, &units[unit], unit)
        })
    }

    /// Runs `score` on each of `count` units, and adds up their errors.
    pub(super) fn score_each(
        &self,
        runner: &Runner,
        count: usize,
        score: impl Fn(&Runner, &mut Kernel, usize) -> Result<Scored> + Sync,
    ) -> Result<CountScores> {
        let (mut terms, n_draws) = (Vec::new(), self.sample.n_draws());
        let (mut influence, mut own_variance) = (vec![0.0; n_draws], 0.0);
        for first in (0..count).step_by(STUDY_BATCH) {
            let size = STUDY_BATCH.min(count - first);
            let batch = runner.map(size << 20, size, Kernel::default, |serial, kernel, at| {
                score(serial, kernel, first + at)
            })?;
            for scored in batch {
                add_scaled(&mut influence, 1.0, &scored.influence);
                own_variance += scored.own_variance;
                terms.push(scored.term);
            }
        }
        let shared_error = self.sample.standard_error(|draw| influence[draw]);
        Ok(CountScores { terms, mcse: shared_error.hypot(own_variance.sqrt()) })
    }

    fn score(
        &self,
        runner: &Runner,
        kernel: &mut Kernel,
        parts: &[Part],
        unit: usize,
    ) -> Result<Scored> {
        let (mut with, mut without, mut uncertain) = (Vec::<Change>::new(), Vec::new(), Vec::new());
        for part in parts {
            let (study, Part { scored, kept, .. }) = (&self.model.studies[part.study], part);
            let (rest, all) =
                (study.part(kept, &[]), study.part(&[&scored[..], kept].concat(), scored));
            let is_certain =
                kept.is_empty() && all.trial().is_some_and(|trial| !trial.fixes_its_level());
            let pools = all.trial().is_some_and(|trial| {
                trial.arms.iter().any(|arm| arm.is_pooled && arm.distinct_patients().is_some())
            });
            if is_certain {
                with.push((part.study, rest.clone()));
            } else {
                uncertain.push(part);
                if pools || all.n_arms() < study.n_arms() {
                    with.push((part.study, all));
                }
            }
            without.push((part.study, rest));
        }
        if uncertain.is_empty() {
            return Ok(Scored::certain(self.sample.n_draws(), self.sample.n_eff));
        }
        let number = 2 * unit as u32;
        let without = self.reach(runner, kernel, &without, number + 1)?;
        let with = self.reach(runner, kernel, &with, number + 2)?;
        let (correction, variance) = self.correction(runner, &with, &uncertain)?;
        Ok(self.ratio(&with, &without, correction, variance))
    }

    /// The log of the mean correction under the posterior with the unit, and that log's variance.
    fn correction(&self, runner: &Runner, with: &Reached, parts: &[&Part]) -> Result<(f64, f64)> {
        let points = with.sample().resampled(with.weights(), CORRECTION_DRAWS)?;
        let (level, mut logs) = (runner.level, vec![0.0; CORRECTION_DRAWS]);
        for part in parts {
            let Some(member) = with.target.member(part.study) else { continue };
            let Some(trial) = member.study.trial() else { continue };
            let intercepts = member.intercepts(level, &points, self.model.sampling.seed);
            let given_total = part.kept.is_empty();
            dispatch!(level, simd => {
                add_log_corrections(simd, trial, &points.values, &intercepts, given_total, &mut logs);
            });
        }
        let log_total = dispatch!(level, simd => log_sum_exp(simd, &logs));
        let (_, se) = sum_and_se(&Vec::from_iter(logs.iter().map(|own| (own - log_total).exp())));
        Ok((log_total - (CORRECTION_DRAWS as f64).ln(), se * se))
    }

    /// The ratio of two evidences, times a factor whose log has this variance.
    pub(super) fn ratio(
        &self,
        with: &Reached,
        without: &Reached,
        log_factor: f64,
        variance: f64,
    ) -> Scored {
        let mut influence = with.influence.clone();
        add_scaled(&mut influence, -1.0, &without.influence);
        let own_variance = with.own_variance() + without.own_variance() + variance;
        let term = CountTerm {
            elpd: with.log_evidence - without.log_evidence + log_factor,
            mcse: self.sample.standard_error(|draw| influence[draw]).hypot(own_variance.sqrt()),
            pareto_k: with.pareto_k.max(without.pareto_k),
            n_eff: with.n_eff.min(without.n_eff),
            refitted: with.is_refitted() || without.is_refitted(),
        };
        Scored { term, influence, own_variance }
    }
}

impl Scored {
    pub(super) fn certain(n_draws: usize, n_eff: f64) -> Self {
        let term = CountTerm { elpd: 0.0, mcse: 0.0, pareto_k: f64::NAN, n_eff, refitted: false };
        Self { term, influence: vec![0.0; n_draws], own_variance: 0.0 }
    }
}
