//! The continuous outcomes of a network's arms.

use super::Patients;
use crate::network::Layout;
use crate::{Result, invalid};

/// How one study reports its arms' means.
#[derive(Clone, Debug)]
pub struct Reported {
    /// Their known sampling covariance: arms x arms, row after row. Zero for arms with patients.
    pub covariance: Vec<f64>,
    /// False if only their differences mean anything, as in a table of contrasts.
    pub has_level: bool,
}

/// The mean outcome of every arm, and the patient rows of some.
pub struct Means {
    pub(super) layout: Layout,
    pub(super) y: Vec<f64>,
    pub(super) studies: Vec<Reported>,
    pub(super) patients: Vec<Patients>,
}

impl Means {
    /// `y` has each arm's mean. `patients` must be in the order of their arms.
    pub fn new(
        layout: Layout,
        y: Vec<f64>,
        studies: Vec<Reported>,
        patients: Vec<Patients>,
    ) -> Result<Self> {
        let is_square =
            |study: usize| studies[study].covariance.len() == layout.arms(study).len().pow(2);
        let studies_fit = studies.len() == layout.n_studies() && (0..studies.len()).all(is_square);
        let patients_fit = patients.is_sorted_by(|a, b| a.arm < b.arm)
            && patients.iter().all(|own| own.fits(&layout));
        if y.len() != layout.n_arms() || !studies_fit || !patients_fit {
            return Err(invalid!("the outcomes do not fit the arms"));
        }
        Ok(Self { layout, y, studies, patients })
    }

    /// A network with this layout and no outcomes, for questions of structure.
    pub(crate) fn skeleton(layout: Layout) -> Self {
        let blank = |study: usize| Reported {
            covariance: vec![0.0; layout.arms(study).len().pow(2)],
            has_level: false,
        };
        let studies = (0..layout.n_studies()).map(blank).collect();
        Self { y: vec![0.0; layout.n_arms()], studies, patients: Vec::new(), layout }
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn patients_of(&self, arm: usize) -> Option<&Patients> {
        let position = self.patients.binary_search_by_key(&arm, |own| own.arm).ok()?;
        Some(&self.patients[position])
    }

    /// An arm's mean minus that of its study's baseline arm.
    pub(crate) fn difference(&self, arm: usize) -> f64 {
        self.y[arm] - self.y[self.layout.baseline_arm(self.layout.study_of(arm))]
    }

    /// The SD of the patients' outcomes within their arms. NaN if no arm has two patients.
    pub(crate) fn pooled_sd(&self) -> f64 {
        let squares: f64 = self.patients.iter().map(Patients::outcome_squares).sum();
        let freedom: usize = self.patients.iter().map(|own| own.len() - 1).sum();
        (squares / freedom as f64).sqrt()
    }

    /// The smallest standard error of a non-baseline arm.
    pub(crate) fn smallest_se(&self, sigma: f64) -> f64 {
        let mut smallest = f64::INFINITY;
        for study in 0..self.layout.n_studies() {
            for position in 1..self.layout.arms(study).len() {
                smallest = smallest.min(self.sampling_covariance(study, position, position, sigma));
            }
        }
        smallest.sqrt()
    }

    /// Of the arms at positions `a` and `b` of a study.
    pub(super) fn sampling_covariance(&self, study: usize, a: usize, b: usize, sigma: f64) -> f64 {
        let arms = self.layout.arms(study);
        let known = self.studies[study].covariance[a * arms.len() + b];
        match self.patients_of(arms.start + a) {
            Some(patients) if a == b => known + sigma * sigma / patients.len() as f64,
            _ => known,
        }
    }
}
