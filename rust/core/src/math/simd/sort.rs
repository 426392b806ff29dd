//! A bitonic sorting network: branch-free, so no distribution of values is slower than another.
//!
//! The values are viewed as rows of four lanes, and each lane holds one quarter of the sorted
//! order. All but three stages then compare whole rows, with no shuffle.

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, mask64x4};
use fearless_simd_macros::simd;

/// The shortest slice that [`sort_into`] takes.
pub const MIN_LEN: usize = 32;
type Row = [f64; 4];
const ODD_LANES: Row = [0.0, 1.0, 0.0, 1.0];
const HIGH_LANES: Row = [0.0, 0.0, 1.0, 1.0];

/// Sorts `scrambled`, whose length is a power of two of at least [`MIN_LEN`] and which holds no
/// NaN, and writes the smallest `sorted.len()` values there in ascending order.
#[simd]
pub fn sort_into<S: Simd>(simd: S, scrambled: &mut [f64], sorted: &mut [f64]) {
    assert!(scrambled.len().is_power_of_two() && scrambled.len() >= MIN_LEN);
    let rows = scrambled.as_chunks_mut::<4>().0;
    sort_each_lane(simd, rows);
    merge_lane_pairs(simd, rows);
    merge_halves(simd, rows);
    for (lane, quarter) in sorted.chunks_mut(rows.len()).enumerate() {
        for (slot, row) in quarter.iter_mut().zip(rows.iter()) {
            *slot = row[lane];
        }
    }
}

/// Sorts runs of eight rows, and merges them until each lane is one run.
#[inline(always)]
fn sort_each_lane<S: Simd>(simd: S, rows: &mut [Row]) {
    for eight in rows.as_chunks_mut::<8>().0 {
        in_registers(simd, eight, &SORT_EIGHT);
    }
    let mut run = 16;
    while run <= rows.len() {
        for merged in rows.chunks_exact_mut(run) {
            let (low, high) = merged.split_at_mut(run / 2);
            compare_rows(simd, low.iter_mut().zip(high.iter_mut().rev()));
        }
        finish_merge(simd, rows, run / 4);
        run *= 2;
    }
}

/// Merges lane 0 with lane 1, and lane 2 with lane 3.
#[inline(always)]
fn merge_lane_pairs<S: Simd>(simd: S, rows: &mut [Row]) {
    let odd_lanes = lane_mask(simd, ODD_LANES);
    let half = rows.len() / 2;
    let (low, high) = rows.split_at_mut(half);
    for (a, b) in low.iter_mut().zip(high.iter_mut().rev()) {
        let mirrored = swap_pairs(f64x4::load_array_ref(simd, b));
        let (x, y) = across_lanes(f64x4::load_array_ref(simd, a), mirrored, odd_lanes);
        (*a, *b) = (x.to_array(), swap_pairs(y).to_array());
    }
    finish_merge(simd, rows, half);
}

/// Merges the run in lanes 0 and 1 with the run in lanes 2 and 3.
#[inline(always)]
fn merge_halves<S: Simd>(simd: S, rows: &mut [Row]) {
    let (odd_lanes, high_lanes) = (lane_mask(simd, ODD_LANES), lane_mask(simd, HIGH_LANES));
    let half = rows.len() / 2;
    let (low, high) = rows.split_at_mut(half);
    for (a, b) in low.iter_mut().zip(high.iter_mut().rev()) {
        let mirrored = f64x4::load_array_ref(simd, b).reverse();
        let (x, y) = across_lanes(f64x4::load_array_ref(simd, a), mirrored, high_lanes);
        let y = y.reverse();
        let (x, _) = across_lanes(x, swap_pairs(x), odd_lanes);
        let (y, _) = across_lanes(y, swap_pairs(y), odd_lanes);
        (*a, *b) = (x.to_array(), y.to_array());
    }
    finish_merge(simd, rows, half);
}

/// The mask of the lanes that hold a 1.
#[inline(always)]
fn lane_mask<S: Simd>(simd: S, lanes: Row) -> mask64x4<S> {
    f64x4::load_array(simd, lanes).simd_gt(0.5)
}

/// An optimal 19-comparator network.
const SORT_EIGHT: [(usize, usize); 19] = [
    (0, 2),
    (1, 3),
    (4, 6),
    (5, 7),
    (0, 4),
    (1, 5),
    (2, 6),
    (3, 7),
    (0, 1),
    (2, 3),
    (4, 5),
    (6, 7),
    (2, 4),
    (3, 5),
    (1, 4),
    (3, 6),
    (1, 2),
    (3, 4),
    (5, 6),
];
/// The bitonic stages at distances 4, 2 and 1.
const MERGE_EIGHT: [(usize, usize); 12] = [
    (0, 4),
    (1, 5),
    (2, 6),
    (3, 7),
    (0, 2),
    (1, 3),
    (4, 6),
    (5, 7),
    (0, 1),
    (2, 3),
    (4, 5),
    (6, 7),
];

#[inline(always)]
fn in_registers<S: Simd, const N: usize>(
    simd: S,
    rows: &mut [Row; 8],
    network: &[(usize, usize); N],
) {
    let mut vectors = [f64x4::splat(simd, 0.0); 8];
    for (vector, row) in vectors.iter_mut().zip(rows.iter()) {
        *vector = f64x4::load_array_ref(simd, row);
    }
    for &(low, high) in network {
        (vectors[low], vectors[high]) =
            (vectors[low].min(vectors[high]), vectors[high].max(vectors[low]));
    }
    for (vector, row) in vectors.iter().zip(rows) {
        *row = vector.to_array();
    }
}

#[inline(always)]
fn compare_rows<'a, S: Simd>(simd: S, pairs: impl Iterator<Item = (&'a mut Row, &'a mut Row)>) {
    for (low, high) in pairs {
        let (a, b) = (f64x4::load_array_ref(simd, low), f64x4::load_array_ref(simd, high));
        (*low, *high) = (a.min(b).to_array(), b.max(a).to_array());
    }
}

/// The bitonic stages at distances `distance`, `distance / 2`, ..., 1 (at least 4).
#[inline(always)]
fn finish_merge<S: Simd>(simd: S, rows: &mut [Row], mut distance: usize) {
    while distance >= 8 {
        for pair in rows.chunks_exact_mut(2 * distance) {
            let (low, high) = pair.split_at_mut(distance);
            compare_rows(simd, low.iter_mut().zip(high));
        }
        distance /= 2;
    }
    for eight in rows.as_chunks_mut::<8>().0 {
        in_registers(simd, eight, &MERGE_EIGHT);
    }
}

#[inline(always)]
fn swap_pairs<S: Simd>(row: f64x4<S>) -> f64x4<S> {
    row.slide_within_blocks::<1>(row)
}

/// Compares lane by lane; the first result takes the larger value in the `upper` lanes.
#[inline(always)]
fn across_lanes<S: Simd>(a: f64x4<S>, b: f64x4<S>, upper: mask64x4<S>) -> (f64x4<S>, f64x4<S>) {
    let (low, high) = (a.min(b), b.max(a));
    (upper.select(high, low), upper.select(low, high))
}
