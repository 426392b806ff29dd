//! What the ladder asks of a model, and the draws from its posterior.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::math::simd::LANES;
use crate::{Result, Runner, invalid};

/// In posterior standard deviations. It is long enough for single precision, and errs by about
/// 1e-4.
const DIFFERENCE_STEP: f64 = 0.02;

/// The sizes of a model.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The number of unconstrained parameters.
    pub n_parameters: usize,
    /// The number of terms of the log-likelihood.
    pub n_obs: usize,
    /// The number of terms of the log prior. More terms let more units be integrated at once.
    pub n_prior_terms: usize,
    /// The most points to evaluate in one call. It must be a power of two, and at least 4.
    pub batch: usize,
}

/// The log density of each of some points, and its gradient: points x (1 + parameters).
pub type Gradient<'a> = Box<dyn Fn(ArrayView2<f64>) -> Result<Array2<f64>> + 'a>;

/// A density on unconstrained parameters, as a sum of terms. Points are rows.
///
/// NaN counts as a density of zero. The same points must always give the same values.
pub trait Model: Sync {
    /// Its sizes.
    fn shape(&self) -> Shape;

    /// Points x observations.
    fn log_lik(&self, points: ArrayView2<f64>) -> Result<Array2<f64>>;

    /// Points x terms, with the Jacobian of any transform.
    fn log_prior(&self, points: ArrayView2<f64>) -> Result<Array2<f64>>;

    /// Of the log prior plus the weighted log-likelihood. Without one, differences are used.
    ///
    /// `weights` is sets x observations, and the points come in equal runs, one for each set.
    fn gradient(&self, _weights: ArrayView2<f64>) -> Result<Option<Gradient<'_>>> {
        Ok(None)
    }
}

/// A model that takes any number of points.
pub struct InBatches<'a>(pub &'a dyn Model);

impl InBatches<'_> {
    fn terms(
        &self,
        points: ArrayView2<f64>,
        of_batch: impl Fn(ArrayView2<f64>) -> Result<Array2<f64>>,
    ) -> Result<Array2<f64>> {
        let parts = points.axis_chunks_iter(Axis(0), self.0.shape().batch).map(of_batch);
        stacked(&parts.collect::<Result<Vec<_>>>()?)
    }
}

impl Model for InBatches<'_> {
    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn log_lik(&self, points: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.terms(points, |batch| self.0.log_lik(batch))
    }

    fn log_prior(&self, points: ArrayView2<f64>) -> Result<Array2<f64>> {
        self.terms(points, |batch| self.0.log_prior(batch))
    }
}

/// The rows of all parts in turn.
pub fn stacked<'a, T: Clone + 'a>(
    parts: impl IntoIterator<Item = &'a Array2<T>>,
) -> Result<Array2<T>> {
    let views: Vec<_> = parts.into_iter().map(|part| part.view()).collect();
    ndarray::concatenate(Axis(0), &views).map_err(|error| invalid!("{error}"))
}

/// The log prior plus the weighted log-likelihood, at any number of points.
pub fn log_density(
    model: &dyn Model,
    points: ArrayView2<f64>,
    weights: &[f64],
) -> Result<Vec<f64>> {
    let mut densities = Vec::with_capacity(points.nrows());
    for batch in points.axis_chunks_iter(Axis(0), model.shape().batch) {
        let (log_lik, log_prior) = (model.log_lik(batch)?, model.log_prior(batch)?);
        for (log_lik, log_prior) in log_lik.outer_iter().zip(log_prior.outer_iter()) {
            let log_lik = log_lik.as_standard_layout();
            let terms = log_lik.as_slice().expect("the layout is standard");
            densities.push(log_prior.sum() + weighted_sum(terms, weights));
        }
    }
    Ok(densities)
}

/// A term of no weight does not count, even if it is not finite.
fn weighted_sum(terms: &[f64], weights: &[f64]) -> f64 {
    let product = |term: f64, weight: f64| if weight == 0.0 { 0.0 } else { term * weight };
    let ((terms, last_terms), (weights, last_weights)) =
        (terms.as_chunks::<LANES>(), weights.as_chunks::<LANES>());
    // Separate sums do not wait for each other, and the compiler can make vectors of them.
    let mut sums = [0.0; LANES];
    for (terms, weights) in terms.iter().zip(weights) {
        for lane in 0..LANES {
            sums[lane] += product(terms[lane], weights[lane]);
        }
    }
    let last = last_terms.iter().zip(last_weights).map(|(&term, &weight)| product(term, weight));
    sums.into_iter().chain(last).sum()
}

/// The gradient by central differences, for parameters of these posterior `scales`.
pub fn by_differences<'a>(
    model: &'a dyn Model,
    scales: &Array1<f64>,
    weights: ArrayView2<'a, f64>,
) -> Gradient<'a> {
    let steps = scales * DIFFERENCE_STEP;
    Box::new(move |points| {
        // Each point, and then above and below it in each parameter.
        let n_near = 1 + 2 * steps.len();
        let repeated: Vec<usize> = (0..points.nrows() * n_near).map(|at| at / n_near).collect();
        let mut near = points.select(Axis(0), &repeated);
        for mut near in near.axis_chunks_iter_mut(Axis(0), n_near) {
            near.slice_mut(s![1..;2, ..]).diag_mut().scaled_add(1.0, &steps);
            near.slice_mut(s![2..;2, ..]).diag_mut().scaled_add(-1.0, &steps);
        }
        let mut densities = Vec::new();
        let runs = near.axis_chunks_iter(Axis(0), near.nrows() / weights.nrows());
        for (run, weights) in runs.zip(weights.outer_iter()) {
            densities.extend(log_density(model, run, &weights.to_vec())?);
        }
        Ok(Array2::from_shape_fn((points.nrows(), 1 + steps.len()), |(point, at)| {
            let own = &densities[point * n_near..];
            if at == 0 { own[0] } else { (own[2 * at - 1] - own[2 * at]) / (2.0 * steps[at - 1]) }
        }))
    })
}

/// NaN as a density of zero.
#[inline]
pub fn or_impossible(log_density: f64) -> f64 {
    if log_density.is_nan() { f64::NEG_INFINITY } else { log_density }
}

/// A model, and draws from its posterior.
#[derive(Clone, Copy)]
pub struct Fit<'a> {
    /// The model.
    pub model: &'a dyn Model,
    /// Draws x parameters, chain by chain.
    pub draws: ArrayView2<'a, f64>,
    /// The number of equal chains.
    pub n_chains: usize,
}

impl Fit<'_> {
    /// The same fit for a shorter lifetime, to which a view does not shrink by itself.
    pub fn reborrow(&self) -> Fit<'_> {
        Fit { model: self.model, draws: self.draws.view(), n_chains: self.n_chains }
    }

    /// `count` draws, spread evenly through the chains.
    pub(super) fn spread_draws(&self, count: usize) -> Array2<f64> {
        let n_draws = self.draws.nrows();
        let rows: Vec<usize> = (0..count).map(|at| (2 * at + 1) * n_draws / (2 * count)).collect();
        self.draws.select(Axis(0), &rows)
    }

    /// Each parameter's posterior standard deviation, roughly, and never zero.
    pub(super) fn scales(&self) -> Array1<f64> {
        /// Enough to know a scale within a tenth.
        const N_DRAWS: usize = 128;
        /// For a parameter that never moved: a step that single precision still sees.
        const FALLBACK: f64 = 1e-3;
        let scales = self.spread_draws(N_DRAWS).std_axis(Axis(0), 0.0);
        scales.mapv(|scale| if scale > 0.0 { scale } else { FALLBACK })
    }
}

/// Calls `work` in parallel on the rows of each batch, and returns the results in order.
pub fn map_batches<T: Send>(
    runner: &Runner,
    shape: Shape,
    n_points: usize,
    work: impl Fn(std::ops::Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let n_batches = n_points.div_ceil(shape.batch);
    // A call into the model costs far more than a cell of a kernel, so each batch is a task.
    let cells = n_batches.saturating_mul(1 << 20);
    runner.map(
        cells,
        n_batches,
        || (),
        |_, (), batch| work(batch * shape.batch..((batch + 1) * shape.batch).min(n_points)),
    )
}
