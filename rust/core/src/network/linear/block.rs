//! One study's rows of the linear model.
//!
//! They are one arm's mean (the anchor) and the other arms' differences from it. The study's
//! baseline and random effects become the noise that those rows share. A vague baseline prior then
//! touches the anchor's variance alone, and costs no digits.

use faer::MatRef;

use super::patients::ArmMean;
use super::{Means, Setting, dot};
use crate::math::linalg;
use crate::math::simd::add_scaled;
use crate::{Result, invalid};

pub(super) struct Block {
    study: usize,
    anchor: usize,
    /// Each row's position among the study's arms. The anchor has a row only if the study has a
    /// level, and the baseline a prior.
    pub positions: Vec<usize>,
    /// Rows x coefficients.
    pub design: Vec<f64>,
    pub y: Vec<f64>,
    /// Rows x rows.
    pub covariance: Vec<f64>,
}

impl Block {
    pub fn new(means: &Means, study: usize, setting: Setting) -> Self {
        let (layout, anchor) = (&means.layout, setting.anchor(study));
        let arms = layout.arms(study);
        let anchor_arm = arms.start + anchor;
        let level_priors = setting.priors.filter(|_| means.studies[study].has_level);
        let (baseline_mean, baseline_sd) =
            level_priors.map_or((0.0, 0.0), |priors| (priors.baseline_mean, priors.baseline_sd));
        let positions: Vec<usize> =
            (0..arms.len()).filter(|&at| at != anchor || level_priors.is_some()).collect();
        let noise = StudyNoise { means, study, setting, baseline_sd };

        let (mut design, mut y, mut covariance) = (Vec::new(), Vec::new(), Vec::new());
        for &position in &positions {
            let (arm, start) = (arms.start + position, design.len());
            design.extend_from_slice(layout.row(arm));
            if position == anchor {
                y.push(means.y[arm] - baseline_mean);
            } else {
                add_scaled(&mut design[start..], -1.0, layout.row(anchor_arm));
                y.push(means.y[arm] - means.y[anchor_arm]);
            }
            covariance.extend(positions.iter().map(|&other| noise.of_rows(position, other)));
        }
        Self { study, anchor, positions, design, y, covariance }
    }

    /// How the mean of the arm at `position` enters the model, at the coefficients `beta`.
    pub fn arm_mean(&self, position: usize, beta: &[f64]) -> Result<ArmMean> {
        let moves = self.moves_with(position);
        let mut root =
            MatRef::from_row_major_slice(&self.covariance, moves.len(), moves.len()).to_owned();
        if linalg::cholesky(root.as_mut()).is_none() {
            return Err(invalid!("the covariance of study number {} is singular", self.study));
        }
        let mut weights = moves.clone();
        linalg::solve_factored(root.as_ref(), &mut weights);
        let mut design = vec![0.0; beta.len()];
        for (row, &weight) in self.design.chunks_exact(beta.len()).zip(&weights) {
            add_scaled(&mut design, weight, row);
        }
        Ok(ArmMean {
            precision: dot(&moves, &weights),
            residual: dot(&weights, &self.y) - dot(&design, beta),
            design,
        })
    }

    /// The change in each row when one arm's mean rises by 1.
    fn moves_with(&self, position: usize) -> Vec<f64> {
        let of_other_rows = if position == self.anchor { -1.0 } else { 0.0 };
        self.positions.iter().map(|&at| if at == position { 1.0 } else { of_other_rows }).collect()
    }
}

/// Covariances within a study, given beta. Arms and rows go by their position in it.
struct StudyNoise<'a> {
    means: &'a Means,
    study: usize,
    setting: Setting<'a>,
    baseline_sd: f64,
}

impl StudyNoise<'_> {
    fn of_rows(&self, a: usize, b: usize) -> f64 {
        let anchor = self.setting.anchor(self.study);
        if b != anchor {
            self.of_row_and_arm(a, b) - self.of_row_and_arm(a, anchor)
        } else if a != anchor {
            self.of_row_and_arm(a, b)
        } else {
            self.of_arms(a, b) + self.baseline_sd * self.baseline_sd
        }
    }

    fn of_row_and_arm(&self, row: usize, arm: usize) -> f64 {
        let anchor = self.setting.anchor(self.study);
        if row == anchor {
            self.of_arms(row, arm)
        } else {
            self.of_arms(row, arm) - self.of_arms(anchor, arm)
        }
    }

    /// Given the baseline too. A flat setting leaves out the sampling error.
    fn of_arms(&self, a: usize, b: usize) -> f64 {
        let Setting { priors, tau, sigma, .. } = self.setting;
        let of_effects = match (a, b) {
            (0, _) | (_, 0) => 0.0,
            _ if a == b => tau * tau,
            _ => 0.5 * tau * tau,
        };
        match priors {
            Some(_) => of_effects + self.means.sampling_covariance(self.study, a, b, sigma),
            None => of_effects,
        }
    }
}
