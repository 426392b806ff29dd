//! Some groups' columns of eta, read a band of eight draws at a time.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::Groups;
use crate::draws::matrix::{Placement, Selection};
use crate::integrate::quadrature::family::{Count, Family};
use crate::integrate::quadrature::group::{self, Group};
use crate::math::simd::LANES;
use crate::runtime::error::non_finite_name;
use crate::runtime::memory::grow;
use crate::{Matrix, Result, invalid};

/// A thread's copy of eta: for each member, one draw in each lane. Lanes without a draw hold zero.
pub type Band = Vec<[f64; LANES]>;

/// Groups that are ready for any band of draws.
pub struct Prepared<'a> {
    /// Each group, with the place of its members in a band.
    pub groups: Vec<(Group<'a>, Range<usize>)>,
    observations: &'a [usize],
    eta: Selection<'a>,
    level: Level,
}

impl<'a> Prepared<'a> {
    pub fn new<F: Family>(
        level: Level,
        eta: &'a Matrix,
        groups: &Groups<'a>,
        counts: &'a [Count],
    ) -> Self {
        let prepare = |span: Range<usize>| {
            let (counts, slopes) = (&counts[span.clone()], &groups.slopes[span.clone()]);
            (dispatch!(level, simd => group::prepare::<_, F>(simd, counts, slopes)), span)
        };
        let place = |(member, &column)| Placement { column, start: member * LANES };
        Self {
            groups: groups.spans().map(prepare).collect(),
            observations: groups.observations,
            eta: eta.select(groups.columns.iter().enumerate().map(place)),
            level,
        }
    }

    /// Reads at most eight consecutive draws, and refuses a value that is not finite.
    pub fn read(&self, draws: Range<usize>, band: &mut Band) -> Result<()> {
        let values = self.zeroed(band)?;
        // Adding, unlike copying, tells whether every value was finite.
        if self.eta.add_to(self.level, draws.clone(), values) {
            return Ok(());
        }
        let at = values.iter().position(|value| !value.is_finite()).unwrap_or(0);
        let value = non_finite_name(values[at]);
        let (draw, observation) = (draws.start + at % LANES, self.observations[at / LANES]);
        Err(invalid!("{value} in eta at draw {draw}, observation {observation}"))
    }

    /// Reads at most eight draws from anywhere, whatever their values.
    pub fn read_scattered(&self, draws: &[usize], band: &mut Band) -> Result<()> {
        let values = self.zeroed(band)?;
        for (lane, &draw) in draws.iter().enumerate() {
            self.eta.copy_to(self.level, draw..draw + 1, &mut values[lane..]);
        }
        Ok(())
    }

    fn zeroed<'b>(&self, band: &'b mut Band) -> Result<&'b mut [f64]> {
        band.clear();
        grow(band, self.eta.n_columns(), [0.0; LANES])?;
        Ok(band.as_flattened_mut())
    }
}
