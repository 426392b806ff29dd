//! The log-likelihood of each group with its own effect integrated out:
//! log of the integral of prod_i f(y_i | eta_i + slope_i u) N(u; 0, tau^2) du, for each draw.

use std::marker::PhantomData;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::draws::columns::Columns;
use crate::draws::matrix::Placement;
use crate::integrate::quadrature::effect::SharedOdds;
use crate::integrate::quadrature::family::{Binomial, Count, Family, NegativeBinomial, Poisson};
use crate::integrate::quadrature::{Effect, Rule, log_integral};
use crate::math::simd::math::{exp, ln, ln_1p};
use crate::math::simd::{LANES, Vector, load, splat, sum_terms};
use crate::math::special::LN_2PI;
use crate::runtime::error::non_finite_name;
use crate::runtime::memory::grow;
use crate::{Matrix, Result, Runner, invalid};

/// The nodes that a one-sided integrand needs grow with tau x slope; this is far past any real effect.
const MAX_SCALE: f64 = 1e4;
/// A Poisson group with more events than this would lose digits as one pooled count.
const MAX_POOLED: f64 = 1e6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Likelihood {
    Normal,
    Binomial,
    Poisson,
    NegativeBinomial,
}

/// Groups, with one entry per member in each slice but `ends`. Members of a group are adjacent.
pub struct Groups<'a> {
    /// One past each group's last member.
    pub ends: &'a [usize],
    /// Each member's column of eta, and its number in errors.
    pub columns: &'a [usize],
    pub observations: &'a [usize],
    pub y: &'a [f64],
    /// Zero for a family without trials.
    pub trials: &'a [f64],
    pub slopes: &'a [f64],
}

/// What all draws share about one group.
struct Group<'a> {
    y: &'a [f64],
    counts: &'a [Count],
    slopes: &'a [f64],
    largest_slope: f64,
    /// The sum of the peaks, for a family without a dispersion.
    peaks: f64,
    shortcut: Shortcut,
}

/// Groups with slopes of 1 that have a quicker form.
#[derive(Clone, Copy)]
enum Shortcut {
    None,
    /// The effect sees only the sum of Poisson counts. `constant` is -sum y_i log(y_i / total).
    Pooled {
        total: Count,
        constant: f64,
    },
    Bernoulli {
        successes: f64,
    },
}

/// Writes draws x groups values to `output`. `tau` and `dispersion` (sigma for the normal family) have
/// one value per draw.
pub fn integrated_log_lik(
    runner: &Runner,
    likelihood: Likelihood,
    eta: &Matrix,
    groups: &Groups,
    tau: &[f64],
    dispersion: &[f64],
    output: &mut [f64],
) -> Result<()> {
    let (n_draws, n_members) = (eta.n_draws(), groups.columns.len());
    let fits =
        [groups.observations.len(), groups.y.len(), groups.trials.len(), groups.slopes.len()]
            == [n_members; 4]
            && [tau.len(), dispersion.len()] == [n_draws; 2]
            && output.len() == n_draws * groups.ends.len()
            && groups.ends.last() == Some(&n_members)
            && groups.ends[0] > 0
            && groups.ends.is_sorted_by(|a, b| a < b)
            && groups.columns.iter().all(|&column| column < eta.n_columns());
    if !fits {
        return Err(invalid!("the groups, draws and output do not fit eta"));
    }
    let largest =
        |values: &[f64]| values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let scale = largest(tau) * largest(groups.slopes);
    if likelihood != Likelihood::Normal && scale > MAX_SCALE {
        return Err(invalid!(
            "tau x slope reaches {scale:.3e}, over the limit of {MAX_SCALE} on the link scale; tau must be a standard deviation"
        ));
    }
    match likelihood {
        Likelihood::Normal | Likelihood::Poisson => {
            over_draws::<Poisson>(runner, likelihood, eta, groups, [tau, dispersion], output)
        }
        Likelihood::Binomial => {
            over_draws::<Binomial>(runner, likelihood, eta, groups, [tau, dispersion], output)
        }
        Likelihood::NegativeBinomial => over_draws::<NegativeBinomial>(
            runner,
            likelihood,
            eta,
            groups,
            [tau, dispersion],
            output,
        ),
    }
}

fn over_draws<F: Family>(
    runner: &Runner,
    likelihood: Likelihood,
    eta: &Matrix,
    groups: &Groups,
    per_draw: [&[f64]; 2],
    output: &mut [f64],
) -> Result<()> {
    let (level, n_draws, n_groups) = (runner.level, eta.n_draws(), groups.ends.len());
    let counts: Vec<Count> =
        groups.y.iter().zip(groups.trials).map(|(&y, &trials)| F::count(y, trials)).collect();
    let spans =
        || std::iter::once(&0).chain(groups.ends).zip(groups.ends).map(|(&start, &end)| start..end);
    let prepared: Vec<Group> = spans().map(|span| dispatch!(level, simd => prepare::<_, F>(simd, likelihood, &groups.y[span.clone()], &counts[span.clone()], &groups.slopes[span]))).collect();
    let placements = groups
        .columns
        .iter()
        .enumerate()
        .map(|(member, &column)| Placement { column, start: member * LANES });
    let members = eta.select(placements);
    runner.for_each(8 * n_draws * counts.len(), output.chunks_mut(LANES * n_groups).enumerate(), Vec::new, |band, (number, output)| {
        let draws = number * LANES..n_draws.min((number + 1) * LANES);
        band.clear();
        grow(band, counts.len() * LANES, 0.0)?;
        if !members.add_to(level, draws.clone(), band) {
            let at = band.iter().position(|value| !value.is_finite()).unwrap_or(0);
            let (draw, observation) = (draws.start + at % LANES, groups.observations[at / LANES]);
            return Err(invalid!("{} in eta at draw {draw}, observation {observation}", non_finite_name(band[at])));
        }
        let members = band.as_chunks_mut::<LANES>().0;
        dispatch!(level, simd => {
            let [tau, dispersion] = per_draw.map(|values| load(simd, values, draws.start, values[draws.start]));
            for (index, (group, span)) in prepared.iter().zip(spans()).enumerate() {
                let value = one_group::<_, F>(simd, likelihood, group, &mut members[span], tau, dispersion);
                output.chunks_exact_mut(n_groups).zip(value.as_slice()).for_each(|(row, &value)| row[index] = value);
            }
        });
        Ok(())
    })
}

#[simd]
fn prepare<'a, S: Simd, F: Family>(
    simd: S,
    likelihood: Likelihood,
    y: &'a [f64],
    counts: &'a [Count],
    slopes: &'a [f64],
) -> Group<'a> {
    let (total, unit_slopes): (f64, bool) =
        (y.iter().sum(), slopes.iter().all(|&slope| slope == 1.0));
    let shortcut = match likelihood {
        Likelihood::Poisson if unit_slopes && total <= MAX_POOLED && y.len() > 1 => {
            let total = Poisson::count(total, 0.0);
            Shortcut::Pooled {
                total,
                constant: crate::math::total::sum(
                    counts.iter().map(|count| count.y * (total.best_eta - count.best_eta)),
                ),
            }
        }
        Likelihood::Binomial if unit_slopes && counts.iter().all(|count| count.trials == 1.0) => {
            Shortcut::Bernoulli { successes: total }
        }
        _ => Shortcut::None,
    };
    let has_fixed_peaks = matches!(likelihood, Likelihood::Poisson | Likelihood::Binomial);
    let peaks =
        if has_fixed_peaks { sum_of_peaks::<S, F>(counts, splat(simd, 1.0))[0] } else { 0.0 };
    Group {
        y,
        counts,
        slopes,
        largest_slope: slopes.iter().fold(0.0, |largest, slope| slope.abs().max(largest)),
        peaks,
        shortcut,
    }
}

#[inline(always)]
fn sum_of_peaks<S: Simd, F: Family>(counts: &[Count], dispersion: Vector<S>) -> Vector<S> {
    let simd = dispersion.simd;
    sum_terms(
        simd,
        counts.len(),
        #[inline(always)]
        |at| match counts[at] {
            count if count.y == 0.0 || count.y == count.trials => splat(simd, 0.0),
            count => F::peak(count, dispersion),
        },
    )
}

#[simd]
fn one_group<S: Simd, F: Family>(
    simd: S,
    likelihood: Likelihood,
    group: &Group,
    eta: &mut [[f64; LANES]],
    tau: Vector<S>,
    dispersion: Vector<S>,
) -> Vector<S> {
    if likelihood == Likelihood::Normal {
        return normal(group, eta, tau, dispersion);
    }
    let zero = splat(simd, 0.0);
    let mut largest = zero;
    for eta in eta.iter() {
        largest = largest.max(Vector::load_array_ref(simd, eta).abs());
    }
    let linear = sum_terms(
        simd,
        eta.len(),
        #[inline(always)]
        |at| Vector::load_array_ref(simd, &eta[at]) * group.y[at],
    );
    match group.shortcut {
        Shortcut::Pooled { total, constant } if largest.reduce_max() < 100.0 => {
            let pooled_eta = ln(sum_terms(
                simd,
                eta.len(),
                #[inline(always)]
                |at| exp(Vector::load_array_ref(simd, &eta[at])),
            ));
            let pooled = Effect::<S, Poisson>::single(&total, pooled_eta.as_array(), tau);
            log_integral(&pooled, pooled.guess(), Rule::FINE)
                + (linear - pooled_eta * total.y)
                + (constant + group.peaks)
        }
        Shortcut::Bernoulli { successes } if largest.reduce_max() <= SharedOdds::<S>::MAX_ETA => {
            for eta in eta.iter_mut() {
                *eta = exp(Vector::load_array_ref(simd, eta)).to_array();
            }
            log_integral(&SharedOdds { odds: eta, successes, tau }, zero, Rule::FINE) + linear
        }
        _ => {
            let Group { counts, slopes, largest_slope, .. } = *group;
            let effect = Effect::<S, F> {
                family: PhantomData,
                counts,
                eta,
                slopes,
                largest_slope,
                tau,
                dispersion,
            };
            let peaks = if likelihood == Likelihood::NegativeBinomial {
                sum_of_peaks::<S, F>(counts, dispersion)
            } else {
                zero + group.peaks
            };
            log_integral(&effect, zero, Rule::FINE) + peaks
        }
    }
}

/// The closed form: the residuals' component along the slopes has extra variance, and the rest none.
#[inline(always)]
fn normal<S: Simd>(
    group: &Group,
    eta: &[[f64; LANES]],
    tau: Vector<S>,
    sigma: Vector<S>,
) -> Vector<S> {
    let simd = tau.simd;
    let members = || eta.iter().zip(group.y).zip(group.slopes);
    let length: f64 = group.slopes.iter().map(|slope| slope * slope).sum();
    let (mut effect, mut across) = (splat(simd, 0.0), splat(simd, 0.0));
    for ((eta, &y), &slope) in members() {
        effect = (-Vector::load_array_ref(simd, eta) + y).mul_add(slope, effect);
    }
    effect /= length.max(f64::MIN_POSITIVE);
    for ((eta, &y), &slope) in members() {
        let residual = effect.mul_add(-slope, -Vector::load_array_ref(simd, eta) + y);
        across = residual.mul_add(residual, across);
    }
    let extra = (tau / sigma) * (tau / sigma) * length;
    let squares = (across + effect * effect * length / (extra + 1.0)) / (sigma * sigma);
    (ln(sigma).mul_add(2.0, LN_2PI) * eta.len() as f64 + ln_1p(extra) + squares) * -0.5
}
