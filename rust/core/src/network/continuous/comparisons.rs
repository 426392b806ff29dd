//! Leave-comparison-out for a continuous outcome.
//!
//! The density is the evidence with only the scored differences of some studies, over that with
//! none of them. Both are downdates of the whole model, if each of those studies is anchored on a
//! scored arm. Comparisons that agree on their anchors share one model.

use super::leave_out::OwnPrior;
use super::{ContinuousFit, Node};
use crate::network::linear::{Means, Part, Unit};
use crate::{Result, Runner, invalid};

/// The studies that compare two treatments.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// Each study's number, ascending, and the positions in it of the arms with those treatments.
    pub studies: Vec<(usize, Vec<usize>)>,
    /// If the half-normal prior on tau was scaled to the data, its SD without these studies.
    pub tau_sd: Option<f64>,
}

/// Comparisons that one model can hold out.
struct Group {
    /// For each study, the position of its anchor.
    anchors: Vec<usize>,
    /// The comparisons' positions in the caller's list.
    numbers: Vec<usize>,
    /// For each of them, all of its studies but the scored differences, and then all of them.
    units: Vec<Vec<Unit>>,
}

impl ContinuousFit {
    /// The log density of each comparison's differences, given the other studies.
    pub fn leave_comparisons_out(
        &self,
        runner: &Runner,
        comparisons: &[Comparison],
    ) -> Result<Vec<f64>> {
        if !comparisons.iter().all(|own| own.fits(&self.model.means)) {
            return Err(invalid!("a comparison needs two or more arms of each of its studies"));
        }
        let groups = grouped(&self.model.means, comparisons);
        let numbers = Vec::from_iter(groups.iter().flat_map(|group| group.numbers.clone()));
        let own_prior = |&at: &usize| OwnPrior::new(&self.model.priors, comparisons[at].tau_sd);
        let priors = Vec::from_iter(numbers.iter().map(own_prior));
        let evidences_at = |serial: &Runner, node: &Node| {
            let mut values = vec![self.model.solve(serial, node, &[])?.log_evidence()];
            for Group { anchors, units, .. } in &groups {
                let solved = self.model.solve(serial, node, anchors)?;
                let (evidence, units) = (solved.log_evidence(), units.iter().map(Vec::as_slice));
                let densities = solved.leave_together_out(serial, units, Part::Whole)?;
                values.extend(densities.iter().map(|density| evidence - density));
            }
            Ok(values)
        };
        let lattice = self.integrate_pairs(runner, &priors, evidences_at)?;
        let mut densities = vec![f64::NAN; comparisons.len()];
        for (number, pair) in numbers.into_iter().zip(lattice.log_integrals[1..].chunks(2)) {
            densities[number] = pair[0] - pair[1];
        }
        Ok(densities)
    }
}

impl Comparison {
    fn fits(&self, means: &Means) -> bool {
        let layout = means.layout();
        self.studies.iter().all(|(study, scored)| {
            *study < layout.n_studies()
                && scored.len() >= 2
                && scored.iter().all(|&position| position < layout.arms(*study).len())
        })
    }

    /// Every arm of its studies. With `keeps_scored`, the scored differences stay in.
    fn arms(&self, means: &Means, anchors: &[usize], keeps_scored: bool) -> Vec<Unit> {
        let mut held_out = Vec::new();
        for (study, scored) in &self.studies {
            for (position, arm) in means.layout().arms(*study).enumerate() {
                let has_row_out = match position == anchors[*study] {
                    true => means.has_level(*study),
                    false => !(keeps_scored && scored.contains(&position)),
                };
                let means = arm..arm + usize::from(has_row_out);
                held_out.push(Unit { means, spreads: arm..arm + 1 });
            }
        }
        held_out
    }
}

/// Puts each comparison in the first group whose anchors so far suit it.
fn grouped(means: &Means, comparisons: &[Comparison]) -> Vec<Group> {
    let mut groups: Vec<(Vec<Option<usize>>, Vec<usize>)> = Vec::new();
    for (number, Comparison { studies, .. }) in comparisons.iter().enumerate() {
        let suits = |anchors: &[Option<usize>]| {
            studies
                .iter()
                .all(|(study, scored)| anchors[*study].is_none_or(|at| scored.contains(&at)))
        };
        let at = groups.iter().position(|(anchors, _)| suits(anchors)).unwrap_or(groups.len());
        if at == groups.len() {
            groups.push((vec![None; means.layout().n_studies()], Vec::new()));
        }
        let (anchors, numbers) = &mut groups[at];
        for (study, scored) in studies {
            anchors[*study].get_or_insert(scored[0]);
        }
        numbers.push(number);
    }
    let with_units = |(anchors, numbers): (Vec<Option<usize>>, Vec<usize>)| {
        let anchors = Vec::from_iter(anchors.into_iter().map(|anchor| anchor.unwrap_or(0)));
        let both =
            |&at: &usize| [true, false].map(|keeps| comparisons[at].arms(means, &anchors, keeps));
        Group { units: numbers.iter().flat_map(both).collect(), anchors, numbers }
    };
    groups.into_iter().map(with_units).collect()
}
