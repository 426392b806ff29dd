//! The linear model of a whole network at one setting, and what it predicts for held-out arms.

use std::ops::Range;

use super::block::Block;
use super::{Means, Patients, Setting};
use crate::models::gaussian::{Data, Model, Noise, Prediction, Prior, Units};
use crate::runtime::memory::require_room;
use crate::{Result, Runner};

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

    /// The log density of that part of each set of arms, given all else. NaN where not estimable.
    pub fn leave_out(
        &self,
        runner: &Runner,
        units: &[Range<usize>],
        part: Part,
    ) -> Result<Vec<f64>> {
        let rows = units.iter().map(|arms| self.rows(arms.clone(), part, None));
        let predictions =
            self.model.leave_out(runner, &Units::weighted(self.model.data(), rows)?)?;
        let density = |(prediction, arms): (&Prediction, &Range<usize>)| {
            prediction.log_density + self.remainders(arms.clone())
        };
        Ok(predictions.iter().zip(units).map(density).collect())
    }

    /// For each arm of each set, what predicts its difference from the anchor without the set.
    pub fn predict_arms(&self, runner: &Runner, units: &[Range<usize>]) -> Result<Vec<Prediction>> {
        let rows = units.iter().flat_map(|arms| {
            arms.clone().map(|arm| self.rows(arms.clone(), Part::Whole, Some(arm)))
        });
        self.model.leave_out(runner, &Units::weighted(self.model.data(), rows)?)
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

    /// A unit for [`Units::weighted`], whose weighted sum is the mean of the arm `predicted`.
    fn rows(&self, arms: Range<usize>, part: Part, predicted: Option<usize>) -> Vec<(usize, f64)> {
        let mut rows = Vec::new();
        for place in &self.places[arms.clone()] {
            rows.extend(place.spread.clone().map(|row| (row, 0.0)));
        }
        if part == Part::Whole {
            for arm in arms {
                rows.push((self.places[arm].mean, if Some(arm) == predicted { 1.0 } else { 0.0 }));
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
