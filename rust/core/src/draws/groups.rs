//! Sums of columns within groups, from blocks of observations that each arrive once.
//!
//! A group holds memory from its first member to its last. Members are always added in the order
//! of the observations, so the sums do not depend on blocks, threads or memory order.

use std::collections::HashMap;
use std::ops::Range;

use fearless_simd::Level;

use crate::draws::columns::{Columns, Tile, for_each_column, padded_stride};
use crate::draws::matrix::{Placement, Selection};
use crate::math::simd::LANES;
use crate::runtime::error::require_finite;
use crate::runtime::memory::{filled, grow};
use crate::{Error, Matrix, Result, Runner, invalid};

/// One sweep over a block adds to at most this many cells of sums (16 MB).
const SWEEP_CELLS: usize = 2 * 1024 * 1024;
/// Keeps a task short enough to interrupt.
const MAX_SWEEP_LEN: usize = 64 * 1024;
/// The draws are cut into about this many bands, for threads to share.
const BANDS: usize = 16;
/// A lower band is mostly overhead, and a higher one falls out of cache.
const MIN_BAND_HEIGHT: usize = 4 * LANES;
const MAX_BAND_HEIGHT: usize = 64 * LANES;
/// The slot of a group that has not begun.
const NO_SLOT: usize = usize::MAX;

/// Running sums for the groups that have begun and not yet ended.
pub struct GroupSums {
    group_of: Vec<usize>,
    members_left: Vec<usize>,
    slot_of: Vec<usize>,
    free_slots: Vec<usize>,
    n_slots: usize,
    n_draws: usize,
    n_seen: usize,
    /// Threads share out bands of draws. A band holds `band_height` sums for each slot.
    bands: Vec<Vec<f64>>,
    band_height: usize,
}

/// Groups whose last member has been added, as columns.
pub struct Finished<'a> {
    /// Their numbers, in the order of the columns.
    pub groups: &'a [usize],
    sums: &'a GroupSums,
}

/// What one pass over some of a block's observations does.
#[derive(Default)]
struct Sweep {
    placements: Vec<Placement>,
    /// The slots of the groups that begin in it, which must be cleared first.
    fresh_slots: Vec<usize>,
    finished_groups: Vec<usize>,
}

impl GroupSums {
    /// `group_of` numbers each observation's group from 0, with no number unused.
    pub fn new(n_draws: usize, group_of: Vec<usize>) -> Result<Self> {
        let n_groups = group_of.iter().max().map_or(0, |last| last.saturating_add(1));
        let mut members_left = filled(0, n_groups.min(group_of.len()))?;
        for &group in &group_of {
            if let Some(members) = members_left.get_mut(group) {
                *members += 1;
            }
        }
        if n_groups > group_of.len() || members_left.contains(&0) {
            return Err(invalid!("groups must be numbered from 0 with no number unused"));
        }
        let band_height =
            (n_draws / BANDS).next_multiple_of(LANES).clamp(MIN_BAND_HEIGHT, MAX_BAND_HEIGHT);
        Ok(Self {
            slot_of: filled(NO_SLOT, n_groups)?,
            bands: filled(Vec::new(), n_draws.div_ceil(band_height))?,
            free_slots: Vec::new(),
            n_slots: 0,
            n_seen: 0,
            group_of,
            members_left,
            n_draws,
            band_height,
        })
    }

    /// The number of groups, begun or not.
    pub fn n_groups(&self) -> usize {
        self.slot_of.len()
    }

    /// Adds the next block, and hands each group that it completes to `consume`. Errors number the
    /// block's observations from `first`.
    pub fn add(
        &mut self,
        runner: &Runner,
        block: &Matrix,
        first: usize,
        mut consume: impl FnMut(&Finished) -> Result<()>,
    ) -> Result<()> {
        let seen = self.n_seen;
        if block.n_draws() != self.n_draws || block.n_columns() > self.group_of.len() - seen {
            return Err(invalid!("the block at observation {first} does not fit the groups"));
        }
        self.n_seen += block.n_columns();
        let lists = self.split_by_group(seen..self.n_seen);
        for observations in lists.iter().flat_map(|list| list.chunks(MAX_SWEEP_LEN)) {
            let sweep = self.plan_sweep(observations, seen);
            let added =
                self.add_members(runner, &block.select(sweep.placements), &sweep.fresh_slots);
            if let Err(Error::Invalid(_)) = added {
                name_non_finite(runner, block, first)?;
            }
            added?;
            consume(&Finished { groups: &sweep.finished_groups, sums: self })?;
            self.free_slots.extend(sweep.finished_groups.iter().map(|&group| self.slot_of[group]));
        }
        Ok(())
    }

    /// Gives a slot to each group that begins, and notes those that end. The block's first column
    /// is observation `block_start`.
    fn plan_sweep(&mut self, observations: &[usize], block_start: usize) -> Sweep {
        let stride = padded_stride(self.band_height);
        let mut sweep = Sweep::default();
        sweep.placements.reserve(observations.len());
        for &observation in observations {
            let group = self.group_of[observation];
            if self.slot_of[group] == NO_SLOT {
                let slot = self.free_slots.pop().unwrap_or(self.n_slots);
                self.slot_of[group] = slot;
                self.n_slots = self.n_slots.max(slot + 1);
                sweep.fresh_slots.push(slot);
            }
            let start = self.slot_of[group] * stride;
            sweep.placements.push(Placement { column: observation - block_start, start });
            self.members_left[group] -= 1;
            if self.members_left[group] == 0 {
                sweep.finished_groups.push(group);
            }
        }
        sweep
    }

    /// Adds the members to their groups' sums, band by band. Fails if a value is not finite.
    fn add_members(
        &mut self,
        runner: &Runner,
        members: &Selection,
        fresh_slots: &[usize],
    ) -> Result<()> {
        let Self { band_height: height, n_draws, n_slots, .. } = *self;
        let (level, stride) = (runner.level, padded_stride(height));
        runner.for_each(
            n_draws * members.n_columns(),
            self.bands.iter_mut().enumerate(),
            || (),
            |(), (band, sums)| {
                grow(sums, n_slots * stride, 0.0)?;
                for slot in fresh_slots {
                    sums[slot * stride..][..height].fill(0.0);
                }
                let draws = band * height..n_draws.min((band + 1) * height);
                let all_finite = members.add_to(level, draws, sums);
                if all_finite { Ok(()) } else { Err(invalid!("not finite")) }
            },
        )
    }

    /// Splits observations into ascending lists that each touch a bounded number of groups.
    fn split_by_group(&self, observations: Range<usize>) -> Vec<Vec<usize>> {
        let groups_per_sweep = (SWEEP_CELLS / padded_stride(self.n_draws)).max(LANES);
        if self.n_groups().min(observations.len()) <= groups_per_sweep {
            return vec![observations.collect()];
        }
        let mut sweep_of = HashMap::new();
        let mut sweeps: Vec<Vec<usize>> = Vec::new();
        for observation in observations {
            let next = sweep_of.len() / groups_per_sweep;
            let sweep = *sweep_of.entry(self.group_of[observation]).or_insert(next);
            sweeps.resize(sweeps.len().max(sweep + 1), Vec::new());
            sweeps[sweep].push(observation);
        }
        sweeps
    }
}

/// Fails with the place of the block's first value that is not finite.
fn name_non_finite(runner: &Runner, block: &Matrix, first: usize) -> Result<()> {
    let n_columns = block.n_columns();
    for_each_column(
        runner,
        [block],
        0..n_columns,
        &mut vec![(); n_columns],
        || (),
        |(), index, [column], ()| require_finite("log_lik", column.values, first + index),
    )
}

impl Finished<'_> {
    /// Writes the sums of `self.groups[index]`.
    pub fn copy_to(&self, index: usize, column: &mut [f64]) {
        let GroupSums { bands, band_height, slot_of, .. } = self.sums;
        let start = slot_of[self.groups[index]] * padded_stride(*band_height);
        for (target, band) in column.chunks_mut(*band_height).zip(bands) {
            target.copy_from_slice(&band[start..][..target.len()]);
        }
    }
}

impl Columns for Finished<'_> {
    fn n_draws(&self) -> usize {
        self.sums.n_draws
    }

    fn n_columns(&self) -> usize {
        self.groups.len()
    }

    fn fill(&self, _: Level, columns: Range<usize>, tile: &mut Tile) {
        for (slot, index) in columns.enumerate() {
            self.copy_to(index, tile.column(slot));
        }
    }
}
