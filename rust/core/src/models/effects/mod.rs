//! Models in which the members of a group share one normal effect:
//! y_i ~ f(eta_i + slope_i u), with u ~ N(0, tau^2).

mod bands;
mod imprint;
mod likelihood;
mod log_lik;
mod predict;
#[cfg(test)]
mod tests;

pub use imprint::Imprint;
pub use likelihood::Likelihood;
pub use predict::NewMembers;

use std::ops::Range;

use crate::draws::columns::Columns;
use crate::integrate::quadrature::family::{Count, Family};
use crate::{Matrix, Result, Runner, invalid};

/// Groups, with one entry per member in each slice but `ends`. Members of a group are adjacent.
pub struct Groups<'a> {
    /// One past each group's last member.
    pub ends: &'a [usize],
    /// Each member's column of eta.
    pub columns: &'a [usize],
    /// Each member's number in errors.
    pub observations: &'a [usize],
    /// The responses. [`Likelihood::check`] tells whether they are valid.
    pub y: &'a [f64],
    /// The family's argument, if that has a value per observation. Otherwise zero.
    pub trials: &'a [f64],
    /// What the effect is multiplied by.
    pub slopes: &'a [f64],
}

impl Groups<'_> {
    /// The members of each group.
    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = std::iter::once(&0).chain(self.ends);
        starts.zip(self.ends).map(|(&start, &end)| start..end)
    }

    fn counts<F: Family>(&self) -> Vec<Count> {
        self.y.iter().zip(self.trials).map(|(&y, &trials)| F::count(y, trials)).collect()
    }

    fn check(&self, eta: &Matrix) -> Result<()> {
        let n_members = self.columns.len();
        let lengths = [self.observations.len(), self.y.len(), self.trials.len(), self.slopes.len()];
        if lengths != [n_members; 4] || self.ends.last() != Some(&n_members) {
            return Err(invalid!("the groups need one entry per member in each slice"));
        }
        if self.spans().any(|span| span.is_empty()) {
            return Err(invalid!("each group must end after the one before it"));
        }
        check_columns(self.columns, eta)
    }
}

fn check_columns(columns: &[usize], eta: &Matrix) -> Result<()> {
    match columns.iter().find(|&&column| column >= eta.n_columns()) {
        Some(column) => Err(invalid!("eta has no column {column}")),
        None => Ok(()),
    }
}

/// The draws of the parameters that all groups share.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    /// Draws x observations of the linear predictor, without the effects.
    pub eta: &'a Matrix<'a>,
    /// The effects' standard deviation in each draw.
    pub tau: &'a [f64],
    /// The family's argument, if that has a value per draw. Otherwise any value for each draw.
    pub dispersion: &'a [f64],
}

impl Shared<'_> {
    fn check(&self) -> Result<()> {
        if [self.tau.len(), self.dispersion.len()] != [self.eta.n_draws(); 2] {
            return Err(invalid!("tau and the dispersion need one value for each draw of eta"));
        }
        Ok(())
    }
}

/// Writes draws x groups values to `output`: the log of the integral of
/// prod_i f(y_i | eta_i + slope_i u) N(u; 0, tau^2) du.
///
/// `tau` and `dispersion` (sigma for the normal family) have one value per draw.
pub fn integrated_log_lik(
    runner: &Runner,
    likelihood: Likelihood,
    eta: &Matrix,
    groups: &Groups,
    tau: &[f64],
    dispersion: &[f64],
    output: &mut [f64],
) -> Result<()> {
    let shared = Shared { eta, tau, dispersion };
    shared.check()?;
    groups.check(eta)?;
    if output.len() != eta.n_draws() * groups.ends.len() {
        return Err(invalid!("the output must hold draws x groups"));
    }
    (likelihood.entry().log_lik)(runner, shared, groups, output)
}

/// Writes members x draws of responses to `output`, with a new effect for each group and draw.
///
/// A member's values depend on the seed and on its own and its group's numbers, and not on which
/// other members are drawn with it.
pub fn predict_new_groups(
    runner: &Runner,
    likelihood: Likelihood,
    shared: Shared,
    members: &NewMembers,
    seed: u64,
    output: &mut [f64],
) -> Result<()> {
    shared.check()?;
    members.check(shared.eta)?;
    if output.len() != members.columns.len() * shared.eta.n_draws() {
        return Err(invalid!("the output must hold members x draws"));
    }
    (likelihood.entry().predict)(runner, shared, members, seed, output)
}

/// The [`Imprint`] of each group under the chosen draws, as `draws` x groups.
pub fn imprints(
    runner: &Runner,
    likelihood: Likelihood,
    shared: Shared,
    groups: &Groups,
    draws: &[usize],
) -> Result<Vec<Imprint>> {
    shared.check()?;
    groups.check(shared.eta)?;
    if let Some(draw) = draws.iter().find(|&&draw| draw >= shared.eta.n_draws()) {
        return Err(invalid!("eta has no draw {draw}"));
    }
    (likelihood.entry().imprints)(runner, shared, groups, draws)
}
