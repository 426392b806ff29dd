//! The residual deviance of each study with a continuous outcome: its squared standardised errors.

use faer::Mat;

use super::{ContinuousFit, Node, SIGMA, TAU};
use crate::integrate::lattice::WAVE;
use crate::math::simd::add_scaled;
use crate::network::Deviance;
use crate::network::contrasts::Conditional;
use crate::network::linear::Solved;
use crate::{Result, Runner};

impl ContinuousFit {
    /// One for each study. The deviance at the mean takes sigma at its mean too.
    pub fn deviance(&self, runner: &Runner) -> Result<Vec<Deviance>> {
        let (means, layout) = (&self.model.means, self.model.means.layout());
        let (studies, q) = (0..layout.n_studies(), layout.n_parameters());
        let mut misfits =
            Vec::from_iter(studies.clone().map(|at| means.contrasts(at, 1.0).no_misfit()));
        let (mut of_patients, mut mean, mut mean_sigma) =
            (vec![0.0; studies.len()], vec![0.0; q], 0.0);
        let conditional = |_: &Runner, node: &Node, solved: Solved| {
            let entries = solved.model.covariance()?;
            Ok(Conditional {
                weight: node.log_mass.exp(),
                tau: node.scales[TAU],
                mean: solved.model.mean().to_vec(),
                covariance: Mat::from_fn(q, q, |a, b| entries[a * q + b]),
            })
        };
        for wave in self.lattice.nodes.chunks(WAVE) {
            for (node, given) in wave.iter().zip(self.model.at_nodes(runner, wave, conditional)?) {
                let sigma = node.scales[SIGMA];
                add_scaled(&mut mean, given.weight, &given.mean);
                mean_sigma += given.weight * sigma;
                for study in studies.clone() {
                    means.contrasts(study, sigma).add_misfit(&given, &mut misfits[study])?;
                    let squares =
                        means.patient_squares(study, &given.mean, Some(&given.covariance));
                    of_patients[study] += given.weight * squares / (sigma * sigma);
                }
            }
        }
        let of_study = |(study, misfit)| {
            let of_arms = means.contrasts(study, mean_sigma).deviance(misfit)?;
            // A baseline with a vague prior adds one to the deviance, and nothing at its mean.
            let level = usize::from(means.has_level(study));
            let patients = layout.arms(study).filter_map(|arm| means.patients_of(arm));
            Ok(Deviance {
                mean: of_arms.mean + level as f64 + of_patients[study],
                at_mean: of_arms.at_mean
                    + means.patient_squares(study, &mean, None) / mean_sigma.powi(2),
                n_data: of_arms.n_data + level + patients.map(|own| own.len() - 1).sum::<usize>(),
            })
        };
        misfits.into_iter().enumerate().map(of_study).collect()
    }
}
