//! How far the posterior of some parameters moves when each unit is left out.
//!
//! With z a parameter in units of its posterior mean and standard deviation, the shift is the mean
//! of z under a unit's PSIS weights, and the ratio is its standard deviation under them.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

use crate::draws::columns::{Columns, for_each_column};
use crate::importance::psis::{Diagnostics, TailRule, Weigher};
use crate::math::simd::{self, load, splat, starts};
use crate::runtime::error::require_finite;
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// The weights of a wave of units are held at once, and are at most this many (8 MB).
const WAVE_CELLS: usize = 1 << 20;
/// Each parameter's draws are fetched once for this many units, whose weights stay in the cache.
const TOGETHER: usize = 16;

/// Some parameters, standardised.
pub struct Standardised {
    /// Parameters x draws.
    values: Vec<f64>,
    /// Each one's posterior mean.
    pub means: Vec<f64>,
    /// Each one's posterior standard deviation. A constant has 0, and so is never moved.
    pub sds: Vec<f64>,
}

impl Standardised {
    /// From finite draws x parameters, and the draws' own weights in `rule`.
    pub fn new(draws: ArrayView2<f64>, rule: &TailRule) -> Self {
        let equal = || vec![(draws.nrows() as f64).recip(); draws.nrows()];
        let shares: Vec<f64> = rule.draw_weights.as_ref().map_or_else(equal, |weights| {
            weights.log_shares().iter().map(|log_share| log_share.exp()).collect()
        });
        let mut found = Self { values: Vec::new(), means: Vec::new(), sds: Vec::new() };
        for column in draws.columns() {
            let mean_of = |term: &dyn Fn(f64) -> f64| -> f64 {
                column.iter().zip(&shares).map(|(&value, share)| share * term(value)).sum()
            };
            let mean = column[0] + mean_of(&|value| value - column[0]);
            let sd = mean_of(&|value| (value - mean).powi(2)).sqrt();
            let scale = if sd > 0.0 { sd.recip() } else { 0.0 };
            found.values.extend(column.iter().map(|value| (value - mean) * scale));
            found.means.push(mean);
            found.sds.push(sd);
        }
        found
    }
}

/// What leaving out each unit does.
pub struct Influence {
    /// Units x parameters x (shift, ratio).
    pub values: Vec<f64>,
    /// Of each unit's weights.
    pub pareto_k: Vec<f64>,
    /// Whether its chains disagree or have barely moved.
    pub unmixed: Vec<bool>,
}

/// `rule` counts this block's units from 0, and errors count them from `first`.
pub fn influence(
    runner: &Runner,
    parameters: &Standardised,
    log_lik: &dyn Columns,
    first: usize,
    rule: &TailRule,
) -> Result<Influence> {
    let (n_draws, n_units) = (log_lik.n_draws(), log_lik.n_columns());
    let (level, n_parameters) = (runner.level, parameters.means.len());
    if n_parameters == 0 || parameters.values.len() != n_parameters * n_draws {
        return Err(invalid!("need at least one parameter, with the draws of log_lik"));
    }
    rule.check(n_draws, n_units)?;
    let mut values = filled(0.0, n_units.saturating_mul(2 * n_parameters))?;
    let mut diagnostics = filled(Diagnostics::default(), n_units)?;
    let per_wave = (WAVE_CELLS / n_draws).max(1).min(n_units.max(1));
    let mut weights = filled(0.0, per_wave * n_draws)?;
    let waves =
        values.chunks_mut(2 * n_parameters * per_wave).zip(diagnostics.chunks_mut(per_wave));
    for (start, (values, diagnostics)) in (0..).step_by(per_wave).zip(waves) {
        let units = start..start + diagnostics.len();
        let weights = &mut weights[..units.len() * n_draws];
        let mut outputs = Vec::from_iter(weights.chunks_mut(n_draws).zip(diagnostics));
        for_each_column(
            runner,
            [log_lik],
            units,
            &mut outputs,
            Weigher::default,
            |weigher, unit, [column], (weights, diagnostics)| {
                let values = column.values;
                match dispatch!(level, simd => weigher.weigh(simd, rule, unit, column, weights)) {
                    Some(found) => **diagnostics = found,
                    None => return require_finite("log_lik", values, first + unit),
                }
                dispatch!(level, simd => simd::exp_in_place(simd, weights));
                Ok(())
            },
        )?;
        runner.for_each(
            weights.len().saturating_mul(n_parameters),
            weights.chunks(TOGETHER * n_draws).zip(values.chunks_mut(TOGETHER * 2 * n_parameters)),
            || (),
            |(), (weights, values)| {
                dispatch!(level, simd => moved(simd, parameters, weights, values));
                Ok(())
            },
        )?;
    }
    let pareto_k = diagnostics.iter().map(|own| own.pareto_k).collect();
    let unmixed = diagnostics.iter().map(|own| own.unmixed).collect();
    Ok(Influence { values, pareto_k, unmixed })
}

/// Writes each parameter's mean and SD under each of some units' weights.
#[simd]
fn moved<S: Simd>(simd: S, parameters: &Standardised, weights: &[f64], out: &mut [f64]) {
    let n_parameters = parameters.means.len();
    let n_draws = parameters.values.len() / n_parameters;
    for (parameter, z) in parameters.values.chunks(n_draws).enumerate() {
        for (weights, out) in weights.chunks(n_draws).zip(out.chunks_mut(2 * n_parameters)) {
            let [mut first, mut second] = [splat(simd, 0.0); 2];
            for start in starts(n_draws) {
                let value = load(simd, z, start, 0.0);
                let weighted = load(simd, weights, start, 0.0) * value;
                first += weighted;
                second += weighted * value;
            }
            let shift = first.reduce_sum();
            let sd = (second.reduce_sum() - shift * shift).max(0.0).sqrt();
            out[2 * parameter..][..2].copy_from_slice(&[shift, sd]);
        }
    }
}
