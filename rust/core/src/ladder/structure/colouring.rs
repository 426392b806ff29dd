//! Sorting sets into few classes whose members do not overlap, so one evaluation serves a class.

use roaring::RoaringBitmap;

/// The colour of each set, counted from 0. Sets of one colour are disjoint.
pub fn colour<'a>(sets: impl IntoIterator<Item = &'a RoaringBitmap>) -> Vec<usize> {
    let mut taken: Vec<RoaringBitmap> = Vec::new();
    let first_fit = |set: &RoaringBitmap| {
        let colour = taken.iter().position(|used| used.is_disjoint(set)).unwrap_or(taken.len());
        if colour == taken.len() {
            taken.push(RoaringBitmap::new());
        }
        taken[colour] |= set;
        colour
    };
    sets.into_iter().map(first_fit).collect()
}
