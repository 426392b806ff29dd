//! What the general integrators ask of a model: its log density, at one point or at many.

use std::ops::Range;

use faer::Mat;

use crate::{Error, Result, Runner, invalid};

/// log f(x | scales), for a vector x of unconstrained parameters. It need not be normalised.
///
/// The `N` scales are the few standard deviations, if any, that decide the shape of f. A lattice
/// integrates over them and holds their priors, so f leaves those out.
pub trait LogDensity<const N: usize>: Sync {
    /// The value and derivatives at one point. The derivatives only shape a proposal, so they may
    /// be rough.
    fn expand(&self, runner: &Runner, scales: [f64; N], point: &[f64]) -> Result<Expansion>;

    /// Adds the value at each point to its entry of `totals`.
    fn add_values(&self, runner: &Runner, points: &Points<N>, totals: &mut [f64]) -> Result<()>;

    /// By default, too little to be worth threads or a check of memory.
    fn cost(&self) -> Cost {
        Cost::default()
    }

    /// The error for a failure. A model can name its own parameters, and a remedy.
    fn explain(&self, failure: Failure<N>) -> Error {
        match failure {
            Failure::NoPeak { .. } => invalid!("the density has no clear peak"),
            Failure::Unsettled => invalid!("the density's scales could not be integrated"),
            Failure::NotFinite => invalid!("the log density is not finite"),
        }
    }
}

/// A log density to second order around a point.
pub struct Expansion {
    pub value: f64,
    pub gradient: Vec<f64>,
    /// Minus the matrix of second derivatives.
    pub precision: Mat<f64>,
}

/// Many points, in runs that share their scales.
pub struct Points<const N: usize> {
    /// Points x parameters.
    pub values: Mat<f64>,
    /// They cover the points, in order.
    pub strata: Vec<Stratum<N>>,
}

/// The points at one value of the scales.
#[derive(Clone)]
pub struct Stratum<const N: usize> {
    pub scales: [f64; N],
    pub points: Range<usize>,
}

impl<const N: usize> Points<N> {
    pub fn len(&self) -> usize {
        self.values.nrows()
    }

    /// One of the scales, at each point.
    pub fn scale(&self, axis: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.len()];
        for stratum in &self.strata {
            values[stratum.points.clone()].fill(stratum.scales[axis]);
        }
        values
    }
}

/// What a density takes to evaluate, roughly.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// The work of finding one mode, in the cells by which a [`Runner`] sizes a job.
    pub cells_per_mode: usize,
    /// The numbers that [`LogDensity::add_values`] holds in memory for each point.
    pub scratch_per_point: usize,
}

/// Why a density could not be integrated.
#[derive(Clone, Copy, Debug)]
pub enum Failure<const N: usize> {
    /// On the way to the mode at these scales, the precision was not positive definite.
    NoPeak { scales: [f64; N] },
    /// No lattice resolved the scales.
    Unsettled,
    /// The log density was NaN or infinite at a draw.
    NotFinite,
}
