//! A test and a simultaneous band for the uniformity of PIT values, as sharp in the tails as in the
//! middle (Berk and Jones, 1979; Säilynoja, Bürkner and Vehtari, 2022).
//!
//! At each point x of a grid, the share F of n values at or below x has the binomial deviance
//! n KL(F, x). The statistic is the largest of these, and its distribution is simulated.

use rand_distr::{Binomial, Distribution};

use crate::runtime::random::stream;
use crate::{Result, Runner, invalid};

/// The smallest p-value is one over this plus one, and the band's level is right within 0.004.
const N_SIMULATIONS: usize = 3999;
const LEVEL: f64 = 0.05;
/// The even steps of the grid. Below the first and above the last, it closes in on 0 and 1.
const N_STEPS: usize = 100;
const TAIL_RATIO: f64 = 1.6;
/// The grid ends where this many values are expected beyond it, since one there is then enough.
const LEAST_EXPECTED: f64 = 1e-4;
const N_BISECTIONS: usize = 50;

/// The verdict, and the band that it comes from. Each vector has an entry per point of `grid`.
pub struct Uniformity {
    /// The chance of so large a departure if the values were uniform.
    pub p_value: f64,
    /// Ascending, from 0 to 1.
    pub grid: Vec<f64>,
    /// The share of the values at or below each point.
    pub below: Vec<f64>,
    /// The shares of 95% of uniform samples stay above this everywhere, and below `upper`.
    pub lower: Vec<f64>,
    /// See `lower`.
    pub upper: Vec<f64>,
}

/// The values are worth `n_independent` independent ones, and each is known within `resolution`.
pub fn uniformity(
    runner: &Runner,
    values: &[f64],
    n_independent: u64,
    resolution: f64,
) -> Result<Uniformity> {
    if values.is_empty() || n_independent == 0 || !(0.0..=0.5).contains(&resolution) {
        return Err(invalid!("need some values, and a resolution from 0 to 0.5"));
    }
    let inner = inner_grid(resolution.max(LEAST_EXPECTED / n_independent as f64));
    let deviance = |share: f64, x: f64| {
        n_independent as f64 * divergence(share, share.clamp(x - resolution, x + resolution))
    };
    let largest = |shares: &[f64]| {
        shares.iter().zip(&inner).map(|(&share, &x)| deviance(share, x)).fold(0.0, f64::max)
    };
    let cells = N_SIMULATIONS * inner.len();
    let mut simulated = runner.map(cells, N_SIMULATIONS, Vec::new, |_, shares, replicate| {
        simulate(replicate as u64, n_independent, &inner, shares)?;
        Ok(largest(shares))
    })?;
    simulated.sort_by(f64::total_cmp);
    let critical = simulated[((1.0 - LEVEL) * (N_SIMULATIONS + 1) as f64) as usize - 1];

    let below = shares_below(values, &inner);
    let observed = largest(&below);
    let n_as_large = N_SIMULATIONS - simulated.partition_point(|&own| own < observed);
    let edges =
        |end: f64| inner.iter().map(move |&x| edge(x, end, |share| deviance(share, x) <= critical));
    let with_ends = |inside: &mut dyn Iterator<Item = f64>| {
        std::iter::once(0.0).chain(inside).chain([1.0]).collect()
    };
    Ok(Uniformity {
        p_value: (n_as_large + 1) as f64 / (N_SIMULATIONS + 1) as f64,
        grid: with_ends(&mut inner.iter().copied()),
        below: with_ends(&mut below.into_iter()),
        lower: with_ends(&mut edges(0.0)),
        upper: with_ends(&mut edges(1.0)),
    })
}

/// The points between 0 and 1, none nearer to either than `closest` unless it is an even step.
fn inner_grid(closest: f64) -> Vec<f64> {
    let step = (N_STEPS as f64).recip();
    let tail: Vec<f64> = std::iter::successors(Some(step / TAIL_RATIO), |x| Some(x / TAIL_RATIO))
        .take_while(|&x| x >= closest)
        .collect();
    let middle = (1..N_STEPS).map(|at| at as f64 / N_STEPS as f64);
    tail.iter().rev().copied().chain(middle).chain(tail.iter().map(|x| 1.0 - x)).collect()
}

/// Of a coin with probability `share` from one with `x`.
fn divergence(share: f64, x: f64) -> f64 {
    let term = |p: f64, q: f64| if p > 0.0 { p * (p / q).ln() } else { 0.0 };
    term(share, x) + term(1.0 - share, 1.0 - x)
}

fn shares_below(values: &[f64], grid: &[f64]) -> Vec<f64> {
    let mut counts = vec![0_usize; grid.len() + 1];
    for &value in values {
        counts[grid.partition_point(|&x| x < value)] += 1;
    }
    let running = counts[..grid.len()].iter().scan(0, |total, count| {
        *total += count;
        Some(*total as f64 / values.len() as f64)
    });
    running.collect()
}

/// The shares of a uniform sample, whose values are dealt to the grid's steps in turn.
fn simulate(replicate: u64, count: u64, grid: &[f64], shares: &mut Vec<f64>) -> Result<()> {
    let (mut rng, mut n_below, mut previous) = (stream(0, replicate), 0, 0.0);
    shares.clear();
    for &x in grid {
        let in_step = Binomial::new(count - n_below, (x - previous) / (1.0 - previous));
        n_below += in_step.map_err(|error| invalid!("{error}"))?.sample(&mut rng);
        shares.push(n_below as f64 / count as f64);
        previous = x;
    }
    Ok(())
}

/// The share nearest to `inside`, on the way to `end`, beyond which nothing `is_inside`.
fn edge(mut inside: f64, mut end: f64, is_inside: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..N_BISECTIONS {
        let middle = inside.midpoint(end);
        if is_inside(middle) { inside = middle } else { end = middle }
    }
    end
}
