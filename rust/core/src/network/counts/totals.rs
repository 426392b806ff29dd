//! A trial's counts given their total.
//!
//! With m(.) a probability in which the level is integrated out, the split of the events has the
//! probability m(counts) / m(total). Under the logit and log links that is the noncentral
//! hypergeometric or the multinomial, whatever the level's prior. Its mean given the other studies
//! is the usual predictive probability of the counts, times the mean of 1 / m(total) given the
//! counts too. m(total) is about one over the slope of the expected total, and so varies little.

use faer::Mat;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Link;
use super::arm::ArmAt;
use super::link::Pair;
use super::pmf::Pmf;
use super::study::{Intercepts, Trial};
use crate::integrate::quadrature::{LogConcave, Rule, find_mode, log_integral};
use crate::math::simd::math::{exp, ln};
use crate::math::simd::{LANES, Vector, splat};
use crate::math::special::{LN_2PI, normal_cdf};

/// With a larger variance, a count's large-sample formulas err by under 1e-3, and sums are long.
const LARGE_VARIANCE: f64 = 1000.0;
/// With a smaller one, the total is nearly certain over a range of levels, and no formula holds.
const SMALL_VARIANCE: f64 = 0.5;
/// The vectors of draws at which the formula for m(total) is set against the exact sum. If its
/// error varies by no more than `STEADY` among them, their mean error corrects all the others.
const N_CALIBRATING: usize = 2;
const STEADY: f64 = 0.01;
/// From within 0.2 SD of a root, these reach it to many digits.
const N_NEWTON_STEPS: usize = 3;
/// The same from where a patient arm's expected count is, with steps of at most 2 in log odds.
const N_TILTING_STEPS: usize = 10;
const TINY: f64 = 1e-300;

/// The distribution of an arm's count, or of a total.
#[derive(Clone, Copy)]
struct Spread<S: Simd> {
    /// The observed count minus its mean.
    excess: Vector<S>,
    variance: Vector<S>,
    /// The slope of the mean in the level.
    slope: Vector<S>,
}

/// A trial under eight draws. As an integrand, it is the probability of its total times the level's
/// prior, as a function of a shift in that level.
pub(super) struct TrialAt<'a, S: Simd> {
    trial: &'a Trial,
    arms: Vec<ArmAt<'a, S>>,
    level: Vector<S>,
}

/// The eight draws of vector number `index`. They are far apart, and so span the values of tau.
#[inline(always)]
pub(super) fn lanes<S: Simd>(simd: S, values: &[f64], index: usize) -> Vector<S> {
    let stride = values.len() / LANES;
    Vector::load_array(simd, std::array::from_fn(|lane| values[index + lane * stride]))
}

impl<'a, S: Simd> TrialAt<'a, S> {
    #[inline(always)]
    pub fn new(
        simd: S,
        trial: &'a Trial,
        draws: &Mat<f64>,
        own: &Intercepts,
        index: usize,
    ) -> Self {
        let mut arms = Vec::new();
        for (arm, intercepts) in trial.arms.iter().zip(&own.arms) {
            let coefficient = |at: usize| lanes(simd, draws.col_as_slice(at), index);
            arms.push(ArmAt::new(arm, lanes(simd, intercepts, index), coefficient));
        }
        Self { trial, arms, level: lanes(simd, &own.level, index) }
    }

    fn total(&self) -> f64 {
        self.trial.arms.iter().map(|arm| arm.events).sum()
    }

    #[inline(always)]
    fn spread(&self, shift: Vector<S>) -> Spread<S> {
        let [mut excess, mut variance, mut slope] = [splat(shift.simd, 0.0); 3];
        for arm in &self.arms {
            let own = spread_of(shift.simd, arm, shift);
            (excess, variance, slope) =
                (excess + own.excess, variance + own.variance, slope + own.slope);
        }
        Spread { excess, variance: variance + TINY, slope: slope + TINY }
    }

    /// The shift at which the expected total is the observed one.
    #[inline(always)]
    fn matching_shift(&self) -> Vector<S> {
        let mut shift = find_mode(self, splat(self.level.simd, 0.0)).at;
        for _ in 0..N_NEWTON_STEPS {
            let Spread { excess, slope, .. } = self.spread(shift);
            shift += (excess / slope).min(1.0).max(-1.0);
        }
        shift
    }

    /// For each arm, P(fewer events) + P(as many) / 2 given the total, summed over the draws.
    #[inline(always)]
    pub fn add_mid_probabilities(&self, sums: &mut [f64]) {
        let shift = self.matching_shift();
        let (simd, all) = (shift.simd, self.spread(shift));
        if all.variance.reduce_max() > LARGE_VARIANCE {
            for (arm, sum) in self.arms.iter().zip(sums) {
                let Spread { excess, variance, .. } = spread_of(simd, arm, shift);
                let given_total = variance * (all.variance - variance) / all.variance + TINY;
                *sum +=
                    (excess / given_total.sqrt()).to_array().map(normal_cdf).iter().sum::<f64>();
            }
            return;
        }
        let by_arm: Vec<_> = self.arms.iter().map(|arm| pmfs(simd, arm, shift)).collect();
        for (position, sum) in sums.iter_mut().enumerate() {
            let observed = self.trial.arms[position].events;
            for lane in 0..LANES {
                let others = by_arm.iter().enumerate().filter(|(at, _)| *at != position);
                let rest = Pmf::of_sum(others.map(|(_, own)| &own[lane]));
                let (mut below, mut whole) = (0.0, TINY);
                for (count, probability) in by_arm[position][lane].jointly(&rest, self.total()) {
                    below +=
                        probability * (f64::from(count < observed) + f64::from(count <= observed));
                    whole += probability;
                }
                *sum += 0.5 * below / whole;
            }
        }
    }
}

impl<S: Simd> LogConcave<S> for TrialAt<'_, S> {
    #[inline(always)]
    fn log_value(&self, shift: Vector<S>) -> Vector<S> {
        let by_arm: Vec<_> = self.arms.iter().map(|arm| pmfs(shift.simd, arm, shift)).collect();
        let of_lane = |lane: usize| {
            let rest = Pmf::of_sum(by_arm[1..].iter().map(|own| &own[lane]));
            by_arm[0][lane].jointly(&rest, self.total()).map(|(_, p)| p).sum::<f64>() + TINY
        };
        let probability = Vector::load_array(shift.simd, std::array::from_fn(of_lane));
        ln(probability) + self.trial.baseline.log_density(self.level + shift)
    }

    /// Those of the total's probability alone, as if it were normal.
    #[inline(always)]
    fn derivatives(&self, shift: Vector<S>) -> (Vector<S>, Vector<S>) {
        let Spread { excess, variance, slope } = self.spread(shift);
        (excess * (slope / variance), slope * (slope / variance))
    }

    #[inline(always)]
    fn scale(&self) -> Vector<S> {
        splat(self.level.simd, self.trial.link().sharpness())
    }
}

#[simd]
fn spread_of<S: Simd>(simd: S, drawn: &ArmAt<S>, shift: Vector<S>) -> Spread<S> {
    let arm = drawn.arm;
    let [mut p, mut q, mut products, mut density] = [splat(simd, 0.0); 4];
    for member in 0..arm.members.len() {
        let eta = drawn.eta(member) + shift;
        let own = arm.link.probabilities(eta);
        (p, q, products) = (p + own.event, q + own.none, own.event.mul_add(own.none, products));
        density += arm.link.density(eta, own);
    }
    let share = (arm.members.len() as f64).recip();
    let (p, q) = (p * share, q * share);
    Spread {
        // In this form it keeps its digits when nearly all have the event.
        excess: q * arm.events - p * arm.failures,
        variance: if arm.distinct_patients().is_some() { products } else { p * q * arm.trials() },
        slope: density * (share * arm.trials()),
    }
}

/// Of the arm's count, for each draw.
#[simd]
fn pmfs<S: Simd>(simd: S, drawn: &ArmAt<S>, shift: Vector<S>) -> [Pmf; LANES] {
    let (arm, mut each) = (drawn.arm, Vec::new());
    for member in 0..arm.members.len() {
        each.push(arm.link.probabilities(drawn.eta(member) + shift));
    }
    if arm.distinct_patients().is_some() {
        return of_patients(&each);
    }
    let [mut p, mut q] = [splat(simd, 0.0); 2];
    for own in &each {
        (p, q) = (p + own.event / each.len() as f64, q + own.none / each.len() as f64);
    }
    std::array::from_fn(|lane| match arm.link {
        Link::Log => Pmf::poisson(p[lane]),
        _ => Pmf::binomial(arm.trials(), p[lane], q[lane]),
    })
}

fn of_patients<S: Simd>(each: &[Pair<S>]) -> [Pmf; LANES] {
    std::array::from_fn(|lane| {
        Pmf::of_patients(each.iter().map(|own| (own.event[lane], own.none[lane])))
    })
}

/// The log probability of the number of events among patients who differ. Their odds are first
/// multiplied by a factor that makes that number likely, which is then divided out again.
#[simd]
fn log_probability_of_count<S: Simd>(simd: S, drawn: &ArmAt<S>) -> Vector<S> {
    let (arm, mut plain) = (drawn.arm, Vec::new());
    for member in 0..arm.members.len() {
        plain.push(arm.link.probabilities(drawn.eta(member)));
    }
    let (wanted, mut tilted) = (arm.events.clamp(0.25, arm.trials() - 0.25), plain.clone());
    let [mut log_factor, mut step, mut variance] = [splat(simd, 0.0); 3];
    for _ in 0..N_TILTING_STEPS {
        log_factor += step;
        let (factor, mut expected) = (exp(log_factor), splat(simd, 0.0));
        variance = splat(simd, TINY);
        for (own, tilted) in plain.iter().zip(&mut tilted) {
            let scale = own.event.mul_add(factor, own.none).recip();
            *tilted = Pair { event: own.event * factor * scale, none: own.none * scale };
            expected += tilted.event;
            variance += tilted.event * tilted.none;
        }
        step = ((-expected + wanted) / variance).min(2.0).max(-2.0);
    }
    let mut total = log_factor * -arm.events;
    for own in &plain {
        total += ln(own.event.mul_add(exp(log_factor), own.none));
    }
    if variance.reduce_max() > LARGE_VARIANCE {
        return total - (ln(variance) + LN_2PI) * 0.5;
    }
    total + ln(Vector::load_array(simd, of_patients(&tilted).map(|own| own.at(arm.events) + TINY)))
}

/// Adds, for each draw, the log of the factor that turns the trial's likelihood into the
/// probability that is scored: of pooled patients' counts, and with `given_total`, of the split.
/// The number of draws must be a multiple of eight.
#[simd]
pub(super) fn add_log_corrections<S: Simd>(
    simd: S,
    trial: &Trial,
    draws: &Mat<f64>,
    intercepts: &Intercepts,
    given_total: bool,
    logs: &mut [f64],
) {
    let (n_vectors, mut errors) = (logs.len() / LANES, Vec::new());
    let mut steady_error = None;
    for index in 0..n_vectors {
        let drawn = TrialAt::new(simd, trial, draws, intercepts, index);
        let mut correction = splat(simd, 0.0);
        for own in &drawn.arms {
            if own.arm.is_pooled && own.arm.distinct_patients().is_some() {
                correction +=
                    log_probability_of_count(simd, own) - own.log_lik() - own.arm.constant();
            }
        }
        if given_total {
            let shift = drawn.matching_shift();
            let Spread { variance, slope, .. } = drawn.spread(shift);
            let formula = trial.baseline.log_density(drawn.level + shift) - ln(slope);
            correction -= match steady_error {
                _ if variance.reduce_max() > LARGE_VARIANCE => formula,
                Some(error) if variance.reduce_min() > SMALL_VARIANCE => formula + error,
                _ => {
                    let exact = log_integral(&drawn, shift, Rule::COARSE);
                    errors.extend((exact - formula).to_array());
                    if errors.len() == N_CALIBRATING * LANES {
                        steady_error = mean_if_steady(&errors);
                    }
                    exact
                }
            };
        }
        for (lane, value) in correction.to_array().into_iter().enumerate() {
            logs[index + lane * n_vectors] += value;
        }
    }
}

fn mean_if_steady(errors: &[f64]) -> Option<f64> {
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    errors.iter().all(|error| (error - mean).abs() <= STEADY).then_some(mean)
}
