//! The posterior and the evidence of a network in which some studies are changed or left out.
//!
//! PSIS reweights the fit's own draws. Where that fails, the changed network is sampled anew.

use fearless_simd::Level;

use super::CountFit;
use super::density::{Member, Target};
use super::fit::{Change, Sample};
use super::study::Study;
use crate::importance::psis::Kernel;
use crate::integrate::adaptive::Reweighted;
use crate::math::simd::add_scaled;
use crate::{Result, Runner};

/// Draws are taken anew above this k. That is far below the usual 0.7 because a refit is cheap, and
/// an estimate of 0.47 has been seen to hide a bias of 4 MCSE.
const REFIT_K: f64 = 0.3;
/// So they are if the ESS is under this share of the draws, where a refit would halve the error.
const REFIT_SHARE: f64 = 0.05;
/// Smoothing may move a score by this many nats, however small its MCSE. No comparison turns on it.
const NEGLIGIBLE_DISTORTION: f64 = 0.005;

pub(super) struct Reached<'a> {
    pub target: Target<'a>,
    fitted: &'a Sample,
    refit: Option<Sample>,
    /// For the fit's draws, if they were reweighted.
    weights: Option<Vec<f64>>,
    /// Minus that of the whole network.
    pub log_evidence: f64,
    /// Each of the fit's draws' term in the error of that.
    pub influence: Vec<f64>,
    pub pareto_k: f64,
    pub n_eff: f64,
}

impl Reached<'_> {
    pub fn sample(&self) -> &Sample {
        self.refit.as_ref().unwrap_or(self.fitted)
    }

    /// Of the draws of [`Self::sample`], summing to 1.
    pub fn weights(&self) -> &[f64] {
        self.weights.as_ref().unwrap_or(&self.sample().weights)
    }

    pub fn is_refitted(&self) -> bool {
        self.refit.is_some()
    }

    /// The variance of `log_evidence` that a refit's own draws add.
    pub fn own_variance(&self) -> f64 {
        self.refit.as_ref().map_or(0.0, |refit| refit.evidence_error().powi(2))
    }
}

impl CountFit {
    /// `number` keys the random streams of a refit, and must not be 0.
    pub(super) fn reach(
        &self,
        runner: &Runner,
        kernel: &mut Kernel,
        changes: &[Change],
        number: u32,
    ) -> Result<Reached<'_>> {
        let (target, fitted) = (self.model.target(changes), &self.sample);
        let mut reached = Reached {
            target,
            fitted,
            refit: None,
            weights: None,
            log_evidence: 0.0,
            influence: vec![0.0; fitted.n_draws()],
            pareto_k: fitted.pareto_k,
            n_eff: fitted.n_eff,
        };
        let counts = |(number, changed): &Change| {
            changed.is_informative() || self.model.studies[*number].is_informative()
        };
        if !changes.iter().any(counts) {
            return Ok(reached);
        }
        if let Some(found) = self.reweighted(runner.level, kernel, changes).filter(is_reliable) {
            add_scaled(&mut reached.influence, -1.0, &found.influence);
            let Reweighted { log_mean, weights, pareto_k, n_eff, .. } = found;
            let (log_evidence, weights) = (-log_mean, Some(weights));
            return Ok(Reached { weights, log_evidence, pareto_k, n_eff, ..reached });
        }
        let refit = self.model.sample(runner, &reached.target, &self.mean, number)?;
        add_scaled(&mut reached.influence, -1.0, &fitted.weights);
        Ok(Reached {
            log_evidence: refit.log_evidence - fitted.log_evidence,
            pareto_k: refit.pareto_k.max(fitted.pareto_k),
            n_eff: refit.n_eff.min(fitted.n_eff),
            refit: Some(refit),
            ..reached
        })
    }

    /// `None` if a changed study has parameters of its own among the draws.
    fn reweighted(
        &self,
        level: Level,
        kernel: &mut Kernel,
        changes: &[Change],
    ) -> Option<Reweighted> {
        let mut log_factor = vec![0.0; self.sample.n_draws()];
        for (number, changed) in changes {
            for (study, sign) in [(&self.model.studies[*number], 1.0), (changed, -1.0)] {
                if matches!(**study, Study::Regression(_)) {
                    return None;
                }
                if study.is_informative() {
                    let member = Member { number: *number, study: study.clone(), own: 0..0 };
                    add_scaled(&mut log_factor, sign, &member.log_lik(level, &self.sample.points));
                }
            }
        }
        self.sample.without(level, kernel, log_factor)
    }
}

/// False also if a diagnostic is NaN.
fn is_reliable(reweighted: &Reweighted) -> bool {
    reweighted.pareto_k <= REFIT_K
        && reweighted.n_eff >= REFIT_SHARE * reweighted.weights.len() as f64
        && reweighted.distortion <= reweighted.mcse.max(NEGLIGIBLE_DISTORTION)
}
