//! PSIS-LOO, WAIC and the mean log-likelihood of each held-out unit, from blocks of observations.
//!
//! lppd = log mean exp(x), p_waic = var(x) with divisor S - 1, and elpd_waic = lppd - p_waic
//! (Vehtari, Gelman and Gabry, 2017). A group's x is the sum over its observations.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::draws::columns::{Column, Columns, for_each_column};
use crate::draws::groups::GroupSums;
use crate::importance::psis::{
    DrawWeights, Kernel, Moments, REff, Smoothed, Status, TailRule, WeightedScratch,
    log_mean_likelihood, moments, score_weighted, smooth,
};
use crate::runtime::error::require_finite;
use crate::runtime::memory::filled;
use crate::{Matrix, Result, Runner, invalid};

/// The results for this many units take about 10 GB.
pub const MAX_OBSERVATIONS: usize = 200_000_000;
/// Units are scored this many at a time, which bounds the temporary results.
const WAVE: usize = 16 * 1024;

/// What to compute.
#[derive(Clone, Debug)]
pub struct Options {
    /// PSIS-LOO and its diagnostics.
    pub loo: bool,
    /// The lppd and p_waic, whose difference is WAIC's elpd.
    pub waic: bool,
    /// The mean log-likelihood.
    pub mean: bool,
    /// How PSIS smooths each unit.
    pub tail: TailRule,
}

impl Default for Options {
    /// PSIS-LOO alone, for independent draws.
    fn default() -> Self {
        Self { loo: true, waic: false, mean: false, tail: TailRule::default() }
    }
}

/// One value per unit in each field that was asked for; the others are empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    /// The leave-out log predictive density.
    pub elpd_loo: Vec<f64>,
    /// The effective number of parameters, lppd - elpd_loo.
    pub p_loo: Vec<f64>,
    /// See [`Smoothed::pareto_k`].
    pub pareto_k: Vec<f64>,
    /// See [`Smoothed::n_eff`].
    pub n_eff: Vec<f64>,
    /// The Monte Carlo standard error of `elpd_loo`.
    pub mcse: Vec<f64>,
    /// [`Status`](crate::importance::psis::Status) as a number.
    pub status: Vec<u8>,
    /// The relative efficiency, only where it is estimated from chains.
    pub r_eff: Vec<f64>,
    /// The log of the mean likelihood.
    pub lppd: Vec<f64>,
    /// The variance of the log-likelihood.
    pub p_waic: Vec<f64>,
    /// The mean of the log-likelihood.
    pub mean: Vec<f64>,
    /// Whether the chains disagree or have barely moved. Always given.
    pub unmixed: Vec<bool>,
}

/// Everything that one pass gives for one unit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct UnitScore {
    pub mean: f64,
    pub p_waic: f64,
    pub lppd: f64,
    pub loo: Option<Smoothed>,
    /// The relative efficiency that `loo` used.
    pub r_eff: f64,
    pub unmixed: bool,
}

/// Scores one column; `None` if it holds a value that is not finite.
#[simd]
pub(crate) fn score_column<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    column: &[f64],
    unit: usize,
    options: &Options,
) -> Option<UnitScore> {
    let moments = moments(simd, column)?;
    let tail = match options.loo {
        true => Some(options.tail.tail(simd, kernel, unit, column, &moments)),
        false => None,
    };
    let mut score = UnitScore {
        mean: moments.mean,
        p_waic: moments.variance,
        lppd: f64::NAN,
        loo: None,
        r_eff: f64::NAN,
        unmixed: options.tail.is_unmixed(simd, column, &moments, tail),
    };
    if let Some(tail) = tail {
        let smoothed = smooth(simd, kernel, column, &moments, tail);
        score.lppd = smoothed.lppd;
        score.loo = Some(smoothed);
        score.r_eff = tail.r_eff;
    } else if options.waic {
        score.lppd =
            moments.max + log_mean_likelihood(simd, column, &moments, &mut kernel.lookahead);
    }
    Some(score)
}

/// [`score_column`] for draws that have weights of their own.
#[simd]
fn score_weighted_column<S: Simd>(
    simd: S,
    kernel: &mut Kernel,
    scratch: &mut WeightedScratch,
    column: &[f64],
    unit: usize,
    options: &Options,
    weights: &DrawWeights,
) -> Option<UnitScore> {
    let plain = moments(simd, column)?;
    if plain.min == plain.max {
        return score_column(simd, kernel, column, unit, options); // No weights change a constant.
    }
    let mut score = UnitScore {
        unmixed: options.tail.is_unmixed(simd, column, &plain, None),
        ..UnitScore::default()
    };
    if options.waic || options.mean {
        let Moments { mean, variance, .. } = weights.moments(simd, column, &plain);
        (score.mean, score.p_waic) = (mean, variance);
        score.lppd = weights.lppd(simd, column, &mut scratch.work);
    }
    if options.loo {
        weights.negated_ratios(simd, column, &mut scratch.negated);
        let (negated, of_negated) = (&scratch.negated, moments(simd, &scratch.negated)?);
        let tail = options.tail.tail(simd, kernel, unit, negated, &of_negated);
        score.unmixed |= options.tail.is_unmixed(simd, negated, &of_negated, Some(tail));
        let smoothed = smooth(simd, kernel, negated, &of_negated, tail);
        let mut loo = score_weighted(
            simd,
            kernel,
            scratch,
            weights,
            column,
            &of_negated,
            smoothed,
            tail.r_eff,
        );
        if loo.status == Status::Constant {
            loo.status = Status::Ok; // The ratios are equal, though the likelihoods are not.
        }
        (score.loo, score.r_eff) = (Some(loo), tail.r_eff);
    }
    Some(score)
}

/// Takes the observations block by block, in order, and keeps only the results.
pub struct Scorer {
    n_draws: usize,
    n_obs: usize,
    n_seen: usize,
    numbered_from: usize,
    groups: Option<GroupSums>,
    options: Options,
    scores: Scores,
}

impl Scorer {
    /// Without `group_of` the units are the observations. With it they are groups: it numbers each
    /// observation's group from 0, with no number unused.
    pub fn new(
        n_draws: usize,
        n_obs: usize,
        group_of: Option<Vec<usize>>,
        options: Options,
    ) -> Result<Self> {
        if n_obs == 0 || n_obs > MAX_OBSERVATIONS {
            return Err(invalid!(
                "need between 1 and {MAX_OBSERVATIONS} observations, got {n_obs}"
            ));
        }
        if let Some(labels) = group_of.as_ref().filter(|labels| labels.len() != n_obs) {
            return Err(invalid!("group has {} labels for {n_obs} observations", labels.len()));
        }
        let groups = group_of.map(|group_of| GroupSums::new(n_draws, group_of)).transpose()?;
        let n_units = groups.as_ref().map_or(n_obs, GroupSums::n_groups);
        options.tail.check(n_draws, n_units)?;
        let scores = Scores::zeros(n_units, &options)?;
        Ok(Self { n_draws, n_obs, n_seen: 0, numbered_from: 0, groups, options, scores })
    }

    /// For a part of a larger job: errors number the observations from `first`.
    pub fn numbered_from(self, first: usize) -> Self {
        Self { numbered_from: first, ..self }
    }

    /// Takes the next observations. After an error the scorer is of no further use.
    pub fn push(&mut self, runner: &Runner, block: &Matrix) -> Result<()> {
        let first = self.n_seen;
        if block.n_draws() != self.n_draws || block.n_columns() > self.n_obs - first {
            return Err(invalid!(
                "a block of {} draws x {} observations does not fit at observation {first} \
                 of {} draws x {} observations",
                block.n_draws(),
                block.n_columns(),
                self.n_draws,
                self.n_obs
            ));
        }
        self.n_seen += block.n_columns();
        let Self { groups, options, scores, numbered_from, .. } = self;
        match groups {
            Some(groups) => groups.add(runner, block, *numbered_from + first, |finished| {
                let group_of = |index: usize| finished.groups[index];
                scores.record(runner, finished, options, group_of, refuse_overflow)
            }),
            None => {
                let refuse = |column: &[f64], observation: usize| {
                    require_finite("log_lik", column, *numbered_from + observation)
                };
                scores.record(runner, block, options, |index| first + index, refuse)
            }
        }
    }

    /// The scores, once every observation has been pushed.
    pub fn finish(self) -> Result<Scores> {
        if self.n_seen < self.n_obs {
            return Err(invalid!("only {} of {} observations were given", self.n_seen, self.n_obs));
        }
        Ok(self.scores)
    }
}

fn refuse_overflow(_sums: &[f64], group: usize) -> Result<()> {
    Err(invalid!(
        "the log-likelihood of group number {group} (in sorted order, from 0) overflows when summed"
    ))
}

impl Scores {
    /// Room for the fields that `options` asks for.
    fn zeros(n_units: usize, options: &Options) -> Result<Self> {
        let field = |wanted: bool| filled(0.0, if wanted { n_units } else { 0 });
        Ok(Self {
            elpd_loo: field(options.loo)?,
            p_loo: field(options.loo)?,
            pareto_k: field(options.loo)?,
            n_eff: field(options.loo)?,
            mcse: field(options.loo)?,
            status: filled(0, if options.loo { n_units } else { 0 })?,
            r_eff: field(options.loo && matches!(options.tail.r_eff, REff::FromChains(_)))?,
            lppd: field(options.waic)?,
            p_waic: field(options.waic)?,
            mean: field(options.mean)?,
            unmixed: filled(false, n_units)?,
        })
    }

    /// Scores each column of `source` as the unit `unit_of(column)`. `refuse` gives the error for a
    /// column that is not finite.
    fn record(
        &mut self,
        runner: &Runner,
        source: &dyn Columns,
        options: &Options,
        unit_of: impl Fn(usize) -> usize + Sync,
        refuse: impl Fn(&[f64], usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let (level, n_columns) = (runner.level, source.n_columns());
        let mut wave = vec![UnitScore::default(); WAVE.min(n_columns)];
        for first in (0..n_columns).step_by(WAVE) {
            let columns = first..n_columns.min(first + WAVE);
            for_each_column(
                runner,
                [source],
                columns.clone(),
                &mut wave,
                <(Kernel, WeightedScratch)>::default,
                |(kernel, scratch), index, [Column { values: column, ahead }], output| {
                    let unit = unit_of(index);
                    let score = kernel.reading(ahead, |kernel| {
                        dispatch!(level, simd => {
                            match &options.tail.draw_weights {
                                None => score_column(simd, kernel, column, unit, options),
                                Some(weights) => score_weighted_column(
                                    simd, kernel, scratch, column, unit, options, weights,
                                ),
                            }
                        })
                    });
                    match score {
                        Some(score) => *output = score,
                        None => refuse(column, unit)?,
                    }
                    Ok(())
                },
            )?;
            for (index, score) in columns.zip(&wave) {
                self.set(unit_of(index), score);
            }
        }
        Ok(())
    }

    fn set(&mut self, unit: usize, score: &UnitScore) {
        let set = |field: &mut Vec<f64>, value: f64| {
            // A field that was not asked for is empty.
            if let Some(slot) = field.get_mut(unit) {
                *slot = value;
            }
        };
        self.unmixed[unit] = score.unmixed;
        set(&mut self.mean, score.mean);
        set(&mut self.lppd, score.lppd);
        set(&mut self.p_waic, score.p_waic);
        if let Some(loo) = &score.loo {
            set(&mut self.elpd_loo, loo.elpd);
            set(&mut self.p_loo, loo.p_loo);
            set(&mut self.pareto_k, loo.pareto_k);
            set(&mut self.n_eff, loo.n_eff);
            set(&mut self.mcse, loo.mcse);
            set(&mut self.r_eff, score.r_eff);
            self.status[unit] = loo.status as u8;
        }
    }
}
