//! Whether draws that were carried through a series agree with a fit that was made at its end.
//!
//! A second mode can arise far from every draw, as after a change of level under a robust
//! likelihood. No weight shows that, but a fit that starts from the full posterior finds it.

use ndarray::{Array1, Axis, aview1, concatenate};

use super::{Cloud, Ladder};
use crate::{Result, Runner, invalid};

/// In the share of the draws below a median. That is 1.3 SDs, and many Monte Carlo errors.
const MOST_SHIFT: f64 = 0.4;
/// Log-likelihoods this close may differ only by rounding in single precision.
const TIE: f64 = 1e-5;

impl Ladder<'_> {
    /// The units are the latest steps that the fit has. `cloud` stands for the same posterior, but
    /// for the last `n_unweighted` of them.
    ///
    /// Log-likelihoods are compared, since parameters may differ in a sign or an order that changes
    /// no forecast. The steps' own parameters are integrated out, as they were for the weights.
    pub fn disagrees_with(
        &self,
        runner: &Runner,
        cloud: &Cloud,
        n_unweighted: usize,
    ) -> Result<bool> {
        let n_fitted = self.fit.draws.nrows();
        let both = concatenate(Axis(0), &[self.fit.draws, cloud.points.view()])
            .ok()
            .filter(|_| cloud.log_weights.len() == cloud.points.nrows())
            .ok_or_else(|| invalid!("the weighted draws are not of this model"))?;
        let log_lik = self.log_lik_of_steps(runner, both.view())?;
        let steps = || log_lik.chunks(both.nrows()).map(|step| step.split_at(n_fitted));

        let unweighted = steps().rev().take(n_unweighted);
        let log_weights =
            unweighted.fold(cloud.log_weights.clone(), |sum, (_, own)| sum + aview1(own));
        let largest = log_weights.fold(f64::NEG_INFINITY, |a, &b| a.max(b));
        let (weights, even) =
            (log_weights.mapv(|own| (own - largest).exp()), Array1::ones(n_fitted));
        Ok(steps().any(|(fitted, own)| {
            let limit = median(fitted);
            let shift = share_below(own, limit, &weights) - share_below(fitted, limit, &even);
            // It is NaN if the latest steps are impossible at all of the cloud's points.
            shift.is_nan() || shift.abs() > MOST_SHIFT
        }))
    }
}

fn median(values: &[f64]) -> f64 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// A tie counts for half.
fn share_below(values: &[f64], limit: f64, weights: &Array1<f64>) -> f64 {
    let is_tied = |value: f64| value == limit || (value - limit).abs() < TIE * (1.0 + limit.abs());
    let is_below = |value: f64| if is_tied(value) { 0.5 } else { f64::from(value < limit) };
    aview1(values).mapv(is_below).dot(weights) / weights.sum()
}
