//! Leave-out densities for a continuous outcome.
//!
//! Every density is a ratio of two evidences, so tau and sigma are reweighted for each unit.
//! Holding out an arm drops its patients too, but scores only their mean: the ratio is that of the
//! evidence without the patients' spread to the evidence without the arm.

use super::{ContinuousFit, Lattice, Node, TAU};
use crate::integrate::lattice::Spread;
use crate::network::Priors;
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
pub(super) struct OwnPrior(Option<(f64, f64)>);

impl OwnPrior {
    pub fn new(priors: &Priors, tau_sd: Option<f64>) -> Self {
        match priors.tau {
            Spread::HalfNormal(fit) => Self(tau_sd.map(|own| (fit, own))),
            _ => Self(None),
        }
    }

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
        let with_no_prior = Solved::new(runner, &self.model.means, Setting::flat(&[]))?
            .patient_densities(runner)?;
        let lattice = self.integrate(runner, with_no_prior.len(), |serial, node| {
            let solved = self.model.solve(serial, node, &[])?;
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
        let own_prior = |&number: &usize| {
            let study = layout.study_of(units[number].means.start);
            OwnPrior::new(&self.model.priors, tau_sds.get(study).copied())
        };
        let priors = Vec::from_iter(numbers.iter().map(own_prior));
        let evidences_at = |serial: &Runner, node: &Node| self.evidences_at(serial, node, &groups);
        let lattice = self.integrate_pairs(runner, &priors, evidences_at)?;
        Ok(Evidences { numbers, lattice, priors })
    }

    /// Integrates the whole evidence, and then a pair of evidences under each of the `priors`.
    pub(super) fn integrate_pairs(
        &self,
        runner: &Runner,
        priors: &[OwnPrior],
        evidences_at: impl Fn(&Runner, &Node) -> Result<Vec<f64>> + Sync,
    ) -> Result<Lattice> {
        self.integrate(runner, 0, |serial, node| {
            let mut values = evidences_at(serial, node)?;
            for (pair, prior) in values[1..].chunks_mut(2).zip(priors) {
                pair.iter_mut().for_each(|value| *value += prior.log_ratio(node));
            }
            Ok(values)
        })
    }

    /// The integrands of [`Evidences`] under the fit's own prior, at one node.
    fn evidences_at(&self, runner: &Runner, node: &Node, groups: &[Anchored]) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        for Anchored { anchors, units, .. } in groups {
            let solved = self.model.solve(runner, node, anchors)?;
            let evidence = solved.log_evidence();
            if values.is_empty() {
                values.push(evidence);
            }
            let spreads = solved.leave_out(runner, units, Part::Spread)?;
            let wholes = solved.leave_out(runner, units, Part::Whole)?;
            for (spread, whole) in spreads.into_iter().zip(wholes) {
                values.extend([evidence - spread, evidence - whole]);
            }
        }
        Ok(values)
    }
}
