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

/// An arm's difference from its baseline arm, and what the other studies predict for it.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    /// The arm's number in the layout.
    pub arm: usize,
    /// On the scale of the linear predictor.
    pub observed: f64,
    /// The predictive mean.
    pub mean: f64,
    /// The predictive SD, with the random effect and the sampling error.
    pub sd: f64,
}
