//! The order of a column's values, from the sorting network.
//!
//! Each index rides in the low bits of its value through the network. The few neighbours that those
//! bits could have put out of order are then sorted exactly.

use fearless_simd::prelude::*;

use super::aligned;
use super::sort::{MIN_LEN, sort_into};

/// Buffers for [`stable_order`].
#[derive(Default)]
pub struct Sorter {
    keys: Vec<f64>,
    sorted: Vec<f64>,
    order: Vec<usize>,
}

/// The indices of finite `values` in ascending order of value, with ties in index order.
#[inline(always)]
pub fn stable_order<'a, S: Simd>(simd: S, sorter: &'a mut Sorter, values: &[f64]) -> &'a [usize] {
    let Sorter { keys, sorted, order } = sorter;
    let len = values.len().next_power_of_two().max(MIN_LEN);
    let index_bits = len as u64 - 1;
    // Adding zero turns -0 into 0, so that equal values have equal bits.
    let truncated = |value: f64| (value + 0.0).to_bits() & !index_bits;
    let key = |(&value, index): (&f64, u64)| f64::from_bits(truncated(value) | index);
    let keys = aligned(keys, len);
    for (slot, pair) in keys.iter_mut().zip(values.iter().zip(0..)) {
        *slot = key(pair);
    }
    keys[values.len()..].fill(f64::INFINITY);
    sorted.resize(values.len(), 0.0);
    sort_into(simd, keys, sorted);

    order.clear();
    order.extend(sorted.iter().map(|key| (key.to_bits() & index_bits) as usize));
    // Nearly always no two keys differ in their index alone, which one vectorised pass shows.
    let are_close = |a: &f64, b: &f64| truncated(*a) == truncated(*b);
    if sorted.iter().zip(&sorted[1..]).fold(false, |any, (a, b)| any | are_close(a, b)) {
        let by_value = |a: usize, b: usize| (values[a] + 0.0).total_cmp(&(values[b] + 0.0));
        for run in order.chunk_by_mut(|&a, &b| are_close(&values[a], &values[b])) {
            run.sort_unstable_by(|&a, &b| by_value(a, b).then(a.cmp(&b)));
        }
    }
    order
}
