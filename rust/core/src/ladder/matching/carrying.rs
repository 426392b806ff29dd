//! Carrying a fit's draws forward through a series, in place of a refit.
//!
//! Once their weights have grown uneven, the draws are mapped to the moments that those weights
//! give. Their density is still known up to a constant, so they get exact new weights.

use faer::Mat;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::search::search;
use super::{LEAST_DRAWS, half_of_each_chain};
use crate::estimate::refit::score;
use crate::ladder::model::{log_density, map_batches, or_impossible};
use crate::ladder::{Ladder, Trust};
use crate::{Result, Runner};

/// Points, chain by chain, and the log weights under which they stand for a posterior.
pub struct Cloud {
    /// Points x parameters.
    pub points: Array2<f64>,
    /// Not normalised.
    pub log_weights: Array1<f64>,
}

impl Ladder<'_> {
    /// `cloud` stands for the posterior given the first `n_steps` units. This is another for the
    /// same posterior, with more even weights. `None` if no such map can be trusted.
    pub(in crate::ladder) fn carried(
        &self,
        runner: &Runner,
        cloud: &Cloud,
        n_steps: usize,
    ) -> Result<Option<Cloud>> {
        // The weights leave out the parameters that are integrated or idle, and a map would not.
        let weighs_all = !self.has_own_parameters() && self.dependence.idle().is_empty();
        let are_all_possible = |logs: &Array1<f64>| logs.iter().all(|log| log.is_finite());
        if !weighs_all || cloud.points.nrows() < LEAST_DRAWS {
            return Ok(None);
        }
        let powers = self.ownership.weights(|step| f64::from(step < n_steps));
        let log_target = |points: ArrayView2<f64>| self.log_densities(runner, points, &powers);
        let log_proposal = log_target(cloud.points.view())? - &cloud.log_weights;
        if !are_all_possible(&log_proposal) {
            return Ok(None);
        }

        let [training, checking] = [0, 1].map(|which| half_of_each_chain(self.fit, which));
        let of_training = log_proposal.select(Axis(0), &training);
        let path = search(
            runner,
            as_columns(cloud.points.select(Axis(0), &training).view()),
            &cloud.log_weights.select(Axis(0), &training).to_vec(),
            |moved| Ok((log_target(as_rows(moved).view())? - &of_training).to_vec()),
        )?;
        let sample = as_columns(cloud.points.view());
        let points = as_rows(&path.applied(sample.clone()));
        let log_weights = log_target(points.view())? - log_proposal;
        // At a hard bound the moved draws could leave a gap, which no weight would show. There is
        // none if every draw is itself the image of a possible point.
        let sources = as_rows(&path.undone(sample));
        if !are_all_possible(&log_weights) || !are_all_possible(&log_target(sources.view())?) {
            return Ok(None);
        }
        let unseen = log_weights.select(Axis(0), &checking).to_vec();
        let found = score(runner, &unseen, self.fit.n_chains)?;
        let is_trusted = Trust::WIDENED.holds(found.pareto_k, found.share, unseen.len());
        Ok(is_trusted.then_some(Cloud { points, log_weights }))
    }

    /// With each observation's likelihood to its power.
    fn log_densities(
        &self,
        runner: &Runner,
        points: ArrayView2<f64>,
        powers: &[f64],
    ) -> Result<Array1<f64>> {
        let model = self.fit.model;
        let batches = map_batches(runner, model.shape(), points.nrows(), |rows| {
            log_density(model, points.slice(s![rows, ..]), powers)
        })?;
        Ok(batches.into_iter().flatten().map(or_impossible).collect())
    }
}

/// Parameters x draws, as the maps take them.
fn as_columns(points: ArrayView2<f64>) -> Mat<f64> {
    Mat::from_fn(points.ncols(), points.nrows(), |at, draw| points[(draw, at)])
}

fn as_rows(sample: &Mat<f64>) -> Array2<f64> {
    Array2::from_shape_fn((sample.ncols(), sample.nrows()), |(draw, at)| sample[(at, draw)])
}
