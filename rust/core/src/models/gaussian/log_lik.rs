//! The log-likelihood of units under posterior draws.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::data::Given;
use super::{Model, Units};
use crate::draws::columns::padded_stride;
use crate::math::simd::{LANES, load, splat, store};
use crate::math::special::LN_2PI;
use crate::runtime::error::non_finite_name;
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// Draws per step: enough independent sums to keep the multipliers busy.
const STEP: usize = 4 * LANES;

/// Parameter draws, stored by parameter.
pub struct Draws {
    n_draws: usize,
    n_parameters: usize,
    stride: usize,
    values: Vec<f64>,
}

impl Draws {
    pub fn n_draws(&self) -> usize {
        self.n_draws
    }

    /// `draws` holds one draw of `n_parameters` values after another.
    pub fn new(draws: &[f64], n_parameters: usize) -> Result<Self> {
        let n_draws = draws
            .len()
            .checked_div(n_parameters)
            .filter(|&n_draws| n_draws > 0 && n_draws * n_parameters == draws.len());
        let n_draws =
            n_draws.ok_or_else(|| invalid!("draws must be draws x {n_parameters} parameters"))?;
        let stride = padded_stride(n_draws.next_multiple_of(STEP));
        let mut values = filled(0.0, stride * n_parameters)?;
        for (draw, row) in draws.chunks_exact(n_parameters).enumerate() {
            for (parameter, &value) in row.iter().enumerate() {
                if !value.is_finite() {
                    return Err(invalid!(
                        "draws has {} at draw {draw}, parameter {parameter}",
                        non_finite_name(value)
                    ));
                }
                values[parameter * stride + draw] = value;
            }
        }
        Ok(Self { n_draws, n_parameters, stride, values })
    }
}

/// Adds `constant` - (y - x . theta)^2 / 2 to `column` for each draw theta. `row` starts with the
/// whitened [x, y]. Zeros in x cost nothing.
#[simd]
pub fn add_log_lik<S: Simd>(
    simd: S,
    draws: &Draws,
    row: &[f64],
    constant: f64,
    column: &mut [f64],
) {
    let terms = row.iter().zip(draws.values.chunks_exact(draws.stride)).filter(|(x, _)| **x != 0.0);
    let terms: Vec<_> =
        terms.map(|(&x, parameter)| (-x, parameter.as_chunks::<STEP>().0)).collect();
    for (step, target) in column.chunks_mut(STEP).enumerate() {
        let mut residuals = [splat(simd, row[draws.n_parameters]); STEP / LANES];
        for &(factor, parameter) in &terms {
            for (part, residual) in residuals.iter_mut().enumerate() {
                *residual =
                    load(simd, &parameter[step], part * LANES, 0.0).mul_add(factor, *residual);
            }
        }
        for (part, residual) in residuals.into_iter().enumerate() {
            if part * LANES < target.len() {
                store(
                    (residual * -0.5)
                        .mul_add(residual, load(simd, target, part * LANES, 0.0) + constant),
                    target,
                    part * LANES,
                );
            }
        }
    }
}

impl Model {
    /// Writes log p(unit | theta, the other rows) for the `chosen` units, one unit's draws after another.
    pub fn log_lik(
        &self,
        runner: &Runner,
        draws: &Draws,
        units: &Units,
        chosen: Range<usize>,
        output: &mut [f64],
    ) -> Result<()> {
        if draws.n_parameters != self.mean.len()
            || chosen.end > units.len()
            || output.len() != chosen.len() * draws.n_draws
        {
            return Err(invalid!("the draws, units and output do not fit this model"));
        }
        let (level, per_task) = (runner.level, (16 * 1024 / draws.n_draws).max(1));
        let cells = output.len() * (units.n_entries() / units.len().max(1));
        runner.for_each_nested(cells, output.chunks_mut(per_task * draws.n_draws).enumerate(), Vec::new, |serial, buffer, (task, columns)| {
            for (unit, column) in (chosen.start + task * per_task..).zip(columns.chunks_mut(draws.n_draws)) {
                column.fill(0.0);
                let log_det = self.data.stream(serial, units.rows(unit), Given::OtherRows, buffer, |rows| {
                    for row in rows.col_iter().filter_map(|row| row.try_as_col_major()) {
                        dispatch!(level, simd => add_log_lik(simd, draws, row.as_slice(), -0.5 * LN_2PI, column));
                    }
                })?;
                column.iter_mut().for_each(|value| *value -= 0.5 * log_det);
            }
            Ok(())
        })
    }
}
