//! Arm means as a Gaussian linear model in beta, at given tau and sigma.
//!
//! A study's rows are one arm's mean (the anchor) and the other arms' differences from it. Its baseline
//! and random effects become the noise that those rows share. A vague baseline prior then touches
//! the anchor's variance alone, and costs no digits.

use std::ops::Range;

use faer::{Mat, MatRef};

use super::patients::ArmMean;
use super::{Layout, Patients, Priors};
use crate::math::linalg;
use crate::math::simd::add_scaled;
use crate::models::gaussian::{Data, Model, Noise, Prior, Units};
use crate::{Error, Result, Runner, invalid};

/// The outcomes of a network's arms.
pub struct Means {
    pub(super) layout: Layout,
    pub(super) y: Vec<f64>,
    /// For each study, the known sampling covariance of its arms' means, row after row.
    covariances: Vec<Vec<f64>>,
    /// False for a study that reports only differences.
    has_levels: Vec<bool>,
    /// In the order of their arms.
    pub(super) patients: Vec<Patients>,
}

/// What a model is built for.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    /// Without priors everything is flat, which shows what the data alone determine.
    pub priors: Option<&'a Priors>,
    pub tau: f64,
    pub sigma: f64,
    /// The position of the anchor among each study's arms. It cannot be held out.
    pub anchor: usize,
}

pub(super) struct Solved<'a> {
    means: &'a Means,
    setting: Setting<'a>,
    pub model: Model,
    /// The row of each arm's mean, and the rows of each arm's spread.
    mean_row: Vec<usize>,
    spread_rows: Vec<Range<usize>>,
}

/// One study's rows.
struct Block {
    /// Positions among the study's arms.
    arms: Vec<usize>,
    design: Vec<f64>,
    y: Vec<f64>,
    covariance: Vec<f64>,
}

impl Means {
    pub fn new(
        layout: Layout,
        y: Vec<f64>,
        covariances: Vec<Vec<f64>>,
        has_levels: Vec<bool>,
        patients: Vec<Patients>,
    ) -> Result<Self> {
        let fits = y.len() == layout.n_arms()
            && [covariances.len(), has_levels.len()] == [layout.n_studies(); 2]
            && covariances
                .iter()
                .enumerate()
                .all(|(study, covariance)| covariance.len() == layout.arms(study).len().pow(2))
            && patients.is_sorted_by(|a, b| a.arm < b.arm)
            && patients.iter().all(|own| own.arm < y.len() && own.fits(layout.n_parameters));
        fits.then_some(Self { layout, y, covariances, has_levels, patients })
            .ok_or_else(|| invalid!("the outcomes do not fit the arms"))
    }

    /// A network with this layout and no outcomes, for questions of structure.
    pub fn skeleton(layout: Layout) -> Self {
        let covariances = (0..layout.n_studies())
            .map(|study| vec![0.0; layout.arms(study).len().pow(2)])
            .collect();
        Self {
            y: vec![0.0; layout.n_arms()],
            covariances,
            has_levels: vec![false; layout.n_studies()],
            patients: Vec::new(),
            layout,
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(super) fn patients_of(&self, arm: usize) -> Option<&Patients> {
        self.patients.binary_search_by_key(&arm, |own| own.arm).ok().map(|at| &self.patients[at])
    }

    /// The first coefficient that the data do not determine.
    pub fn unidentified(&self, runner: &Runner) -> Result<Option<usize>> {
        match self.solve(runner, Setting::flat(0)) {
            Err(Error::Singular { parameter }) => Ok(Some(parameter)),
            other => other.map(|_| None),
        }
    }

    /// Whether the other data determine every coefficient without each set of one study's arms.
    pub(super) fn estimable(&self, runner: &Runner, units: &[Range<usize>]) -> Result<Vec<bool>> {
        let mut estimable = vec![false; units.len()];
        for (anchor, chosen) in self.by_anchor(units) {
            let densities = self
                .solve(runner, Setting::flat(anchor))?
                .leave_out(runner, chosen.iter().map(|&unit| (units[unit].clone(), true)))?;
            chosen
                .iter()
                .zip(densities)
                .for_each(|(&unit, density)| estimable[unit] = !density.is_nan());
        }
        Ok(estimable)
    }

    /// The units that each anchor serves. A unit is one arm, or a study's non-baseline arms.
    pub(super) fn by_anchor(&self, units: &[Range<usize>]) -> Vec<(usize, Vec<usize>)> {
        let is_baseline = |arm: usize| self.layout.arms(self.layout.study_of(arm)).start == arm;
        let (second, first): (Vec<_>, Vec<_>) =
            (0..units.len()).partition(|&unit| is_baseline(units[unit].start));
        [(0, first), (1, second)]
            .into_iter()
            .filter(|(anchor, chosen)| *anchor == 0 || !chosen.is_empty())
            .collect()
    }

    /// The sampling covariance of two of a study's arms.
    pub(super) fn sampling(&self, study: usize, a: usize, b: usize, sigma: f64) -> f64 {
        let arms = self.layout.arms(study);
        let own = self.patients_of(arms.start + a).filter(|_| a == b);
        self.covariances[study][a * arms.len() + b]
            + own.map_or(0.0, |patients| sigma * sigma / patients.len() as f64)
    }

    fn block(&self, study: usize, setting: Setting) -> Block {
        let Setting { priors, tau, sigma, anchor } = setting;
        let (first, count) = (self.layout.arms(study).start, self.layout.arms(study).len());
        let baseline = priors.filter(|_| self.has_levels[study]).map(|priors| priors.baseline);
        let arms: Vec<usize> =
            (0..count).filter(|&arm| arm != anchor || baseline.is_some()).collect();
        let between = |a: usize, b: usize| {
            if a == 0 || b == 0 {
                0.0
            } else if a == b {
                tau * tau
            } else {
                0.5 * tau * tau
            }
        };
        let of_arms = |a: usize, b: usize| {
            between(a, b) + if priors.is_some() { self.sampling(study, a, b, sigma) } else { 0.0 }
        };
        let of_row_and_arm =
            |a: usize, b: usize| of_arms(a, b) - if a == anchor { 0.0 } else { of_arms(anchor, b) };
        let (level, level_sd) = baseline.unwrap_or_default();
        let (mut design, mut y, mut covariance) = (Vec::new(), Vec::new(), Vec::new());
        for &a in &arms {
            let start = design.len();
            design.extend_from_slice(self.layout.row(first + a));
            if a != anchor {
                add_scaled(&mut design[start..], -1.0, self.layout.row(first + anchor));
            }
            y.push(self.y[first + a] - if a == anchor { level } else { self.y[first + anchor] });
            covariance.extend(arms.iter().map(|&b| match (a == anchor, b == anchor) {
                (true, true) => of_arms(a, b) + level_sd * level_sd,
                (false, true) => of_row_and_arm(a, b),
                (_, false) => of_row_and_arm(a, b) - of_row_and_arm(a, anchor),
            }));
        }
        Block { arms, design, y, covariance }
    }

    pub(super) fn solve<'a>(&'a self, runner: &Runner, setting: Setting<'a>) -> Result<Solved<'a>> {
        let (q, n_arms) = (self.layout.n_parameters, self.y.len());
        let n_rows = n_arms + self.patients.iter().map(Patients::n_rows).sum::<usize>();
        crate::runtime::memory::require_room(3 * (q + 30) * n_rows)?;
        let (mut design, mut y, mut variances, mut correlated) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut mean_row, mut spread_rows) = (vec![usize::MAX; n_arms], vec![0..0; n_arms]);
        for study in 0..self.layout.n_studies() {
            let block = self.block(study, setting);
            let rows = y.len()..y.len() + block.arms.len();
            block
                .arms
                .iter()
                .zip(rows.clone())
                .for_each(|(arm, row)| mean_row[self.layout.arms(study).start + arm] = row);
            design.extend(block.design);
            y.extend(block.y);
            variances.extend(block.covariance.iter().step_by(rows.len() + 1));
            if rows.len() > 1 {
                correlated.push((rows.collect(), block.covariance));
            }
        }
        for patients in &self.patients {
            spread_rows[patients.arm] = y.len()..y.len() + patients.n_rows();
            patients.push_rows(q, &mut design, &mut y);
        }
        variances.resize(y.len(), setting.sigma * setting.sigma);
        let mut noise = Noise::independent(variances)?;
        correlated
            .into_iter()
            .try_for_each(|(rows, covariance)| noise.correlate(rows, covariance))?;
        let prior_variances = setting.priors.map_or(vec![f64::INFINITY; q], |priors| {
            priors.coefficients.iter().map(|sd| sd * sd).collect()
        });
        let model = Model::new(
            runner,
            Data::new(design, y, noise)?,
            Prior::independent(&vec![0.0; q], &prior_variances)?,
        )?;
        Ok(Solved { means: self, setting, model, mean_row, spread_rows })
    }
}

impl Setting<'_> {
    pub fn flat(anchor: usize) -> Self {
        Self { priors: None, tau: 1.0, sigma: 1.0, anchor }
    }
}

impl Solved<'_> {
    /// log p(data | tau, sigma), up to a constant.
    pub fn log_evidence(&self) -> f64 {
        self.model.log_evidence() + self.remainders(0..self.means.y.len())
    }

    fn remainders(&self, arms: Range<usize>) -> f64 {
        arms.filter_map(|arm| self.means.patients_of(arm))
            .map(|patients| patients.remainder(self.setting.sigma))
            .sum()
    }

    /// The rows of these arms' spreads, and if `with_means` of their means. Only the mean of the arm
    /// `weighted` counts in the unit's sum.
    pub fn rows(&self, arms: Range<usize>, with_means: bool, weighted: usize) -> Vec<(usize, f64)> {
        let spreads =
            arms.clone().flat_map(|arm| self.spread_rows[arm].clone()).map(|row| (row, 0.0));
        spreads
            .chain(
                arms.filter(|_| with_means)
                    .map(|arm| (self.mean_row[arm], f64::from(arm == weighted))),
            )
            .collect()
    }

    /// The log density of each set of arms' spreads, with or without their means, given all else.
    pub fn leave_out(
        &self,
        runner: &Runner,
        units: impl Iterator<Item = (Range<usize>, bool)> + Clone,
    ) -> Result<Vec<f64>> {
        let rows = Units::weighted(
            self.model.data(),
            units.clone().map(|(arms, with_means)| self.rows(arms, with_means, usize::MAX)),
        )?;
        Ok(self
            .model
            .leave_out(runner, &rows)?
            .iter()
            .zip(units)
            .map(|(prediction, (arms, _))| prediction.log_density + self.remainders(arms))
            .collect())
    }

    /// log p(y_i | all other data) for every patient.
    pub fn patient_densities(&self, runner: &Runner) -> Result<Vec<f64>> {
        let (layout, beta, covariance) =
            (&self.means.layout, self.model.mean(), self.model.covariance()?);
        let mut densities = Vec::new();
        for patients in &self.means.patients {
            let study = layout.study_of(patients.arm);
            let (block, own) =
                (self.means.block(study, self.setting), patients.arm - layout.arms(study).start);
            // How the block's rows move with this arm's mean.
            let moves: Vec<f64> = block
                .arms
                .iter()
                .map(|&arm| if arm == own { 1.0 } else { -f64::from(own == self.setting.anchor) })
                .collect();
            let mut root: Mat<f64> =
                MatRef::from_row_major_slice(&block.covariance, moves.len(), moves.len())
                    .to_owned();
            linalg::cholesky(root.as_mut())
                .ok_or_else(|| invalid!("the covariance of study number {study} is singular"))?;
            let mut weights = moves.clone();
            linalg::solve_factored(root.as_ref(), &mut weights);
            let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
            let mut design = vec![0.0; beta.len()];
            block
                .design
                .chunks_exact(beta.len())
                .zip(&weights)
                .for_each(|(row, &weight)| add_scaled(&mut design, weight, row));
            let mean = ArmMean {
                precision: dot(&moves, &weights),
                residual: dot(&weights, &block.y) - dot(&design, beta),
                design,
            };
            patients.push_densities(
                runner.level,
                self.setting.sigma,
                &mean,
                beta,
                &covariance,
                &mut densities,
            );
        }
        Ok(densities)
    }
}
