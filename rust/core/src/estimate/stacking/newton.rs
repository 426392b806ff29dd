//! The maximum of the score's quadratic approximation, g'v - v'Hv / 2, over the simplex.
//!
//! Models join the support one at a time, which keeps the equations solvable when some are mixtures
//! of others.

use faer::Mat;

use crate::math::linalg;
use crate::{Result, Runner};

/// A model seldom joins more than once, so only cycling from rounding error reaches this limit.
const JOINS_PER_MODEL: usize = 3;
const SPARE_JOINS: usize = 10;
/// This share of the diagonal, a few roundings, lets nearly identical models be factored.
const RIDGE: f64 = 1e-14;

/// The quadratic's g and H.
pub struct Derivatives {
    pub gradient: Vec<f64>,
    pub curvature: Mat<f64>,
}

/// The weights that maximise the quadratic.
pub fn target(runner: &Runner, derivatives: &Derivatives) -> Result<Vec<f64>> {
    let mut active = ActiveSet::at_best_vertex(derivatives);
    for _ in 0..JOINS_PER_MODEL * derivatives.gradient.len() + SPARE_JOINS {
        runner.check_interrupt()?;
        let Some(joining) = active.steepest_outsider() else { break };
        active.support.push(joining);
        let solved = active.maximise_on_support();
        if !solved || active.weights[joining] == 0.0 {
            break;
        }
    }
    Ok(active.weights)
}

/// A point of the simplex, and the models that may have weight there.
struct ActiveSet<'a> {
    gradient: &'a [f64],
    curvature: &'a Mat<f64>,
    support: Vec<usize>,
    weights: Vec<f64>,
}

impl<'a> ActiveSet<'a> {
    fn at_best_vertex(Derivatives { gradient, curvature }: &'a Derivatives) -> Self {
        let value_alone = |model: usize| gradient[model] - 0.5 * curvature[(model, model)];
        let best = arg_max(gradient.len(), value_alone);
        let mut weights = vec![0.0; gradient.len()];
        weights[best] = 1.0;
        Self { gradient, curvature, support: vec![best], weights }
    }

    /// g - H v
    fn slopes(&self) -> Vec<f64> {
        let slope = |a: usize| {
            let terms = self.support.iter().map(|&b| self.curvature[(a, b)] * self.weights[b]);
            self.gradient[a] - terms.sum::<f64>()
        };
        (0..self.gradient.len()).map(slope).collect()
    }

    /// The model with no weight whose slope is steepest, if it beats all those in the support.
    fn steepest_outsider(&self) -> Option<usize> {
        let slopes = self.slopes();
        let steepest = arg_max(slopes.len(), |model| {
            if self.weights[model] > 0.0 { f64::NEG_INFINITY } else { slopes[model] }
        });
        let is_matched = self.support.iter().any(|&model| slopes[model] >= slopes[steepest]);
        if is_matched { None } else { Some(steepest) }
    }

    /// Takes Newton steps, and drops each model whose weight reaches zero on the way, until a whole
    /// step fits. False if the equations cannot be solved.
    fn maximise_on_support(&mut self) -> bool {
        while self.support.len() > 1 {
            let Some(change) = self.newton_step() else { return false };
            let room = |index: usize| {
                let weight = self.weights[self.support[index]];
                if change[index] < 0.0 { weight / -change[index] } else { f64::INFINITY }
            };
            let blocking =
                (0..change.len()).min_by(|&a, &b| room(a).total_cmp(&room(b))).unwrap_or(0);
            let step = room(blocking).min(1.0);
            for (&model, change) in self.support.iter().zip(&change) {
                self.weights[model] = (self.weights[model] + step * change).max(0.0);
            }
            if step == 1.0 {
                break;
            }
            let leaving = self.support.remove(blocking);
            self.weights[leaving] = 0.0;
        }
        true
    }

    /// The change in each weight of the support. The first model gives what the others take, which
    /// leaves a problem with no constraint.
    fn newton_step(&self) -> Option<Vec<f64>> {
        let (pivot, others) = (self.support[0], &self.support[1..]);
        let h = |a: usize, b: usize| self.curvature[(a, b)];
        let mut reduced = Mat::from_fn(others.len(), others.len(), |row, column| {
            let (a, b) = (others[row], others[column]);
            let ridge = if a == b { RIDGE * (h(a, a) + h(pivot, pivot)) } else { 0.0 };
            h(a, b) - h(a, pivot) - h(pivot, b) + h(pivot, pivot) + ridge
        });
        linalg::cholesky(reduced.as_mut())?;
        let slopes = self.slopes();
        let mut change: Vec<f64> =
            others.iter().map(|&model| slopes[model] - slopes[pivot]).collect();
        linalg::solve_factored(reduced.as_ref(), &mut change);
        change.insert(0, -change.iter().sum::<f64>());
        Some(change)
    }
}

/// The last of `0..count` with the highest score.
fn arg_max(count: usize, score: impl Fn(usize) -> f64) -> usize {
    (0..count).max_by(|&a, &b| score(a).total_cmp(&score(b))).unwrap_or(0)
}
