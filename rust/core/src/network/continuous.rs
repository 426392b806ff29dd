//! Networks with a continuous outcome: exact given tau and sigma, which a lattice integrates out.
//!
//! Every leave-out density is a ratio of two evidences, so tau and sigma are reweighted for each unit.
//! Holding out an arm drops its patients too, but scores only their mean: the ratio is that of the
//! evidence without the patients' spread to the evidence without the arm.

use std::ops::Range;

use super::contrasts::{Setting, Solved};
use super::lattice::{Axis, Lattice, Node, WAVE};
use super::summary::mixture_moments;
use super::{Forecast, Means, Posterior, Priors, Summary};
use crate::math::simd::add_scaled;
use crate::models::gaussian::Units;
use crate::runtime::memory::require_room;
use crate::{Result, Runner, invalid};

pub struct Continuous {
    means: Means,
    priors: Priors,
    lattice: Lattice,
}

impl Continuous {
    pub fn fit(runner: &Runner, means: Means, priors: Priors) -> Result<Self> {
        let squares: f64 = means.patients.iter().map(|own| own.outcome_squares()).sum();
        let freedom: usize = means.patients.iter().map(|own| own.len() - 1).sum();
        let sigma = Axis::for_sigma(priors.sigma, (squares / freedom as f64).sqrt());
        if sigma.is_unknown() && !sigma.value(0.0).is_normal() {
            return Err(invalid!(
                "the patients' outcomes do not vary within any arm, so sigma cannot be estimated; pass sigma"
            ));
        }
        let smallest_variance = (0..means.layout.n_studies())
            .flat_map(|study| (1..means.layout.arms(study).len()).map(move |arm| (study, arm)))
            .map(|(study, arm)| means.sampling(study, arm, arm, sigma.value(0.0)))
            .fold(f64::INFINITY, f64::min);
        let axes = [Axis::for_tau(priors.tau, smallest_variance.sqrt()), sigma];
        let mut fit = Self {
            means,
            priors,
            lattice: Lattice { axes, nodes: Vec::new(), log_integrals: Vec::new() },
        };
        fit.lattice = fit.integrate(runner, 0, |serial, node| {
            Ok(vec![fit.solve(serial, node, 0)?.log_evidence()])
        })?;
        Ok(fit)
    }

    pub fn means(&self) -> &Means {
        &self.means
    }

    fn solve(&self, runner: &Runner, node: &Node, anchor: usize) -> Result<Solved<'_>> {
        self.means.solve(
            runner,
            Setting { priors: Some(&self.priors), tau: node.tau, sigma: node.sigma, anchor },
        )
    }

    fn cells_per_node(&self) -> usize {
        self.means.y.len() * (400 + self.means.layout.n_parameters.pow(2) / 4)
    }

    fn integrate(
        &self,
        runner: &Runner,
        extra_cells: usize,
        integrands: impl Fn(&Runner, &Node) -> Result<Vec<f64>> + Sync,
    ) -> Result<Lattice> {
        require_room((WAVE + 5) * extra_cells)?;
        Lattice::new(
            runner,
            self.cells_per_node() + extra_cells,
            self.lattice.axes,
            self.lattice.peak(),
            integrands,
        )
    }

    /// `work` on the model at each node.
    fn at_nodes<T: Send>(
        &self,
        runner: &Runner,
        nodes: &[Node],
        work: impl Fn(&Runner, &Node, Solved) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        runner.map(
            self.cells_per_node() * nodes.len(),
            nodes.len(),
            || (),
            |serial, (), at| work(serial, &nodes[at], self.solve(serial, &nodes[at], 0)?),
        )
    }

    pub fn posterior(&self, runner: &Runner) -> Result<Posterior> {
        let q = self.means.layout.n_parameters;
        let (mut covariance, mut parts) = (vec![0.0; q * q], Vec::new());
        let moments = |_: &Runner, node: &Node, solved: Solved| {
            Ok((node.log_mass.exp(), solved.model.mean().to_vec(), solved.model.covariance()?))
        };
        for wave in self.lattice.nodes.chunks(WAVE) {
            for (weight, mean, own) in self.at_nodes(runner, wave, moments)? {
                add_scaled(&mut covariance, weight, &own);
                parts.push((weight, mean, own.iter().step_by(q + 1).copied().collect::<Vec<_>>()));
            }
        }
        let summarise = |at: usize| {
            Summary::of_normals(
                parts.iter().map(|(weight, mean, variance)| (*weight, mean[at], variance[at])),
            )
        };
        let coefficients: Vec<Summary> = (0..q).map(summarise).collect();
        for (weight, mean, _) in &parts {
            let shifts: Vec<f64> =
                mean.iter().zip(&coefficients).map(|(own, overall)| own - overall.mean).collect();
            covariance
                .chunks_exact_mut(q)
                .zip(&shifts)
                .for_each(|(row, shift)| add_scaled(row, weight * shift, &shifts));
        }
        Ok(Posterior {
            covariance,
            coefficients,
            tau: Summary::of_axis(&self.lattice, 0),
            sigma: Summary::of_axis(&self.lattice, 1),
        })
    }

    /// The log density of each unit's arm means given all other data; NaN where not estimable. A unit
    /// is one arm, or all the non-baseline arms of a study.
    pub fn leave_out(&self, runner: &Runner, units: &[Range<usize>]) -> Result<Vec<f64>> {
        let (chosen, lattice) = self.integrate_units(runner, units)?;
        let mut densities = vec![f64::NAN; units.len()];
        for (&unit, pair) in chosen.iter().zip(lattice.log_integrals[1..].chunks_exact(2)) {
            densities[unit] = pair[0] - pair[1];
        }
        Ok(densities)
    }

    /// The estimable units, and a lattice whose integrals are the evidence and then, for each of those
    /// units, the evidence without its patients' spread and without all of it.
    fn integrate_units(
        &self,
        runner: &Runner,
        units: &[Range<usize>],
    ) -> Result<(Vec<usize>, Lattice)> {
        let layout = &self.means.layout;
        let is_unit = |arms: &Range<usize>| {
            arms.start < layout.n_arms()
                && (arms.len() == 1
                    || *arms == layout.non_baseline_arms(layout.study_of(arms.start)))
        };
        if !units.iter().all(is_unit) {
            return Err(invalid!(
                "a unit must be one arm, or all the non-baseline arms of a study"
            ));
        }
        let estimable = self.means.estimable(runner, units)?;
        let mut groups = self.means.by_anchor(units);
        groups.iter_mut().for_each(|(_, chosen)| chosen.retain(|&unit| estimable[unit]));
        let has_patients = |arms: &Range<usize>| self.means.patients_of(arms.start).is_some();
        let lattice = self.integrate(runner, 0, |serial, node| {
            let mut values = Vec::new();
            for (anchor, chosen) in &groups {
                let solved = self.solve(serial, node, *anchor)?;
                let (evidence, arms) =
                    (solved.log_evidence(), chosen.iter().map(|&unit| units[unit].clone()));
                values.extend(values.is_empty().then_some(evidence));
                let mut spreads = solved
                    .leave_out(serial, arms.clone().filter(has_patients).map(|arms| (arms, false)))?
                    .into_iter();
                for (arms, whole) in
                    arms.clone().zip(solved.leave_out(serial, arms.map(|arms| (arms, true)))?)
                {
                    let spread = if has_patients(&arms) { spreads.next() } else { None };
                    values.extend([evidence - spread.unwrap_or(0.0), evidence - whole]);
                }
            }
            Ok(values)
        })?;
        Ok((groups.into_iter().flat_map(|group| group.1).collect(), lattice))
    }

    /// The log density of each patient given all other data, arm after arm; NaN where not estimable.
    pub fn leave_patients_out(&self, runner: &Runner) -> Result<Vec<f64>> {
        let mut densities =
            self.means.solve(runner, Setting::flat(0))?.patient_densities(runner)?;
        let lattice = self.integrate(runner, densities.len(), |serial, node| {
            let solved = self.solve(serial, node, 0)?;
            let (evidence, own) = (solved.log_evidence(), solved.patient_densities(serial)?);
            let without = own
                .iter()
                .zip(&densities)
                .map(|(own, flat)| if flat.is_nan() { evidence } else { evidence - own });
            Ok(std::iter::once(evidence).chain(without).collect())
        })?;
        for (density, without) in densities
            .iter_mut()
            .zip(&lattice.log_integrals[1..])
            .filter(|(density, _)| !density.is_nan())
        {
            *density = lattice.log_integrals[0] - without;
        }
        Ok(densities)
    }

    /// For each non-baseline arm of each estimable study, its number and its leave-study-out forecast.
    pub fn forecasts(&self, runner: &Runner) -> Result<Vec<(usize, Forecast)>> {
        let layout = &self.means.layout;
        let units: Vec<_> =
            (0..layout.n_studies()).map(|study| layout.non_baseline_arms(study)).collect();
        let (studies, lattice) = self.integrate_units(runner, &units)?;
        let arms: Vec<(usize, usize)> = studies
            .iter()
            .enumerate()
            .flat_map(|(position, &study)| units[study].clone().map(move |arm| (position, arm)))
            .collect();
        let parts = self.at_nodes(runner, &lattice.nodes, |serial, node, solved| {
            let held_out = arms
                .iter()
                .map(|&(position, arm)| solved.rows(units[studies[position]].clone(), true, arm));
            let predictions =
                solved.model.leave_out(serial, &Units::weighted(solved.model.data(), held_out)?)?;
            let densities = solved
                .leave_out(serial, studies.iter().map(|&study| (units[study].clone(), true)))?;
            let log_mass = node.log_prior_mass + solved.log_evidence();
            let weight = |position: usize| {
                (log_mass - densities[position] - lattice.log_integrals[2 + 2 * position]).exp()
            };
            Ok(arms
                .iter()
                .zip(predictions)
                .map(|(&(position, _), own)| (weight(position), own.residual, own.variance))
                .collect::<Vec<_>>())
        })?;
        let forecast = |(at, &(position, arm)): (usize, &(usize, usize))| {
            let (residual, sd) = mixture_moments(parts.iter().map(|node| node[at]));
            let observed = self.means.y[arm] - self.means.y[layout.arms(studies[position]).start];
            (arm, Forecast { observed, mean: observed - residual, sd })
        };
        Ok(arms.iter().enumerate().map(forecast).collect())
    }
}
