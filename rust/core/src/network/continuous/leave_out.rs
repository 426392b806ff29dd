//! Leave-out densities for a continuous outcome.
//!
//! Every density is a ratio of two evidences, so tau and sigma are reweighted for each unit.
//! Holding out an arm drops its patients too, but scores only their mean: the ratio is that of the
//! evidence without the patients' spread to the evidence without the arm.

use super::{ContinuousFit, Lattice, Node, TAU};
use crate::integrate::lattice::Spread;
use crate::network::linear::{Anchored, Part, Setting, Solved, Unit, by_anchor};
use crate::{Result, Runner, invalid};

/// The log evidences of a network without each of some units.
pub(super) struct Evidences {
    /// The positions, in the caller's list, of the units that are estimable.
    pub numbers: Vec<usize>,
    /// Its integrals are the whole evidence, and then two for each of those units.
    pub lattice: Lattice,
    priors: Vec<OwnPrior>,
}

/// The SDs of the half-normal priors on tau: the fit's, and that for one held-out unit.
#[derive(Clone, Copy)]
struct OwnPrior(Option<(f64, f64)>);

impl OwnPrior {
    fn log_ratio(self, node: &Node) -> f64 {
        let tau = node.scales[TAU];
        self.0.map_or(0.0, |(fit, own)| 0.5 * ((tau / fit).powi(2) - (tau / own).powi(2)))
    }
}

impl Evidences {
    /// `at` is a position in `numbers`.
    fn without_spread(&self, at: usize) -> f64 {
        self.lattice.log_integrals[1 + 2 * at]
    }

    pub fn without_unit(&self, at: usize) -> f64 {
        self.lattice.log_integrals[2 + 2 * at]
    }

    /// Of the unit's own prior on tau to the fit's, up to a constant.
    pub fn log_prior_ratio(&self, at: usize, node: &Node) -> f64 {
        self.priors[at].log_ratio(node)
    }
}

impl ContinuousFit {
    /// The log density of each unit's arm means given all other data; NaN where not estimable.
    ///
    /// If the half-normal prior on tau was scaled to the data, `tau_sds` has its SD without each
    /// study, so that no unit helps to set the prior that predicts it. Otherwise it is empty.
    pub fn leave_out(&self, runner: &Runner, units: &[Unit], tau_sds: &[f64]) -> Result<Vec<f64>> {
        let evidences = self.evidences(runner, units, tau_sds)?;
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

    pub(super) fn evidences(
        &self,
        runner: &Runner,
        units: &[Unit],
        tau_sds: &[f64],
    ) -> Result<Evidences> {
        let (means, layout) = (&self.model.means, self.model.means.layout());
        if !units.iter().all(|unit| layout.is_unit(unit)) {
            return Err(invalid!("a unit must be one arm or one study"));
        }
        let estimable = means.estimable(runner, units)?;
        let groups = by_anchor(layout, units, |number| estimable[number]);
        let numbers = Vec::from_iter(groups.iter().flat_map(|group| group.numbers.clone()));
        let own_prior = |&number: &usize| match (
            self.model.priors.tau,
            tau_sds.get(layout.study_of(units[number].means.start)),
        ) {
            (Spread::HalfNormal(fit), Some(&own)) => OwnPrior(Some((fit, own))),
            _ => OwnPrior(None),
        };
        let priors = Vec::from_iter(numbers.iter().map(own_prior));
        let lattice = self.integrate(runner, 0, |serial, node| {
            let mut values = self.evidences_at(serial, node, &groups)?;
            for (pair, prior) in values[1..].chunks_mut(2).zip(&priors) {
                pair.iter_mut().for_each(|value| *value += prior.log_ratio(node));
            }
            Ok(values)
        })?;
        Ok(Evidences { numbers, lattice, priors })
    }

    /// The integrands of [`Evidences`] under the fit's own prior, at one node.
    fn evidences_at(&self, runner: &Runner, node: &Node, groups: &[Anchored]) -> Result<Vec<f64>> {
        let has_patients = |unit: &Unit| self.model.means.patients_of(unit.spreads.start).is_some();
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
            for (unit, whole) in units.iter().zip(wholes) {
                let spread = if has_patients(unit) { spreads.next() } else { None };
                values.extend([evidence - spread.unwrap_or(0.0), evidence - whole]);
            }
        }
        Ok(values)
    }
}
