//! The linear model of a whole network at one setting, and what it predicts for held-out arms.

use std::ops::Range;

use faer::{Mat, MatRef};

use super::block::Block;
use super::{Means, Patients, Setting, Unit};
use crate::math::linalg;
use crate::models::gaussian::{Data, Model, Noise, Prediction, Prior, Units};
use crate::runtime::memory::require_room;
use crate::{Result, Runner, invalid};

/// The design is held as given, whitened and factorised.
const COPIES_OF_DESIGN: usize = 3;
/// About what a row takes besides, in its noise and its indices.
const OVERHEAD_PER_ROW: usize = 30;

/// What is held out of an arm.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    /// Its patients' differences from their mean, if it has patients.
    Spread,
    /// That and the mean.
    Whole,
}

pub(crate) struct Solved<'a> {
    means: &'a Means,
    setting: Setting<'a>,
    pub model: Model,
    places: Vec<Place>,
}

/// Where an arm is among the model's rows.
#[derive(Clone)]
struct Place {
    mean: usize,
    spread: Range<usize>,
}

impl Place {
    /// Holding out such a mean asks the model for a row that it lacks, which it refuses.
    const NOWHERE: Self = Self { mean: usize::MAX, spread: 0..0 };
}

impl<'a> Solved<'a> {
    pub fn new(runner: &Runner, means: &'a Means, setting: Setting<'a>) -> Result<Self> {
        let (layout, q) = (&means.layout, means.layout.n_parameters());
        let n_rows = layout.n_arms() + means.patients.iter().map(Patients::n_rows).sum::<usize>();
        require_room(COPIES_OF_DESIGN * (q + OVERHEAD_PER_ROW) * n_rows)?;

        let mut rows = Rows::default();
        let mut places = vec![Place::NOWHERE; layout.n_arms()];
        for study in 0..layout.n_studies() {
            let block = Block::new(means, study, setting);
            for (row, position) in (rows.y.len()..).zip(&block.positions) {
                places[layout.baseline_arm(study) + position].mean = row;
            }
            rows.push_block(block);
        }
        for patients in &means.patients {
            places[patients.arm].spread = rows.push_spread(patients, q, setting.sigma);
        }

        let prior_variances = match setting.priors {
            Some(priors) => priors.coefficient_sds.iter().map(|sd| sd * sd).collect(),
            None => vec![f64::INFINITY; q],
        };
        let data = rows.into_data()?;
        let model = Model::new(runner, data, Prior::independent(&vec![0.0; q], &prior_variances)?)?;
        Ok(Self { means, setting, model, places })
    }

    /// log p(data | tau, sigma), up to a constant.
    pub fn log_evidence(&self) -> f64 {
        self.model.log_evidence() + self.remainders(0..self.places.len())
    }

    /// The log density of that part of each unit, given all else. NaN where not estimable.
    pub fn leave_out(&self, runner: &Runner, units: &[Unit], part: Part) -> Result<Vec<f64>> {
        self.leave_together_out(runner, units.iter().map(std::slice::from_ref), part)
    }

    /// The same for sets of units, each set jointly.
    pub fn leave_together_out<'u>(
        &self,
        runner: &Runner,
        sets: impl Iterator<Item = &'u [Unit]>,
        part: Part,
    ) -> Result<Vec<f64>> {
        let (mut densities, mut with_rows, mut row_sets) = (Vec::new(), Vec::new(), Vec::new());
        for (number, set) in sets.enumerate() {
            densities.push(set.iter().map(|unit| self.remainders(unit.spreads.clone())).sum());
            let rows = Vec::from_iter(set.iter().flat_map(|unit| self.rows(unit, part, &[])));
            if !rows.is_empty() {
                with_rows.push(number);
                row_sets.push(rows);
            }
        }
        let units = Units::weighted(self.model.data(), row_sets)?;
        for (number, prediction) in with_rows.into_iter().zip(self.model.leave_out(runner, &units)?)
        {
            densities[number] += prediction.log_density;
        }
        Ok(densities)
    }

    /// What predicts some combinations of each unit's differences from the anchor, without the
    /// unit. `combinations` gives them for a number of differences.
    pub fn predict(
        &self,
        runner: &Runner,
        units: &[Unit],
        combinations: impl Fn(usize) -> Vec<Vec<f64>>,
    ) -> Result<Vec<Prediction>> {
        let rows = units.iter().flat_map(|unit| {
            let each = combinations(unit.means.len()).into_iter();
            each.map(|weights| self.rows(unit, Part::Whole, &weights))
        });
        self.model.leave_out(runner, &Units::weighted(self.model.data(), rows)?)
    }

    /// The coefficients' posterior mean without each of these studies.
    ///
    /// With X and y a study's rows, N their noise and C the posterior covariance, that is the mean
    /// less C X' (N - X C X')^-1 (y - X mean).
    pub fn means_without(&self, studies: &[usize]) -> Result<Vec<Vec<f64>>> {
        let (mean, entries) = (self.model.mean(), self.model.covariance()?);
        let covariance = MatRef::from_row_major_slice(&entries, mean.len(), mean.len());
        let of_study = |&study: &usize| {
            let block = Block::new(self.means, study, self.setting);
            // The anchor's own row is all but taken up by the baseline, and would only cost digits.
            let kept = Vec::from_iter(
                (0..block.y.len())
                    .filter(|&row| block.positions[row] != self.setting.anchor(study)),
            );
            let (mut design, mut y) = (Vec::new(), Vec::new());
            for &row in &kept {
                design.extend_from_slice(&block.design[row * mean.len()..][..mean.len()]);
                y.push(block.y[row]);
            }
            for own in self.means.layout.arms(study).filter_map(|arm| self.means.patients_of(arm)) {
                own.push_rows(mean.len(), &mut design, &mut y);
            }
            let noise = Mat::from_fn(y.len(), y.len(), |a, b| match (kept.get(a), kept.get(b)) {
                (Some(a), Some(b)) => block.covariance[a * block.y.len() + b],
                _ => f64::from(a == b) * self.setting.sigma.powi(2),
            });
            let rows = MatRef::from_row_major_slice(&design, y.len(), mean.len());
            let gain = covariance * rows.transpose();
            let mut root = noise - rows * &gain;
            linalg::cholesky(root.as_mut())
                .ok_or_else(|| invalid!("study number {study} cannot be left out"))?;
            for (y, row) in y.iter_mut().zip(design.chunks(mean.len())) {
                *y -= super::dot(row, mean);
            }
            linalg::solve_factored(root.as_ref(), &mut y);
            let shift = gain * faer::ColRef::from_slice(&y);
            Ok(mean.iter().zip(shift.iter()).map(|(mean, shift)| mean - shift).collect())
        };
        studies.iter().map(of_study).collect()
    }

    /// log p(y_i | all other data) for every patient, arm after arm.
    pub fn patient_densities(&self, runner: &Runner) -> Result<Vec<f64>> {
        let (layout, sigma) = (&self.means.layout, self.setting.sigma);
        let (beta, covariance) = (self.model.mean(), self.model.covariance()?);
        let mut densities = Vec::new();
        for patients in &self.means.patients {
            let study = layout.study_of(patients.arm);
            let position = patients.arm - layout.baseline_arm(study);
            let mean = Block::new(self.means, study, self.setting).arm_mean(position, beta)?;
            patients.push_densities(runner.level, sigma, &mean, beta, &covariance, &mut densities);
        }
        Ok(densities)
    }

    /// What the model's rows leave out of these arms' log-likelihood.
    fn remainders(&self, arms: Range<usize>) -> f64 {
        arms.filter_map(|arm| self.means.patients_of(arm))
            .map(|patients| patients.remainder(self.setting.sigma))
            .sum()
    }

    /// A unit for [`Units::weighted`], with any `weights` on its means.
    fn rows(&self, unit: &Unit, part: Part, weights: &[f64]) -> Vec<(usize, f64)> {
        let mut rows = Vec::new();
        for place in &self.places[unit.spreads.clone()] {
            rows.extend(place.spread.clone().map(|row| (row, 0.0)));
        }
        if part == Part::Whole {
            for (at, place) in self.places[unit.means.clone()].iter().enumerate() {
                rows.push((place.mean, weights.get(at).copied().unwrap_or(0.0)));
            }
        }
        rows
    }
}

/// The model's data, as they are gathered.
#[derive(Default)]
struct Rows {
    design: Vec<f64>,
    y: Vec<f64>,
    variances: Vec<f64>,
    correlated: Vec<Correlated>,
}

struct Correlated {
    rows: Range<usize>,
    covariance: Vec<f64>,
}

impl Rows {
    fn push_block(&mut self, block: Block) {
        let rows = self.y.len()..self.y.len() + block.y.len();
        self.design.extend(block.design);
        self.y.extend(block.y);
        self.variances.extend(block.covariance.iter().step_by(rows.len() + 1));
        if rows.len() > 1 {
            self.correlated.push(Correlated { rows, covariance: block.covariance });
        }
    }

    /// Returns the new rows.
    fn push_spread(
        &mut self,
        patients: &Patients,
        n_parameters: usize,
        sigma: f64,
    ) -> Range<usize> {
        let start = self.y.len();
        patients.push_rows(n_parameters, &mut self.design, &mut self.y);
        self.variances.resize(self.y.len(), sigma * sigma);
        start..self.y.len()
    }

    fn into_data(self) -> Result<Data> {
        let mut noise = Noise::independent(self.variances)?;
        for Correlated { rows, covariance } in self.correlated {
            noise.correlate(rows.collect(), covariance)?;
        }
        Data::new(self.design, self.y, noise)
    }
}
