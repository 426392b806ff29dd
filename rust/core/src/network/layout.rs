//! Which arms each study has, and each arm's row of the design.

use std::ops::Range;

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

    /// For each study, the arms that leave-study-out holds out: all but its baseline arm.
    pub fn study_units(&self) -> Vec<Range<usize>> {
        (0..self.n_studies()).map(|study| self.non_baseline_arms(study)).collect()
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

    /// Whether these arms can be held out: one arm, or all the non-baseline arms of a study.
    pub(super) fn is_unit(&self, arms: &Range<usize>) -> bool {
        arms.start < self.n_arms()
            && (arms.len() == 1 || *arms == self.non_baseline_arms(self.study_of(arms.start)))
    }

    pub(super) fn row(&self, arm: usize) -> &[f64] {
        &self.design[arm * self.n_parameters..][..self.n_parameters]
    }
}
