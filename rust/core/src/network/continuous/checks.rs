//! Each study against the posterior without it, for a continuous outcome.

use super::ContinuousFit;
use super::Node;
use super::leave_out::Evidences;
use crate::integrate::summary::{Component, Mixture};
use crate::math::simd::add_scaled;
use crate::math::special::normal_cdf;
use crate::network::linear::{Part, Solved, Unit};
use crate::network::{Check, Forecast};
use crate::{Result, Runner};

/// What the other studies say of one study, at one node.
struct AtNode {
    /// The node's mass without the study.
    weight: f64,
    /// The residual of each arm's difference from the first, and then of each from their mean.
    residuals: Vec<Component>,
    coefficients: Vec<f64>,
}

impl ContinuousFit {
    /// For each study that the others can predict, its number and its check. `tau_sds` is as for
    /// [`Self::leave_out`].
    pub fn checks(&self, runner: &Runner, tau_sds: &[f64]) -> Result<Vec<(usize, Check)>> {
        let (means, all) = (&self.model.means, self.model.means.layout().study_units());
        let evidences = self.evidences(runner, &all, tau_sds)?;
        let at_node = |serial: &Runner, node: &Node, solved: Solved| {
            self.at_node(serial, node, &solved, &all, &evidences)
        };
        let by_node = self.model.at_nodes(runner, &evidences.lattice.nodes, at_node)?;
        let posterior = self.posterior(runner)?;
        let check = |(at, &study): (usize, &usize)| {
            let arms = all[study].means.clone();
            let residuals =
                |row: usize| by_node.iter().map(move |node: &Vec<AtNode>| node[at].residuals[row]);
            let forecast = |(row, arm): (usize, usize)| {
                let (Mixture { mean, sd }, observed) =
                    (Mixture::of(residuals(row)), means.difference(arm));
                Forecast { observed, mean: observed - mean, sd }
            };
            let below = |row: usize| {
                residuals(row)
                    .map(|own| own.weight * normal_cdf(own.mean / own.variance.sqrt()))
                    .sum()
            };
            let mut shifts = Vec::from_iter(posterior.coefficients.iter().map(|own| -own.mean));
            for node in &by_node {
                add_scaled(&mut shifts, node[at].weight, &node[at].coefficients);
            }
            let below = (arms.len()..=2 * arms.len()).map(below).collect();
            let forecasts = arms.enumerate().map(forecast).collect();
            (study, Check { forecasts, below, shifts, pareto_k: f64::NAN })
        };
        Ok(evidences.numbers.iter().enumerate().map(check).collect())
    }

    fn at_node(
        &self,
        runner: &Runner,
        node: &Node,
        solved: &Solved,
        all: &[Unit],
        evidences: &Evidences,
    ) -> Result<Vec<AtNode>> {
        let units = Vec::from_iter(evidences.numbers.iter().map(|&study| all[study].clone()));
        let densities = solved.leave_out(runner, &units, Part::Whole)?;
        let mut predictions =
            solved.predict(runner, &units, combinations_of_differences)?.into_iter();
        let coefficients = solved.means_without(&evidences.numbers)?;
        let log_mass = node.log_prior_mass + solved.log_evidence();
        let of_unit = |(at, coefficients): (usize, Vec<f64>)| {
            let own_prior = evidences.log_prior_ratio(at, node);
            let weight = (log_mass + own_prior - densities[at] - evidences.without_unit(at)).exp();
            let own = predictions.by_ref().take(2 * units[at].means.len() + 1);
            let residuals =
                own.map(|own| Component { weight, mean: own.residual, variance: own.variance });
            AtNode { weight, residuals: residuals.collect(), coefficients }
        };
        Ok(coefficients.into_iter().enumerate().map(of_unit).collect())
    }
}

/// Of a study's `count` differences from its first arm: each alone, and then those that give each
/// arm's difference from the mean of all.
fn combinations_of_differences(count: usize) -> Vec<Vec<f64>> {
    let of_arm =
        |arm: usize, less: f64| (1..=count).map(|at| f64::from(at == arm) - less).collect();
    let alone = (1..=count).map(|arm| of_arm(arm, 0.0));
    alone.chain((0..=count).map(|arm| of_arm(arm, (count as f64 + 1.0).recip()))).collect()
}
