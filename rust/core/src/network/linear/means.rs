//! The continuous outcomes of a network's arms.

use faer::Mat;

use super::{Patients, dot};
use crate::network::Layout;
use crate::network::contrasts::Contrasts;
use crate::{Result, invalid};

/// How one study reports its arms' means.
#[derive(Clone, Debug)]
pub struct Reported {
    /// Their known sampling covariance: arms x arms, row after row. Zero for arms with patients.
    pub covariance: Vec<f64>,
    /// For each arm, the number of patients whose mean it is. Empty if that is not of patients.
    pub n_patients: Vec<f64>,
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
        let is_square = |study: usize| {
            let (Reported { covariance, n_patients, .. }, count) =
                (&studies[study], layout.arms(study).len());
            covariance.len() == count * count && [0, count].contains(&n_patients.len())
        };
        let studies_fit = studies.len() == layout.n_studies() && (0..studies.len()).all(is_square);
        let patients_fit = patients.is_sorted_by(|a, b| a.arm < b.arm)
            && patients.iter().all(|own| own.fits(&layout));
        if y.len() != layout.n_arms() || !studies_fit || !patients_fit {
            return Err(invalid!("the outcomes do not fit the arms"));
        }
        Ok(Self { layout, y, studies, patients })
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
        match self.studies[study].n_patients.get(a) {
            Some(count) if a == b => known + sigma * sigma / count,
            _ => known,
        }
    }

    pub(crate) fn has_level(&self, study: usize) -> bool {
        self.studies[study].has_level
    }

    pub(in crate::network) fn contrasts(&self, study: usize, sigma: f64) -> Contrasts {
        let arms = self.layout.arms(study);
        Contrasts {
            rows: self.layout.centred_rows(study),
            y: self.y[arms.clone()].to_vec(),
            covariance: Mat::from_fn(arms.len(), arms.len(), |a, b| {
                self.sampling_covariance(study, a, b, sigma)
            }),
        }
    }

    /// The mean and SD of a study's level, given tau, sigma and the coefficients.
    pub(crate) fn level_given(
        &self,
        study: usize,
        [tau, sigma]: [f64; 2],
        beta: &[f64],
    ) -> (f64, f64) {
        let Contrasts { rows, y, covariance } = self.contrasts(study, sigma);
        let weight = |arm: usize| (covariance[(arm, arm)] + 0.5 * tau * tau).recip();
        let total: f64 = (0..y.len()).map(weight).sum();
        let sum: f64 = (0..y.len()).map(|arm| weight(arm) * (y[arm] - rows[arm].times(beta))).sum();
        (sum / total, total.sqrt().recip())
    }

    /// The sum of a study's patients' squared residuals about their arms' means. With the
    /// coefficients' `covariance`, its posterior mean.
    pub(crate) fn patient_squares(
        &self,
        study: usize,
        beta: &[f64],
        covariance: Option<&Mat<f64>>,
    ) -> f64 {
        let (mut design, mut y) = (Vec::new(), Vec::new());
        for patients in self.layout.arms(study).filter_map(|arm| self.patients_of(arm)) {
            patients.push_rows(beta.len(), &mut design, &mut y);
        }
        let square = |(row, y): (&[f64], f64)| {
            let with_row = |matrix: &Mat<f64>| {
                (0..row.len())
                    .filter(|&at| row[at] != 0.0)
                    .map(|at| row[at] * dot(row, matrix.col_as_slice(at)))
                    .sum()
            };
            (y - dot(row, beta)).powi(2) + covariance.map_or(0.0, with_row)
        };
        design.chunks(beta.len()).zip(y).map(square).sum()
    }
}
