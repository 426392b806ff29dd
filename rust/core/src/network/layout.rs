//! Which arms each study has, and each arm's row of the design.

use std::ops::Range;

use super::Unit;
use super::rows::Row;
use crate::{Result, invalid};

/// The arms of every study, numbered study after study with each baseline arm first.
#[derive(Clone)]
pub struct Layout {
    ends: Vec<usize>,
    design: Vec<f64>,
    n_parameters: usize,
}

impl Layout {
    /// `ends` is one past each study's last arm. `design` is arms x coefficients, row after row.
    pub fn new(ends: Vec<usize>, design: Vec<f64>) -> Result<Self> {
        let n_arms = ends.last().copied().unwrap_or(0);
        let n_parameters = design.len().checked_div(n_arms).unwrap_or(0);
        let has_rows = n_parameters > 0 && design.len() == n_arms * n_parameters;
        let has_two_arms = ends.first() >= Some(&2) && ends.is_sorted_by(|a, b| a + 2 <= *b);
        if !(has_rows && has_two_arms) {
            return Err(invalid!("every study needs two arms, and every arm a row of the design"));
        }
        Ok(Self { ends, design, n_parameters })
    }

    /// For each study, the unit that holds it out: all but its baseline arm's mean, which says
    /// nothing of the others under a vague prior.
    pub fn study_units(&self) -> Vec<Unit> {
        let unit = |study| Unit { means: self.non_baseline_arms(study), spreads: self.arms(study) };
        (0..self.n_studies()).map(unit).collect()
    }

    /// A study's rows, minus their mean.
    pub(super) fn centred_rows(&self, study: usize) -> Vec<Row> {
        let (arms, first) = (self.arms(study), self.row(self.baseline_arm(study)));
        // Taken from the first row, so that a column that is constant leaves exact zeros.
        let from_first = |arm: usize, at: usize| self.row(arm)[at] - first[at];
        let mean =
            |at| arms.clone().map(|arm| from_first(arm, at)).sum::<f64>() / arms.len() as f64;
        let means = Vec::from_iter((0..self.n_parameters).map(mean));
        let centred =
            |arm| (0..self.n_parameters).map(|at| from_first(arm, at) - means[at]).collect();
        arms.clone().map(|arm| Row::new(centred(arm))).collect()
    }

    pub(super) fn n_studies(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn n_arms(&self) -> usize {
        self.design.len() / self.n_parameters
    }

    pub(super) fn n_parameters(&self) -> usize {
        self.n_parameters
    }

    pub(super) fn arms(&self, study: usize) -> Range<usize> {
        self.baseline_arm(study)..self.ends[study]
    }

    pub(super) fn baseline_arm(&self, study: usize) -> usize {
        if study == 0 { 0 } else { self.ends[study - 1] }
    }

    pub(super) fn non_baseline_arms(&self, study: usize) -> Range<usize> {
        self.baseline_arm(study) + 1..self.ends[study]
    }

    pub(super) fn study_of(&self, arm: usize) -> usize {
        self.ends.partition_point(|&end| end <= arm)
    }

    pub(super) fn is_baseline(&self, arm: usize) -> bool {
        arm == self.baseline_arm(self.study_of(arm))
    }

    /// Whether it is one arm or one study.
    pub(super) fn is_unit(&self, unit: &Unit) -> bool {
        let Unit { means, spreads } = unit;
        let study = self.study_of(means.start);
        means.start < self.n_arms()
            && (means.len() == 1 && spreads == means
                || (means, spreads) == (&self.non_baseline_arms(study), &self.arms(study)))
    }

    pub(super) fn row(&self, arm: usize) -> &[f64] {
        &self.design[arm * self.n_parameters..][..self.n_parameters]
    }
}
