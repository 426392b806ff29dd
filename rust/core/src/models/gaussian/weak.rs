//! Leave-unit-out for units that hold nearly all the information on a few directions, as a group
//! does on its own effect.
//!
//! The downdate cancels only along those weak directions, so it is kept for the rest. Along them,
//! the precision and the gradient are summed over the other rows, with no subtraction. One pass
//! over the data does that for many units.

use std::ops::Range;

use faer::{ColRef, Mat, MatMut, MatRef};

use super::data::{Entry, Given};
use super::factor::{accumulate, n_accumulators};
use super::products::{Products, TOLERANCE, factor_if_accurate};
use super::{Model, Prediction, Units};
use crate::math::linalg;
use crate::runtime::memory::require_room;
use crate::{Result, Runner};

/// With this many units, a pass spends its time on products and not on whitening the rows.
pub(super) const UNITS_PER_PASS: usize = 512;

/// A downdate in all but its weak directions. Vectors are in the standardised coordinates.
pub(super) struct Partial {
    /// Orthonormal columns.
    weak: Mat<f64>,
    /// What the downdate found for each, which is right only up to its rounding error.
    rough_values: Vec<f64>,
    /// The unit's Z'a along each of them.
    weak_weights: Mat<f64>,
    /// (I - Z'Z)^-1 Z'[e a], over the other directions.
    shifts: Mat<f64>,
    /// Of the other directions.
    products: Products,
}

impl Partial {
    /// From a unit's rows [z, e, a], one in each column.
    pub fn of_few_rows(rows: MatRef<f64>, least: f64) -> Option<Self> {
        let (z, sides) = rows.split_at_row(rows.nrows() - 2);
        let mut precision = Mat::identity(rows.ncols(), rows.ncols());
        linalg::add_gram(precision.as_mut(), -1.0, z.transpose());
        let split = Split::new(precision.as_ref(), sides.transpose(), least)?;
        // Z' carries an eigenvector of I - Z Z' to one of I - Z'Z with the same eigenvalue.
        let mut weak = linalg::product(z, split.weak.as_ref());
        for mut direction in weak.col_iter_mut() {
            direction /= direction.norm_l2();
        }
        let split = Split { weak, solved: linalg::product(z, split.solved.as_ref()), ..split };
        Some(Self::new(split, linalg::product(rows, sides.transpose()).as_ref()))
    }

    /// From the lower triangle of [Z e a]'[Z e a].
    pub fn of_many_rows(gram: MatRef<f64>, least: f64) -> Option<Self> {
        let p = gram.nrows() - 2;
        let precision = Mat::<f64>::identity(p, p) - gram.submatrix(0, 0, p, p);
        let moments = Mat::from_fn(p + 2, 2, |at, side| gram[(at.max(p + side), at.min(p + side))]);
        let split = Split::new(precision.as_ref(), moments.subrows(0, p), least)?;
        Some(Self::new(split, moments.as_ref()))
    }

    /// `moments` is [Z e a]'[e a].
    fn new(split: Split, moments: MatRef<f64>) -> Self {
        let Split { weak, rough_values, solved: shifts, log_det } = split;
        let (sides, corner) = moments.split_at_row(moments.nrows() - 2);
        let sums = linalg::product(sides.transpose(), shifts.as_ref()) + corner;
        let products = Products { log_det, ee: sums[(0, 0)], ae: sums[(1, 0)], aa: sums[(1, 1)] };
        let weak_weights = linalg::product(weak.transpose(), sides.subcols(1, 1));
        Self { weak, rough_values, weak_weights, shifts, products }
    }

    /// Adds the weak directions W, given [Z e]'Z W over the rows outside the unit. `None` if the
    /// downdate's error, which is `rounding` at best, is too large for that.
    fn completed(&self, others: MatRef<f64>, rounding: f64) -> Option<Products> {
        let (images, gradients) = others.split_at_row(self.weak.nrows());
        // The sums also show how far off the downdate was.
        let foreseen = &self.weak * ColRef::from_slice(&self.rough_values).as_diagonal();
        let error = (images - foreseen).norm_l2().max(rounding);
        // What is left out is that error squared, over a weak and a strong eigenvalue.
        let least = error * (error / TOLERANCE).max(1.0);
        let mut precision = linalg::product(self.weak.transpose(), images);
        let log_det = factor_if_accurate(precision.as_mut(), least)?;
        // At the posterior mean, the unit's gradient Z'e balances that of the other rows.
        let own = |at: usize, side: usize| [-gradients[(0, at)], self.weak_weights[(at, 0)]][side];
        // The directions are eigenvectors only up to rounding, which ties them to the rest.
        let ties = linalg::product(images.transpose(), self.shifts.as_ref());
        let mut sides = Mat::from_fn(self.weak.ncols(), 2, own) - ties;
        linalg::solve_lower(precision.as_ref(), sides.as_mut());
        Some(self.products + Products::of_solved(log_det, sides.as_ref()))
    }
}

/// A precision's eigenvectors under some least eigenvalue, and its solution over the others.
struct Split {
    weak: Mat<f64>,
    rough_values: Vec<f64>,
    solved: Mat<f64>,
    log_det: f64,
}

impl Split {
    fn new(precision: MatRef<f64>, sides: MatRef<f64>, least: f64) -> Option<Self> {
        let (values, vectors) = linalg::eigen(precision)?;
        let n_weak = values.partition_point(|&value| value < least);
        let (weak, strong) = vectors.split_at_col(n_weak);
        let mut along = linalg::product(strong.transpose(), sides);
        for (mut row, &value) in along.row_iter_mut().zip(&values[n_weak..]) {
            row /= value;
        }
        Some(Self {
            weak: weak.to_owned(),
            rough_values: values[..n_weak].to_vec(),
            solved: linalg::product(strong, along.as_ref()),
            log_det: values[n_weak..].iter().map(|value| value.ln()).sum(),
        })
    }
}

/// A unit that waits for a pass over the other rows.
pub(super) struct WeakUnit {
    pub unit: usize,
    pub noise_log_det: f64,
    pub partial: Partial,
}

/// The weak directions of a pass's units, side by side, as values of the parameters.
struct Directions {
    coefficients: Mat<f64>,
    /// The columns of each unit.
    columns: Vec<Range<usize>>,
    /// Each atom that a unit touches, with the unit's position in the pass. Ascending.
    touches: Vec<(usize, usize)>,
}

impl Directions {
    /// Clears what each row predicts along the directions of the units that touch its atom.
    fn clear_touched(&self, mut predicted: MatMut<f64>, atoms: impl Iterator<Item = usize>) {
        for (row, atom) in atoms.enumerate() {
            let from = self.touches.partition_point(|&(touched, _)| touched < atom);
            for &(_, at) in self.touches[from..].iter().take_while(|touch| touch.0 == atom) {
                for column in self.columns[at].clone() {
                    predicted[(row, column)] = 0.0;
                }
            }
        }
    }
}

impl Model {
    /// Each unit's number and prediction, which is NaN if even this way is too inaccurate.
    pub(super) fn complete(
        &self,
        runner: &Runner,
        units: &Units,
        pass: &[WeakUnit],
    ) -> Result<Vec<(usize, Prediction)>> {
        let directions = self.directions(units, pass)?;
        let sums = self.sum_untouched(runner, units, pass, &directions)?;
        let mut others = Mat::zeros(sums.nrows(), sums.ncols());
        linalg::multiply_lower(others.as_mut(), self.standardise.as_ref(), sums.as_ref());
        let predict = |_: &Runner, _: &mut (), at: usize| {
            let (WeakUnit { unit, noise_log_det, partial }, own) =
                (&pass[at], directions.columns[at].clone());
            let products = partial.completed(others.get(.., own), self.rounding);
            Ok((*unit, Prediction::of(products, units.rows(*unit).len(), *noise_log_det)))
        };
        runner.map(others.nrows() * others.ncols(), pass.len(), || (), predict)
    }

    fn directions(&self, units: &Units, pass: &[WeakUnit]) -> Result<Directions> {
        let (p, count) = (self.mean.len(), pass.iter().map(|own| own.partial.weak.ncols()).sum());
        require_room((2 * n_accumulators(p) + 4) * self.data.width() * count)?;
        let mut weak = Mat::zeros(p, count);
        let (mut columns, mut touches, mut start) = (Vec::new(), Vec::new(), 0);
        for (at, WeakUnit { unit, partial, .. }) in pass.iter().enumerate() {
            let own = start..start + partial.weak.ncols();
            weak.get_mut(.., own.clone()).copy_from(&partial.weak);
            start = own.end;
            columns.push(own);
            touches.extend(units.atoms(&self.data, &[*unit]).into_iter().map(|atom| (atom, at)));
        }
        touches.sort_unstable();
        let coefficients = linalg::product(self.inverse_root().transpose(), weak.as_ref());
        Ok(Directions { coefficients, columns, touches })
    }

    /// [X y a]'X b for each direction b, over the prior and the rows outside its unit.
    fn sum_untouched(
        &self,
        runner: &Runner,
        units: &Units,
        pass: &[WeakUnit],
        directions: &Directions,
    ) -> Result<Mat<f64>> {
        let (p, coefficients) = (self.mean.len(), directions.coefficients.as_ref());
        let predict = |rows: MatRef<f64>, coefficients: MatRef<f64>| {
            linalg::product(rows.subrows(0, p).transpose(), coefficients)
        };
        let zeros = || Mat::zeros(self.data.width(), coefficients.ncols());
        let add_batch = |sum: &mut Mat<f64>, rows: MatRef<f64>, entries: &[Entry]| {
            let mut predicted = predict(rows, coefficients);
            let atoms = entries.iter().map(|entry| self.data.noise.atom(entry.row));
            directions.clear_touched(predicted.as_mut(), atoms);
            linalg::add_product(sum.as_mut(), rows, predicted.as_ref());
        };
        let parts = accumulate(runner, &self.data, &self.data.atoms(), zeros, add_batch)?;

        let (mut sums, prior) = (zeros(), self.prior.rows.as_ref());
        let predicted = predict(prior, coefficients);
        linalg::add_product(sums.subrows_mut(0, p + 1), prior, predicted.as_ref());
        for part in parts {
            sums += part.sum;
        }
        // A unit that cuts a block of correlated rows leaves the rest of it in.
        let mut by_unit = Vec::new();
        let mut rest = sums.as_mut();
        for (WeakUnit { unit, .. }, own) in pass.iter().zip(&directions.columns) {
            let (sum, later) = rest.split_at_col_mut(own.len());
            by_unit.push((*unit, coefficients.get(.., own.clone()), sum));
            rest = later;
        }
        let cells = directions.touches.len() * self.data.width();
        runner.for_each_nested(
            cells,
            by_unit.into_iter(),
            Vec::new,
            |serial, buffer, (unit, coefficients, mut sum)| {
                let mates = units.block_mates(&self.data, unit);
                self.data.stream(serial, &mates, Given::Nothing, buffer, |rows| {
                    linalg::add_product(sum.as_mut(), rows, predict(rows, coefficients).as_ref());
                })?;
                Ok(())
            },
        )?;
        Ok(sums)
    }
}
