//! Leave-unit-out without subtraction, for units that hold nearly all the information on a parameter.
//!
//! Each gets a QR factorisation of all the other rows, as a refit would. The work is shared by
//! halving the list of units: a row is absorbed once per level, not once per unit.

use super::data::Given;
use super::root::Root;
use super::{Model, Prediction, Units, all_atoms, factor_stably, n_accumulators};
use crate::math::linalg;
use crate::math::special::LN_2PI;
use crate::{Result, Runner, invalid};

impl Model {
    pub(super) fn refactor(
        &self,
        runner: &Runner,
        units: &Units,
        chosen: &[usize],
        predictions: &mut [Prediction],
    ) -> Result<()> {
        if chosen.is_empty() {
            return Ok(());
        }
        // One root per level of halving, besides the accumulators.
        crate::runtime::memory::require_room(
            (chosen.len().ilog2() as usize + 4 + n_accumulators(self.mean.len()))
                * self.data.width().pow(2),
        )?;
        let touched = self.atoms_of(units, chosen);
        let root = factor_stably(
            runner,
            &self.data,
            &self.prior,
            &without(&all_atoms(&self.data), &touched),
        )?;
        self.descend(runner, units, chosen, root, &touched, predictions)
    }

    /// `root` holds everything but the atoms in `touched`, which are those of the `chosen` units.
    fn descend(
        &self,
        runner: &Runner,
        units: &Units,
        chosen: &[usize],
        root: Root,
        touched: &[usize],
        predictions: &mut [Prediction],
    ) -> Result<()> {
        runner.check_interrupt()?;
        if let &[unit] = chosen {
            predictions[unit] = self.predict(runner, root, touched, units.rows(unit))?;
            return Ok(());
        }
        let (left, right) = chosen.split_at(chosen.len() / 2);
        for (half, mut root) in [(left, root.clone()), (right, root)] {
            let still_out = self.atoms_of(units, half);
            let rows = self.data.rows_of(&without(touched, &still_out));
            self.data.stream(runner, &rows, Given::Nothing, &mut Vec::new(), |rows| {
                root.absorb(runner.level, rows)
            })?;
            self.descend(runner, units, half, root, &still_out, predictions)?;
        }
        Ok(())
    }

    fn predict(
        &self,
        runner: &Runner,
        mut root: Root,
        touched: &[usize],
        held_out: &[(usize, f64)],
    ) -> Result<Prediction> {
        let (data, p, mut buffer) = (&self.data, self.mean.len(), Vec::new());
        let key = |row: usize| (data.noise.atom(row), row);
        let mut block_mates = data.rows_of(touched);
        block_mates.retain(|mate| {
            held_out.binary_search_by_key(&key(mate.0), |entry| key(entry.0)).is_err()
        });
        data.stream(runner, &block_mates, Given::Nothing, &mut buffer, |rows| {
            root.absorb(runner.level, rows)
        })?;
        if root.undetermined().is_some() {
            return Ok(Prediction::NONE);
        }
        // The unit's density is the ratio of the evidence with it to the evidence without it.
        let mut with_unit = root.clone();
        *with_unit.misfit() = 0.0;
        let mut sum = vec![0.0; p + 2];
        let noise_log_det =
            data.stream(runner, held_out, Given::OtherRows, &mut buffer, |rows| {
                with_unit.absorb(runner.level, rows);
                for row in rows.col_iter() {
                    sum.iter_mut()
                        .zip(row.iter())
                        .for_each(|(sum, value)| *sum += row[p + 1] * value);
                }
            })?;
        let log_det = noise_log_det + linalg::log_det_of_root(with_unit.precision())
            - linalg::log_det_of_root(root.precision());
        let predicted: f64 = root.solution().iter().zip(&sum).map(|(theta, x)| theta * x).sum();
        linalg::solve_lower(root.precision(), linalg::as_column(&mut sum[..p]));
        let prediction = Prediction {
            log_density: -0.5
                * (held_out.len() as f64 * LN_2PI + log_det + with_unit.misfit().powi(2)),
            residual: sum[p] - predicted,
            variance: sum[p + 1] + sum[..p].iter().map(|z| z * z).sum::<f64>(),
        };
        if prediction.log_density.is_nan() {
            return Err(invalid!(
                "the density of the unit with row {} overflows; rescale the data",
                held_out[0].0
            ));
        }
        Ok(prediction)
    }

    fn atoms_of(&self, units: &Units, chosen: &[usize]) -> Vec<usize> {
        let mut atoms: Vec<usize> = chosen
            .iter()
            .flat_map(|&unit| units.rows(unit))
            .map(|entry| self.data.noise.atom(entry.0))
            .collect();
        atoms.sort_unstable();
        atoms.dedup();
        atoms
    }
}

/// The items of one sorted list that are not in another.
fn without(all: &[usize], some: &[usize]) -> Vec<usize> {
    all.iter().copied().filter(|item| some.binary_search(item).is_err()).collect()
}
