//! Independent draws from the posterior of a network with a continuous outcome.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{ContinuousFit, SIGMA, TAU};
use crate::integrate::summary::whole_shares;
use crate::network::Draws;
use crate::runtime::memory::filled;
use crate::runtime::random;
use crate::{Result, Runner};

impl ContinuousFit {
    /// They come node by node. With `study`, they have that one's level.
    pub fn draws(
        &self,
        runner: &Runner,
        count: usize,
        study: Option<usize>,
        seed: u64,
    ) -> Result<Draws> {
        let (means, nodes) = (&self.model.means, &self.lattice.nodes);
        let (q, mut rng) = (means.layout().n_parameters(), random::stream(seed, u64::MAX));
        let study = study.filter(|&own| own < means.layout().n_studies() && means.has_level(own));
        let mut coefficients = filled(0.0, count.saturating_mul(q))?;
        let (mut tau, mut sigma, mut level) = (Vec::new(), Vec::new(), Vec::new());
        let shares = whole_shares(nodes.iter().map(|node| node.log_mass.exp()), count);
        for (node, share) in nodes.iter().zip(shares).filter(|(_, share)| *share > 0) {
            let own = &mut coefficients[tau.len() * q..][..share * q];
            self.model.solve(runner, node, &[])?.model.sample(runner, rng.random(), own)?;
            for (axis, values) in [(TAU, &mut tau), (SIGMA, &mut sigma)] {
                values.extend(self.lattice.axes[axis].around_node(node.index[axis], share));
            }
            for draw in study.iter().flat_map(|_| own.chunks(q)) {
                let (mean, sd) = means.level_given(study.unwrap_or(0), node.scales, draw);
                level.push(mean + sd * rng.sample::<f64, _>(StandardNormal));
            }
        }
        Ok(Draws { coefficients, tau, sigma, level })
    }
}
