//! The elpd under weights that the caller gives: log sum_s w_s p(y | theta_s).

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::draws::columns::{Column, Columns, for_each_column};
use crate::math::simd::{self, aligned, log_sum_exp_reading};
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

/// The log of one column's mean likelihood.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reweighted {
    /// Under the given weights.
    pub elpd: f64,
    /// Under equal weights.
    pub lppd: f64,
}

/// Scores each column under its normalised log weights. Both are draws x observations.
pub fn elpd_from_weights(
    runner: &Runner,
    log_lik: &dyn Columns,
    log_weights: &dyn Columns,
) -> Result<Vec<Reweighted>> {
    let (level, n_draws, n_columns) = (runner.level, log_lik.n_draws(), log_lik.n_columns());
    if (n_draws, n_columns) != (log_weights.n_draws(), log_weights.n_columns()) {
        return Err(invalid!("the log weights must have the shape of the log-likelihood"));
    }
    let mut results = filled(Reweighted::default(), n_columns)?;
    for_each_column(
        runner,
        [log_lik, log_weights],
        0..n_columns,
        &mut results,
        Vec::new,
        |buffer, index, [log_lik, log_weights], result| {
            let scored = dispatch!(level, simd => reweight(simd, log_lik, log_weights, buffer));
            *result = scored.ok_or_else(|| {
                invalid!("observation {index} has a log-likelihood or weight that is NaN")
            })?;
            Ok(())
        },
    )?;
    Ok(results)
}

/// `None` if a value is NaN.
#[inline(always)]
fn reweight<S: Simd>(
    simd: S,
    log_lik: Column,
    log_weights: Column,
    buffer: &mut Vec<f64>,
) -> Option<Reweighted> {
    let log_products = aligned(buffer, log_lik.values.len());
    for (sum, (a, b)) in log_products.iter_mut().zip(log_lik.values.iter().zip(log_weights.values))
    {
        *sum = a + b;
    }
    if simd::sum(simd, log_products).is_nan() {
        return None;
    }
    let log_n_draws = (log_products.len() as f64).ln();
    Some(Reweighted {
        elpd: log_sum_exp_reading(simd, log_products, log_weights.ahead),
        lppd: log_sum_exp_reading(simd, log_lik.values, log_lik.ahead) - log_n_draws,
    })
}
