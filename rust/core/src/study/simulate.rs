//! One simulated network of the protocol.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::design::{
    BASELINE_SD, COVARIATE_SD, IPD_ORDER, LEVERAGE_COVARIATE_MEAN, LEVERAGE_PATIENTS_PER_ARM,
    LEVERAGE_STUDY, N_SHARED, N_STUDIES, PATIENTS_PER_ARM, RESIDUAL_SD, SHARED_PARAMETERS, STUDIES,
    Treatment,
};
use crate::{Result, invalid};

/// One combination of the factors' levels.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    /// How many studies report their patients.
    pub ipd_studies: usize,
    /// The SD of each study's deviation delta_j from the common treatment effect.
    pub tau: f64,
    pub has_leverage: bool,
}

impl Cell {
    pub(super) fn check(self) -> Result<()> {
        if self.ipd_studies > N_STUDIES {
            return Err(invalid!("ipd_studies must be at most {N_STUDIES}"));
        }
        if !(self.tau.is_finite() && self.tau >= 0.0) {
            return Err(invalid!("tau must be finite and not negative, got {}", self.tau));
        }
        Ok(())
    }
}

/// A covariate and an outcome: of a patient, or the means of an arm.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// One arm, as its study reports it.
pub struct Arm {
    pub study: usize,
    pub treatment: Treatment,
    pub n_patients: usize,
    pub mean: Point,
    /// The patients, or without patient data the mean alone.
    pub rows: Vec<Point>,
}

impl Arm {
    pub(super) fn is_baseline(&self) -> bool {
        self.treatment == STUDIES[self.study].baseline
    }

    pub(super) fn has_patient_data(&self) -> bool {
        self.rows.len() > 1
    }

    pub(super) fn shared_terms(&self, x: f64) -> [f64; N_SHARED] {
        STUDIES[self.study].shared_terms(self.treatment, x)
    }

    /// The variance of each outcome, when `n_rows` rows stand for equal shares of the patients.
    pub(super) fn variance_as(&self, n_rows: usize) -> f64 {
        RESIDUAL_SD.powi(2) * n_rows as f64 / self.n_patients as f64
    }

    /// Two rows whose likelihood is that of all the patients, up to a factor that no parameter
    /// changes and that importance weights therefore never see.
    ///
    /// Within an arm every model is a line in x, so the patients inform it only through their
    /// least-squares line and the mean and SD of x. The rows lie on that line, one SD to each side.
    pub(super) fn sufficient_rows(&self) -> [Point; 2] {
        let Point { x: mean_x, y: mean_y } = self.mean;
        let x_sd = average(&self.rows, |row| (row.x - mean_x).powi(2)).sqrt();
        let covariance = average(&self.rows, |row| (row.x - mean_x) * (row.y - mean_y));
        let rise = covariance / x_sd;
        [Point { x: mean_x - x_sd, y: mean_y - rise }, Point { x: mean_x + x_sd, y: mean_y + rise }]
    }
}

fn average(points: &[Point], value: impl Fn(&Point) -> f64) -> f64 {
    points.iter().map(value).sum::<f64>() / points.len() as f64
}

/// One replicate's data, and the seeds of its posterior draws.
pub struct Network {
    /// Each study's baseline arm, then its other arm.
    pub arms: Vec<Arm>,
    /// For models M0 and M1.
    pub sampler_seeds: [u64; 2],
}

impl Network {
    /// Replicate number `index`, which depends on the seed, the cell's levels and that number alone.
    pub fn simulate(cell: Cell, seed: u64, index: u64) -> Result<Self> {
        cell.check()?;
        let mut rng = generator(cell, seed, index);
        let mut arms = Vec::new();
        for (study, design) in STUDIES.iter().enumerate() {
            let baseline = BASELINE_SD * standard_normal(&mut rng);
            let deviation = cell.tau * standard_normal(&mut rng);
            arms.push(simulate_arm(cell, study, design.baseline, baseline, &mut rng));
            arms.push(simulate_arm(cell, study, design.other, baseline + deviation, &mut rng));
        }
        Ok(Self { arms, sampler_seeds: [rng.random(), rng.random()] })
    }
}

fn generator(cell: Cell, seed: u64, index: u64) -> ChaCha8Rng {
    // The absolute value gives -0.0 the bits of 0.0.
    let tau_bits = cell.tau.abs().to_bits();
    let words = [seed, cell.ipd_studies as u64, tau_bits, u64::from(cell.has_leverage)];
    let mut key = [0; 32];
    key.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    let mut rng = ChaCha8Rng::from_seed(key);
    rng.set_stream(index);
    rng
}

fn standard_normal(rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(StandardNormal)
}

/// `level` is what the study's own parameters add to every outcome of the arm.
fn simulate_arm(
    cell: Cell,
    study: usize,
    treatment: Treatment,
    level: f64,
    rng: &mut ChaCha8Rng,
) -> Arm {
    let (n_patients, covariate_mean) = if cell.has_leverage && study == LEVERAGE_STUDY {
        (LEVERAGE_PATIENTS_PER_ARM, LEVERAGE_COVARIATE_MEAN)
    } else {
        (PATIENTS_PER_ARM, STUDIES[study].covariate_mean)
    };
    let mut patients = Vec::with_capacity(n_patients);
    for _ in 0..n_patients {
        let x = covariate_mean + COVARIATE_SD * standard_normal(rng);
        let terms = STUDIES[study].shared_terms(treatment, x);
        let shared: f64 = terms.iter().zip(SHARED_PARAMETERS).map(|(term, by)| term * by).sum();
        patients.push(Point { x, y: level + shared + RESIDUAL_SD * standard_normal(rng) });
    }
    let mean = Point { x: average(&patients, |row| row.x), y: average(&patients, |row| row.y) };
    let reports_patients = IPD_ORDER[..cell.ipd_studies].contains(&study);
    let rows = if reports_patients { patients } else { vec![mean] };
    Arm { study, treatment, n_patients, mean, rows }
}
