//! The residual deviance of each study of counts (Spiegelhalter and others, 2002).
//!
//! It is twice the log-likelihood of a perfect fit less that of the model. The deviance at the mean
//! is that of the posterior mean of each fitted probability, as in Dias and others (2013).

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::arm::{Arm, ArmAt};
use super::density::{Member, Points};
use super::study::Study;
use super::{CountFit, Link};
use crate::integrate::density::Stratum;
use crate::math::linalg;
use crate::math::simd::{load, splat, starts};
use crate::network::Deviance;
use crate::network::contrasts::Conditional;
use crate::{Result, Runner};

impl CountFit {
    /// One for each study.
    pub fn deviance(&self, runner: &Runner) -> Result<Vec<Deviance>> {
        let (target, studies) = (self.model.target(&[]), &self.model.studies);
        let points = self.resampled(self.sample.n_draws())?;
        let has_contrasts = studies.iter().any(|study| study.trial().is_none());
        let by_tau = if has_contrasts { self.conditionals(&points) } else { Vec::new() };
        runner.map(
            studies.len() << 20,
            studies.len(),
            || (),
            |serial, (), number| {
                if let Study::Contrasts(contrasts) = &*studies[number] {
                    let mut misfit = contrasts.no_misfit();
                    by_tau.iter().try_for_each(|given| contrasts.add_misfit(given, &mut misfit))?;
                    return contrasts.deviance(misfit);
                }
                let arms = studies[number].trial().map_or(&[][..], |trial| &trial.arms);
                let n_data =
                    arms.iter().map(|arm| arm.members.outcomes.as_ref().map_or(1, Vec::len)).sum();
                // A study that says nothing is fitted perfectly.
                let mut total = Deviance { mean: 0.0, at_mean: 0.0, n_data };
                let seed = self.model.sampling.seed;
                let drawn = |member: &Member| member.intercepts(serial.level, &points, seed).arms;
                for (arm, intercepts) in
                    arms.iter().zip(target.member(number).map_or(Vec::new(), drawn))
                {
                    let (mean, at_mean) =
                        dispatch!(serial.level, simd => log_liks(simd, arm, &intercepts, &points));
                    total.mean += 2.0 * (saturated(arm) - mean);
                    total.at_mean += 2.0 * (saturated(arm) - at_mean);
                }
                Ok(total)
            },
        )
    }

    fn conditionals(&self, points: &Points) -> Vec<Conditional> {
        let of_stratum = |Stratum { scales: [tau], points: draws }: &Stratum<1>| {
            let own =
                points.values.submatrix(draws.start, 0, draws.len(), self.model.n_coefficients());
            let mean =
                Vec::from_iter(own.col_iter().map(|column| column.sum() / draws.len() as f64));
            let scale = (draws.len() as f64).sqrt().recip();
            let deviations = faer::Mat::from_fn(mean.len(), draws.len(), |at, draw| {
                scale * (own[(draw, at)] - mean[at])
            });
            let weight = draws.len() as f64 / points.len() as f64;
            Conditional { weight, tau: *tau, mean, covariance: linalg::gram(deviations.as_ref()) }
        };
        points.strata.iter().map(of_stratum).collect()
    }
}

/// An arm's log-likelihood without its constant, at this mean probability or expected count.
fn log_lik_of(arm: &Arm, p: f64) -> f64 {
    let log_q = if arm.link == Link::Log { -p } else { (-p).ln_1p() };
    let times = |count: f64, log: f64| if count > 0.0 { count * log } else { 0.0 };
    times(arm.events, p.ln()) + times(arm.failures, log_q)
}

fn saturated(arm: &Arm) -> f64 {
    if arm.members.outcomes.is_some() { 0.0 } else { log_lik_of(arm, arm.events / arm.trials()) }
}

/// The mean log-likelihood, and that of the mean probabilities. The draws are whole vectors.
#[simd]
fn log_liks<S: Simd>(simd: S, arm: &Arm, intercepts: &[f64], points: &Points) -> (f64, f64) {
    let (patients, count) = (arm.distinct_patients(), intercepts.len() as f64);
    let mut fitted = vec![splat(simd, 0.0); patients.map_or(1, <[f64]>::len)];
    let mut log_lik = splat(simd, 0.0);
    for start in starts(intercepts.len()) {
        let coefficient = |at: usize| load(simd, points.values.col_as_slice(at), start, 0.0);
        let drawn = ArmAt::new(arm, load(simd, intercepts, start, 0.0), coefficient);
        log_lik += drawn.log_lik();
        for (member, sum) in fitted.iter_mut().enumerate() {
            *sum += match patients {
                Some(outcomes) => drawn.probability_of(member, outcomes[member]),
                None => drawn.mean_probabilities().event,
            };
        }
    }
    let means = fitted.iter().map(|sum| sum.reduce_sum() / count);
    let at_mean = means.map(|p| if patients.is_some() { p.ln() } else { log_lik_of(arm, p) }).sum();
    (log_lik.reduce_sum() / count, at_mean)
}
