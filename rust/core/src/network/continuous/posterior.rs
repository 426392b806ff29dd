//! The posterior of the coefficients: a mixture with one normal for each node of the lattice.

use fearless_simd::Level;

use super::{ContinuousFit, Node, SIGMA, TAU};
use crate::integrate::lattice::WAVE;
use crate::integrate::summary::{Component, Summary};
use crate::math::simd::add_scaled;
use crate::network::Posterior;
use crate::network::linear::Solved;
use crate::network::rows::Row;
use crate::{Result, Runner};

/// The coefficients' posterior at one node.
struct Conditional {
    weight: f64,
    means: Vec<f64>,
    variances: Vec<f64>,
}

impl ContinuousFit {
    /// Summaries of the coefficients, tau and sigma.
    pub fn posterior(&self, runner: &Runner) -> Result<Posterior> {
        let q = self.model.means.layout().n_parameters();
        let (mut covariance, mut parts) = (vec![0.0; q * q], Vec::new());
        let moments = |_: &Runner, _: &Node, solved: Solved| {
            Ok((solved.model.mean().to_vec(), solved.model.covariance()?))
        };
        // A wave at a time, so that few covariance matrices are held at once.
        for wave in self.lattice.nodes.chunks(WAVE) {
            let solved = self.model.at_nodes(runner, wave, moments)?;
            for (node, (means, within)) in wave.iter().zip(solved) {
                let weight = node.log_mass.exp();
                add_scaled(&mut covariance, weight, &within);
                let variances = within.iter().step_by(q + 1).copied().collect();
                parts.push(Conditional { weight, means, variances });
            }
        }
        let coefficients: Vec<Summary> =
            (0..q).map(|at| summarise(runner.level, &parts, at)).collect();
        add_covariance_of_means(&mut covariance, &parts, &coefficients);
        Ok(Posterior {
            coefficients,
            covariance,
            tau: Summary::of_axis(&self.lattice, TAU),
            sigma: Summary::of_axis(&self.lattice, SIGMA),
        })
    }

    /// Summaries of each of the `rows` times the coefficients. With `in_new_study`, a random effect
    /// is added.
    pub fn combinations(
        &self,
        runner: &Runner,
        rows: &[f64],
        in_new_study: bool,
    ) -> Result<Vec<Summary>> {
        let q = self.model.means.layout().n_parameters();
        let rows = Row::split(rows, q)?;
        let at_node = |_: &Runner, node: &Node, solved: Solved| {
            let covariance = solved.model.covariance()?;
            let of_effect = if in_new_study { node.scales[TAU].powi(2) } else { 0.0 };
            let part = |row: &Row| {
                let with_row =
                    row.entries.iter().map(|&(at, x)| x * row.times(&covariance[at * q..]));
                let variance = with_row.sum::<f64>().max(0.0) + of_effect;
                Component {
                    weight: node.log_mass.exp(),
                    mean: row.times(solved.model.mean()),
                    variance,
                }
            };
            Ok(Vec::from_iter(rows.iter().map(part)))
        };
        let by_node = self.model.at_nodes(runner, &self.lattice.nodes, at_node)?;
        let level = runner.level;
        let summary = |at: usize| {
            Summary::of_normals(level, &Vec::from_iter(by_node.iter().map(|parts| parts[at])))
        };
        Ok((0..rows.len()).map(summary).collect())
    }
}

fn summarise(level: Level, parts: &[Conditional], coefficient: usize) -> Summary {
    let component = |part: &Conditional| Component {
        weight: part.weight,
        mean: part.means[coefficient],
        variance: part.variances[coefficient],
    };
    Summary::of_normals(level, &parts.iter().map(component).collect::<Vec<_>>())
}

fn add_covariance_of_means(covariance: &mut [f64], parts: &[Conditional], overall: &[Summary]) {
    for part in parts {
        let shifts: Vec<f64> =
            part.means.iter().zip(overall).map(|(own, overall)| own - overall.mean).collect();
        for (row, shift) in covariance.chunks_exact_mut(shifts.len()).zip(&shifts) {
            add_scaled(row, part.weight * shift, &shifts);
        }
    }
}
