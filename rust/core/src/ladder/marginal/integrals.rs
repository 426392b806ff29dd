//! Each unit's integral over its own parameters, by importance sampling around Laplace's Gaussian.
//!
//! With fresh particles the mean weight is unbiased for the integral. If instead the points are
//! draws from the very density that is integrated, and a draw's own value is one of the particles,
//! the *reciprocal* of the mean weight is unbiased for that of the integral (Andrieu, Doucet and
//! Holenstein, 2010). So a ratio of two integrals is unbiased, however rough the Gaussians are.

use ndarray::{Array1, Array2, ArrayView2, Axis};
use rand::RngExt;

use super::factors::{Block, Factors};
use super::newton::{Gaussians, Newton, STEP, Start};
use super::proposal::{N_PAIRS, Proposal};
use super::stencil::Stencil;
use super::{row, row_mut};
use crate::Result;
use crate::ladder::model::{Fit, InBatches, Model, or_impossible};
use crate::math::special::LN_2PI;
use crate::runtime::random::stream;

/// The draws at which the start of the search and the blocks' shapes are learnt.
const N_PILOTS: usize = 16;
/// The pilots may start far from the mode, with steps of the wrong size.
const MAX_PILOT_STEPS: usize = 30;
/// From the pilots' modes, two to four steps are usual.
const MAX_STEPS: usize = 8;
/// A block is Gaussian if its log density falls as one does within this share, which is about the
/// error of differences in single precision.
const GAUSSIAN_WITHIN: f64 = 0.003;
/// A prior may be as heavy-tailed as a Cauchy. With a likelihood it seldom is, and particles that
/// far out could overflow in the model.
const PRIOR_DEGREES: u8 = 1;
const POSTERIOR_DEGREES: u8 = 4;
/// Log weights are kept within this of the Gaussian's, so that their sum is finite.
const MAX_LOG_WEIGHT: f64 = 600.0;
/// A particle with more than this share of the weight shows that the others missed the mass.
const LOPSIDED: f64 = 0.95;

pub struct Integrals {
    pub factors: Factors,
    stencil: Stencil,
    start: Start,
    proposals: Vec<Proposal>,
    n_units: usize,
}

/// The particle, if any, that is not drawn afresh.
#[derive(Clone, Copy)]
pub enum Own<'a> {
    None,
    /// Each point's own value.
    InPoints,
    /// As an earlier call returned it, so that it follows its Gaussian when the points move.
    Standardised(ArrayView2<'a, f64>),
}

/// Each array has a row per point.
pub struct Integrated {
    /// The log of each unit's integral.
    pub log_integrals: Array2<f64>,
    /// Whether one particle outweighs the rest, in any block of the unit.
    pub is_lopsided: Array2<bool>,
    /// The own particle, where each Gaussian is standard. Zeros if there is none.
    pub own: Array2<f64>,
    /// One particle of each block, chosen in proportion to its weight.
    pub chosen: Array2<f64>,
}

impl Integrals {
    pub fn new(fit: Fit, factors: Factors, n_units: usize) -> Result<Self> {
        let pilots = fit.spread_draws(N_PILOTS);
        let start = Start {
            centre: medians(&pilots.select(Axis(1), &factors.parameters)),
            steps: fit.scales().select(Axis(0), &factors.parameters) * STEP,
        };
        let stencil = Stencil::new(&factors);
        let mut integrals = Self { factors, stencil, start, proposals: Vec::new(), n_units };
        if !integrals.factors.blocks.is_empty() {
            integrals.learn(fit.model, pilots.view())?;
        }
        Ok(integrals)
    }

    /// Sets the start of the search and the proposals from some typical points.
    fn learn(&mut self, model: &dyn Model, pilots: ArrayView2<f64>) -> Result<()> {
        let model = &InBatches(model);
        let found = self.gaussians(model, pilots, MAX_PILOT_STEPS)?;
        self.start = Start { centre: medians(&found.modes), steps: medians(&found.steps) };

        let mut rng = stream(0, 0);
        let far_out = found.modes.map(|_| 2.0 * rng.sample::<f64, _>(rand_distr::StandardNormal));
        let values = &found.modes + &self.unstandardised(&found, &far_out);
        let fall = &found.at_modes - &self.factors.evaluate(model, pilots, &values)?;
        let degrees = if self.factors.power == 0.0 { PRIOR_DEGREES } else { POSTERIOR_DEGREES };
        for block in &self.factors.blocks {
            let is_gaussian = (0..pilots.nrows()).all(|point| {
                let expected = 0.5 * squared_length(block, row(&far_out, point));
                let actual: f64 = row(&fall, point)[block.factors.clone()].iter().sum();
                (actual - expected).abs() < GAUSSIAN_WITHIN * (1.0 + expected)
            });
            self.proposals.push(match is_gaussian {
                true => Proposal::Gaussian,
                false => Proposal::mixture(block.coordinates.len(), degrees),
            });
        }
        Ok(())
    }

    fn gaussians(
        &self,
        model: &dyn Model,
        points: ArrayView2<f64>,
        max_steps: usize,
    ) -> Result<Gaussians> {
        let evaluate = |values: &Array2<f64>| self.factors.evaluate(model, points, values);
        let newton = Newton { factors: &self.factors, stencil: &self.stencil, evaluate: &evaluate };
        newton.search(&self.start, points.nrows(), max_steps)
    }

    /// Offsets from the modes, for particles where each Gaussian is standard.
    fn unstandardised(&self, found: &Gaussians, particles: &Array2<f64>) -> Array2<f64> {
        let (mut offsets, all) = (particles.clone(), 0..particles.ncols());
        for point in 0..offsets.nrows() {
            let (root, offset) = (row(&found.roots, point), row_mut(&mut offsets, point));
            self.factors.envelope.solve_transposed(all.clone(), root, offset);
        }
        offsets
    }

    fn own_particles(&self, found: &Gaussians, points: ArrayView2<f64>, own: Own) -> Array2<f64> {
        let parameters = &self.factors.parameters;
        let mut particles = Array2::zeros(found.modes.dim());
        match own {
            Own::None => {}
            Own::Standardised(given) => particles.assign(&given),
            Own::InPoints => {
                for (point, values) in points.outer_iter().enumerate() {
                    let particle = row_mut(&mut particles, point);
                    for (at, mode) in row(&found.modes, point).iter().enumerate() {
                        particle[at] = values[parameters[at]] - mode;
                    }
                    let root = row(&found.roots, point);
                    self.factors.envelope.multiply_transposed(0..parameters.len(), root, particle);
                }
            }
        }
        particles
    }

    /// The particles of point i depend only on `seed` and `first + i`.
    pub fn integrate(
        &self,
        model: &dyn Model,
        points: ArrayView2<f64>,
        own: Own,
        seed: u64,
        first: usize,
    ) -> Result<Integrated> {
        let (blocks, n_points) = (&self.factors.blocks, points.nrows());
        let found = self.gaussians(model, points, MAX_STEPS)?;
        let own_particles = self.own_particles(&found, points, own);
        let mut rngs: Vec<_> =
            (first..first + n_points).map(|at| stream(seed, at as u64)).collect();
        let own_pairs = Array2::from_shape_fn((n_points, blocks.len()), |(point, at)| {
            let length = squared_length(&blocks[at], row(&own_particles, point));
            let has_own = !matches!(own, Own::None);
            has_own.then(|| self.proposals[at].pair_for(length, rngs[point].random()))
        });

        let are_gaussian = self.proposals.iter().all(|own| matches!(own, Proposal::Gaussian));
        let n_pairs = if are_gaussian { 1 } else { N_PAIRS };
        let mut sums =
            Sums { weights: Array2::default(own_pairs.dim()), chosen: found.modes.clone() };
        let mut particles = Array2::zeros(found.modes.dim());
        let mut log_proposals = Array2::zeros(own_pairs.dim());
        for pair in 0..n_pairs {
            for (point, rng) in rngs.iter_mut().enumerate() {
                let particle = row_mut(&mut particles, point);
                for (at, (block, proposal)) in blocks.iter().zip(&self.proposals).enumerate() {
                    let coordinates = block.coordinates.clone();
                    proposal.draw(pair, rng, &mut particle[coordinates.clone()]);
                    if own_pairs[(point, at)] == Some(pair) {
                        let given = &row(&own_particles, point)[coordinates.clone()];
                        particle[coordinates].copy_from_slice(given);
                    }
                    log_proposals[(point, at)] =
                        proposal.log_density(squared_length(block, particle));
                }
            }
            let offsets = self.unstandardised(&found, &particles);
            for values in [&found.modes + &offsets, &found.modes - &offsets] {
                let rise = self.factors.evaluate(model, points, &values)? - &found.at_modes;
                sums.add(blocks, &values, &rise, &log_proposals, &mut rngs);
            }
        }
        let (log_integrals, is_lopsided) = self.by_unit(&found, &sums.weights, 2 * n_pairs);
        Ok(Integrated { log_integrals, is_lopsided, own: own_particles, chosen: sums.chosen })
    }

    /// Laplace's approximation of each block times its mean weight, multiplied within units.
    fn by_unit(
        &self,
        found: &Gaussians,
        weights: &Array2<Weights>,
        n_particles: usize,
    ) -> (Array2<f64>, Array2<bool>) {
        let shape = (weights.nrows(), self.n_units);
        let (mut log_integrals, mut is_lopsided) =
            (Array2::zeros(shape), Array2::from_elem(shape, false));
        for ((point, at), Weights { total, largest }) in weights.indexed_iter() {
            let Block { unit, coordinates, factors } = &self.factors.blocks[at];
            let peak: f64 = row(&found.at_modes, point)[factors.clone()].iter().sum();
            let log_det =
                self.factors.envelope.log_det(coordinates.clone(), row(&found.roots, point));
            let log_volume = 0.5 * LN_2PI * coordinates.len() as f64 - log_det;
            log_integrals[(point, *unit)] +=
                or_impossible(peak + log_volume + (total / n_particles as f64).ln());
            is_lopsided[(point, *unit)] |= *largest > LOPSIDED * total;
        }
        (log_integrals, is_lopsided)
    }
}

/// Of one block's particles, on the scale where those of an exactly Gaussian block are 1.
#[derive(Clone, Copy, Default)]
struct Weights {
    total: f64,
    largest: f64,
}

/// What the particles so far add up to.
struct Sums {
    /// Points x blocks.
    weights: Array2<Weights>,
    chosen: Array2<f64>,
}

impl Sums {
    /// `rise` is the log factors at `values`, less those at the modes.
    fn add(
        &mut self,
        blocks: &[Block],
        values: &Array2<f64>,
        rise: &Array2<f64>,
        log_proposals: &Array2<f64>,
        rngs: &mut [impl rand::Rng],
    ) {
        for (point, rng) in rngs.iter_mut().enumerate() {
            let (values, rise) = (row(values, point), row(rise, point));
            let (weights, chosen) = (self.weights.row_mut(point), row_mut(&mut self.chosen, point));
            for ((block, Weights { total, largest }), log_proposal) in
                blocks.iter().zip(weights).zip(row(log_proposals, point))
            {
                let log_weight = rise[block.factors.clone()].iter().sum::<f64>() - log_proposal;
                let weight = or_impossible(log_weight).clamp(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT).exp();
                (*total, *largest) = (*total + weight, largest.max(weight));
                if f64::from(rng.random::<f32>()) * *total < weight {
                    let own = block.coordinates.clone();
                    chosen[own.clone()].copy_from_slice(&values[own]);
                }
            }
        }
    }
}

#[inline]
fn squared_length(block: &Block, particle: &[f64]) -> f64 {
    particle[block.coordinates.clone()].iter().map(|x| x * x).sum()
}

fn medians(values: &Array2<f64>) -> Array1<f64> {
    values.map_axis(Axis(0), |column| {
        let mut column = column.to_vec();
        *column.select_nth_unstable_by(values.nrows() / 2, f64::total_cmp).1
    })
}
