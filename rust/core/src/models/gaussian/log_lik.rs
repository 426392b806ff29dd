//! The log-likelihood of units under posterior draws.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::data::{Entry, Given};
use super::{Model, Units};
use crate::draws::columns::padded_stride;
use crate::math::simd::{LANES, load, splat, store};
use crate::math::special::LN_2PI;
use crate::runtime::error::non_finite_name;
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// Draws per step: enough independent sums to keep the multipliers busy.
const STEP: usize = 4 * LANES;
/// A task writes about this many values, which outweighs the cost of handing it out.
const VALUES_PER_TASK: usize = 16 * 1024;

/// Parameter draws, stored by parameter.
pub struct Draws {
    n_draws: usize,
    n_parameters: usize,
    stride: usize,
    values: Vec<f64>,
}

impl Draws {
    /// The number of draws.
    pub fn n_draws(&self) -> usize {
        self.n_draws
    }

    /// `draws` holds one draw of `n_parameters` values after another.
    pub fn new(draws: &[f64], n_parameters: usize) -> Result<Self> {
        if draws.is_empty() || !draws.len().is_multiple_of(n_parameters) {
            return Err(invalid!("draws must be draws x {n_parameters} parameters"));
        }
        let n_draws = draws.len() / n_parameters;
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
                let before = load(simd, target, part * LANES, 0.0) + constant;
                store((residual * -0.5).mul_add(residual, before), target, part * LANES);
            }
        }
    }
}

impl Model {
    /// Writes log p(unit | theta, the other rows) for the `chosen` units. The output holds one
    /// unit's draws after another.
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
        let n_draws = draws.n_draws;
        let units_per_task = (VALUES_PER_TASK / n_draws).max(1);
        let rows_per_unit = units.n_entries() / units.len().max(1);
        runner.for_each_nested(
            output.len() * rows_per_unit,
            output.chunks_mut(units_per_task * n_draws).enumerate(),
            Vec::new,
            |serial, buffer, (task, columns)| {
                let first = chosen.start + task * units_per_task;
                for (unit, column) in (first..).zip(columns.chunks_mut(n_draws)) {
                    self.unit_log_lik(serial, draws, units.rows(unit), buffer, column)?;
                }
                Ok(())
            },
        )
    }

    fn unit_log_lik(
        &self,
        runner: &Runner,
        draws: &Draws,
        rows: &[Entry],
        buffer: &mut Vec<f64>,
        column: &mut [f64],
    ) -> Result<()> {
        column.fill(0.0);
        let noise_log_det = self.data.stream(runner, rows, Given::OtherRows, buffer, |batch| {
            for row in batch.col_iter().filter_map(|row| row.try_as_col_major()) {
                dispatch!(runner.level, simd => {
                    add_log_lik(simd, draws, row.as_slice(), -0.5 * LN_2PI, column)
                });
            }
        })?;
        for value in column {
            *value -= 0.5 * noise_log_det;
        }
        Ok(())
    }
}
