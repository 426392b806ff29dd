//! Draws from the mixture of all the leave-out posteriors (Silva and Zanella, 2024).
//!
//! That mixture is the posterior times the sum over units of 1 / likelihood. One over that sum
//! therefore weights its draws back to the posterior, and no unit's ratio can exceed 1.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::draws::columns::{Columns, Tile, tile_width};
use crate::math::simd::math::exp;
use crate::math::simd::{load, splat, starts, store};
use crate::runtime::error::require_finite;
use crate::{Result, Runner, invalid};

/// Each draw's sum of 1 / likelihood, as `sums` x exp(`largest`).
pub struct MixtureWeights {
    largest: Vec<f64>,
    sums: Vec<f64>,
    n_seen: usize,
}

impl MixtureWeights {
    /// With no unit yet.
    pub fn new(n_draws: usize) -> Self {
        Self { largest: vec![f64::MIN; n_draws], sums: vec![0.0; n_draws], n_seen: 0 }
    }

    /// Adds the next units. They are added one by one, so blocks of any size give the same sums.
    pub fn push(&mut self, runner: &Runner, log_lik: &dyn Columns) -> Result<()> {
        let (n_draws, n_columns) = (log_lik.n_draws(), log_lik.n_columns());
        if n_draws != self.sums.len() {
            return Err(invalid!("a block has {n_draws} draws, not {}", self.sums.len()));
        }
        let (mut tile, width) = (Tile::default(), tile_width(runner, n_draws, n_columns));
        for first in (0..n_columns).step_by(width) {
            runner.check_interrupt()?;
            let columns = first..n_columns.min(first + width);
            tile.load(runner.level, log_lik, columns.clone())?;
            for slot in 0..columns.len() {
                let column = tile.column(slot);
                if !dispatch!(runner.level, simd => add(simd, self, column)) {
                    require_finite("log_lik", column, self.n_seen)?;
                }
                self.n_seen += 1;
            }
        }
        Ok(())
    }

    /// One for each draw.
    pub fn log_weights(&self) -> Vec<f64> {
        self.largest.iter().zip(&self.sums).map(|(largest, sum)| -largest - sum.ln()).collect()
    }
}

/// Whether the column's sum is finite, as it is unless a value is not.
#[simd]
fn add<S: Simd>(simd: S, weights: &mut MixtureWeights, log_lik: &[f64]) -> bool {
    let MixtureWeights { largest, sums, .. } = weights;
    let mut total = splat(simd, 0.0);
    for start in starts(log_lik.len()) {
        let term = -load(simd, log_lik, start, 0.0);
        let (top, sum) = (load(simd, largest, start, 0.0), load(simd, sums, start, 0.0));
        let smaller = exp(-(term - top).abs());
        store(term.simd_gt(top).select(sum.mul_add(smaller, 1.0), sum + smaller), sums, start);
        store(top.max(term), largest, start);
        total += term;
    }
    total.reduce_sum().is_finite()
}
