//! The log-likelihood of one group of responses, with their shared effect integrated out.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::family::{Argument, Count, Family};
use super::{Effect, Rule, Shortcut, log_integral, shortcut};
use crate::math::simd::{LANES, Vector, splat, sum_terms};

/// What all draws share about one group.
pub struct Group<'a> {
    pub counts: &'a [Count],
    pub slopes: &'a [f64],
    pub largest_slope: f64,
    /// The sum of the counts' peaks. Zero if they differ between draws.
    pub fixed_peaks: f64,
    pub shortcut: Option<Shortcut>,
}

/// Does the work that does not depend on the draw.
#[simd]
pub fn prepare<'a, S: Simd, F: Family>(
    simd: S,
    counts: &'a [Count],
    slopes: &'a [f64],
) -> Group<'a> {
    let fixed_peaks =
        if has_dispersion::<F>() { 0.0 } else { sum_of_peaks::<S, F>(counts, splat(simd, 1.0))[0] };
    Group {
        counts,
        slopes,
        largest_slope: largest_size(slopes),
        fixed_peaks,
        shortcut: F::shortcut(counts, slopes),
    }
}

/// The log-likelihood under eight draws. `eta` has an entry per member, and may be overwritten.
#[inline(always)]
pub fn log_lik<S: Simd, F: Family>(
    group: &Group,
    eta: &mut [[f64; LANES]],
    tau: Vector<S>,
    dispersion: Vector<S>,
) -> Vector<S> {
    if let Some(shortcut) = group.shortcut
        && let Some(value) = shortcut::integrate(tau.simd, shortcut, group, eta, tau, dispersion)
    {
        return value;
    }
    by_quadrature::<S, F>(tau.simd, group, eta, tau, dispersion)
}

/// [`log_lik`] without any shortcut.
#[simd]
pub(super) fn by_quadrature<S: Simd, F: Family>(
    simd: S,
    group: &Group,
    eta: &[[f64; LANES]],
    tau: Vector<S>,
    dispersion: Vector<S>,
) -> Vector<S> {
    let peaks = if has_dispersion::<F>() {
        sum_of_peaks::<S, F>(group.counts, dispersion)
    } else {
        splat(simd, group.fixed_peaks)
    };
    log_integral(&group.integrand::<S, F>(eta, tau, dispersion), splat(simd, 0.0), Rule::FINE)
        + peaks
}

impl Group<'_> {
    /// The likelihood times the effect's prior, under eight draws.
    #[inline(always)]
    pub fn integrand<'a, S: Simd, F: Family>(
        &'a self,
        eta: &'a [[f64; LANES]],
        tau: Vector<S>,
        dispersion: Vector<S>,
    ) -> Effect<'a, S, F> {
        let Group { counts, slopes, largest_slope, .. } = *self;
        Effect { family: PhantomData, counts, eta, slopes, largest_slope, tau, dispersion }
    }
}

/// The largest absolute value.
pub fn largest_size(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

const fn has_dispersion<F: Family>() -> bool {
    matches!(F::ARGUMENT, Some(Argument::PerDraw(_)))
}

#[inline(always)]
fn sum_of_peaks<S: Simd, F: Family>(counts: &[Count], dispersion: Vector<S>) -> Vector<S> {
    let simd = dispersion.simd;
    sum_terms(
        simd,
        counts.len(),
        #[inline(always)]
        |at| {
            let count = counts[at];
            if F::can_be_certain(count) { splat(simd, 0.0) } else { F::peak(count, dispersion) }
        },
    )
}
