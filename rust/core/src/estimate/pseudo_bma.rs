//! Pseudo-BMA weights, proportional to exp(elpd), and pseudo-BMA+, their mean under a Bayesian
//! bootstrap of the units (Yao, Vehtari, Simpson and Gelman, 2018).

use faer::{Mat, MatRef};
use ndarray::ArrayView2;
use rand::RngExt;
use rand_distr::Exp1;

use crate::estimate::stacking::check_pointwise;
use crate::math::linalg;
use crate::math::total;
use crate::runtime::memory::filled;
use crate::runtime::random;
use crate::{Result, Runner, invalid};

/// Replicates and units per matrix product.
const REPLICATES: usize = 16;
const UNITS: usize = 512;

/// `elpd` is units x models. With no replicates these are the plain pseudo-BMA weights.
pub fn pseudo_bma(
    runner: &Runner,
    elpd: ArrayView2<f64>,
    replicates: usize,
    seed: u64,
) -> Result<Vec<f64>> {
    check_pointwise(elpd)?;
    let totals: Vec<f64> =
        elpd.columns().into_iter().map(|model| total::sum(model.iter().copied())).collect();
    let possible: Vec<usize> =
        (0..totals.len()).filter(|&model| totals[model].is_finite()).collect();
    let Some(&base) = possible.first() else {
        return Err(invalid!(
            "every model has an elpd of -inf, so pseudo-BMA has no weights; use stacking"
        ));
    };
    if replicates == 0 {
        return Ok(softmax(totals));
    }
    // Differences from one model keep a common offset out of the sums.
    let (n_units, n_models) = (elpd.nrows(), possible.len());
    let mut differences = filled(0.0, n_units * n_models)?;
    for (row, unit) in differences.chunks_exact_mut(n_models).zip(elpd.rows()) {
        row.iter_mut()
            .zip(&possible)
            .for_each(|(difference, &model)| *difference = unit[model] - unit[base]);
    }
    let tasks = replicates.div_ceil(REPLICATES);
    let sums = runner.map(
        replicates.saturating_mul(n_units),
        tasks,
        Vec::new,
        |serial, masses, task| {
            let count = REPLICATES.min(replicates - task * REPLICATES);
            let mut rng = random::stream(seed, task as u64);
            let (mut scores, mut product) =
                (Mat::<f64>::zeros(count, n_models), Mat::zeros(count, n_models));
            let mut total_mass = vec![0.0; count];
            for rows in differences.chunks(UNITS * n_models) {
                serial.check_interrupt()?;
                let len = rows.len() / n_models;
                masses.clear();
                masses.extend((0..count * len).map(|_| rng.sample::<f64, _>(Exp1)));
                masses
                    .chunks_exact(count)
                    .for_each(|unit| crate::math::simd::add_scaled(&mut total_mass, 1.0, unit));
                linalg::multiply(
                    product.as_mut(),
                    MatRef::from_column_major_slice(masses, count, len),
                    MatRef::from_row_major_slice(rows, len, n_models),
                );
                scores += &product;
            }
            let mut sum = vec![0.0; n_models];
            for (row, mass) in scores.row_iter().zip(total_mass) {
                crate::math::simd::add_scaled(
                    &mut sum,
                    1.0,
                    &softmax(row.iter().map(|score| score * (n_units as f64 / mass)).collect()),
                );
            }
            Ok(sum)
        },
    )?;
    let mut weights = vec![0.0; totals.len()];
    for (position, &model) in possible.iter().enumerate() {
        weights[model] = sums.iter().map(|sum| sum[position]).sum::<f64>() / replicates as f64;
    }
    Ok(weights)
}

/// Weights proportional to exp(score). At least one score must be finite.
pub(crate) fn softmax(mut scores: Vec<f64>) -> Vec<f64> {
    let best = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    scores.iter_mut().for_each(|score| *score = (*score - best).exp());
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
    scores
}
