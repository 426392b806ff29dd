//! Moment matching (Paananen, Piironen, Bürkner and Vehtari, 2021).
//!
//! An affine map T moves the draws towards the target. If p is the posterior, the moved draws have
//! density p(T^-1 x) / det T, with the same constant, so their mean weight is the ratio of the two
//! marginal likelihoods. Only shared parameters are mapped: the units' own follow their Gaussians.
//!
//! The map is chosen on the first half of each chain and scored on the second. Otherwise the search
//! would stop at a k that is low by luck, and clear a flag that it had not earned.

mod affine;
mod carrying;
mod search;

use std::f64::consts::LN_2;

use faer::Mat;
use ndarray::{Array2, ArrayView2, Axis, s};

pub use self::carrying::Cloud;
use self::search::{Path, search};
use super::marginal::{Ratio, Ratios, Side};
use super::model::{Fit, map_batches, or_impossible};
use super::{Ladder, MAX_LOPSIDED_SHARE, Repaired, Trust, count_true, spread};
use crate::estimate::refit::{RefitScore, score};
use crate::math::special::log_add;
use crate::{Result, Runner};

/// Other units' own parameters are integrated too if they are at least this share of all. Fewer
/// hardly hinder the map, and do not repay the cost.
const LEAST_SHARE_TO_INTEGRATE: f64 = 0.25;
/// If the map doubles the volume and spreads the unit's log-likelihood more than this, the unit all
/// but decides some direction. Without it that direction has its prior's tails, which no affine map
/// supplies and k seldom shows. Such a match counts only if its weights keep nearly all the draws.
const MAX_WIDENING: f64 = 4.0;
const NEAR_PERFECT_SHARE: f64 = 0.85;
/// Up to this, the moved draws are as safe as a fit's own.
const SLIGHT_WIDENING: f64 = 2.0;
/// Each half needs a tail to fit.
const LEAST_DRAWS: usize = 50;

impl Ladder<'_> {
    /// The third step. `None` if it has nothing to work with.
    pub fn match_moments(&self, runner: &Runner, unit: usize) -> Result<Option<Repaired>> {
        let from = Side::new(self, &self.integrated_with(unit), self.power())?;
        let to = Side::new(self, &[unit], 1.0 - self.power())?;
        let mut is_shared = vec![true; self.fit.draws.ncols()];
        from.parameters().iter().chain(to.parameters()).for_each(|&own| is_shared[own] = false);
        let shared: Vec<usize> = (0..is_shared.len()).filter(|&at| is_shared[at]).collect();
        if shared.is_empty() || self.fit.draws.nrows() < LEAST_DRAWS {
            return Ok(None);
        }
        let target = Target { ladder: self, ratio: Ratio::new(self, &from, &to), shared };

        let first = target.half(runner, 0)?;
        let unmoved = first.at_draws.log_ratios.column(0).to_vec();
        let path = search(runner, target.shared_in(first.draws.view()), &unmoved, |moved| {
            let there = target.moved(runner, &first, moved)?;
            let old = &first.at_draws.log_density;
            Ok((0..old.len()).map(|draw| log_target(&there, draw) - old[draw]).collect())
        })?;
        target.split(runner, target.half(runner, 1)?, &path)
    }

    /// `unit`, and then the others whose own parameters are integrated along with its.
    fn integrated_with(&self, unit: usize) -> Vec<usize> {
        let (own, class_of) = (&self.ownership.parameters, &self.ownership.class_of);
        let is_alike = |&other: &usize| other != unit && class_of[other] == class_of[unit];
        let mut others: Vec<usize> =
            (0..own.len()).filter(is_alike).filter(|&at| !own[at].is_empty()).collect();
        let n_parameters: usize = others.iter().map(|&other| own[other].len()).sum();
        if (n_parameters as f64) < LEAST_SHARE_TO_INTEGRATE * self.fit.draws.ncols() as f64 {
            others.clear();
        }
        [vec![unit], others].concat()
    }
}

struct Target<'a, 'fit> {
    ladder: &'a Ladder<'fit>,
    ratio: Ratio<'a>,
    /// The parameters that the map moves.
    shared: Vec<usize>,
}

/// The same half of every chain.
struct Half {
    draws: Array2<f64>,
    /// The number of its first draw, for the particles.
    first: usize,
    at_draws: Ratios,
}

/// The numbers of the draws in the first or the second half, which is 0 or 1.
fn half_of_each_chain(fit: Fit, which: usize) -> Vec<usize> {
    let chain_length = fit.draws.nrows() / fit.n_chains;
    let within = which * (chain_length / 2)..(which + 1) * (chain_length / 2);
    let of_chain = |chain: usize| within.clone().map(move |draw| chain * chain_length + draw);
    (0..fit.n_chains).flat_map(of_chain).collect()
}

fn log_target(ratios: &Ratios, point: usize) -> f64 {
    or_impossible(ratios.log_density[point] + ratios.log_ratios[(point, 0)])
}

impl Target<'_, '_> {
    fn half(&self, runner: &Runner, which: usize) -> Result<Half> {
        let fit = self.ladder.fit;
        let draws = fit.draws.select(Axis(0), &half_of_each_chain(fit, which));
        let first = which * draws.nrows();
        Ok(Half { at_draws: self.evaluate(runner, draws.view(), first, None)?, draws, first })
    }

    fn evaluate(
        &self,
        runner: &Runner,
        points: ArrayView2<f64>,
        first: usize,
        own: Option<&Array2<f64>>,
    ) -> Result<Ratios> {
        let batches = map_batches(runner, self.ladder.fit.model.shape(), points.nrows(), |rows| {
            let own = own.map(|own| own.slice(s![rows.clone(), ..]));
            self.ratio.with_density(points.slice(s![rows.clone(), ..]), first + rows.start, own)
        })?;
        Ratios::joined(&batches)
    }

    /// Shared parameters x draws.
    fn shared_in(&self, draws: ArrayView2<f64>) -> Mat<f64> {
        Mat::from_fn(self.shared.len(), draws.nrows(), |at, draw| draws[(draw, self.shared[at])])
    }

    fn moved(&self, runner: &Runner, half: &Half, shared: &Mat<f64>) -> Result<Ratios> {
        let mut points = half.draws.clone();
        for (mut point, values) in points.outer_iter_mut().zip(shared.col_iter()) {
            self.shared.iter().zip(values.iter()).for_each(|(&at, &value)| point[at] = value);
        }
        self.evaluate(runner, points.view(), half.first, Some(&half.at_draws.own))
    }

    /// The split step: the draws, moved and unmoved, as one sample from the mixture of the two.
    fn split(&self, runner: &Runner, half: Half, path: &Path) -> Result<Option<Repaired>> {
        let shared = self.shared_in(half.draws.view());
        let ahead = self.moved(runner, &half, &path.applied(shared.clone()))?;
        let behind = self.moved(runner, &half, &path.undone(shared))?;
        let (here, log_det, n_draws) = (half.at_draws, path.log_det(), half.draws.nrows());
        // Over the sum of the two densities, and not their mean, so that a pair's weights add up.
        let log_weight = |at: &Ratios, came_from: &Ratios, draw: usize| {
            let mixture = log_add(at.log_density[draw], came_from.log_density[draw] - log_det);
            or_impossible(log_target(at, draw) - mixture)
        };
        let unmoved = (0..n_draws).map(|draw| log_weight(&here, &behind, draw));
        let log_weights: Vec<f64> =
            unmoved.chain((0..n_draws).map(|draw| log_weight(&ahead, &here, draw))).collect();
        let by_pair: Vec<f64> = (0..n_draws)
            .map(|draw| log_add(log_weights[draw], log_weights[n_draws + draw]))
            .collect();

        let n_lopsided = count_true(ahead.is_lopsided.column(0));
        let of_moved: Vec<f64> = (0..n_draws)
            .map(|draw| log_target(&ahead, draw) + log_det - here.log_density[draw])
            .collect();
        let has_weight =
            |logs: &[f64]| logs.iter().copied().fold(f64::NEG_INFINITY, f64::max).is_finite();
        let is_lopsided = n_lopsided as f64 > MAX_LOPSIDED_SHARE * n_draws as f64;
        if is_lopsided || !has_weight(&by_pair) || !has_weight(&of_moved) {
            return Ok(None);
        }
        // The mixture bounds the weights of the unmoved draws, so the tail is that of the moved.
        let n_chains = self.ladder.fit.n_chains;
        let RefitScore { pareto_k, status, .. } = score(runner, &of_moved, n_chains)?;
        let found = RefitScore { pareto_k, status, ..score(runner, &by_pair, n_chains)? };
        let spread_at = |ratios: &Ratios| spread(ratios.log_ratios.iter().copied());
        let widening = spread_at(&ahead) / spread_at(&here);
        if widening > MAX_WIDENING && log_det > LN_2 && found.share < NEAR_PERFECT_SHARE {
            return Ok(None);
        }
        let trust = if widening > SLIGHT_WIDENING { Trust::WIDENED } else { Trust::WEIGHTS };
        Ok(Some(Repaired {
            score: RefitScore { elpd: self.ladder.log_density(found.elpd), ..found },
            is_trusted: trust.holds(pareto_k, found.share, n_draws),
            n_draws,
            points: Ratios::joined(&[here, ahead])?.redrawn,
            log_weights,
        }))
    }
}
