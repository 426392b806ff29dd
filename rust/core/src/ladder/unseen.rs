//! Scoring units that the fit does not have: a fold, or the steps of a series after its end.
//!
//! A unit's density is the mean of its likelihood over the draws. For a window that starts some
//! steps after the fit ends, the draws are first weighted by the likelihood of the steps between
//! (Bürkner, Gabry and Vehtari, 2020). When those weights fail, the draws are moved if they can be.

use ndarray::{Array1, ArrayView2, aview1};

use super::{Cloud, Fit, Ladder, Ownership, Trust};
use crate::estimate::refit::{RefitScore, score};
use crate::importance::psis::Status;
use crate::{Result, Runner};

/// Units are scored in as many passes as it takes to hold at most this many values (256 MB).
const MAX_CELLS: usize = 1 << 25;

/// Scores of units that the fit does not have.
#[derive(Default)]
pub struct Unseen {
    /// One for each unit.
    pub scores: Vec<RefitScore>,
    /// Whether each can be kept.
    pub is_trusted: Vec<bool>,
    /// The Monte Carlo standard error of the sum of those that can.
    pub mcse: f64,
}

/// The log of a mean, and each term's weight relative to that mean.
struct Mean {
    score: RefitScore,
    weights: Array1<f64>,
}

impl Ladder<'_> {
    /// Each unit alone, with its own parameters integrated out.
    pub fn score_unseen(&self, runner: &Runner) -> Result<Unseen> {
        let (n_draws, units) =
            (self.fit.draws.nrows(), Vec::from_iter(0..self.ownership.parameters.len()));
        let (mut found, mut influence) = (Unseen::default(), Array1::zeros(n_draws));
        for some in units.chunks((MAX_CELLS / n_draws).max(1)) {
            let integration = self.integrate(runner, some, false, &|_| Ok(()))?;
            for (log_lik, is_sound) in integration.log_lik.chunks(n_draws).zip(integration.is_sound)
            {
                runner.check_interrupt()?;
                let Mean { score, weights } = self.mean(runner, log_lik)?;
                let is_trusted =
                    is_sound && Trust::WEIGHTS.holds(score.pareto_k, score.share, n_draws);
                if is_trusted {
                    influence += &weights;
                }
                found.scores.push(score);
                found.is_trusted.push(is_trusted);
            }
        }
        Ok(Unseen { mcse: self.mcse_of_mean(runner, &influence.to_vec())?, ..found })
    }

    /// The units are successive steps. Scores each window of `horizon` of them, given all before
    /// it, and stops before the first that cannot be trusted.
    ///
    /// It also gives the posterior after the first step of the last window that it scored.
    pub fn forecast(&self, runner: &Runner, horizon: usize) -> Result<(Unseen, Cloud)> {
        let (n_draws, horizon) = (self.fit.draws.nrows(), horizon.max(1));
        let n_windows = (self.ownership.parameters.len() + 1).saturating_sub(horizon);
        let (mut found, mut influence) = (Unseen::default(), Array1::zeros(n_draws));
        let mut cloud =
            Cloud { points: self.fit.draws.to_owned(), log_weights: Array1::zeros(n_draws) };
        loop {
            let first = found.scores.len();
            let log_lik = self.log_lik_of_steps(runner, cloud.points.view())?;
            let steps: Vec<&[f64]> = log_lik.chunks(n_draws).skip(first).collect();
            for window in steps.windows(horizon) {
                runner.check_interrupt()?;
                let Some(own) = self.window(runner, &cloud.log_weights, window)? else { break };
                found.scores.push(own.score);
                found.is_trusted.push(true);
                influence += &own.weights;
                cloud.log_weights += &aview1(window[0]);
            }
            let n_scored = found.scores.len();
            if n_scored == first || n_scored == n_windows {
                break;
            }
            let Some(carried) = self.carried(runner, &cloud, n_scored)? else { break };
            cloud = carried;
        }
        found.mcse = self.mcse_of_mean(runner, &influence.to_vec())?;
        Ok((found, cloud))
    }

    /// The density of some steps under weighted draws, and what each draw adds to its error. `None`
    /// if it cannot be trusted.
    fn window(
        &self,
        runner: &Runner,
        log_weights: &Array1<f64>,
        steps: &[&[f64]],
    ) -> Result<Option<Mean>> {
        let with_steps = steps.iter().fold(log_weights.clone(), |sum, step| sum + aview1(step));
        let before = self.mean(runner, &log_weights.to_vec())?;
        let after = self.mean(runner, &with_steps.to_vec())?;
        let worse = after.score.and(before.score);
        if !Trust::WEIGHTS.holds(worse.pareto_k, worse.share, log_weights.len()) {
            return Ok(None);
        }
        // The two means share their draws, so most of their errors cancel.
        let weights = after.weights - before.weights;
        let mcse = self.mcse_of_mean(runner, &weights.to_vec())?;
        let score = RefitScore { elpd: after.score.elpd - before.score.elpd, mcse, ..worse };
        Ok(Some(Mean { score, weights }))
    }

    /// Steps x points, in a form that adds up over steps.
    pub(super) fn log_lik_of_steps(
        &self,
        runner: &Runner,
        points: ArrayView2<f64>,
    ) -> Result<Vec<f64>> {
        let fit = Fit { draws: points.view(), ..self.fit.reborrow() };
        let steps = Vec::from_iter(0..self.ownership.parameters.len());
        // Steps that share a term of the prior, as states do, are each integrated given the others,
        // and those integrals do not multiply.
        if self.ownership.class_of.iter().all(|&class| class == 0) {
            let integration =
                Ladder { fit, ..*self }.integrate(runner, &steps, false, &|_| Ok(()))?;
            if integration.is_sound.iter().all(|&is_sound| is_sound) {
                return Ok(integration.log_lik);
            }
        }
        let ownership = Ownership {
            roles: self.ownership.roles.clone(),
            parameters: vec![Vec::new(); steps.len()],
            class_of: vec![0; steps.len()],
        };
        let plain = Ladder { fit, ownership: &ownership, ..*self };
        Ok(plain.integrate(runner, &steps, false, &|_| Ok(()))?.log_lik)
    }

    fn mean(&self, runner: &Runner, log_terms: &[f64]) -> Result<Mean> {
        if log_terms.iter().all(|&term| term == f64::NEG_INFINITY) {
            let score = RefitScore {
                elpd: f64::NEG_INFINITY,
                mcse: f64::NAN,
                pareto_k: f64::INFINITY,
                n_eff: 0.0,
                share: 0.0,
                status: Status::TailUnderflow,
                unmixed: false,
            };
            return Ok(Mean { score, weights: Array1::zeros(log_terms.len()) });
        }
        let score = score(runner, log_terms, self.fit.n_chains)?;
        Ok(Mean { score, weights: aview1(log_terms).mapv(|term| (term - score.elpd).exp()) })
    }
}
