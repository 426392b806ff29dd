//! The generalised Pareto fit of Zhang and Stephens (2009), with the weak prior on k of Vehtari,
//! Simpson, Gelman, Yao and Gabry (2024). Positive k is a heavy tail.
//!
//! With theta = -k / sigma, the profile likelihood has k(theta) = mean log(1 - theta x). The
//! estimate of theta is its mean over a grid, weighted by that likelihood.

use std::f64::consts::LN_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Status;
use crate::math::simd::math::{exp, exp_m1, ln, ln_1p, split_exponent};
use crate::math::simd::{self, LANES, Vector, load, splat, starts, store, zero_past};

/// The shortest tail that is fitted, as in R's loo.
pub const MIN_TAIL: usize = 5;
/// The grid is scaled by the inverse of the first quartile, and would overflow below this.
const MIN_QUARTILE: f64 = 1e-300;
/// Below this |theta|, the log of a product of factors near 1 loses too many digits.
const NEAR_ZERO: f64 = 1e-2;
/// The grid has this many points plus the square root of the tail's length, as in R's loo.
const MIN_GRID_POINTS: usize = 30;
/// The prior counts as `PRIOR_WEIGHT` draws from a tail whose shape is `PRIOR_K`.
const PRIOR_K: f64 = 0.5;
const PRIOR_WEIGHT: f64 = 10.0;
/// No factor 1 - theta x on the grid is under 2 to the minus this.
const SMALLEST_FACTOR_BITS: u64 = 14;
/// A product may move this many powers of two from 1, and still be a normal number.
const PRODUCT_BITS: u64 = 1020;
/// The grid is taken this many vectors at a time, so that their chains of products overlap.
const CHAINS: usize = 3;
const GRID_STEP: usize = CHAINS * LANES;

/// A fitted distribution for exceedances whose largest is 1.
#[derive(Clone, Copy)]
pub struct Pareto {
    pub k: f64,
    pub sigma: f64,
}

/// Tables that depend only on the tail's length, and scratch space.
#[derive(Default)]
pub struct Fitter {
    /// -log(1 - p) at the plotting positions, largest first.
    pub(super) exponential_quantiles: Vec<f64>,
    grid: Vec<f64>,
    theta: Vec<f64>,
    profile: Vec<f64>,
}

impl Fitter {
    #[inline(always)]
    fn prepare<S: Simd>(&mut self, simd: S, tail_len: usize) {
        if self.exponential_quantiles.len() == tail_len {
            return;
        }
        self.exponential_quantiles.clear();
        self.exponential_quantiles.extend((0..tail_len as u32).map(|rank| f64::from(rank) + 0.5));
        simd::map_in_place(
            simd,
            &mut self.exponential_quantiles,
            #[inline(always)]
            |rank| -ln(rank / tail_len as f64),
        );
        let points = MIN_GRID_POINTS + tail_len.isqrt();
        if self.grid.len() != points {
            // Zhang and Stephens's points, for a first quartile of 1 and before adding 1 / max x.
            self.grid = (0..points)
                .map(|point| (1.0 - (points as f64 / (point as f64 + 0.5)).sqrt()) / 3.0)
                .collect();
            self.theta.resize(points.next_multiple_of(GRID_STEP), 0.0);
            self.profile.resize(self.theta.len(), 0.0);
        }
    }
}

/// The position of the first quartile among `tail_len` descending exceedances.
pub fn quartile_index(tail_len: usize) -> usize {
    tail_len - (tail_len + 2) / 4
}

/// Fits at least [`MIN_TAIL`] exceedances that descend from 1.
#[simd]
pub fn fit<S: Simd>(simd: S, fitter: &mut Fitter, exceedances: &[f64]) -> Result<Pareto, Status> {
    let count = exceedances.len() as f64;
    let quartile = exceedances[quartile_index(exceedances.len())];
    if quartile.is_nan() || quartile < MIN_QUARTILE {
        return Err(Status::TailUnderflow);
    }
    fitter.prepare(simd, exceedances.len());
    fitter.place_grid(quartile);
    fitter.profile_grid(simd, exceedances);
    let Pareto { k, sigma } = profile_at(simd, fitter.mean_theta(simd), exceedances);
    let shrunk_k = (count * k + PRIOR_WEIGHT * PRIOR_K) / (count + PRIOR_WEIGHT);
    Ok(Pareto { k: shrunk_k, sigma })
}

impl Fitter {
    /// Sets the values of theta, ascending. The padding gets a harmless one.
    #[inline(always)]
    fn place_grid(&mut self, quartile: f64) {
        let inverse = quartile.recip();
        self.theta.fill(-1.0);
        for (theta, point) in self.theta.iter_mut().zip(&self.grid) {
            *theta = 1.0 + point * inverse;
        }
    }

    /// Sets the profile log-likelihood at each theta.
    #[inline(always)]
    fn profile_grid<S: Simd>(&mut self, simd: S, exceedances: &[f64]) {
        let Self { grid, theta, profile, .. } = self;
        let count = exceedances.len() as f64;
        let factors = factors_per_product(theta[0]);
        let steps = theta.as_chunks::<GRID_STEP>().0;
        for (theta, profile) in steps.iter().zip(profile.as_chunks_mut::<GRID_STEP>().0) {
            let mut thetas = [splat(simd, 0.0); CHAINS];
            for (chain, own) in thetas.iter_mut().enumerate() {
                *own = load(simd, theta, chain * LANES, 0.0);
            }
            for (chain, logs) in sums_of_logs(thetas, exceedances, factors).iter().enumerate() {
                let k = logs.sum() / count;
                store((ln(-thetas[chain] / k) - k - 1.0) * count, profile, chain * LANES);
            }
        }
        for (&theta, profile) in theta[..grid.len()].iter().zip(profile) {
            if theta.abs() < NEAR_ZERO {
                let Pareto { k, sigma } = profile_at(simd, theta, exceedances);
                *profile = count * (-sigma.ln() - k - 1.0);
            }
        }
    }

    /// The mean of theta over the grid, weighted by the profile likelihood.
    #[inline(always)]
    fn mean_theta<S: Simd>(&self, simd: S) -> f64 {
        let points = self.grid.len();
        let best = simd::max(simd, &self.profile[..points]);
        let (mut mass, mut moment) = (splat(simd, 0.0), splat(simd, 0.0));
        for start in starts(points) {
            let likelihood = exp(load(simd, &self.profile, start, 0.0) - best);
            let weight = zero_past(likelihood, start, points);
            mass += weight;
            moment = weight.mul_add(load(simd, &self.theta, start, 0.0), moment);
        }
        moment.reduce_sum() / mass.reduce_sum()
    }
}

/// How many factors 1 - theta x can be multiplied with no overflow or underflow.
#[inline(always)]
fn factors_per_product(lowest_theta: f64) -> usize {
    let largest_factor = 1.0 - lowest_theta;
    // The exponent field of a number in [1/2, 1) is 1022.
    let largest_factor_bits = (largest_factor.to_bits() >> 52).saturating_sub(1022);
    (PRODUCT_BITS / largest_factor_bits.max(SMALLEST_FACTOR_BITS)).max(1) as usize
}

/// A sum of logs, kept as a product: one log at the end, in place of one per term.
#[derive(Clone, Copy)]
struct LogProduct<S: Simd> {
    product: Vector<S>,
    exponent: Vector<S>,
}

impl<S: Simd> LogProduct<S> {
    #[inline(always)]
    fn empty(simd: S) -> Self {
        Self { product: splat(simd, 1.0), exponent: splat(simd, 0.0) }
    }

    /// Adds log(1 - theta x).
    #[inline(always)]
    fn add(&mut self, theta: Vector<S>, x: Vector<S>) {
        self.product *= (-theta).mul_add(x, 1.0);
    }

    /// Brings the product back near 1, which is due after [`factors_per_product`] terms.
    #[inline(always)]
    fn rescale(&mut self) {
        let (mantissa, exponent) = split_exponent(self.product);
        (self.product, self.exponent) = (mantissa, self.exponent + exponent);
    }

    #[inline(always)]
    fn sum(self) -> Vector<S> {
        self.exponent.mul_add(LN_2, ln(self.product))
    }
}

/// sum log(1 - theta x), with a theta in each lane.
#[inline(always)]
fn sums_of_logs<S: Simd>(
    thetas: [Vector<S>; CHAINS],
    exceedances: &[f64],
    factors: usize,
) -> [LogProduct<S>; CHAINS] {
    let simd = thetas[0].simd;
    let mut logs = [LogProduct::empty(simd); CHAINS];
    for stretch in exceedances.chunks(factors) {
        for &x in stretch {
            for chain in 0..CHAINS {
                logs[chain].add(thetas[chain], splat(simd, x));
            }
        }
        for own in &mut logs {
            own.rescale();
        }
    }
    logs
}

/// sum log(1 - theta x) for one theta, with an x in each lane.
#[inline(always)]
fn sum_of_logs<S: Simd>(simd: S, theta: f64, exceedances: &[f64]) -> f64 {
    if theta.abs() < NEAR_ZERO {
        let mut total = splat(simd, 0.0);
        for start in starts(exceedances.len()) {
            total += ln_1p(load(simd, exceedances, start, 0.0) * -theta);
        }
        return total.reduce_sum();
    }
    let mut logs = LogProduct::empty(simd);
    for stretch in exceedances.chunks(factors_per_product(theta) * LANES) {
        for start in starts(stretch.len()) {
            logs.add(splat(simd, theta), load(simd, stretch, start, 0.0));
        }
        logs.rescale();
    }
    logs.sum().reduce_sum()
}

/// The most likely k and sigma at one theta; the exponential distribution at theta = 0.
#[simd]
fn profile_at<S: Simd>(simd: S, theta: f64, exceedances: &[f64]) -> Pareto {
    let count = exceedances.len() as f64;
    if theta.abs() < f64::EPSILON {
        return Pareto { k: 0.0, sigma: simd::sum(simd, exceedances) / count };
    }
    let k = sum_of_logs(simd, theta, exceedances) / count;
    Pareto { k, sigma: -k / theta }
}

impl Pareto {
    /// The quantiles that match the given quantiles of a unit exponential.
    #[inline(always)]
    pub fn quantile<S: Simd>(self, exponential: Vector<S>) -> Vector<S> {
        if self.k.abs() < f64::EPSILON {
            exponential * self.sigma
        } else {
            exp_m1(exponential * self.k) * (self.sigma / self.k)
        }
    }
}
