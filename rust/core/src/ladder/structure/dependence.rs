//! The terms that each parameter enters, found by moving parameters and seeing what changes.
//!
//! Runs of parameters are halved until each is a single one. Runs that are known to enter different
//! terms are moved together (Gillis and Diehl, 2014), so if a term has k parameters of D, about
//! 2 k log2(D) points find them all. No gradient is needed.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis};
use rand::RngExt;
use roaring::RoaringBitmap;

use super::colour;
use crate::ladder::model::{Fit, map_batches};
use crate::runtime::random::stream;
use crate::{Result, Runner, invalid};

/// Each move is tried at up to this many draws, since a term may be flat in a parameter at one.
const MAX_PROBES: usize = 8;

/// For each parameter, the terms that change with it.
pub struct Dependence {
    pub(crate) observations: Vec<RoaringBitmap>,
    pub(crate) prior_terms: Vec<RoaringBitmap>,
}

impl Dependence {
    /// Probes the model near some of its draws.
    pub fn of(runner: &Runner, fit: Fit) -> Result<Self> {
        let (model, probes) = (fit.model, Probes::new(fit));
        Ok(Self {
            observations: probes.find(runner, &|points| model.log_lik(points))?,
            prior_terms: probes.find(runner, &|points| model.log_prior(points))?,
        })
    }

    /// The parameters that enter no term at all.
    pub(crate) fn idle(&self) -> Vec<usize> {
        let is_idle =
            |&at: &usize| self.observations[at].is_empty() && self.prior_terms[at].is_empty();
        (0..self.observations.len()).filter(is_idle).collect()
    }
}

type Terms<'a> = dyn Fn(ArrayView2<f64>) -> Result<Array2<f64>> + Sync + 'a;

/// Some consecutive parameters, and the terms that they may enter.
struct Run {
    parameters: Range<usize>,
    terms: RoaringBitmap,
}

impl Run {
    fn halves(&self) -> [Self; 2] {
        let Range { start, end } = self.parameters;
        let middle = start.midpoint(end);
        [start..middle, middle..end]
            .map(|parameters| Self { parameters, terms: self.terms.clone() })
    }
}

struct Probes<'a> {
    fit: Fit<'a>,
    n_probes: usize,
    /// A whole batch, which repeats the probes. A moved point is compared with the same row of it,
    /// where the model rounds alike, so any difference at all is a dependence.
    unmoved: Array2<f64>,
    /// Probes x parameters, each about a posterior standard deviation from `unmoved`.
    moved: Array2<f64>,
}

impl<'a> Probes<'a> {
    fn new(fit: Fit<'a>) -> Self {
        let batch = fit.model.shape().batch;
        let n_probes = batch.min(MAX_PROBES);
        let (probes, scales, mut rng) = (fit.spread_draws(n_probes), fit.scales(), stream(0, 0));
        let repeated: Vec<usize> = (0..batch).map(|row| row % n_probes).collect();
        let moved = Array2::from_shape_fn(probes.dim(), |(probe, parameter)| {
            let sign = if rng.random() { 1.0 } else { -1.0 };
            probes[(probe, parameter)] + sign * rng.random_range(0.5..1.5) * scales[parameter]
        });
        Self { fit, n_probes, unmoved: probes.select(Axis(0), &repeated), moved }
    }

    fn find(&self, runner: &Runner, terms: &Terms) -> Result<Vec<RoaringBitmap>> {
        let before = terms(self.unmoved.view())?;
        let n_terms = u32::try_from(before.ncols()).map_err(|_| invalid!("too many terms"))?;
        let n_parameters = self.unmoved.ncols();
        let mut found = vec![RoaringBitmap::new(); n_parameters];
        let mut runs = vec![Run { parameters: 0..n_parameters, terms: (0..n_terms).collect() }];
        while !runs.is_empty() {
            let halves = runs.iter().flat_map(Run::halves);
            runs = halves.filter(|run| !run.parameters.is_empty()).collect();
            self.narrow(runner, terms, &before, &mut runs)?;
            for run in runs.extract_if(.., |run| run.parameters.len() == 1 || run.terms.is_empty())
            {
                found[run.parameters.start] = run.terms;
            }
        }
        Ok(found)
    }

    /// Keeps of each run's terms those that change when it moves.
    fn narrow(
        &self,
        runner: &Runner,
        terms: &Terms,
        before: &Array2<f64>,
        runs: &mut [Run],
    ) -> Result<()> {
        let colours = colour(runs.iter().map(|run| &run.terms));
        let mut moves = vec![Vec::new(); colours.iter().max().map_or(0, |last| last + 1)];
        for (run, &colour) in runs.iter().zip(&colours) {
            moves[colour].push(run.parameters.clone());
        }
        let n_points = moves.len() * self.n_probes;
        let by_batch = map_batches(runner, self.fit.model.shape(), n_points, |rows| {
            let own = &moves[rows.start / self.n_probes..rows.end / self.n_probes];
            let after = terms(self.with_moves(own).view())?;
            Ok((0..own.len()).map(|at| self.changed(at, before, &after)).collect::<Vec<_>>())
        })?;
        let changed: Vec<RoaringBitmap> = by_batch.into_iter().flatten().collect();
        for (run, colour) in runs.iter_mut().zip(colours) {
            run.terms &= &changed[colour];
        }
        Ok(())
    }

    /// A batch in which each set of probes has one of the moves.
    fn with_moves(&self, moves: &[Vec<Range<usize>>]) -> Array2<f64> {
        let mut points = self.unmoved.clone();
        for (mut probes, runs) in points.axis_chunks_iter_mut(Axis(0), self.n_probes).zip(moves) {
            for parameter in runs.iter().flat_map(Range::clone) {
                probes.column_mut(parameter).assign(&self.moved.column(parameter));
            }
        }
        points
    }

    /// The terms that differ at any probe of one set.
    fn changed(&self, set: usize, before: &Array2<f64>, after: &Array2<f64>) -> RoaringBitmap {
        let mut differs = vec![false; before.ncols()];
        for row in set * self.n_probes..(set + 1) * self.n_probes {
            ndarray::azip!((differs in &mut differs, a in before.row(row), b in after.row(row)) {
                *differs |= a != b;
            });
        }
        let terms = (0..).zip(differs).filter_map(|(term, differs)| differs.then_some(term));
        RoaringBitmap::from_sorted_iter(terms).unwrap_or_default()
    }
}
