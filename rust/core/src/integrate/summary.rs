//! Posterior summaries, from mixtures of normals, weighted draws or a lattice's masses.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fearless_simd::Level;

use super::lattice::{Axis, Lattice};
use super::normals::Normals;

/// Of the lower end of the interval, the median and the upper end.
const PROBABILITIES: [f64; 3] = [0.025, 0.5, 0.975];
/// Points per lattice step at which a density is interpolated.
const SUBDIVISIONS: i64 = 64;
/// The nodes that shape the density between nodes 0 and 1: four on each side.
const NEIGHBOURS: RangeInclusive<i64> = -3..=4;
/// A node with less mass adds nothing, and its log would bend the polynomial.
const NEGLIGIBLE_MASS: f64 = 1e-30;

/// One parameter's posterior, with a central 95% interval.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    /// The posterior mean.
    pub mean: f64,
    /// The posterior standard deviation.
    pub sd: f64,
    /// The 2.5% quantile.
    pub lower: f64,
    /// The 50% quantile.
    pub median: f64,
    /// The 97.5% quantile.
    pub upper: f64,
    /// The Monte Carlo SE of the mean; zero unless it comes from draws.
    pub mcse: f64,
}

/// One part of a mixture, whose weights sum to 1.
#[derive(Clone, Copy)]
pub struct Component {
    pub weight: f64,
    pub mean: f64,
    pub variance: f64,
}

/// The first two moments of a mixture.
#[derive(Clone, Copy)]
pub struct Mixture {
    pub mean: f64,
    pub sd: f64,
}

impl Mixture {
    pub fn of(parts: impl Iterator<Item = Component> + Clone) -> Self {
        let mean: f64 = parts.clone().map(|part| part.weight * part.mean).sum();
        let squares = parts.map(|part| part.weight * (part.variance + (part.mean - mean).powi(2)));
        Self { mean, sd: squares.sum::<f64>().sqrt() }
    }
}

/// A value that stands for the interval around it. The weights need not sum to 1.
#[derive(Clone, Copy)]
pub struct Weighted {
    pub value: f64,
    pub weight: f64,
}

impl Summary {
    fn new(Mixture { mean, sd }: Mixture, quantile: impl Fn(f64) -> f64) -> Self {
        let [lower, median, upper] = PROBABILITIES.map(quantile);
        Self { mean, sd, lower, median, upper, mcse: 0.0 }
    }

    pub(crate) fn of_normals(level: Level, parts: &[Component]) -> Self {
        let (mixture, normals) = (Mixture::of(parts.iter().copied()), Normals::new(parts));
        Self::new(mixture, |probability| normals.quantile(level, probability, mixture))
    }

    pub(crate) fn of_points(mut points: Vec<Weighted>) -> Self {
        points.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        let total: f64 = points.iter().map(|point| point.weight).sum();
        let mixture = Mixture::of(points.iter().map(|point| Component {
            weight: point.weight / total,
            mean: point.value,
            variance: 0.0,
        }));
        Self::new(mixture, |probability| value_above(&points, probability * total))
    }

    /// Of one of a lattice's scales. `None` if it is known.
    pub(crate) fn of_axis<const N: usize>(lattice: &Lattice<N>, number: usize) -> Option<Self> {
        let axis = lattice.axes[number];
        axis.is_unknown()
            .then(|| Self::of_points(Marginal { axis, masses: lattice.marginal(number) }.points()))
    }
}

/// How many of `count` equal draws each weight gets, by systematic resampling. The weights sum to 1.
pub(crate) fn whole_shares(weights: impl Iterator<Item = f64>, count: usize) -> Vec<usize> {
    let (mut mass, mut given) = (0.0, 0);
    let mut shares = Vec::from_iter(weights.map(|weight| {
        mass += weight;
        let so_far = ((mass * count as f64).round() as usize).min(count);
        so_far - std::mem::replace(&mut given, so_far)
    }));
    if let Some(last) = shares.iter_mut().rfind(|share| **share > 0) {
        *last += count - given;
    }
    shares
}

/// The value with `weight` below it. Half of each point's own weight lies on either side of it.
fn value_above(sorted: &[Weighted], weight: f64) -> f64 {
    let mut wanted = weight - 0.5 * sorted[0].weight;
    for (left, right) in sorted.iter().zip(&sorted[1..]) {
        let between = 0.5 * (left.weight + right.weight);
        if wanted < between {
            return left.value + (wanted / between).max(0.0) * (right.value - left.value);
        }
        wanted -= between;
    }
    sorted[sorted.len() - 1].value
}

/// The masses along one axis of a lattice.
struct Marginal {
    axis: Axis,
    masses: BTreeMap<i64, f64>,
}

/// A node's log density, and its distance in steps from the start of an interval.
struct Knot {
    offset: f64,
    log_density: f64,
}

impl Marginal {
    /// A fine grid, from a polynomial through the log density at nearby nodes.
    fn points(&self) -> Vec<Weighted> {
        let mut points = Vec::new();
        for &index in self.masses.keys() {
            if self.log_density(index).is_none() || self.log_density(index + 1).is_none() {
                continue;
            }
            let knots = self.knots_around(index);
            for part in 0..SUBDIVISIONS {
                let offset = (part as f64 + 0.5) / SUBDIVISIONS as f64;
                let value = self.axis.value(index as f64 + offset);
                points.push(Weighted { value, weight: interpolate(&knots, offset).exp() });
            }
        }
        if points.is_empty() {
            for (&index, &weight) in &self.masses {
                points.push(Weighted { value: self.axis.value(index as f64), weight });
            }
        }
        points
    }

    fn knots_around(&self, index: i64) -> Vec<Knot> {
        let knot = |offset: i64| {
            Some(Knot { offset: offset as f64, log_density: self.log_density(index + offset)? })
        };
        NEIGHBOURS.filter_map(knot).collect()
    }

    /// Up to a constant.
    fn log_density(&self, index: i64) -> Option<f64> {
        let is_folded = self.axis.is_folded();
        let mass = *self.masses.get(&if is_folded { index.abs() } else { index })?;
        let whole = if is_folded && index == 0 { 2.0 * mass } else { mass };
        (mass > NEGLIGIBLE_MASS).then(|| whole.ln())
    }
}

/// Lagrange's polynomial through the knots.
fn interpolate(knots: &[Knot], at: f64) -> f64 {
    let basis = |own: &Knot| {
        let others = knots.iter().filter(|other| other.offset != own.offset);
        others.map(|other| (at - other.offset) / (own.offset - other.offset)).product::<f64>()
    };
    knots.iter().map(|knot| knot.log_density * basis(knot)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::integrate::closed_forms::assert_close;
    use crate::math::special::normal_cdf;

    #[test]
    fn two_distant_normals() {
        let part = |weight, mean| Component { weight, mean, variance: 4.0 };
        let summary = Summary::of_normals(Level::new(), &[part(0.05, -100.0), part(0.95, 0.0)]);
        assert_close(summary.mean, -5.0, 1e-12);
        assert_close(summary.sd, (4.0 + 0.05 * 0.95 * 1e4_f64).sqrt(), 1e-12);
        // Half of the first normal lies below its mean.
        assert_close(summary.lower, -100.0, 1e-9);
        assert_close(0.05 + 0.95 * normal_cdf(summary.upper / 2.0), 0.975, 1e-9);
    }

    #[test]
    fn quantiles_can_lie_on_a_point_mass() {
        let part = |weight, mean, variance| Component { weight, mean, variance };
        let parts = [part(0.1, -3.0, 0.0), part(0.5, 0.0, 0.0), part(0.4, 0.75, 1.0)];
        let summary = Summary::of_normals(Level::new(), &parts);
        assert_close(summary.lower, -3.0, 1e-9);
        assert_close(summary.median, 0.0, 1e-9);
        assert_close(0.6 + 0.4 * normal_cdf(summary.upper - 0.75), 0.975, 1e-12);
        assert_eq!(Summary::of_normals(Level::new(), &[part(1.0, 2.0, 0.0)]).upper, 2.0);
    }

    #[test]
    fn equal_weights_at_midpoints_give_a_uniform_distribution() {
        let point = |at: u8| Weighted { value: f64::from(at) + 0.5, weight: 3.0 };
        let summary = Summary::of_points((0..100).rev().map(point).collect());
        assert_close(summary.mean, 50.0, 1e-12);
        assert_close(summary.lower, 2.5, 1e-12);
        assert_close(summary.median, 50.0, 1e-12);
        assert_close(summary.upper, 97.5, 1e-12);
    }
}
