//! What the studies determine with no prior, whatever their outcomes.

use super::{Means, Part, Setting, Solved, Unit};
use crate::network::Layout;
use crate::{Error, Result, Runner};

/// Units that one model can hold out.
pub(crate) struct Anchored {
    /// As in [`Setting`].
    pub anchors: Vec<usize>,
    /// The units' positions in the caller's list.
    pub numbers: Vec<usize>,
    /// The units themselves.
    pub units: Vec<Unit>,
}

/// Splits the chosen units by the anchor that they need: a baseline arm is held out with the next
/// arm as the anchor. The first group, with the baseline as its anchor, is there even if empty.
pub(crate) fn by_anchor(
    layout: &Layout,
    units: &[Unit],
    is_chosen: impl Fn(usize) -> bool,
) -> Vec<Anchored> {
    let empty = |anchors| Anchored { anchors, numbers: Vec::new(), units: Vec::new() };
    let mut groups = vec![empty(Vec::new()), empty(vec![1; layout.n_studies()])];
    for (number, unit) in units.iter().enumerate().filter(|&(number, _)| is_chosen(number)) {
        let group = &mut groups[usize::from(layout.is_baseline(unit.means.start))];
        group.numbers.push(number);
        group.units.push(unit.clone());
    }
    groups.retain(|group| group.anchors.is_empty() || !group.units.is_empty());
    groups
}

impl Means {
    /// The first coefficient that the data do not determine, if there is one.
    pub fn unidentified(&self, runner: &Runner) -> Result<Option<usize>> {
        match self.require_identified(runner) {
            Ok(()) => Ok(None),
            Err(Error::Singular { parameter }) => Ok(Some(parameter)),
            Err(other) => Err(other),
        }
    }

    /// Fails with [`Error::Singular`] unless the data determine every coefficient.
    fn require_identified(&self, runner: &Runner) -> Result<()> {
        Solved::new(runner, self, Setting::flat(&[])).map(drop)
    }

    /// For each unit, whether the other data still determine every coefficient.
    pub(crate) fn estimable(&self, runner: &Runner, units: &[Unit]) -> Result<Vec<bool>> {
        let mut estimable = vec![false; units.len()];
        for group in by_anchor(&self.layout, units, |_| true) {
            let solved = Solved::new(runner, self, Setting::flat(&group.anchors))?;
            let densities = solved.leave_out(runner, &group.units, Part::Whole)?;
            for (number, density) in group.numbers.into_iter().zip(densities) {
                estimable[number] = !density.is_nan();
            }
        }
        Ok(estimable)
    }
}
