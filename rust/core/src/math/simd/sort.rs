//! A bitonic sorting network: branch-free, so no distribution of values is slower than another.
//!
//! The values are viewed as rows of the CPU's own vector width, and each lane holds one part of the
//! sorted order. All but a few stages then compare whole rows, with no shuffle, and eight rows at a
//! time go through three stages without leaving the registers.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::{LANES, store_partial, transposed};

/// The shortest slice that [`sort_into`] takes at every level: eight of the widest rows.
pub const MIN_LEN: usize = 64;

/// Sorts `scrambled`, whose length is a power of two of at least [`MIN_LEN`] and which holds no
/// NaN, and writes the smallest `sorted.len()` values there in ascending order.
#[simd]
pub fn sort_into<S: Simd>(simd: S, scrambled: &mut [f64], sorted: &mut [f64]) {
    assert!(scrambled.len().is_power_of_two() && scrambled.len() >= MIN_LEN);
    let width = S::f64s::LEN;
    let n_rows = scrambled.len() / width;
    sort_each_lane(simd, scrambled);
    merge_lanes::<S, 2>(simd, scrambled);
    merge_lanes::<S, 4>(simd, scrambled);
    merge_lanes::<S, 8>(simd, scrambled);
    for (first, square) in (0..).step_by(width).zip(scrambled.chunks_exact(width * width)) {
        let columns = transposed(
            simd,
            #[inline(always)]
            |row| S::f64s::from_slice(simd, &square[row * width..][..width]),
        );
        for (lane, column) in columns[..width].iter().enumerate() {
            let rest = sorted.get_mut(lane * n_rows + first..).unwrap_or_default();
            if rest.len() >= width {
                column.store_slice(&mut rest[..width]);
            } else if !rest.is_empty() {
                store_partial(column.as_slice(), rest);
            }
        }
    }
}

/// Sorts runs of eight rows, and merges them until each lane is one run.
#[inline(always)]
fn sort_each_lane<S: Simd>(simd: S, values: &mut [f64]) {
    let width = S::f64s::LEN;
    in_registers(simd, values, 1, Network::Sort);
    let mut run = 16;
    while run * width <= values.len() {
        in_registers(simd, values, run / 8, Network::MirroredMerge);
        finish_merge(simd, values, run / 16);
        run *= 2;
    }
}

/// In each group of `GROUP` lanes, merges the run in its lower half with that in its upper half.
#[inline(always)]
fn merge_lanes<S: Simd, const GROUP: usize>(simd: S, values: &mut [f64]) {
    let width = S::f64s::LEN;
    if GROUP > width {
        return;
    }
    let (low, high) = values.split_at_mut(values.len() / 2);
    for (a, b) in low.chunks_exact_mut(width).zip(high.rchunks_exact_mut(width)) {
        let (row, mirrored) = (S::f64s::from_slice(simd, a), S::f64s::from_slice(simd, b));
        let mirrored = flipped(simd, mirrored, GROUP - 1);
        let (mut x, mut y) = across_lanes(simd, row, mirrored, GROUP / 2);
        y = flipped(simd, y, GROUP - 1);
        for distance in [2, 1] {
            if distance <= GROUP / 4 {
                (x, _) = across_lanes(simd, x, flipped(simd, x, distance), distance);
                (y, _) = across_lanes(simd, y, flipped(simd, y, distance), distance);
            }
        }
        x.store_slice(a);
        y.store_slice(b);
    }
    finish_merge(simd, values, values.len() / width / 2);
}

/// The smaller and the larger value in each lane.
#[inline(always)]
fn ordered<S: Simd>(a: S::f64s, b: S::f64s) -> (S::f64s, S::f64s) {
    let smaller = a.min(b);
    if S::f64s::LEN == LANES {
        // With AVX-512 this is one instruction, and it can run on more ports than a maximum.
        (smaller, S::f64s::from_bits(a.to_bits() ^ b.to_bits() ^ smaller.to_bits()))
    } else {
        (smaller, b.max(a))
    }
}

/// Each pair of rows in turn takes its smaller values first. As a loop over a table this would not
/// be unrolled, and the rows would leave the registers.
macro_rules! exchange {
    ($rows:ident: $(($low:literal $high:literal))*) => {
        $(($rows[$low], $rows[$high]) = ordered::<S>($rows[$low], $rows[$high]);)*
    };
}

#[derive(Clone, Copy)]
enum Network {
    /// An optimal one of 19 comparators.
    Sort,
    /// The bitonic stages at distances 4, 2 and 1.
    Merge,
    /// The first three stages of a merge of two runs, which start by pairing mirrored rows.
    MirroredMerge,
}

/// Runs the network on every set of eight rows that are `gap` rows apart.
#[inline(always)]
fn in_registers<S: Simd>(simd: S, values: &mut [f64], gap: usize, network: Network) {
    let (width, step) = (S::f64s::LEN, gap * S::f64s::LEN);
    for block in values.chunks_exact_mut(8 * step) {
        for first in (0..step).step_by(width) {
            let upper_first = match network {
                Network::MirroredMerge => step - width - first,
                Network::Sort | Network::Merge => first,
            };
            let start = |at: usize| at * step + if at < 4 { first } else { upper_first };
            let mut rows = [S::f64s::splat(simd, 0.0); 8];
            for (at, row) in rows.iter_mut().enumerate() {
                *row = S::f64s::from_slice(simd, &block[start(at)..][..width]);
            }
            match network {
                Network::Sort => {
                    exchange!(rows: (0 2) (1 3) (4 6) (5 7) (0 4) (1 5) (2 6) (3 7) (0 1) (2 3));
                    exchange!(rows: (4 5) (6 7) (2 4) (3 5) (1 4) (3 6) (1 2) (3 4) (5 6));
                }
                Network::Merge => {
                    exchange!(rows: (0 4) (1 5) (2 6) (3 7) (0 2) (1 3) (4 6) (5 7));
                    exchange!(rows: (0 1) (2 3) (4 5) (6 7));
                }
                Network::MirroredMerge => {
                    exchange!(rows: (0 7) (1 6) (2 5) (3 4) (0 2) (1 3) (4 6) (5 7));
                    exchange!(rows: (0 1) (2 3) (4 5) (6 7));
                }
            }
            for (at, row) in rows.iter().enumerate() {
                row.store_slice(&mut block[start(at)..][..width]);
            }
        }
    }
}

/// The bitonic stages at distances of `distance`, `distance / 2`, ..., 1 rows. The last pass may
/// repeat a stage, which changes nothing and costs less than another trip through memory.
#[inline(always)]
fn finish_merge<S: Simd>(simd: S, values: &mut [f64], mut distance: usize) {
    while distance >= 8 {
        in_registers(simd, values, distance / 4, Network::Merge);
        distance /= 8;
    }
    in_registers(simd, values, 1, Network::Merge);
}

/// Each lane takes the value of the lane whose number differs from its own in these bits.
#[inline(always)]
fn flipped<S: Simd>(simd: S, row: S::f64s, bits: usize) -> S::f64s {
    S::f64s::from_fn(simd, |lane| row.as_slice()[lane ^ bits])
}

/// Compares lane by lane. The first result takes the larger value where a lane's number has `bit`.
#[inline(always)]
fn across_lanes<S: Simd>(simd: S, a: S::f64s, b: S::f64s, bit: usize) -> (S::f64s, S::f64s) {
    let upper = S::f64s::from_fn(simd, |lane| (lane & bit) as f64).simd_gt(0.0);
    let (low, high) = ordered::<S>(a, b);
    (upper.select(high, low), upper.select(low, high))
}
