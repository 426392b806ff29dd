//! The log probability of each patient's outcome, given all other data.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::CountFit;
use super::arm::{Arm, ArmAt};
use super::density::Points;
use super::leave_out::{CountScores, CountTerm, Scored};
use super::study::{Study, Trial};
use crate::importance::psis::Kernel;
use crate::math::simd::math::ln;
use crate::math::simd::{load, starts, store};
use crate::{Result, Runner, invalid};

impl CountFit {
    /// One term for each patient of that arm of that study. Its elpd is NaN for a patient without
    /// whom nothing would fix the study's level.
    pub fn leave_patients_out(
        &self,
        runner: &Runner,
        study: usize,
        position: usize,
    ) -> Result<CountScores> {
        let trial = self.model.studies.get(study).and_then(|own| own.trial());
        let arm = trial.and_then(|trial| trial.arms.get(position));
        let (Some(trial), Some(outcomes)) =
            (trial, arm.and_then(|arm| arm.members.outcomes.as_ref()))
        else {
            return Err(invalid!("that arm has no patients"));
        };
        let target = self.model.target(&[]);
        let Some(member) = target.member(study).filter(|member| member.regression().is_some())
        else {
            return self.score_alike(runner, study, trial, position, outcomes);
        };
        let intercepts = member.intercepts(runner.level, &self.sample.points, 0);
        self.score_each(runner, outcomes.len(), |serial, kernel, patient| {
            let outcome = outcomes[patient];
            if !without_one(trial, position, outcome).is_informative() {
                return Ok(self.not_estimable());
            }
            let (arm, points) = (&trial.arms[position], &self.sample.points);
            let log_lik = dispatch!(serial.level, simd => {
                log_lik(simd, arm, patient, outcome, &intercepts.arms[position], points)
            });
            let found = self.sample.without(serial.level, kernel, log_lik);
            let found = found.ok_or_else(|| invalid!("a patient's likelihood is not finite"))?;
            let (elpd, mcse, pareto_k, n_eff) =
                (found.log_mean, found.mcse, found.pareto_k, found.n_eff);
            let term = CountTerm { elpd, mcse, pareto_k, n_eff, refitted: false };
            Ok(Scored { term, influence: found.influence, own_variance: 0.0 })
        })
    }

    /// Where all the arm's patients have one probability, there are only two scores.
    fn score_alike(
        &self,
        runner: &Runner,
        study: usize,
        trial: &Trial,
        position: usize,
        outcomes: &[f64],
    ) -> Result<CountScores> {
        let (arm, kernel) = (&trial.arms[position], &mut Kernel::default());
        let mut by_outcome = Vec::new();
        for (outcome, count) in [(0.0, arm.failures), (1.0, arm.events)] {
            let rest = without_one(trial, position, outcome);
            if count == 0.0 || !rest.is_informative() {
                by_outcome.push((self.not_estimable(), 0.0));
                continue;
            }
            let number = 1 + outcome as u32 + 2 * (position + (study << 8)) as u32;
            let without = self.reach(runner, kernel, &[(study, rest)], number)?;
            // The binomial counts every order of the outcomes, and this patient has one place.
            let log_share = (count / arm.trials()).ln();
            let with = self.reach(runner, kernel, &[], number)?;
            by_outcome.push((self.ratio(&with, &without, log_share, 0.0), count));
        }
        let term = |&outcome: &f64| by_outcome[usize::from(outcome > 0.0)].0.term;
        let errors = by_outcome.iter().filter(|(_, count)| *count > 0.0);
        let mcse = errors.map(|(scored, count)| count * scored.term.mcse).sum();
        Ok(CountScores { terms: outcomes.iter().map(term).collect(), mcse })
    }

    fn not_estimable(&self) -> Scored {
        let mut scored = Scored::certain(self.sample.n_draws(), f64::NAN);
        (scored.term.elpd, scored.term.mcse) = (f64::NAN, f64::NAN);
        scored
    }
}

/// Only its counts are right, so it can be fitted only if its members are alike.
fn without_one(trial: &Trial, position: usize, outcome: f64) -> std::sync::Arc<Study> {
    let mut rest = trial.clone();
    let Arm { events, failures, .. } = &mut rest.arms[position];
    (*events, *failures) = ((*events - outcome).max(0.0), (*failures - (1.0 - outcome)).max(0.0));
    Study::of_counts(rest)
}

#[simd]
fn log_lik<S: Simd>(
    simd: S,
    arm: &Arm,
    patient: usize,
    outcome: f64,
    intercepts: &[f64],
    points: &Points,
) -> Vec<f64> {
    let mut values = vec![0.0; intercepts.len()];
    for start in starts(values.len()) {
        let coefficient = |at: usize| load(simd, points.values.col_as_slice(at), start, 0.0);
        let drawn = ArmAt::new(arm, load(simd, intercepts, start, 0.0), coefficient);
        store(ln(drawn.probability_of(patient, outcome)), &mut values, start);
    }
    values
}
