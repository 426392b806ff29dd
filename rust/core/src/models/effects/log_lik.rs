//! Each group's log-likelihood under every draw, with its own effect integrated out.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::bands::{Band, Prepared};
use super::{Groups, Shared};
use crate::draws::columns::Columns;
use crate::integrate::quadrature::Shortcut;
use crate::integrate::quadrature::family::Family;
use crate::integrate::quadrature::group::{self, largest_size};
use crate::math::simd::{LANES, load};
use crate::{Result, Runner, invalid};

/// The nodes that a one-sided integrand needs grow with tau x slope. No real effect nears this.
const MAX_SCALE: f64 = 1e4;
/// The work on one value of eta, in the cells by which the runner sizes a job.
const COST_PER_VALUE: usize = 8;

/// Fills `output`, which is draws x groups.
pub fn fill<F: Family>(
    runner: &Runner,
    shared: Shared,
    groups: &Groups,
    output: &mut [f64],
) -> Result<()> {
    let (level, n_draws) = (runner.level, shared.eta.n_draws());
    let counts = groups.counts::<F>();
    let prepared = Prepared::new::<F>(level, shared.eta, groups, &counts);
    check_scale(&prepared, largest_size(shared.tau) * largest_size(groups.slopes))?;
    let cost = COST_PER_VALUE * n_draws * counts.len();
    let tasks = output.chunks_mut(LANES * groups.ends.len()).enumerate();
    runner.for_each(cost, tasks, Band::new, |band, (number, rows)| {
        let first = number * LANES;
        prepared.read(first..n_draws.min(first + LANES), band)?;
        dispatch!(level, simd => fill_band::<_, F>(simd, &prepared, shared, first, band, rows));
        Ok(())
    })
}

fn check_scale(prepared: &Prepared, scale: f64) -> Result<()> {
    let is_closed_form =
        prepared.groups.iter().all(|(group, _)| matches!(group.shortcut, Some(Shortcut::Normal)));
    if scale > MAX_SCALE && !is_closed_form {
        return Err(invalid!(
            "tau x slope reaches {scale:.3e}, over the limit of {MAX_SCALE} on the link scale; \
             tau must be a standard deviation"
        ));
    }
    Ok(())
}

/// Fills the rows of the band that starts at draw `first`.
#[simd]
fn fill_band<S: Simd, F: Family>(
    simd: S,
    prepared: &Prepared,
    shared: Shared,
    first: usize,
    band: &mut Band,
    rows: &mut [f64],
) {
    let tau = load(simd, shared.tau, first, shared.tau[first]);
    let dispersion = load(simd, shared.dispersion, first, shared.dispersion[first]);
    for (index, (group, members)) in prepared.groups.iter().enumerate() {
        let by_draw = group::log_lik::<S, F>(group, &mut band[members.clone()], tau, dispersion);
        for (row, &value) in rows.chunks_exact_mut(prepared.groups.len()).zip(by_draw.as_slice()) {
            row[index] = value;
        }
    }
}
