//! Posterior summaries, from mixtures of normals, weighted draws or a lattice's masses.

use super::lattice::Lattice;
use crate::math::special::normal_cdf;

pub const PROBABILITIES: [f64; 3] = [0.025, 0.5, 0.975];
/// Points per lattice step at which a density is interpolated.
const SUBDIVISIONS: i64 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub mean: f64,
    pub sd: f64,
    /// At [`PROBABILITIES`].
    pub quantiles: [f64; 3],
    /// Of the mean; zero unless it comes from draws.
    pub mcse: f64,
}

#[derive(Clone)]
pub struct Posterior {
    pub coefficients: Vec<Summary>,
    /// Of the coefficients, row after row.
    pub covariance: Vec<f64>,
    /// `None` where known.
    pub tau: Option<Summary>,
    pub sigma: Option<Summary>,
}

/// The mean and SD of a mixture of (weight, mean, variance), whose weights sum to 1.
pub(super) fn mixture_moments(parts: impl Iterator<Item = (f64, f64, f64)> + Clone) -> (f64, f64) {
    let mean: f64 = parts.clone().map(|(weight, mean, _)| weight * mean).sum();
    (
        mean,
        parts
            .map(|(weight, own, variance)| weight * (variance + (own - mean).powi(2)))
            .sum::<f64>()
            .sqrt(),
    )
}

impl Summary {
    pub(super) fn of_normals(parts: impl Iterator<Item = (f64, f64, f64)> + Clone) -> Self {
        let (mean, sd) = mixture_moments(parts.clone());
        let quantile = |probability: f64| {
            // Chebyshev's inequality brackets these quantiles.
            let (mut low, mut high) = (mean - 7.0 * sd, mean + 7.0 * sd);
            for _ in 0..40 {
                let middle = 0.5 * (low + high);
                let below: f64 = parts
                    .clone()
                    .map(|(weight, own, variance)| {
                        weight * normal_cdf((middle - own) / variance.sqrt())
                    })
                    .sum();
                *if below < probability { &mut low } else { &mut high } = middle;
            }
            0.5 * (low + high)
        };
        Self { mean, sd, quantiles: PROBABILITIES.map(quantile), mcse: 0.0 }
    }

    /// Of (value, weight) pairs, each standing for the interval around it.
    pub(super) fn of_points(mut points: Vec<(f64, f64)>) -> Self {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total: f64 = points.iter().map(|point| point.1).sum();
        let (mean, sd) =
            mixture_moments(points.iter().map(|&(value, weight)| (weight / total, value, 0.0)));
        let quantile = |probability: f64| {
            let mut wanted = probability * total - 0.5 * points[0].1;
            for pair in points.windows(2) {
                let between = 0.5 * (pair[0].1 + pair[1].1);
                if wanted < between {
                    return pair[0].0 + (wanted / between).max(0.0) * (pair[1].0 - pair[0].0);
                }
                wanted -= between;
            }
            points[points.len() - 1].0
        };
        Self { mean, sd, quantiles: PROBABILITIES.map(quantile), mcse: 0.0 }
    }

    /// Of tau (axis 0) or sigma, from a polynomial through the log density at nearby nodes.
    pub(super) fn of_axis(lattice: &Lattice, number: usize) -> Option<Self> {
        let (axis, masses) = (
            Some(lattice.axes[number]).filter(|axis| axis.is_unknown())?,
            lattice.marginal(number),
        );
        let log_density = |index: i64| {
            let (index, doubled) =
                if axis.is_folded() { (index.abs(), index == 0) } else { (index, false) };
            masses
                .get(&index)
                .filter(|mass| **mass > 1e-30)
                .map(|mass| (mass * if doubled { 2.0 } else { 1.0 }).ln())
        };
        let mut points = Vec::new();
        for &index in masses
            .keys()
            .filter(|&&index| log_density(index).is_some() && log_density(index + 1).is_some())
        {
            let near: Vec<(f64, f64)> = (-3..=4)
                .filter_map(|offset| Some((offset as f64, log_density(index + offset)?)))
                .collect();
            points.extend((0..SUBDIVISIONS).map(|part| {
                let t = (part as f64 + 0.5) / SUBDIVISIONS as f64;
                let lagrange = |own: f64| {
                    near.iter()
                        .filter(|other| other.0 != own)
                        .map(|other| (t - other.0) / (own - other.0))
                        .product::<f64>()
                };
                (
                    axis.value(index as f64 + t),
                    near.iter().map(|&(offset, value)| value * lagrange(offset)).sum::<f64>().exp(),
                )
            }));
        }
        if points.is_empty() {
            points.extend(masses.iter().map(|(&index, &mass)| (axis.value(index as f64), mass)));
        }
        Some(Self::of_points(points))
    }
}
