//! The smallest few values of a long column, in order, without sorting the column.
//!
//! Each round keeps the values below a pivot taken from a small sample, until what is left fits a
//! sorting network. Pivots are values of the column, so ties end the search early. An ordering that
//! defeats the samples falls back to the standard library's linear-time selection.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::sort::{MIN_LEN, sort_into};
use super::{LANES, aligned, for_each, load, padded, splat, store};

/// Pivots come from a sample of this size, the cheapest that the network sorts.
const SAMPLE: usize = MIN_LEN;
/// A minimum is taken over as many candidates as hold this many wanted values on average. The pivot
/// is sharpest near 1.6, but a sorted column needs it under 1.
const IDEAL_HITS: f64 = 0.9;
/// Far more rounds than any column needs, unless its order defeats the samples.
const MAX_ROUNDS: usize = 12;
/// The first pivot is this many standard deviations above the rank that is expected to keep just
/// enough values. A pivot that is too low costs a second pass.
const PIVOT_MARGIN: f64 = 1.2;
/// The network has room for one part in this many more than is wanted, since pivots are not exact.
const SLACK: usize = 6;
/// The buffer of kept values grows by at most this many at a time.
const STRETCH: usize = 512 * LANES;

/// Buffers that are reused from column to column.
#[derive(Default)]
pub struct Selector {
    kept: Vec<f64>,
    spare: Vec<f64>,
}

/// Fills `smallest` with the smallest `smallest.len()` of `values`, ascending. No value may be NaN.
#[simd]
pub fn smallest_sorted<S: Simd>(
    simd: S,
    selector: &mut Selector,
    values: &[f64],
    smallest: &mut [f64],
) {
    let wanted = smallest.len();
    let capacity = (wanted + wanted / SLACK).next_power_of_two().max(MIN_LEN);
    let Selector { kept, spare } = selector;
    let (mut count, mut ceiling, mut round) = (values.len(), f64::INFINITY, 0);
    while count > capacity && round < MAX_ROUNDS {
        let candidates = if round == 0 { values } else { &kept[..count] };
        let Some(narrowed) = narrow(simd, candidates, wanted, spare) else { break };
        (count, ceiling) = (narrowed.count, narrowed.pivot);
        std::mem::swap(kept, spare);
        round += 1;
    }
    if round == 0 {
        kept.clear();
        kept.extend_from_slice(values);
    }
    if count > capacity {
        kept[..count].select_nth_unstable_by(wanted, f64::total_cmp);
        count = wanted;
    }
    // If fewer than `wanted` are left, the rest equal the last pivot.
    let network = aligned(spare, count.max(wanted).next_power_of_two().max(MIN_LEN));
    network[..count].copy_from_slice(&kept[..count]);
    network[count..].fill(ceiling);
    sort_into(simd, network, smallest);
}

/// The outcome of one round: `count` values lie below `pivot`.
struct Narrowed {
    count: usize,
    pivot: f64,
}

/// Copies to `below` the candidates under a pivot that at least `wanted` of them do not exceed.
/// `None` if the sample holds no such pivot.
#[inline(always)]
fn narrow<S: Simd>(
    simd: S,
    candidates: &[f64],
    wanted: usize,
    below: &mut Vec<f64>,
) -> Option<Narrowed> {
    let share = wanted as f64 / candidates.len() as f64;
    let per_minimum = ((IDEAL_HITS / share) as usize).clamp(1, candidates.len() / SAMPLE);
    let mut sorted = Sample([0.0; SAMPLE]);
    sort_into(simd, &mut minima(simd, candidates, per_minimum).0, &mut sorted.0);
    let pivots = &sorted.0;
    let mut rank = likely_rank(1.0 - (1.0 - share).powi(per_minimum as i32));
    let mut step = 2;
    loop {
        let pivot = pivots[rank];
        let count = keep_below(simd, candidates, pivot, below);
        if count >= wanted || count_at_most(simd, candidates, pivot) >= wanted {
            return Some(Narrowed { count, pivot });
        }
        if pivot == pivots[SAMPLE - 1] {
            return None;
        }
        let next_distinct = pivots.partition_point(|&other| other <= pivot);
        rank = (rank + step).max(next_distinct).min(SAMPLE - 1);
        step *= 2;
    }
}

#[repr(align(64))]
struct Sample([f64; SAMPLE]);

/// A sample in which each value is the least of `per_minimum` candidates that lie far apart. Few
/// single candidates would fall near a pivot so far down the tail, and most of these do.
#[inline(always)]
fn minima<S: Simd>(simd: S, candidates: &[f64], per_minimum: usize) -> Sample {
    const VECTORS: usize = SAMPLE / LANES;
    let step = candidates.len() / (VECTORS * per_minimum);
    let mut sample = Sample([0.0; SAMPLE]);
    for first in 0..VECTORS {
        let mut least = splat(simd, f64::INFINITY);
        for turn in 0..per_minimum {
            let start = (first + turn * VECTORS) * step;
            least = least.min(load(simd, candidates, start, f64::INFINITY));
        }
        store(least, &mut sample.0, first * LANES);
    }
    sample
}

/// The rank of a safe pivot, if this share of the sample is expected to be among the wanted values.
#[inline(always)]
fn likely_rank(share: f64) -> usize {
    let expected = share * SAMPLE as f64;
    let binomial_sd = (expected * (1.0 - share)).sqrt();
    let rounded = (expected + PIVOT_MARGIN * binomial_sd + 0.5) as usize;
    rounded.min(SAMPLE - 1)
}

#[simd]
fn keep_below<S: Simd>(simd: S, values: &[f64], pivot: f64, below: &mut Vec<f64>) -> usize {
    keep(
        simd,
        values,
        below,
        #[inline(always)]
        |x, _| (x.simd_lt(pivot), x),
    )
}

/// The indices, in order and as floats, of the values that do not exceed `limit`.
#[simd]
pub fn indices_at_most<'a, S: Simd>(
    simd: S,
    selector: &'a mut Selector,
    values: &[f64],
    limit: f64,
) -> &'a [f64] {
    let count = keep(
        simd,
        values,
        &mut selector.kept,
        #[inline(always)]
        |x, indices| (x.simd_le(limit), indices),
    );
    &selector.kept[..count]
}

/// `choose` takes some values and their indices, and gives a mask and the lanes to keep under it.
/// It must keep nothing for a NaN. `kept` grows as it fills, since most of a long column is dropped.
#[inline(always)]
fn keep<S: Simd>(
    simd: S,
    values: &[f64],
    kept: &mut Vec<f64>,
    choose: impl Fn(S::f64s, S::f64s) -> (S::mask64s, S::f64s),
) -> usize {
    let width = S::f64s::LEN;
    let (mut count, mut indices) = (0, S::f64s::from_fn(simd, |lane| lane as f64));
    for stretch in values.chunks(STRETCH) {
        kept.resize(kept.len().max(count + stretch.len() + width), 0.0);
        let (kept, mut vectors) = (&mut kept[..], stretch.chunks_exact(width));
        let mut take = {
            #[inline(always)]
            |x| {
                let (mask, lanes) = choose(x, indices);
                lanes.compress(mask).store_slice(&mut kept[count..count + width]);
                count += mask.to_bitmask().count_ones() as usize;
                indices += width as f64;
            }
        };
        for lanes in &mut vectors {
            take(S::f64s::from_slice(simd, lanes));
        }
        let rest = vectors.remainder();
        if !rest.is_empty() {
            take(S::f64s::from_slice(simd, &padded(rest, f64::NAN)[..width]));
        }
    }
    count
}

#[inline(always)]
fn count_at_most<S: Simd>(simd: S, values: &[f64], limit: f64) -> usize {
    let mut count = splat(simd, 0.0);
    for_each(
        simd,
        values,
        f64::NAN,
        #[inline(always)]
        |x| count += x.simd_le(limit).select(splat(simd, 1.0), splat(simd, 0.0)),
    );
    count.reduce_sum() as usize
}
