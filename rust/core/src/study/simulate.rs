//! One simulated network of the protocol, and the design of its two models.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::Cell;
use crate::Result;
use crate::models::gaussian::{Data, Noise, Prior};

pub const N_STUDIES: usize = 6;
pub const PRIOR_VARIANCE: f64 = 100.0;
/// The baseline and the other treatment of each study, with A = 0, B = 1 and C = 2.
const TREATMENTS: [[usize; 2]; N_STUDIES] = [[0, 1], [0, 1], [0, 2], [0, 2], [1, 2], [0, 1]];
const COVARIATE_MEANS: [f64; N_STUDIES] = [-0.5, -0.2, 0.1, 0.4, 0.6, 0.0];
/// Studies get patient data in this order.
const IPD_ORDER: [usize; N_STUDIES] = [0, 2, 4, 1, 3, 5];
const PATIENTS_PER_ARM: usize = 100;
/// With leverage, the last study has this many patients per arm, at this covariate mean.
const LEVERAGE: (usize, f64) = (400, 2.0);
const BASELINE_SD: f64 = 0.5;
/// The true slope, d_B, d_C and interaction.
const SHARED: [f64; 4] = [0.5, -0.5, -0.3, 0.4];

/// A covariate and an outcome: of a patient, or the means of an arm.
#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

pub struct Arm {
    pub study: usize,
    pub is_baseline: bool,
    pub n_patients: f64,
    pub mean: Point,
    /// The patients, or without patient data the mean alone.
    pub rows: Vec<Point>,
}

impl Arm {
    pub fn row_variance(&self) -> f64 {
        self.rows.len() as f64 / self.n_patients
    }
}

/// A replicate's random numbers depend on the seed, the cell's levels and the index alone.
pub fn generator(seed: u64, cell: Cell, index: u64) -> ChaCha8Rng {
    let key = [seed, cell.ipd_studies as u64, (cell.tau + 0.0).to_bits(), u64::from(cell.leverage)];
    let mut rng =
        ChaCha8Rng::from_seed(std::array::from_fn(|byte| key[byte / 8].to_le_bytes()[byte % 8]));
    rng.set_stream(index);
    rng
}

/// The coefficients of the slope, d_B, d_C and the interaction.
fn shared_terms(study: usize, is_baseline: bool, x: f64) -> [f64; 4] {
    let [baseline, other] = TREATMENTS[study];
    let own = if is_baseline { baseline } else { other };
    let relative = |holds: fn(usize) -> bool| f64::from(holds(own)) - f64::from(holds(baseline));
    [
        x,
        relative(|treatment| treatment == 1),
        relative(|treatment| treatment == 2),
        x * relative(|treatment| treatment != 0),
    ]
}

/// The twelve arms: each study's baseline, then its other arm.
pub fn simulate(cell: Cell, rng: &mut ChaCha8Rng) -> Vec<Arm> {
    let mut normal = || rng.sample::<f64, _>(StandardNormal);
    let mut arms = Vec::new();
    for (study, usual_mean) in COVARIATE_MEANS.into_iter().enumerate() {
        let (n_patients, covariate_mean) = if cell.leverage && study == N_STUDIES - 1 {
            LEVERAGE
        } else {
            (PATIENTS_PER_ARM, usual_mean)
        };
        let (baseline, deviation) = (BASELINE_SD * normal(), cell.tau * normal());
        for is_baseline in [true, false] {
            let level = if is_baseline { baseline } else { baseline + deviation };
            let patient = |_| {
                let x = covariate_mean + normal();
                let effects: f64 = shared_terms(study, is_baseline, x)
                    .iter()
                    .zip(SHARED)
                    .map(|(term, effect)| term * effect)
                    .sum();
                Point { x, y: level + effects + normal() }
            };
            let patients: Vec<Point> = (0..n_patients).map(patient).collect();
            let average =
                |of: fn(&Point) -> f64| patients.iter().map(of).sum::<f64>() / n_patients as f64;
            let mean = Point { x: average(|patient| patient.x), y: average(|patient| patient.y) };
            let rows =
                if IPD_ORDER[..cell.ipd_studies].contains(&study) { patients } else { vec![mean] };
            arms.push(Arm { study, is_baseline, n_patients: n_patients as f64, mean, rows });
        }
    }
    arms
}

/// A model's parameters: the baselines, the shared ones, and if tau > 0 the random effects.
#[derive(Clone, Copy)]
pub struct Design {
    pub interaction: bool,
    pub tau: f64,
}

impl Design {
    fn n_fixed(self) -> usize {
        N_STUDIES + 3 + usize::from(self.interaction)
    }

    pub fn n_parameters(self) -> usize {
        self.n_fixed() + if self.tau > 0.0 { N_STUDIES } else { 0 }
    }

    /// [x, y] for a point of an arm, with or without the study's own parameters.
    pub fn row(self, arm: &Arm, point: Point, own_parameters: bool) -> Vec<f64> {
        let mut row = vec![0.0; self.n_parameters() + 1];
        row[N_STUDIES..self.n_fixed()].copy_from_slice(
            &shared_terms(arm.study, arm.is_baseline, point.x)[..self.n_fixed() - N_STUDIES],
        );
        row[arm.study] = f64::from(own_parameters);
        if own_parameters && self.tau > 0.0 && !arm.is_baseline {
            row[self.n_fixed() + arm.study] = 1.0;
        }
        row[self.n_parameters()] = point.y;
        row
    }

    pub fn data_and_prior(self, arms: &[Arm]) -> Result<(Data, Prior)> {
        let p = self.n_parameters();
        let (mut design, mut y, mut variances) = (Vec::new(), Vec::new(), Vec::new());
        for arm in arms {
            for &point in &arm.rows {
                design.extend_from_slice(&self.row(arm, point, true)[..p]);
                y.push(point.y);
                variances.push(arm.row_variance());
            }
        }
        let mut prior_variances = vec![PRIOR_VARIANCE; self.n_fixed()];
        prior_variances.resize(p, self.tau * self.tau);
        Ok((
            Data::new(design, y, Noise::independent(variances)?)?,
            Prior::independent(&vec![0.0; p], &prior_variances)?,
        ))
    }
}
