//! Responses of new groups: each draw gives each group a new effect, which its members share.

use std::ops::Range;

use fearless_simd::Level;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Shared, check_columns};
use crate::draws::columns::{Columns, Tile, for_each_column};
use crate::draws::matrix::Placement;
use crate::integrate::quadrature::family::Family;
use crate::runtime::error::require_finite;
use crate::runtime::random;
use crate::{Matrix, Result, Runner, invalid};

/// The first stream of the groups' effects, and of the members' responses. Low streams are left to
/// what may run under the same seed: a model's sampler, and the uniforms of a randomised PIT.
const EFFECT_STREAMS: u64 = 1 << 62;
const RESPONSE_STREAMS: u64 = 1 << 63;

/// Observations to predict, in any order, with one entry for each in each slice.
pub struct NewMembers<'a> {
    /// Each member's column of eta.
    pub columns: &'a [usize],
    /// Each member's number, which chooses its random numbers and names it in errors.
    pub observations: &'a [usize],
    /// The number of each member's group, which chooses the group's effects.
    pub groups: &'a [usize],
    /// The family's argument, if that has a value per observation. Otherwise zero.
    pub trials: &'a [f64],
    /// What the effect is multiplied by.
    pub slopes: &'a [f64],
}

impl NewMembers<'_> {
    pub(super) fn check(&self, eta: &Matrix) -> Result<()> {
        let lengths =
            [self.observations.len(), self.groups.len(), self.trials.len(), self.slopes.len()];
        if lengths != [self.columns.len(); 4] {
            return Err(invalid!("the new members need one entry each in every slice"));
        }
        check_columns(self.columns, eta)
    }
}

/// The members' columns of eta.
struct MembersEta<'a> {
    eta: &'a Matrix<'a>,
    columns: &'a [usize],
}

impl Columns for MembersEta<'_> {
    fn n_draws(&self) -> usize {
        self.eta.n_draws()
    }

    fn n_columns(&self) -> usize {
        self.columns.len()
    }

    fn fill(&self, level: Level, members: Range<usize>, tile: &mut Tile) {
        let (values, stride) = tile.values_and_stride();
        let place = |(slot, &column)| Placement { column, start: slot * stride };
        let selection = self.eta.select(self.columns[members].iter().enumerate().map(place));
        selection.copy_to(level, 0..self.n_draws(), values);
    }
}

/// Fills `output`, which is members x draws.
pub fn fill<F: Family>(
    runner: &Runner,
    shared: Shared,
    members: &NewMembers,
    seed: u64,
    output: &mut [f64],
) -> Result<()> {
    let eta = MembersEta { eta: shared.eta, columns: members.columns };
    let mut rows: Vec<_> = output.chunks_mut(eta.n_draws().max(1)).collect();
    for_each_column(
        runner,
        [&eta],
        0..rows.len(),
        &mut rows,
        || (),
        |(), member, [eta], row| {
            predict_member::<F>(shared, members, member, seed, eta.values, row)
        },
    )
}

/// Each member draws its group's effects again from the same stream, so none need be stored.
fn predict_member<F: Family>(
    shared: Shared,
    members: &NewMembers,
    member: usize,
    seed: u64,
    eta: &[f64],
    responses: &mut [f64],
) -> Result<()> {
    let observation = members.observations[member];
    require_finite("eta", eta, observation)?;
    let mut effects = random::stream(seed, EFFECT_STREAMS | members.groups[member] as u64);
    let mut noise = random::stream(seed, RESPONSE_STREAMS | observation as u64);
    let (trials, slope) = (members.trials[member], members.slopes[member]);
    for (draw, response) in responses.iter_mut().enumerate() {
        let effect = shared.tau[draw] * effects.sample::<f64, _>(StandardNormal);
        *response =
            F::draw(&mut noise, eta[draw] + slope * effect, trials, shared.dispersion[draw]);
    }
    Ok(())
}
