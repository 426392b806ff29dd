//! The copy of chosen columns out of a matrix, into contiguous `f64` columns.
//!
//! Every read is at the offset of a draw plus the offset of a column, and so is of an element that
//! the view holds. Columns are checked when they are selected, and draws when they are asked for.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::Matrix;
use super::elements::{Element, Elements, Values};
use crate::math::simd::{LANES, Vector, transposed};

/// Rows are asked for this many bands before they are read, which covers the memory's latency.
const BANDS_AHEAD: usize = 2;

/// A column of the matrix, and where its first value goes in the target.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub column: usize,
    pub start: usize,
}

/// A [`Placement`] with the column's offset in place of its number.
#[derive(Clone, Copy)]
struct Route {
    from: usize,
    to: usize,
}

/// Some columns of one matrix, each with its place in a target.
pub(crate) struct Selection<'a> {
    matrix: &'a Matrix<'a>,
    routes: Vec<Route>,
}

impl Matrix<'_> {
    /// Panics if a column does not exist.
    pub(crate) fn select(&self, placements: impl IntoIterator<Item = Placement>) -> Selection<'_> {
        let n_columns = self.observations.len();
        let route = |Placement { column, start }| {
            assert!(column < n_columns, "the matrix has no such column");
            Route { from: self.observations.offset(column), to: start }
        };
        Selection { matrix: self, routes: placements.into_iter().map(route).collect() }
    }
}

impl Selection<'_> {
    pub fn n_columns(&self) -> usize {
        self.routes.len()
    }

    /// Writes the given draws of each column to its place in `target`.
    pub fn copy_to(&self, level: Level, draws: Range<usize>, target: &mut [f64]) {
        self.send::<false>(level, draws, target);
    }

    /// Adds the given draws of each column to its place in `target`, column after column, and
    /// tells whether every value was finite.
    pub fn add_to(&self, level: Level, draws: Range<usize>, target: &mut [f64]) -> bool {
        self.send::<true>(level, draws, target)
    }

    fn send<const ADD: bool>(&self, level: Level, draws: Range<usize>, target: &mut [f64]) -> bool {
        assert!(draws.end <= self.matrix.draws.len(), "the matrix has no such draw");
        let Self { matrix, routes } = self;
        match matrix.values {
            Values::F64(values) => {
                let source = Source { matrix, values, routes, draws };
                dispatch!(level, simd => transfer::<_, _, ADD>(simd, source, target))
            }
            Values::F32(values) => {
                let source = Source { matrix, values, routes, draws };
                dispatch!(level, simd => transfer::<_, _, ADD>(simd, source, target))
            }
        }
    }
}

/// What to read. The values, routes and draws are all those of `matrix`.
struct Source<'a, T> {
    matrix: &'a Matrix<'a>,
    values: Elements<'a, T>,
    routes: &'a [Route],
    draws: Range<usize>,
}

#[simd]
fn transfer<S: Simd, T: Element, const ADD: bool>(
    simd: S,
    source: Source<T>,
    target: &mut [f64],
) -> bool {
    let mut sink = Sink::<S, ADD> { target, probe: Vector::splat(simd, 0.0) };
    if !source.matrix.row_major && source.matrix.adjacent_draws >= LANES {
        source.read_down_columns(&mut sink);
    } else {
        source.read_bands(simd, &mut sink);
        source.read_last_rows(&mut sink);
    }
    sink.all_finite()
}

impl<T: Element> Source<'_, T> {
    /// For draws that lie side by side: each column in turn, a stretch at a time.
    #[inline(always)]
    fn read_down_columns<S: Simd, const ADD: bool>(&self, sink: &mut Sink<S, ADD>) {
        let Self { matrix, values, routes, ref draws } = *self;
        for route in routes {
            let mut draw = draws.start;
            while draw < draws.end {
                let left_in_stretch = matrix.adjacent_draws - draw % matrix.adjacent_draws;
                let len = left_in_stretch.min(draws.end - draw);
                let offset = matrix.draws.offset(draw) + route.from;
                // SAFETY: these draws of this column exist and are within one adjacent stretch.
                let stretch = unsafe { values.stretch(offset, len) };
                sink.put_stretch(route.to + (draw - draws.start), stretch);
                draw += len;
            }
        }
    }

    /// For any other layout: a band of [`LANES`] rows at a time, across all the columns.
    #[inline(always)]
    fn read_bands<S: Simd, const ADD: bool>(&self, simd: S, sink: &mut Sink<S, ADD>) {
        let routes = self.routes;
        let side_by_side = !ADD && routes.windows(2).all(|pair| pair[1].from == pair[0].from + 1);
        if !side_by_side {
            for band in 0..self.n_bands() {
                // SAFETY: the rows and the columns exist.
                unsafe { read_singly(&self.rows(band), band, routes, sink) };
            }
            return;
        }
        let blocks = routes.chunks_exact(S::f64s::LEN);
        for band in 0..self.n_bands() {
            let rows = self.rows(band);
            // Hardware prefetchers miss a strip of a wide matrix.
            let later_rows = self.row_offsets((band + BANDS_AHEAD).min(self.n_bands() - 1));
            let last = routes.last().map_or(0, |route| route.from);
            later_rows.iter().for_each(|row| self.values.prefetch(row + last));
            for (step, block) in blocks.clone().enumerate() {
                // A few rows at each step cover every cache line of the later band at an even pace.
                for row in &later_rows[step * S::f64s::LEN % LANES..][..S::f64s::LEN] {
                    self.values.prefetch(row + block[0].from);
                }
                for (at, square) in rows.chunks_exact(S::f64s::LEN).enumerate() {
                    let columns = transposed(
                        simd,
                        #[inline(always)]
                        |row| {
                            // SAFETY: the row exists, and the block's columns lie side by side.
                            let values = unsafe { square[row].stretch(block[0].from, block.len()) };
                            S::f64s::from_fn(simd, |lane| values[lane].into())
                        },
                    );
                    for (route, column) in block.iter().zip(columns) {
                        let start = route.to + band * LANES + at * S::f64s::LEN;
                        column.store_slice(&mut sink.target[start..start + S::f64s::LEN]);
                    }
                }
            }
            // SAFETY: the rows and the columns exist.
            unsafe { read_singly(&rows, band, blocks.remainder(), sink) };
        }
    }

    #[inline(always)]
    fn n_bands(&self) -> usize {
        self.draws.len() / LANES
    }

    #[inline(always)]
    fn row_offsets(&self, band: usize) -> [usize; LANES] {
        self.matrix.draws.band(self.draws.start + band * LANES)
    }

    #[inline(always)]
    fn rows(&self, band: usize) -> [Elements<'_, T>; LANES] {
        let mut rows = [self.values; LANES];
        for (row, offset) in rows.iter_mut().zip(self.row_offsets(band)) {
            *row = self.values.shifted(offset);
        }
        rows
    }

    /// The rows after the last whole band.
    #[inline(always)]
    fn read_last_rows<S: Simd, const ADD: bool>(&self, sink: &mut Sink<S, ADD>) {
        let Self { matrix, values, routes, ref draws } = *self;
        for done in draws.len() / LANES * LANES..draws.len() {
            let row = matrix.draws.offset(draws.start + done);
            for route in routes {
                // SAFETY: the row and the column exist.
                sink.put_one(route.to + done, unsafe { values.get(row + route.from) });
            }
        }
    }
}

/// One band of each column in turn.
///
/// # Safety
///
/// Every row must have an element at the offset of every route.
#[inline(always)]
unsafe fn read_singly<S: Simd, T: Element, const ADD: bool>(
    rows: &[Elements<T>; LANES],
    band: usize,
    routes: &[Route],
    sink: &mut Sink<S, ADD>,
) {
    let done = band * LANES;
    for route in routes {
        let mut lanes = [0.0; LANES];
        for (lane, row) in lanes.iter_mut().zip(rows) {
            // SAFETY: the caller vouches for this element.
            *lane = unsafe { row.get(route.from) };
        }
        sink.put(route.to + done, lanes);
    }
}

/// Where values go: over the target's, or with `ADD`, onto them. The probe then sums 0 x value, so
/// it turns NaN once it meets a value that is not finite.
struct Sink<'a, S: Simd, const ADD: bool> {
    target: &'a mut [f64],
    probe: Vector<S>,
}

impl<S: Simd, const ADD: bool> Sink<'_, S, ADD> {
    #[inline(always)]
    fn put(&mut self, index: usize, lanes: [f64; LANES]) {
        let simd = self.probe.simd;
        let target = &mut self.target[index..index + LANES];
        let mut vector = Vector::load_array(simd, lanes);
        if ADD {
            self.probe = vector.mul_add(0.0, self.probe);
            vector += Vector::from_slice(simd, target);
        }
        vector.store_slice(target);
    }

    #[inline(always)]
    fn put_one(&mut self, index: usize, value: f64) {
        if ADD {
            self.probe += value * 0.0;
            self.target[index] += value;
        } else {
            self.target[index] = value;
        }
    }

    #[inline(always)]
    fn put_stretch<T: Element>(&mut self, start: usize, values: &[T]) {
        let (whole, rest) = values.as_chunks::<LANES>();
        for (index, lanes) in whole.iter().enumerate() {
            self.put(start + index * LANES, lanes.map(Into::into));
        }
        for (index, &value) in rest.iter().enumerate() {
            self.put_one(start + whole.len() * LANES + index, value.into());
        }
    }

    #[inline(always)]
    fn all_finite(&self) -> bool {
        self.probe.reduce_sum() == 0.0
    }
}
