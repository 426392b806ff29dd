//! The ratio of two posteriors that weight some units' likelihood differently, with those units'
//! own parameters integrated out of both.
//!
//! Write u for a unit's own parameters, L for its likelihood, and Z(b) for the integral of
//! prior x L^b over u, given all other parameters. For draws from the fit with power a, the ratio
//! that leads to the fit with power b is Z(b) / Z(a). Leaving a unit out is a = 1 and b = 0. The
//! prior is integrated too, so it need not be normalised and may couple the units.

mod factors;
mod integrals;
mod newton;
mod proposal;
mod stencil;

use ndarray::{Array2, ArrayView2, Axis};

use self::factors::Factors;
use self::integrals::{Integrals, Own};
use super::model::{Model, or_impossible, stacked};
use super::{Ladder, Role};
use crate::Result;

/// Some units' own parameters, to be integrated under their likelihood to one power.
pub struct Side {
    integrals: Integrals,
    units: Vec<usize>,
}

impl Side {
    pub fn new(ladder: &Ladder, units: &[usize], power: f64) -> Result<Self> {
        let factors = Factors::new(ladder.dependence, ladder.ownership, units, power);
        Ok(Self {
            integrals: Integrals::new(ladder.fit, factors, units.len())?,
            units: units.to_vec(),
        })
    }

    pub fn power(&self) -> f64 {
        self.integrals.factors.power
    }

    /// The parameters that are integrated.
    pub fn parameters(&self) -> &[usize] {
        &self.integrals.factors.parameters
    }
}

/// From the fit of the draws to another. The units of `to` are the first of `from`.
pub struct Ratio<'a> {
    model: &'a dyn Model,
    from: &'a Side,
    to: &'a Side,
    /// The observations of each unit of `to` that no own parameter enters.
    plain_observations: Vec<Vec<usize>>,
    /// The weight in the fit of each observation and prior term that is in no integral.
    other_terms: [Vec<(usize, f64)>; 2],
    seed: u64,
}

/// Each has a row per point.
pub struct Ratios {
    /// For each unit of `to`.
    pub log_ratios: Array2<f64>,
    pub is_lopsided: Array2<bool>,
    /// The fit's log density, with all the integrals of `from` in place of their terms. It is empty
    /// unless it was asked for, and means something only if those units are of one class.
    pub log_density: Vec<f64>,
    /// To pass back when the same draws have moved.
    pub own: Array2<f64>,
    /// The points, with own parameters drawn as the fit `to` has them.
    pub redrawn: Array2<f64>,
}

impl Ratios {
    /// The points of all parts in turn.
    pub fn joined(parts: &[Self]) -> Result<Self> {
        Ok(Self {
            log_ratios: stacked(parts.iter().map(|part| &part.log_ratios))?,
            is_lopsided: stacked(parts.iter().map(|part| &part.is_lopsided))?,
            log_density: parts.iter().flat_map(|part| &part.log_density).copied().collect(),
            own: stacked(parts.iter().map(|part| &part.own))?,
            redrawn: stacked(parts.iter().map(|part| &part.redrawn))?,
        })
    }
}

impl<'a> Ratio<'a> {
    pub fn new(ladder: &'a Ladder, from: &'a Side, to: &'a Side) -> Self {
        let (model, ownership) = (ladder.fit.model, ladder.ownership);
        let mut weights = ownership.weights(|_| ladder.power());
        let mut prior_weights = vec![1.0; model.shape().n_prior_terms];
        from.integrals.factors.observations().for_each(|at| weights[at] = 0.0);
        from.integrals.factors.prior_terms().for_each(|at| prior_weights[at] = 0.0);
        let non_zero = |weights: Vec<f64>| {
            weights.into_iter().enumerate().filter(|own| own.1 != 0.0).collect()
        };

        let mut position_of = vec![None; ownership.parameters.len()];
        to.units.iter().enumerate().for_each(|(at, &unit)| position_of[unit] = Some(at));
        let mut roles = ownership.roles.clone();
        let integrated =
            from.integrals.factors.observations().chain(to.integrals.factors.observations());
        integrated.for_each(|at| roles[at] = Role::Absent);
        let mut plain_observations = vec![Vec::new(); to.units.len()];
        for (observation, role) in roles.into_iter().enumerate() {
            if let Role::Unit(unit) = role
                && let Some(position) = position_of[unit]
            {
                plain_observations[position].push(observation);
            }
        }
        let other_terms = [non_zero(weights), non_zero(prior_weights)];
        Self { model, from, to, plain_observations, other_terms, seed: ladder.seed }
    }

    /// At draws of the fit, which are numbered from `first`.
    pub fn at_draws(&self, points: ArrayView2<f64>, first: usize) -> Result<Ratios> {
        self.evaluate(points, first, Own::InPoints, false)
    }

    /// With the log density, at draws or, given what `own` was there, at where they have moved.
    pub fn with_density(
        &self,
        points: ArrayView2<f64>,
        first: usize,
        own: Option<ArrayView2<f64>>,
    ) -> Result<Ratios> {
        self.evaluate(points, first, own.map_or(Own::InPoints, Own::Standardised), true)
    }

    fn evaluate(
        &self,
        points: ArrayView2<f64>,
        first: usize,
        own: Own,
        with_density: bool,
    ) -> Result<Ratios> {
        let from = self.from.integrals.integrate(self.model, points, own, self.seed, first)?;
        let to = self.to.integrals.integrate(self.model, points, Own::None, !self.seed, first)?;
        let scored = ndarray::s![.., ..self.to.units.len()];
        let mut log_ratios = to.log_integrals - from.log_integrals.slice(scored);

        let mut log_density = Vec::new();
        if with_density || self.plain_observations.iter().any(|own| !own.is_empty()) {
            let log_lik = self.model.log_lik(points)?;
            let change = self.to.power() - self.from.power();
            for ((point, unit), log_ratio) in log_ratios.indexed_iter_mut() {
                let plain = self.plain_observations[unit].iter().map(|&at| log_lik[(point, at)]);
                *log_ratio += change * or_impossible(plain.sum());
            }
            if with_density {
                let mut sums = from.log_integrals.sum_axis(Axis(1));
                for (terms, others) in
                    [log_lik, self.model.log_prior(points)?].iter().zip(&self.other_terms)
                {
                    for (sum, terms) in sums.iter_mut().zip(terms.outer_iter()) {
                        *sum += others.iter().map(|&(at, weight)| weight * terms[at]).sum::<f64>();
                    }
                }
                log_density = sums.into_iter().map(or_impossible).collect();
            }
        }
        let factors = &self.to.integrals.factors;
        Ok(Ratios {
            log_ratios,
            is_lopsided: to.is_lopsided | from.is_lopsided.slice(scored),
            log_density,
            own: from.own,
            redrawn: factors.placed(points, &to.chosen, 0..factors.parameters.len()),
        })
    }
}

/// A row of a matrix that this module made, and so has in C order.
#[inline]
fn row(matrix: &Array2<f64>, at: usize) -> &[f64] {
    matrix.row(at).to_slice().expect("rows are contiguous")
}

#[inline]
fn row_mut(matrix: &mut Array2<f64>, at: usize) -> &mut [f64] {
    matrix.row_mut(at).into_slice().expect("rows are contiguous")
}
