//! Affine maps that give a sample the moments that it has under some weights.

use faer::{Col, Mat, MatRef};

use crate::math::linalg::{add_gram, cholesky, log_det_of_root, multiply_lower, solve_lower};

/// What a map matches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moments {
    Means,
    Variances,
    Covariance,
}

/// The square root of a covariance.
enum Root {
    Identity,
    Diagonal(Col<f64>),
    Lower(Mat<f64>),
}

/// A mean and a spread. Samples are parameters x draws.
struct Frame {
    mean: Col<f64>,
    root: Root,
}

impl Frame {
    /// `weights` sum to 1. `None` if the spread is singular.
    fn of(sample: MatRef<f64>, weights: &[f64], moments: Moments) -> Option<Self> {
        let mut mean = Col::<f64>::zeros(sample.nrows());
        for (draw, &weight) in sample.col_iter().zip(weights) {
            faer::zip!(&mut mean, draw).for_each(|faer::unzip!(sum, x)| *sum += weight * x);
        }
        let deviations = || {
            let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
            Mat::from_fn(sample.nrows(), sample.ncols(), |at, draw| {
                (sample[(at, draw)] - mean[at]) * roots[draw]
            })
        };
        let root = match moments {
            Moments::Means => Root::Identity,
            Moments::Variances => {
                let sds: Col<f64> = deviations().row_iter().map(|row| row.norm_l2()).collect();
                let all_vary = sds.iter().all(|sd| sd.is_normal());
                all_vary.then_some(Root::Diagonal(sds))?
            }
            Moments::Covariance => {
                let mut covariance = Mat::zeros(sample.nrows(), sample.nrows());
                add_gram(covariance.as_mut(), 1.0, deviations().as_ref());
                cholesky(covariance.as_mut())?;
                Root::Lower(covariance)
            }
        };
        Some(Self { mean, root })
    }

    fn log_det(&self) -> f64 {
        match &self.root {
            Root::Identity => 0.0,
            Root::Diagonal(sds) => sds.iter().map(|sd| sd.ln()).sum(),
            Root::Lower(lower) => 0.5 * log_det_of_root(lower.as_ref()),
        }
    }

    fn standardise(&self, sample: &mut Mat<f64>) {
        sample.col_iter_mut().for_each(|mut draw| draw -= &self.mean);
        match &self.root {
            Root::Identity => {}
            Root::Diagonal(sds) => scale_rows(sample, &sds.iter().map(|sd| sd.recip()).collect()),
            Root::Lower(lower) => solve_lower(lower.as_ref(), sample.as_mut()),
        }
    }

    fn restore(&self, sample: &mut Mat<f64>) {
        match &self.root {
            Root::Identity => {}
            Root::Diagonal(sds) => scale_rows(sample, sds),
            Root::Lower(lower) => {
                let standard = sample.clone();
                multiply_lower(sample.as_mut(), lower.as_ref(), standard.as_ref());
            }
        }
        sample.col_iter_mut().for_each(|mut draw| draw += &self.mean);
    }
}

fn scale_rows(sample: &mut Mat<f64>, factors: &Col<f64>) {
    for draw in sample.col_iter_mut() {
        faer::zip!(draw, factors).for_each(|faer::unzip!(x, factor)| *x *= factor);
    }
}

/// Takes one frame to another.
pub struct Affine {
    from: Frame,
    to: Frame,
}

impl Affine {
    /// `weights` sum to 1. For the means alone, they may be negative.
    pub fn matching(sample: MatRef<f64>, weights: &[f64], moments: Moments) -> Option<Self> {
        let equal = vec![(weights.len() as f64).recip(); weights.len()];
        Some(Self {
            from: Frame::of(sample, &equal, moments)?,
            to: Frame::of(sample, weights, moments)?,
        })
    }

    /// Stretches a sample about its mean.
    pub fn stretching(sample: MatRef<f64>, factor: f64) -> Option<Self> {
        let equal = vec![(sample.ncols() as f64).recip(); sample.ncols()];
        let from = Frame::of(sample, &equal, Moments::Means)?;
        let root = Root::Diagonal(Col::full(sample.nrows(), factor));
        Some(Self { to: Frame { mean: from.mean.clone(), root }, from })
    }

    pub fn log_det(&self) -> f64 {
        self.to.log_det() - self.from.log_det()
    }

    pub fn apply(&self, sample: &mut Mat<f64>) {
        self.from.standardise(sample);
        self.to.restore(sample);
    }

    pub fn undo(&self, sample: &mut Mat<f64>) {
        self.to.standardise(sample);
        self.from.restore(sample);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_gives_the_weighted_moments_and_is_undone() {
        let sample = Mat::from_fn(3, 50, |at, draw| ((at + 2) as f64 * (draw * draw) as f64).sin());
        let weights: Vec<f64> = (1..=50).map(|rank| f64::from(rank) / 1275.0).collect();
        let map =
            Affine::matching(sample.as_ref(), &weights, Moments::Covariance).expect("full rank");
        let mut moved = sample.clone();
        map.apply(&mut moved);
        for (a, b) in [(0, 0), (0, 1), (2, 1), (2, 2)] {
            let wanted: f64 =
                (0..50).map(|at| weights[at] * sample[(a, at)] * sample[(b, at)]).sum();
            let found: f64 = (0..50).map(|at| moved[(a, at)] * moved[(b, at)] / 50.0).sum();
            assert!((found - wanted).abs() < 1e-13);
        }
        map.undo(&mut moved);
        assert!((moved - sample).norm_max() < 1e-13);
    }
}
