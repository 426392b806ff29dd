//! Pseudo-BMA weights, proportional to exp(elpd), and pseudo-BMA+, their mean under a Bayesian
//! bootstrap of the units (Yao, Vehtari, Simpson and Gelman, 2018).

use faer::{Mat, MatRef};
use ndarray::ArrayView2;
use rand::RngExt;
use rand_distr::Exp1;

use crate::estimate::pointwise::check_pointwise;
use crate::math::linalg;
use crate::math::simd::add_scaled;
use crate::math::special::softmax;
use crate::math::total;
use crate::runtime::memory::filled;
use crate::runtime::random;
use crate::{Result, Runner, invalid};

/// Each task has its own random stream, so changing either size changes the replicates.
const REPLICATES_PER_TASK: usize = 16;
/// The masses of one matrix product stay in cache.
const UNITS_PER_PRODUCT: usize = 512;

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
    if possible.is_empty() {
        return Err(invalid!(
            "every model has an elpd of -inf, so pseudo-BMA has no weights; use stacking"
        ));
    }
    if replicates == 0 {
        return Ok(softmax(totals));
    }
    let differences = Differences::new(elpd, &possible)?;
    let sums = runner.map(
        replicates.saturating_mul(elpd.nrows()),
        replicates.div_ceil(REPLICATES_PER_TASK),
        Vec::new,
        |serial, masses, task| {
            let count = REPLICATES_PER_TASK.min(replicates - task * REPLICATES_PER_TASK);
            differences.sum_of_weights(serial, count, random::stream(seed, task as u64), masses)
        },
    )?;
    let mut weights = vec![0.0; totals.len()];
    for (position, &model) in possible.iter().enumerate() {
        weights[model] = sums.iter().map(|sum| sum[position]).sum::<f64>() / replicates as f64;
    }
    Ok(weights)
}

/// Each model's elpd minus the first's, which keeps a common offset out of the sums.
struct Differences {
    /// One unit after another.
    values: Vec<f64>,
    n_units: usize,
    n_models: usize,
}

impl Differences {
    fn new(elpd: ArrayView2<f64>, models: &[usize]) -> Result<Self> {
        let (n_units, n_models, base) = (elpd.nrows(), models.len(), models[0]);
        let mut values = filled(0.0, n_units * n_models)?;
        for (row, unit) in values.chunks_exact_mut(n_models).zip(elpd.rows()) {
            for (difference, &model) in row.iter_mut().zip(models) {
                *difference = unit[model] - unit[base];
            }
        }
        Ok(Self { values, n_units, n_models })
    }

    /// The sum of the models' weights over `count` replicates. A replicate gives each unit an
    /// exponential mass; divided by their total, those are uniform on the simplex.
    fn sum_of_weights(
        &self,
        runner: &Runner,
        count: usize,
        mut rng: impl RngExt,
        masses: &mut Vec<f64>,
    ) -> Result<Vec<f64>> {
        let Self { n_units, n_models, .. } = *self;
        let mut scores = Mat::<f64>::zeros(count, n_models);
        let mut product = Mat::zeros(count, n_models);
        let mut total_mass = vec![0.0; count];
        for rows in self.values.chunks(UNITS_PER_PRODUCT * n_models) {
            runner.check_interrupt()?;
            let len = rows.len() / n_models;
            masses.clear();
            masses.extend((0..count * len).map(|_| rng.sample::<f64, _>(Exp1)));
            for of_unit in masses.chunks_exact(count) {
                add_scaled(&mut total_mass, 1.0, of_unit);
            }
            linalg::multiply(
                product.as_mut(),
                MatRef::from_column_major_slice(masses, count, len),
                MatRef::from_row_major_slice(rows, len, n_models),
            );
            scores += &product;
        }
        let mut sum = vec![0.0; n_models];
        for (replicate, mass) in scores.row_iter().zip(total_mass) {
            let elpds = replicate.iter().map(|score| score * (n_units as f64 / mass)).collect();
            add_scaled(&mut sum, 1.0, &softmax(elpds));
        }
        Ok(sum)
    }
}
