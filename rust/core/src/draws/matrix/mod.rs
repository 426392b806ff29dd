//! A borrowed draws x observations matrix with any strides.

mod axes;
mod elements;
mod selection;

pub use elements::Element;
pub(crate) use selection::{Placement, Selection};

use std::ops::Range;

use fearless_simd::Level;
use ndarray::ArrayViewD;

use crate::draws::columns::{Columns, Tile};
use crate::math::simd::Lookahead;
use crate::{Result, invalid};
use axes::Axes;
use elements::{Elements, Values};

/// Above what samplers produce; one column of that length and its scratch take about 300 MB.
pub const MAX_DRAWS: usize = 10_000_000;

/// A read-only view of `f64` or `f32` values as draws x observations.
pub struct Matrix<'a> {
    /// The view's elements are those at a draw's offset plus an observation's offset.
    values: Values<'a>,
    draws: Axes,
    observations: Axes,
    /// The length of the stretches of draws that are adjacent in memory; 1 if there are none.
    adjacent_draws: usize,
    row_major: bool,
}

impl<'a> Matrix<'a> {
    /// The first `draw_axes` axes (such as chain and draw) are the draws, and the rest the
    /// observations. Each set is flattened in C order.
    ///
    /// Nothing is copied. Only the view's own elements are borrowed, so others may write to the
    /// memory between them.
    pub fn from_view<T: Element>(view: ArrayViewD<'a, T>, draw_axes: usize) -> Result<Self> {
        if draw_axes > view.ndim() || view.is_empty() {
            return Err(invalid!("expected draws x observations, got shape {:?}", view.shape()));
        }
        let (shape, strides) = (view.shape(), view.strides());
        let draws = Axes::new(&shape[..draw_axes], &strides[..draw_axes]);
        let observations = Axes::new(&shape[draw_axes..], &strides[draw_axes..]);
        if draws.len() > MAX_DRAWS {
            return Err(invalid!(
                "{} draws are over the limit of {MAX_DRAWS}; are the axes draws x observations?",
                draws.len()
            ));
        }
        // With a negative stride, the first element is not the lowest.
        let first = draws.offset(0) + observations.offset(0);
        Ok(Self {
            values: T::values(Elements::of(&view, first)),
            adjacent_draws: draws.adjacent_len(),
            row_major: observations.smallest_stride() < draws.smallest_stride(),
            draws,
            observations,
        })
    }
}

impl Columns for Matrix<'_> {
    fn n_draws(&self) -> usize {
        self.draws.len()
    }

    fn n_columns(&self) -> usize {
        self.observations.len()
    }

    fn fill(&self, level: Level, columns: Range<usize>, tile: &mut Tile) {
        let (target, stride) = tile.values_and_stride();
        let placements =
            columns.enumerate().map(|(slot, column)| Placement { column, start: slot * stride });
        self.select(placements).copy_to(level, 0..self.n_draws(), target);
    }

    fn in_place(&self, column: usize) -> Option<&[f64]> {
        let Values::F64(values) = self.values else { return None };
        let is_whole = self.adjacent_draws == self.n_draws() && column < self.n_columns();
        // SAFETY: the column exists, and all its draws are one adjacent stretch.
        is_whole
            .then(|| unsafe { values.stretch(self.observations.offset(column), self.n_draws()) })
    }

    fn lookahead(&self, columns: Range<usize>) -> Lookahead {
        let (Some(draw_step), Some(column_step), false) =
            (self.draws.step(), self.observations.step(), columns.is_empty())
        else {
            return Lookahead::default();
        };
        let (run_len, step, n_runs) = match (draw_step, column_step) {
            (1, _) => (self.n_draws(), column_step, columns.len()),
            (_, 1) => (columns.len(), draw_step, self.n_draws()),
            _ => return Lookahead::default(),
        };
        let first = self.draws.offset(0) + self.observations.offset(columns.start);
        match self.values {
            Values::F64(values) => values.lookahead(first, run_len, step, n_runs),
            Values::F32(values) => values.lookahead(first, run_len, step, n_runs),
        }
    }
}
