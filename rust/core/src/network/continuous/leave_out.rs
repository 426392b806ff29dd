//! Leave-out densities and forecasts for a continuous outcome.
//!
//! Every density is a ratio of two evidences, so tau and sigma are reweighted for each unit.
//! Holding out an arm drops its patients too, but scores only their mean: the ratio is that of the
//! evidence without the patients' spread to the evidence without the arm.

use std::ops::Range;

use super::{ContinuousFit, Lattice, Node};
use crate::integrate::summary::{Component, Mixture};
use crate::network::Forecast;
use crate::network::linear::{Anchored, Part, Setting, Solved, by_anchor};
use crate::{Result, Runner, invalid};

/// The log evidences of a network without each of some units.
struct Evidences {
    /// The positions, in the caller's list, of the units that are estimable.
    numbers: Vec<usize>,
    /// Its integrals are the whole evidence, and then two for each of those units.
    lattice: Lattice,
}

impl Evidences {
    /// `at` is a position in `numbers`.
    fn without_spread(&self, at: usize) -> f64 {
        self.lattice.log_integrals[1 + 2 * at]
    }

    fn without_unit(&self, at: usize) -> f64 {
        self.lattice.log_integrals[2 + 2 * at]
    }
}

impl ContinuousFit {
    /// The log density of each unit's arm means given all other data; NaN where not estimable. A
    /// unit is one arm, or all the non-baseline arms of a study.
    pub fn leave_out(&self, runner: &Runner, units: &[Range<usize>]) -> Result<Vec<f64>> {
        let evidences = self.evidences(runner, units)?;
        let mut densities = vec![f64::NAN; units.len()];
        for (at, &number) in evidences.numbers.iter().enumerate() {
            densities[number] = evidences.without_spread(at) - evidences.without_unit(at);
        }
        Ok(densities)
    }

    /// The log density of each patient given all other data, arm after arm; NaN where not
    /// estimable.
    pub fn leave_patients_out(&self, runner: &Runner) -> Result<Vec<f64>> {
        let with_no_prior =
            Solved::new(runner, &self.model.means, Setting::flat(0))?.patient_densities(runner)?;
        let lattice = self.integrate(runner, with_no_prior.len(), |serial, node| {
            let solved = self.model.solve(serial, node, 0)?;
            let (evidence, densities) = (solved.log_evidence(), solved.patient_densities(serial)?);
            // A patient who is not estimable is left in, to keep that integrand finite.
            let without = densities
                .iter()
                .zip(&with_no_prior)
                .map(|(density, flat)| if flat.is_nan() { evidence } else { evidence - density });
            Ok(std::iter::once(evidence).chain(without).collect())
        })?;
        let (evidence, without) = (lattice.log_integrals[0], &lattice.log_integrals[1..]);
        let mut densities = with_no_prior;
        for (density, without) in densities.iter_mut().zip(without) {
            if !density.is_nan() {
                *density = evidence - without;
            }
        }
        Ok(densities)
    }

    /// The leave-study-out forecast for each non-baseline arm of each estimable study.
    pub fn forecasts(&self, runner: &Runner) -> Result<Vec<Forecast>> {
        let means = &self.model.means;
        let studies = means.layout().study_units();
        let evidences = self.evidences(runner, &studies)?;
        let units: Vec<_> = evidences.numbers.iter().map(|&study| studies[study].clone()).collect();
        let at_node = |serial: &Runner, node: &Node, solved: Solved| {
            held_out_residuals(serial, node, &solved, &units, &evidences)
        };
        let by_node = self.model.at_nodes(runner, &evidences.lattice.nodes, at_node)?;
        let mut forecasts = Vec::new();
        for (at, arm) in units.into_iter().flatten().enumerate() {
            let residual = Mixture::of(by_node.iter().map(|residuals| residuals[at]));
            let observed = means.difference(arm);
            let mean = observed - residual.mean;
            forecasts.push(Forecast { arm, observed, mean, sd: residual.sd });
        }
        Ok(forecasts)
    }

    fn evidences(&self, runner: &Runner, units: &[Range<usize>]) -> Result<Evidences> {
        let means = &self.model.means;
        if !units.iter().all(|arms| means.layout().is_unit(arms)) {
            return Err(invalid!(
                "a unit must be one arm, or all the non-baseline arms of a study"
            ));
        }
        let estimable = means.estimable(runner, units)?;
        let groups = by_anchor(means.layout(), units, |number| estimable[number]);
        let lattice =
            self.integrate(runner, 0, |serial, node| self.evidences_at(serial, node, &groups))?;
        let numbers = groups.into_iter().flat_map(|group| group.numbers).collect();
        Ok(Evidences { numbers, lattice })
    }

    /// The integrands of [`Evidences`], at one node.
    fn evidences_at(&self, runner: &Runner, node: &Node, groups: &[Anchored]) -> Result<Vec<f64>> {
        let has_patients = |arms: &Range<usize>| self.model.means.patients_of(arms.start).is_some();
        let mut values = Vec::new();
        for Anchored { anchor, units, .. } in groups {
            let solved = self.model.solve(runner, node, *anchor)?;
            let evidence = solved.log_evidence();
            if values.is_empty() {
                values.push(evidence);
            }
            let with_patients: Vec<_> = units.iter().filter(|u| has_patients(u)).cloned().collect();
            let mut spreads = solved.leave_out(runner, &with_patients, Part::Spread)?.into_iter();
            let wholes = solved.leave_out(runner, units, Part::Whole)?;
            for (arms, whole) in units.iter().zip(wholes) {
                let spread = if has_patients(arms) { spreads.next() } else { None };
                values.extend([evidence - spread.unwrap_or(0.0), evidence - whole]);
            }
        }
        Ok(values)
    }
}

/// For each arm of each unit, its residual at one node, with the node's mass without that unit.
fn held_out_residuals(
    runner: &Runner,
    node: &Node,
    solved: &Solved,
    units: &[Range<usize>],
    evidences: &Evidences,
) -> Result<Vec<Component>> {
    let mut predictions = solved.predict_arms(runner, units)?.into_iter();
    let densities = solved.leave_out(runner, units, Part::Whole)?;
    let log_mass = node.log_prior_mass + solved.log_evidence();
    let mut residuals = Vec::with_capacity(predictions.len());
    for (at, arms) in units.iter().enumerate() {
        let weight = (log_mass - densities[at] - evidences.without_unit(at)).exp();
        for own in predictions.by_ref().take(arms.len()) {
            residuals.push(Component { weight, mean: own.residual, variance: own.variance });
        }
    }
    Ok(residuals)
}
