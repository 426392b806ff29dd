//! What a fit of any family reports.

use crate::integrate::summary::Summary;

/// The posterior of the parameters that the studies share.
#[derive(Clone, Debug)]
pub struct Posterior {
    /// In the order of the design's columns.
    pub coefficients: Vec<Summary>,
    /// Of the coefficients, row after row.
    pub covariance: Vec<f64>,
    /// `None` if it is known.
    pub tau: Option<Summary>,
    /// `None` if it is known, or the outcome is a count.
    pub sigma: Option<Summary>,
}

/// Equally weighted draws from that posterior.
#[derive(Clone, Debug)]
pub struct Draws {
    /// Draws x coefficients, row after row.
    pub coefficients: Vec<f64>,
    /// For each draw.
    pub tau: Vec<f64>,
    /// The same. Empty for counts.
    pub sigma: Vec<f64>,
    /// One study's mean linear predictor over its arms, without their random effects. Empty unless
    /// a study was named whose data fix that.
    pub level: Vec<f64>,
}

/// An arm's difference from its baseline arm, and what the other studies predict for it.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    /// On the scale of the linear predictor.
    pub observed: f64,
    /// The predictive mean.
    pub mean: f64,
    /// The predictive SD, with the random effect and the sampling error.
    pub sd: f64,
}

/// One study against the posterior without it.
#[derive(Clone, Debug)]
pub struct Check {
    /// For each arm but the first.
    pub forecasts: Vec<Forecast>,
    /// For each arm, the predictive probability of a lower outcome beside the other arms: of fewer
    /// events given the total, with half of a tie; or of a smaller difference from their mean.
    pub below: Vec<f64>,
    /// Each coefficient's mean without the study, minus that with it.
    pub shifts: Vec<f64>,
    /// Of the draws behind these. NaN if they are exact.
    pub pareto_k: f64,
}

/// One study's residual deviance.
#[derive(Clone, Copy, Debug)]
pub struct Deviance {
    /// Its posterior mean, which is about `n_data` if the model fits.
    pub mean: f64,
    /// Its value at the posterior mean of the fitted values.
    pub at_mean: f64,
    /// The number of rows that it has: patients, arms or contrasts.
    pub n_data: usize,
}
