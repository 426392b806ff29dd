//! Networks of binomial or Poisson arms, with any patient rows and contrasts.
//!
//! Quadrature integrates out the own parameters of each study that it can. What is left is a
//! density given tau, which is importance sampled.

mod arm;
mod checks;
mod copula;
mod density;
mod deviance;
mod fit;
mod leave_out;
mod link;
mod patients;
mod plain;
mod pmf;
mod population;
mod reach;
mod regression;
mod study;
mod totals;

use std::sync::Arc;

pub use arm::{Column, Members};
pub use copula::latent_correlation;
use faer::Mat;
pub use fit::{CountFit, Diagnostics, Sampling};
pub use leave_out::{CountScores, CountTerm, Part};
pub use link::Link;
pub use population::{Marginal, integration_points, mean_response};

use self::arm::Arm;
use self::study::{Baseline, Study, Trial};
use super::Layout;
use super::contrasts::Contrasts;
use super::rows::Row;
use crate::{Result, invalid};

/// What one arm reports.
#[derive(Clone, Default)]
pub struct Counted {
    /// Its events. In a study of contrasts, its difference from any one arm.
    pub y: f64,
    /// Its trials or its exposure. 0 in a study of contrasts.
    pub size: f64,
    /// The log of its follow-up, under the complementary log-log link.
    pub offset: f64,
    /// Its patients, or the points that stand for them.
    pub members: Members,
}

/// The outcomes of every arm of a network.
pub struct Counts {
    layout: Layout,
    link: Link,
    arms: Vec<Counted>,
    covariances: Vec<Vec<f64>>,
}

impl Counts {
    /// `covariances` has, for each study of contrasts, that of its arms' `y`, row after row. The
    /// entries for other studies are not read.
    pub fn new(
        layout: Layout,
        link: Link,
        arms: Vec<Counted>,
        covariances: Vec<Vec<f64>>,
    ) -> Result<Self> {
        let members_fit = |Counted { members, size, .. }: &Counted| {
            let fits = |column: &Column| {
                column.centred.len() == members.len()
                    && column.coefficients.iter().all(|&at| at < layout.n_parameters())
            };
            let are_all = |outcomes: &Vec<f64>| {
                outcomes.len() as f64 == *size
                    && (members.columns.is_empty() || outcomes.len() == members.len())
            };
            members.len() > 0
                && members.columns.iter().all(fits)
                && members.outcomes.as_ref().is_none_or(are_all)
                && (link != Link::Log || members.columns.is_empty())
        };
        let study_fits = |study: usize| {
            let own = &arms[layout.arms(study)];
            own.iter().all(|arm| arm.size > 0.0)
                || covariances.get(study).is_some_and(|all| all.len() == own.len().pow(2))
        };
        if arms.len() != layout.n_arms()
            || !arms.iter().all(members_fit)
            || !(0..layout.n_studies()).all(study_fits)
        {
            return Err(invalid!("the counts do not fit the arms"));
        }
        Ok(Self { layout, link, arms, covariances })
    }

    fn into_studies(self, baseline: Baseline) -> Vec<Arc<Study>> {
        let Self { layout, link, arms, covariances } = self;
        let mut arms = arms.into_iter();
        let study = |number: usize| {
            let rows = layout.centred_rows(number);
            let own: Vec<Counted> = arms.by_ref().take(rows.len()).collect();
            if own.iter().all(|arm| arm.size > 0.0) {
                let arms = own.into_iter().zip(rows).map(|(arm, row)| arm.into_arm(link, row));
                return Study::of_counts(Trial { arms: arms.collect(), baseline });
            }
            let covariance =
                Mat::from_fn(own.len(), own.len(), |a, b| covariances[number][a * own.len() + b]);
            let y = own.iter().map(|arm| arm.y).collect();
            Arc::new(Study::Contrasts(Contrasts { rows, y, covariance }))
        };
        (0..layout.n_studies()).map(study).collect()
    }
}

impl Counted {
    fn into_arm(self, link: Link, row: Row) -> Arm {
        let (failures, exposure) =
            if link == Link::Log { (1.0, self.size) } else { (self.size - self.y, 1.0) };
        let (offset, members) = (self.offset + exposure.ln(), Arc::new(self.members));
        Arm { link, events: self.y, failures, offset, row, members, is_pooled: false }
    }
}
