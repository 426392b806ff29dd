//! A normal approximation to the posterior of beta at one tau, for a network of counts.
//!
//! It only shapes the proposal, so derivatives by wide finite differences are good enough. They are
//! taken study by study in that study's few contrasts.

use faer::Mat;
use fearless_simd::Level;

use super::Counts;
use crate::math::linalg;
use crate::math::simd::add_scaled;
use crate::{Result, Runner, invalid};

#[derive(Clone)]
pub(super) struct Laplace {
    pub mode: Vec<f64>,
    /// The Cholesky factor of the precision.
    pub root: Mat<f64>,
    /// Up to a constant.
    pub log_evidence: f64,
}

struct Expansion {
    value: f64,
    gradient: Vec<f64>,
    precision: Mat<f64>,
}

impl Counts {
    /// Newton's method from `start`, on all studies but `without`.
    pub(super) fn laplace(
        &self,
        runner: &Runner,
        tau: f64,
        without: Option<usize>,
        start: &[f64],
    ) -> Result<Laplace> {
        let level = runner.level;
        let (mut mode, mut here) = (start.to_vec(), self.expand(level, tau, without, start));
        let mut steps_left = 100;
        loop {
            runner.check_interrupt()?;
            let log_det = linalg::cholesky(here.precision.as_mut()).ok_or_else(|| {
                invalid!(
                    "the posterior has no clear peak at tau = {tau:.3}; try a smaller prior_sd"
                )
            })?;
            let mut step = here.gradient.clone();
            linalg::solve_factored(here.precision.as_ref(), &mut step);
            let gain = 0.5 * step.iter().zip(&here.gradient).map(|(a, b)| a * b).sum::<f64>();
            let moved = |length: f64| {
                mode.iter().zip(&step).map(|(at, step)| at + length * step).collect::<Vec<f64>>()
            };
            steps_left -= 1;
            let lengths = (0..12)
                .map(|halvings| 0.5_f64.powi(halvings))
                .filter(|_| gain > 1e-3 && steps_left > 0);
            let better = lengths
                .map(|length| (moved(length), self.expand(level, tau, without, &moved(length))))
                .find(|(_, there)| there.value > here.value);
            match better {
                Some(next) => (mode, here) = next,
                None => {
                    return Ok(Laplace {
                        mode,
                        root: here.precision,
                        log_evidence: here.value - 0.5 * log_det,
                    });
                }
            }
        }
    }

    fn expand(&self, level: Level, tau: f64, without: Option<usize>, beta: &[f64]) -> Expansion {
        let q = beta.len();
        let mut sum = Expansion { value: 0.0, gradient: vec![0.0; q], precision: Mat::zeros(q, q) };
        for (at, sd) in self.priors.coefficients.iter().enumerate() {
            sum.value -= 0.5 * (beta[at] / sd).powi(2);
            sum.gradient[at] = -beta[at] / (sd * sd);
            sum.precision[(at, at)] = (sd * sd).recip();
        }
        for number in self.studies(without) {
            let (study, arms) = (self.study(number), self.layout().non_baseline_arms(number));
            let rows: Vec<&[f64]> = arms.map(|arm| self.layout().row(arm)).collect();
            let steps: Vec<f64> = (1..=rows.len())
                .map(|arm| 0.25 * (study.empirical_contrast(arm).1 + tau * tau).sqrt())
                .collect();
            // The centre, then a step forwards and backwards along each pair of arms, or single arm.
            let pairs: Vec<(usize, usize)> =
                (0..rows.len()).flat_map(|a| (0..=a).map(move |b| (a, b))).collect();
            let points = |(arm, row): (usize, &&[f64])| {
                let centre: f64 = row.iter().zip(beta).map(|(x, beta)| x * beta).sum();
                let moves =
                    pairs.iter().map(|&(a, b)| if a == arm || b == arm { steps[arm] } else { 0.0 });
                std::iter::once(centre)
                    .chain(moves.flat_map(|step| [centre + step, centre - step]))
                    .collect()
            };
            let mut values = vec![0.0; 1 + 2 * pairs.len()];
            study.log_lik(
                level,
                tau,
                &rows.iter().enumerate().map(points).collect::<Vec<_>>(),
                &mut values,
            );
            let around = |a: usize, b: usize| &values[1 + a * (a + 1) + 2 * b..][..2];
            let bend =
                |a: usize, b: usize| (2.0 * values[0] - around(a, b)[0] - around(a, b)[1]).max(0.0);
            sum.value += values[0];
            for a in 0..rows.len() {
                add_scaled(
                    &mut sum.gradient,
                    (around(a, a)[0] - around(a, a)[1]) / (2.0 * steps[a]),
                    rows[a],
                );
                for b in 0..rows.len() {
                    // Correlations stay inside what keeps the sum positive definite when values are noisy.
                    let bound = 0.999 * (bend(a, a) * bend(b, b)).sqrt();
                    let joint = if a == b {
                        bend(a, a)
                    } else {
                        (0.5 * (bend(a.max(b), a.min(b)) - bend(a, a) - bend(b, b)))
                            .clamp(-bound, bound)
                    };
                    for (column, x) in rows[b].iter().enumerate().filter(|(_, x)| **x != 0.0) {
                        add_scaled(
                            sum.precision.col_as_slice_mut(column),
                            x * joint / (steps[a] * steps[b]),
                            rows[a],
                        );
                    }
                }
            }
        }
        sum
    }
}
