//! The Gaussian linear model y ~ N(X theta, noise) with a normal prior, solved exactly.
//!
//! The model is factored once: by Cholesky, with more care if the design is badly conditioned.
//! Leaving a unit out is then a small update of that factorisation.

mod data;
mod factor;
mod leave_out;
mod log_lik;
mod noise;
mod prior;
mod products;
mod refactor;
pub(crate) mod root;
mod units;
mod weak;

pub use data::Data;
pub use leave_out::Prediction;
pub use log_lik::Draws;
pub use noise::Noise;
pub use prior::{MAX_PARAMETERS, Prior};
pub use units::Units;

use faer::{Mat, MatMut};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::math::linalg;
use crate::math::simd::add_scaled;
use crate::math::special::LN_2PI;
use crate::runtime::memory::require_room;
use crate::runtime::random;
use crate::{Result, Runner, invalid};
use data::BATCH;
use factor::{Factored, factor, n_accumulators};

/// A normal random number takes about as long as touching this many cells.
const CELLS_PER_NORMAL: usize = 4;

/// The exact posterior of the parameters.
pub struct Model {
    data: Data,
    prior: Prior,
    mean: Vec<f64>,
    /// Maps a whitened row [x, y, a] to [z, e, a], where z = L^-1 x is in coordinates in which the
    /// posterior precision L L' is the identity, and e is the residual at the posterior mean.
    standardise: Mat<f64>,
    /// The rounding error of those coordinates.
    rounding: f64,
    log_evidence: f64,
}

impl Model {
    /// Fails with [`Error::Singular`](crate::Error::Singular) if the posterior is improper.
    pub fn new(runner: &Runner, data: Data, prior: Prior) -> Result<Self> {
        let p = data.n_parameters;
        if prior.rows.ncols() != p {
            return Err(invalid!(
                "the prior has {} parameters and the design {p}",
                prior.rows.ncols()
            ));
        }
        require_room((n_accumulators(p) + 5) * p * p + 4 * data.n_rows())?;
        let Factored { root, inverse, amplification, noise_log_det } =
            factor(runner, &data, &prior)?;
        let mean = root.solution();
        let mut standardise = Mat::identity(p + 2, p + 2);
        standardise.submatrix_mut(0, 0, p, p).copy_from(inverse.submatrix(0, 0, p, p));
        for (parameter, mean) in mean.iter().enumerate() {
            standardise[(p, parameter)] = -mean;
        }
        let deviance = data.n_rows() as f64 * LN_2PI
            + noise_log_det
            + linalg::log_det_of_root(root.precision())
            + root.misfit().powi(2);
        Ok(Self {
            data,
            prior,
            mean,
            standardise,
            rounding: amplification * f64::EPSILON,
            log_evidence: -0.5 * deviance,
        })
    }

    /// The rows that the model was fitted to.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// The posterior mean.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The posterior covariance, row after row.
    pub fn covariance(&self) -> Result<Vec<f64>> {
        require_room(3 * self.mean.len().pow(2))?;
        let covariance = linalg::gram(self.inverse_root().transpose());
        Ok(linalg::flattened(covariance.as_ref()))
    }

    /// log p(y), up to the prior's normalising constant.
    pub fn log_evidence(&self) -> f64 {
        self.log_evidence
    }

    fn inverse_root(&self) -> faer::MatRef<'_, f64> {
        self.standardise.submatrix(0, 0, self.mean.len(), self.mean.len())
    }

    /// Fills `draws` with independent posterior draws, one after another.
    pub fn sample(&self, runner: &Runner, seed: u64, draws: &mut [f64]) -> Result<()> {
        runner.for_each(
            CELLS_PER_NORMAL * draws.len(),
            draws.chunks_mut(BATCH * self.mean.len()).enumerate(),
            || (),
            |(), (batch, draws)| {
                self.sample_batch(random::stream(seed, batch as u64), draws);
                Ok(())
            },
        )
    }

    /// theta = mean + L'^-1 z, for standard normal z.
    fn sample_batch(&self, mut rng: impl RngExt, draws: &mut [f64]) {
        let p = self.mean.len();
        let count = draws.len() / p;
        let standard = Mat::from_fn(p, count, |_, _| rng.sample(StandardNormal));
        let target = MatMut::from_column_major_slice_mut(&mut draws[..p * count], p, count);
        linalg::multiply(target, self.inverse_root().transpose(), standard.as_ref());
        for draw in draws.chunks_exact_mut(p) {
            add_scaled(draw, 1.0, &self.mean);
        }
    }
}
