//! Points that stand for an arm's patients, of whom only summaries are known.
//!
//! They are scrambled Sobol points (Burley, 2020), joined by a Gaussian copula and sent through each
//! covariate's quantile function (Phillippo and others, 2020).

use faer::Mat;
use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::ArrayView2;
use statrs::distribution::{ContinuousCDF, Gamma, Normal};

use super::Link;
use crate::math::linalg;
use crate::math::simd::{add_scaled, load, splat, starts, zero_past};
use crate::math::special::normal_cdf;
use crate::{Result, Runner, invalid};

/// The sequence has no more points, or dimensions, than these.
const MAX_POINTS: usize = 1 << 16;
const MAX_DIMENSIONS: usize = sobol_burley::NUM_DIMENSIONS as usize;
/// The sequence is in single precision, so its points are moved to the middle of their cells.
const HALF_CELL: f64 = 1.0 / (1 << 24) as f64;
/// They fix a logit-normal's parameters to about six digits.
const N_BISECTIONS: usize = 24;
/// Its moments are sums over a normal at these steps, out to six SDs.
const NORMAL_STEP: f64 = 0.25;
/// Past this, a logit-normal is a coin for every purpose.
const MAX_LOGIT_SD: f64 = 20.0;

/// One covariate's distribution in an arm.
#[derive(Clone, Copy, Debug)]
pub enum Marginal {
    /// With this mean and SD.
    Normal(f64, f64),
    /// With this mean and SD.
    Gamma(f64, f64),
    /// On 0 to 1, with this mean and SD.
    LogitNormal(f64, f64),
    /// 1 between these two quantiles of its latent normal, and otherwise 0.
    Indicator(f64, f64),
}

impl Marginal {
    fn at(self, latent: &[f64]) -> Result<Vec<f64>> {
        let each = |value: &dyn Fn(f64) -> f64| latent.iter().map(|&z| value(z)).collect();
        Ok(match self {
            Self::Normal(mean, sd) => each(&|z| mean + sd * z),
            Self::Gamma(mean, sd) => {
                let gamma =
                    Gamma::new((mean / sd).powi(2), 1.0).map_err(|error| invalid!("{error}"))?;
                each(&|z| {
                    sd * sd / mean * gamma.inverse_cdf(normal_cdf(z).clamp(1e-12, 1.0 - 1e-12))
                })
            }
            Self::LogitNormal(mean, sd) => {
                let (centre, spread) = logit_normal_with(mean, sd);
                each(&|z| logistic(centre + spread * z))
            }
            Self::Indicator(from, to) => each(&|z| f64::from((from..=to).contains(&normal_cdf(z)))),
        })
    }
}

fn logistic(x: f64) -> f64 {
    (1.0 + (-x).exp()).recip()
}

/// The mean and SD of the logit. For each SD one mean gives the right mean, and a larger SD always
/// gives a larger one.
fn logit_normal_with(mean: f64, sd: f64) -> (f64, f64) {
    let nodes = Vec::from_iter((-24..=24).map(|at| f64::from(at) * NORMAL_STEP));
    let weights = crate::math::special::softmax(nodes.iter().map(|z| -0.5 * z * z).collect());
    let moment = |centre: f64, spread: f64, power: i32| -> f64 {
        let value = |z: &f64| logistic(centre + spread * z).powi(power);
        nodes.iter().zip(&weights).map(|(z, weight)| weight * value(z)).sum()
    };
    let root = |mut low: f64, mut high: f64, is_below: &dyn Fn(f64) -> bool| {
        for _ in 0..N_BISECTIONS {
            let middle = low.midpoint(high);
            if is_below(middle) { low = middle } else { high = middle }
        }
        low.midpoint(high)
    };
    let centre_for = |spread: f64| {
        let reach = 20.0 + 5.0 * spread;
        root(-reach, reach, &|centre| moment(centre, spread, 1) < mean)
    };
    let spread = root(0.0, MAX_LOGIT_SD, &|spread| {
        let centre = centre_for(spread);
        moment(centre, spread, 2) - moment(centre, spread, 1).powi(2) < sd * sd
    });
    (centre_for(spread), spread)
}

/// For each covariate, its value at each of `count` points. Each comes with the latent normal that
/// it follows, and `correlation` is that of those normals. Fewer points are the first of more.
pub fn integration_points(
    covariates: &[(Marginal, usize)],
    correlation: ArrayView2<f64>,
    count: usize,
) -> Result<Vec<Vec<f64>>> {
    let n_latent = correlation.nrows();
    if count > MAX_POINTS
        || n_latent > MAX_DIMENSIONS
        || !correlation.is_square()
        || covariates.iter().any(|&(_, latent)| latent >= n_latent)
    {
        return Err(invalid!("too many points or covariates, or a covariate has no latent normal"));
    }
    let mut root = Mat::from_fn(n_latent, n_latent, |a, b| correlation[(a, b)]);
    linalg::cholesky(root.as_mut()).ok_or_else(|| invalid!("the correlation is singular"))?;
    let (normal, mut latent) = (Normal::standard(), vec![vec![0.0; count]; n_latent]);
    for dimension in 0..n_latent {
        let uniform = |at: usize| f64::from(sobol_burley::sample(at as u32, dimension as u32, 0));
        let own = Vec::from_iter((0..count).map(|at| normal.inverse_cdf(uniform(at) + HALF_CELL)));
        for (row, values) in latent.iter_mut().enumerate().skip(dimension) {
            add_scaled(values, root[(row, dimension)], &own);
        }
    }
    covariates.iter().map(|&(marginal, own)| marginal.at(&latent[own])).collect()
}

/// For each draw, the probability or rate averaged over some people. Its linear predictor is the
/// draw's intercept, plus its `slopes` (draws x covariates) times their `covariates` (covariates x
/// people).
pub fn mean_response(
    runner: &Runner,
    link: Link,
    intercepts: &[f64],
    slopes: ArrayView2<f64>,
    covariates: ArrayView2<f64>,
) -> Result<Vec<f64>> {
    if slopes.dim() != (intercepts.len(), covariates.nrows()) || covariates.ncols() == 0 {
        return Err(invalid!("the intercepts, slopes and covariates differ in size"));
    }
    let columns: Vec<Vec<f64>> = covariates.outer_iter().map(|own| own.to_vec()).collect();
    let cells = intercepts.len().saturating_mul(covariates.ncols());
    runner.map(
        cells,
        intercepts.len(),
        || vec![0.0; covariates.ncols()],
        |serial, eta, draw| {
            eta.fill(intercepts[draw]);
            for (column, &slope) in columns.iter().zip(slopes.row(draw)) {
                add_scaled(eta, slope, column);
            }
            Ok(dispatch!(serial.level, simd => mean_probability(simd, link, eta)))
        },
    )
}

#[simd]
fn mean_probability<S: Simd>(simd: S, link: Link, eta: &[f64]) -> f64 {
    let mut total = splat(simd, 0.0);
    for start in starts(eta.len()) {
        total += zero_past(link.probabilities(load(simd, eta, start, 0.0)).event, start, eta.len());
    }
    total.reduce_sum() / eta.len() as f64
}
