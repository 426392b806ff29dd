//! A Gaussian at the mode of every block at every point, by damped Newton steps taken all at once.

use ndarray::{Array1, Array2, ArrayView1};

use super::factors::{Block, Factors};
use super::stencil::{Derivatives, Evaluate, Stencil};
use super::{row, row_mut};
use crate::Result;
use crate::ladder::model::or_impossible;

/// The step of a difference, in conditional standard deviations. It is long enough for a model in
/// single precision, and short enough for the weak directions of a nested design.
pub const STEP: f64 = 0.3;
/// A step is changed by at most this factor at a time, and its differences are believed if it was
/// within this factor of right.
const STEP_FACTOR: f64 = 8.0;
/// A block is settled once a Newton step gains what the Gaussian predicted, within this many nats.
const SETTLED_WITHIN: f64 = 0.05;
/// And within this share of the gain, which single precision cannot predict better.
const SETTLED_SHARE: f64 = 0.002;
/// The search ends with a block unsettled at up to this share of the points. Those are near their
/// modes by then, and a few rough Gaussians cost less than more steps for every point.
const MAX_OPEN_SHARE: f64 = 0.1;
/// A step that goes downhill is quartered, and tried up to this many times.
const MAX_TRIES: usize = 4;

/// Where the search starts, for each coordinate. It must not depend on a draw's own values.
pub struct Start {
    pub centre: Array1<f64>,
    pub steps: Array1<f64>,
}

/// Each array has a row per point.
pub struct Gaussians {
    pub modes: Array2<f64>,
    /// The log factors there.
    pub at_modes: Array2<f64>,
    /// The Cholesky factor of the precision, as entries of the envelope.
    pub roots: Array2<f64>,
    pub steps: Array2<f64>,
    /// For each block, whether the search ended in time.
    is_settled: Array2<bool>,
}

/// A move that one block at one point has yet to make.
struct Move {
    point: usize,
    block: usize,
    /// What the move gains if the block is Gaussian. `None` if the Gaussian is not to be believed.
    expected_gain: Option<f64>,
}

pub struct Newton<'a> {
    pub factors: &'a Factors,
    pub stencil: &'a Stencil,
    pub evaluate: &'a Evaluate<'a>,
}

impl Newton<'_> {
    pub fn search(&self, start: &Start, n_points: usize, max_steps: usize) -> Result<Gaussians> {
        let (envelope, n_coordinates) = (&self.factors.envelope, start.centre.len());
        let for_each_point = |values: &Array1<f64>| {
            Array2::from_shape_fn((n_points, n_coordinates), |at| values[at.1])
        };
        let modes = for_each_point(&start.centre);
        let mut found = Gaussians {
            at_modes: (self.evaluate)(&modes)?,
            modes,
            roots: Array2::zeros((n_points, envelope.len())),
            steps: for_each_point(&start.steps),
            is_settled: Array2::from_elem((n_points, self.factors.blocks.len()), false),
        };
        for (coordinate, step) in start.steps.iter().enumerate() {
            found.roots.column_mut(envelope.at(coordinate, coordinate)).fill(STEP / step);
        }
        for _ in 0..max_steps {
            let n_open =
                |block: ArrayView1<bool>| block.iter().filter(|&&is_settled| !is_settled).count();
            let n_allowed = (MAX_OPEN_SHARE * n_points as f64) as usize;
            if found.is_settled.columns().into_iter().all(|block| n_open(block) <= n_allowed) {
                break;
            }
            let Gaussians { modes, at_modes, steps, .. } = &found;
            let derivatives =
                self.stencil.differentiate(self.factors, self.evaluate, modes, at_modes, steps)?;
            let (moves, directions) = self.plan(derivatives, &mut found);
            self.climb(moves, directions, &mut found)?;
        }
        Ok(found)
    }

    /// Updates the roots and steps of the open blocks, and gives their Newton directions.
    fn plan(&self, derivatives: Derivatives, found: &mut Gaussians) -> (Vec<Move>, Array2<f64>) {
        let Derivatives { gradient: mut directions, precision } = derivatives;
        let (envelope, mut moves) = (&self.factors.envelope, Vec::new());
        for point in 0..directions.nrows() {
            let (direction, precision) = (row_mut(&mut directions, point), row(&precision, point));
            let (root, steps) =
                (row_mut(&mut found.roots, point), row_mut(&mut found.steps, point));
            for (at, block) in self.factors.blocks.iter().enumerate() {
                let (own, entries) =
                    (block.coordinates.clone(), envelope.entries(block.coordinates.clone()));
                let is_open = !found.is_settled[(point, at)];
                if !is_open || !precision[entries].iter().all(|entry| entry.is_finite()) {
                    direction[own.clone()].fill(0.0);
                    if is_open {
                        // The differences reached past the edge of the support.
                        steps[own].iter_mut().for_each(|step| *step /= STEP_FACTOR);
                    }
                    continue;
                }
                let had_right_steps = self.adapt_steps(block, precision, steps);
                let is_concave = self.factor(block, precision, steps, root);
                envelope.solve(own.clone(), root, direction);
                let gain = 0.5 * direction[own.clone()].iter().map(|x| x * x).sum::<f64>();
                envelope.solve_transposed(own, root, direction);
                let expected_gain = (had_right_steps && is_concave).then_some(gain);
                moves.push(Move { point, block: at, expected_gain });
            }
        }
        (moves, directions)
    }

    /// Moves each step towards its right length. True if all were near it.
    fn adapt_steps(&self, block: &Block, precision: &[f64], steps: &mut [f64]) -> bool {
        let mut were_right = true;
        for at in block.coordinates.clone() {
            let right = STEP / precision[self.factors.envelope.at(at, at)].abs().sqrt();
            steps[at] = right.clamp(steps[at] / STEP_FACTOR, steps[at] * STEP_FACTOR);
            were_right &= steps[at] == right;
        }
        were_right
    }

    /// Writes the block's root. False if the precision needed a ridge to be positive definite.
    fn factor(&self, block: &Block, precision: &[f64], steps: &[f64], root: &mut [f64]) -> bool {
        /// Shares of the precision that each step implies. The last outweighs any coupling.
        const RIDGES: [f64; 6] = [0.0, 0.01, 0.1, 2.0, 30.0, 1e4];
        let (envelope, own) = (&self.factors.envelope, &block.coordinates);
        let entries = envelope.entries(own.clone());
        for ridge in RIDGES {
            root[entries.clone()].copy_from_slice(&precision[entries.clone()]);
            for at in own.clone() {
                root[envelope.at(at, at)] += ridge * (STEP / steps[at]).powi(2);
            }
            if envelope.factor(own.clone(), root) {
                return ridge == 0.0;
            }
        }
        root[entries].fill(0.0);
        own.clone().for_each(|at| root[envelope.at(at, at)] = STEP / steps[at]);
        false
    }

    /// Makes each move, or as much of it as goes uphill.
    fn climb(
        &self,
        mut moves: Vec<Move>,
        mut directions: Array2<f64>,
        found: &mut Gaussians,
    ) -> Result<()> {
        for _ in 0..MAX_TRIES {
            if moves.is_empty() {
                break;
            }
            let tried = &found.modes + &directions;
            let at_tried = (self.evaluate)(&tried)?;
            moves.retain_mut(|Move { point, block: at, expected_gain }| {
                let Block { coordinates, factors, .. } = &self.factors.blocks[*at];
                let before = &mut row_mut(&mut found.at_modes, *point)[factors.clone()];
                let after = &row(&at_tried, *point)[factors.clone()];
                let gain = or_impossible(after.iter().sum::<f64>() - before.iter().sum::<f64>());
                let direction = &mut row_mut(&mut directions, *point)[coordinates.clone()];
                if gain < -SETTLED_WITHIN {
                    direction.iter_mut().for_each(|length| *length /= 4.0);
                    *expected_gain = None;
                    return true;
                }
                direction.fill(0.0);
                before.copy_from_slice(after);
                row_mut(&mut found.modes, *point)[coordinates.clone()]
                    .copy_from_slice(&row(&tried, *point)[coordinates.clone()]);
                found.is_settled[(*point, *at)] = expected_gain.is_some_and(|expected| {
                    (gain - expected).abs() < SETTLED_WITHIN + SETTLED_SHARE * expected
                });
                false
            });
        }
        Ok(())
    }
}
