//! SIMD building blocks. A kernel is written once over [`Vector`] and compiled for every level.
//!
//! Vectors have eight lanes at every level. The levels differ only in whether a multiply-add is
//! fused, and in the order in which a [`Total`] adds up.

mod lookahead;
pub mod math;
pub mod order;
pub mod select;
mod sort;
#[cfg(test)]
mod tests;
mod total;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

pub use lookahead::Lookahead;
pub use total::Total;

pub const LANES: usize = 8;
pub type Vector<S> = f64x8<S>;

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> Vector<S> {
    Vector::splat(simd, value)
}

/// The vector at `values[start..]`, with `padding` in the lanes past the end.
#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f64], start: usize, padding: f64) -> Vector<S> {
    match values.get(start..start + LANES) {
        Some(whole) => Vector::from_slice(simd, whole),
        None => Vector::load_array(simd, padded(&values[start..], padding)),
    }
}

#[cold]
fn padded(rest: &[f64], padding: f64) -> [f64; LANES] {
    std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(padding))
}

/// Writes the lanes that fit at `values[start..]`.
#[inline(always)]
pub fn store<S: Simd>(vector: Vector<S>, values: &mut [f64], start: usize) {
    match values.get_mut(start..start + LANES) {
        Some(whole) => vector.store_slice(whole),
        None => store_partial(&vector.to_array(), &mut values[start..]),
    }
}

/// If this were inlined, a whole vector too would be stored by a call that copies any length.
#[cold]
#[inline(never)]
fn store_partial(lanes: &[f64], rest: &mut [f64]) {
    rest.iter_mut().zip(lanes).for_each(|(slot, lane)| *slot = *lane);
}

/// `vector` with zeros in the lanes at or past `len`, given that it was loaded from `start`.
#[inline(always)]
pub fn zero_past<S: Simd>(vector: Vector<S>, start: usize, len: usize) -> Vector<S> {
    let simd = vector.simd;
    let lane = Vector::load_array(simd, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    // A signed integer converts in one instruction.
    let n_inside = (len - start) as i64 as f64;
    lane.simd_lt(n_inside).select(vector, splat(simd, 0.0))
}

/// The start of each vector in a slice of `len` values.
#[inline(always)]
pub fn starts(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(LANES)).map(|index| index * LANES)
}

/// Calls `visit` on each vector of `values`; the last is filled up with `padding`. Mark the closure
/// `#[inline(always)]`, or it is compiled for the baseline level.
#[inline(always)]
pub fn for_each<S: Simd>(simd: S, values: &[f64], padding: f64, mut visit: impl FnMut(Vector<S>)) {
    let (whole, rest) = values.as_chunks::<LANES>();
    for lanes in whole {
        visit(Vector::load_array_ref(simd, lanes));
    }
    if !rest.is_empty() {
        visit(Vector::load_array(simd, padded(rest, padding)));
    }
}

/// [`for_each`] in two stages, with `prepare` run one vector ahead of `finish`. That halves a long
/// chain of dependent operations, which would otherwise fill the CPU's scheduler and stall it.
/// Such a loop is also slow enough to ask for a line of `lookahead` with each vector.
#[inline(always)]
pub fn pipelined<S: Simd, Prepared>(
    simd: S,
    values: &[f64],
    padding: f64,
    lookahead: &mut Lookahead,
    prepare: impl Fn(Vector<S>) -> Prepared,
    mut finish: impl FnMut(Prepared),
) {
    let mut ahead = *lookahead; // A copy stays in registers.
    let mut waiting = prepare(load(simd, values, 0, padding));
    for_each(
        simd,
        values.get(LANES..).unwrap_or_default(),
        padding,
        #[inline(always)]
        |x| {
            finish(std::mem::replace(&mut waiting, prepare(x)));
            ahead.advance();
        },
    );
    finish(waiting);
    ahead.advance();
    *lookahead = ahead;
}

/// Replaces each value by `map` of it. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn map_in_place<S: Simd>(
    simd: S,
    values: &mut [f64],
    mut map: impl FnMut(Vector<S>) -> Vector<S>,
) {
    for start in starts(values.len()) {
        store(map(load(simd, values, start, values[start])), values, start);
    }
}

/// Sets `target` to `map` of each value. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn map_into<S: Simd>(
    simd: S,
    values: &[f64],
    target: &mut Vec<f64>,
    mut map: impl FnMut(Vector<S>) -> Vector<S>,
) {
    target.resize(values.len(), 0.0);
    for start in starts(values.len()) {
        store(map(load(simd, values, start, values[start])), target, start);
    }
}

#[simd]
pub fn exp_in_place<S: Simd>(simd: S, values: &mut [f64]) {
    for start in starts(values.len()) {
        store(math::exp(load(simd, values, start, 0.0)), values, start);
    }
}

/// The sum of `term(0..count)`, taken in stretches so that many equal terms do not drift. Mark the
/// closure `#[inline(always)]`.
#[inline(always)]
pub fn sum_terms<S: Simd>(simd: S, count: usize, term: impl Fn(usize) -> Vector<S>) -> Vector<S> {
    /// Rounding errors then grow with 128 + count / 128, in place of count.
    const STRETCH: usize = 128;
    let mut total = splat(simd, 0.0);
    for stretch in 0..count.div_ceil(STRETCH) {
        let mut part = splat(simd, 0.0);
        for index in stretch * STRETCH..count.min((stretch + 1) * STRETCH) {
            part += term(index);
        }
        total += part;
    }
    total
}

/// The largest of some values, none of them NaN.
#[simd]
pub fn max<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut largest = splat(simd, f64::NEG_INFINITY);
    for_each(
        simd,
        values,
        f64::NEG_INFINITY,
        #[inline(always)]
        |x| largest = largest.max(x),
    );
    largest.reduce_max()
}

/// The index of the first value that equals `wanted`.
#[inline(always)]
pub fn position<S: Simd>(simd: S, values: &[f64], wanted: f64) -> Option<usize> {
    for start in starts(values.len()) {
        let matches = load(simd, values, start, f64::NAN).simd_eq(wanted).to_bitmask();
        if matches != 0 {
            return Some(start + matches.trailing_zeros() as usize);
        }
    }
    None
}

#[simd]
pub fn sum<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut total = splat(simd, 0.0);
    for_each(
        simd,
        values,
        0.0,
        #[inline(always)]
        |x| total += x,
    );
    total.reduce_sum()
}

/// The inner product of two slices of one length.
#[simd]
pub fn dot<S: Simd>(simd: S, left: &[f64], right: &[f64]) -> f64 {
    let right = &right[..left.len()];
    let (left_pairs, left_rest) = left.as_chunks::<{ 2 * LANES }>();
    let (right_pairs, right_rest) = right.as_chunks::<{ 2 * LANES }>();
    let (mut even, mut odd) = (splat(simd, 0.0), splat(simd, 0.0));
    for (a, b) in left_pairs.iter().zip(right_pairs) {
        even = load(simd, a, 0, 0.0).mul_add(load(simd, b, 0, 0.0), even);
        odd = load(simd, a, LANES, 0.0).mul_add(load(simd, b, LANES, 0.0), odd);
    }
    let rest: f64 = left_rest.iter().zip(right_rest).map(|(a, b)| a * b).sum();
    (even + odd).reduce_sum() + rest
}

/// target += factor x source
#[inline(always)]
pub fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target += factor * source);
}

/// The sum of exp(value - shift), for a shift that no value exceeds.
#[simd]
pub fn sum_exp<S: Simd>(simd: S, values: &[f64], shift: f64, ahead: &mut Lookahead) -> f64 {
    let mut total = splat(simd, 0.0);
    pipelined(
        simd,
        values,
        f64::NEG_INFINITY,
        ahead,
        #[inline(always)]
        |x| math::Reduced::of_difference((x - shift).max(math::EXP_IS_ZERO)),
        #[inline(always)]
        |x| total += x.exp(),
    );
    total.reduce_sum()
}

/// log(sum(exp(values))) of values that are not NaN.
#[inline(always)]
pub fn log_sum_exp<S: Simd>(simd: S, values: &[f64]) -> f64 {
    log_sum_exp_reading(simd, values, &mut Lookahead::default())
}

/// [`log_sum_exp`], which meanwhile asks for what will be read next.
#[inline(always)]
pub fn log_sum_exp_reading<S: Simd>(simd: S, values: &[f64], ahead: &mut Lookahead) -> f64 {
    let largest = max(simd, values);
    if largest.is_finite() { largest + sum_exp(simd, values, largest, ahead).ln() } else { largest }
}

/// The columns of a square as wide as the CPU's own vectors. Any further entries mean nothing. Mark
/// the closure `#[inline(always)]`.
#[inline(always)]
pub fn transposed<S: Simd>(simd: S, row: impl Fn(usize) -> S::f64s) -> [S::f64s; LANES] {
    let (size, mut vectors) = (S::f64s::LEN, [S::f64s::splat(simd, 0.0); LANES]);
    for (at, vector) in vectors[..size].iter_mut().enumerate() {
        *vector = row(at);
    }
    // A perfect shuffle of the rows, log2(size) times over, is a transposition.
    for _ in 0..size.ilog2() {
        let before = vectors;
        for at in 0..size / 2 {
            (vectors[2 * at], vectors[2 * at + 1]) = before[at].interleave(before[at + size / 2]);
        }
    }
    vectors
}

/// `len` values of the buffer, from the start of a cache line. A vector that straddles two lines
/// takes twice as long to load or store.
#[inline(always)]
pub fn aligned(buffer: &mut Vec<f64>, len: usize) -> &mut [f64] {
    buffer.resize(buffer.len().max(len + LANES), 0.0);
    let start = buffer.as_ptr().align_offset(LANES * size_of::<f64>()).min(LANES);
    &mut buffer[start..][..len]
}

/// Hints that `values[index]` will be read soon. The index may be out of bounds.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    prefetch_address(values.as_ptr().wrapping_add(index));
}

/// Hints that an address will be read soon. It need not be valid.
#[inline(always)]
pub fn prefetch_address<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and x86-64 always has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_address.cast());
    }
}
