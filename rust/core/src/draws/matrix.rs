//! A borrowed draws x observations matrix with any strides, and the copy out of it.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x2};
use fearless_simd_macros::simd;
use ndarray::ArrayViewD;

use crate::draws::columns::{Columns, Tile};
use crate::math::simd::{LANES, Vector, prefetch};
use crate::{Result, invalid};

/// Above what samplers produce; one column of that length and its scratch take about 300 MB.
pub const MAX_DRAWS: usize = 10_000_000;
const BANDS_AHEAD: usize = 2;

/// The memory under a matrix.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
}

impl<'a> From<&'a [f64]> for Values<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(values)
    }
}

impl<'a> From<&'a [f32]> for Values<'a> {
    fn from(values: &'a [f32]) -> Self {
        Self::F32(values)
    }
}

/// Array axes that are flattened to one index in C order, as (length, stride in elements).
struct Axes(Vec<(usize, isize)>);

impl Axes {
    fn new(shape: &[usize], strides: &[isize]) -> Self {
        let mut merged: Vec<(usize, isize)> = Vec::new();
        for (&len, &stride) in shape.iter().zip(strides).filter(|(len, _)| **len != 1) {
            match merged.last_mut() {
                Some(outer) if outer.1 == stride * len as isize => *outer = (outer.0 * len, stride),
                _ => merged.push((len, stride)),
            }
        }
        Self(merged)
    }

    fn len(&self) -> usize {
        self.0.iter().map(|axis| axis.0).product()
    }

    fn smallest_stride(&self) -> usize {
        self.0.iter().map(|axis| axis.1.unsigned_abs()).min().unwrap_or(usize::MAX)
    }

    /// The distance from the lowest address to the highest.
    fn extent(&self) -> usize {
        self.0.iter().map(|&(len, stride)| len.saturating_sub(1) * stride.unsigned_abs()).sum()
    }

    /// The offsets of the [`LANES`] elements from `first`, which must exist.
    #[inline(always)]
    fn band(&self, first: usize) -> [usize; LANES] {
        match self.0.last() {
            Some(&(len, stride))
                if (if first < len { first } else { first % len }) + LANES <= len =>
            {
                let start = self.offset(first);
                std::array::from_fn(|lane| start.wrapping_add_signed(lane as isize * stride))
            }
            _ => std::array::from_fn(|lane| self.offset(first + lane)),
        }
    }

    /// The distance of an element from the lowest address.
    #[inline]
    fn offset(&self, mut index: usize) -> usize {
        let mut offset = 0;
        for &(len, stride) in self.0.iter().rev() {
            let position;
            (index, position) = if index < len { (0, index) } else { (index / len, index % len) };
            offset +=
                stride.unsigned_abs() * if stride < 0 { len - 1 - position } else { position };
        }
        offset
    }
}

/// A read-only view of `f64` or `f32` values as draws x observations.
pub struct Matrix<'a> {
    values: Values<'a>,
    draws: Axes,
    /// The length of the stretches of draws that are adjacent in memory; 1 if there are none.
    adjacent_draws: usize,
    observations: Axes,
    row_major: bool,
}

/// One column to copy: its distance from the start of a row, and where its first value goes.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub from: usize,
    pub to: usize,
}

impl<'a> Matrix<'a> {
    /// The first `draw_axes` axes (such as chain and draw) are the draws, and the rest the
    /// observations. Each set is flattened in C order.
    pub fn from_view<T>(view: ArrayViewD<'a, T>, draw_axes: usize) -> Result<Self>
    where
        &'a [T]: Into<Values<'a>>,
    {
        if draw_axes > view.ndim() || view.is_empty() {
            return Err(invalid!("expected draws x observations, got shape {:?}", view.shape()));
        }
        let (shape, strides) =
            (view.shape().split_at(draw_axes), view.strides().split_at(draw_axes));
        let (draws, observations) = (Axes::new(shape.0, strides.0), Axes::new(shape.1, strides.1));
        if draws.len() > MAX_DRAWS {
            return Err(invalid!(
                "{} draws are over the limit of {MAX_DRAWS}; are the axes draws x observations?",
                draws.len()
            ));
        }
        let first = draws.offset(0) + observations.offset(0);
        // SAFETY: a view lies in one allocation that is borrowed for 'a, and this slice runs from its
        // lowest element to its highest. Only the view's own elements are ever read through it.
        let values = unsafe {
            std::slice::from_raw_parts(
                view.as_ptr().sub(first),
                draws.extent() + observations.extent() + 1,
            )
        };
        Ok(Self {
            values: values.into(),
            adjacent_draws: draws.0.last().filter(|axis| axis.1 == 1).map_or(1, |axis| axis.0),
            row_major: observations.smallest_stride() < draws.smallest_stride(),
            draws,
            observations,
        })
    }

    pub(crate) fn column_offset(&self, observation: usize) -> usize {
        self.observations.offset(observation)
    }

    /// Copies (or with `ADD`, adds) the given draws of some columns to `target`, column after
    /// column. With `ADD` it also tells whether every value was finite.
    pub(crate) fn transfer<const ADD: bool>(
        &self,
        level: Level,
        draws: Range<usize>,
        columns: &[Transfer],
        target: &mut [f64],
    ) -> bool {
        match self.values {
            Values::F64(values) => {
                dispatch!(level, simd => transfer::<_, _, ADD>(simd, self, values, draws, columns, target))
            }
            Values::F32(values) => {
                dispatch!(level, simd => transfer::<_, _, ADD>(simd, self, values, draws, columns, target))
            }
        }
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
        let columns: Vec<_> = columns
            .enumerate()
            .map(|(slot, column)| Transfer { from: self.column_offset(column), to: slot * stride })
            .collect();
        self.transfer::<false>(level, 0..self.n_draws(), &columns, target);
    }
}

#[simd]
fn transfer<S: Simd, T: Copy + Into<f64>, const ADD: bool>(
    simd: S,
    matrix: &Matrix,
    values: &[T],
    draws: Range<usize>,
    columns: &[Transfer],
    target: &mut [f64],
) -> bool {
    let mut sink = Sink::<S, ADD> { target, probe: Vector::splat(simd, 0.0) };
    if !matrix.row_major && matrix.adjacent_draws >= LANES {
        for column in columns {
            let mut done = 0;
            while done < draws.len() {
                let len = (matrix.adjacent_draws - (draws.start + done) % matrix.adjacent_draws)
                    .min(draws.len() - done);
                let (whole, rest) = values[matrix.draws.offset(draws.start + done) + column.from..]
                    [..len]
                    .as_chunks::<LANES>();
                for (index, lanes) in whole.iter().enumerate() {
                    sink.put(column.to + done + index * LANES, lanes.map(Into::into));
                }
                for (index, &value) in rest.iter().enumerate() {
                    sink.put_one(column.to + done + len - rest.len() + index, value.into());
                }
                done += len;
            }
        }
        return sink.all_finite();
    }
    let span = columns.iter().map(|column| column.from + 1).max().unwrap_or(0);
    let n_bands = draws.len() / LANES;
    let side_by_side = !ADD && columns.windows(2).all(|pair| pair[1].from == pair[0].from + 1);
    let (pairs, singles) = if side_by_side { columns.as_chunks::<2>() } else { (&[][..], columns) };
    for band in 0..n_bands {
        let band_offsets = matrix.draws.band(draws.start + band * LANES);
        let rows: [&[T]; LANES] = std::array::from_fn(
            #[inline(always)]
            |lane| &values[band_offsets[lane]..][..span],
        );
        // Hardware prefetchers miss a strip of a wide matrix. Asking for two rows at each step covers
        // every cache line of a later band at an even pace.
        let later = matrix.draws.band(draws.start + (band + BANDS_AHEAD).min(n_bands - 1) * LANES);
        let later = later.as_chunks::<2>().0;
        if let Some([_, last]) = pairs.last() {
            later.as_flattened().iter().for_each(|row| prefetch(values, row + last.from));
        }
        for (step, [left, right]) in pairs.iter().enumerate() {
            later[step % 4].iter().for_each(|row| prefetch(values, row + left.from));
            let (mut lefts, mut rights) = ([0.0; LANES], [0.0; LANES]);
            for lane in (0..LANES).step_by(2) {
                let (first, second) = two_at(simd, rows[lane], left.from).interleave(two_at(
                    simd,
                    rows[lane + 1],
                    left.from,
                ));
                first.store_slice(&mut lefts[lane..lane + 2]);
                second.store_slice(&mut rights[lane..lane + 2]);
            }
            sink.put(left.to + band * LANES, lefts);
            sink.put(right.to + band * LANES, rights);
        }
        for column in singles {
            sink.put(
                column.to + band * LANES,
                std::array::from_fn(
                    #[inline(always)]
                    |lane| rows[lane][column.from].into(),
                ),
            );
        }
    }
    for draw in n_bands * LANES..draws.len() {
        let row = matrix.draws.offset(draws.start + draw);
        for column in columns {
            sink.put_one(column.to + draw, values[row + column.from].into());
        }
    }
    sink.all_finite()
}

#[inline(always)]
fn two_at<S: Simd, T: Copy + Into<f64>>(simd: S, row: &[T], first: usize) -> f64x2<S> {
    let two = &row[first..first + 2];
    f64x2::load_array(simd, [two[0].into(), two[1].into()])
}

/// Where transferred values go. The probe turns NaN once it meets a value that is not finite.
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
    fn all_finite(&self) -> bool {
        self.probe.reduce_sum() == 0.0
    }
}
