//! A study whose arms each have one probability. Quadrature integrates out its own parameters.
//!
//! Random effects with correlation 1/2 are differences of independent arm effects of variance
//! tau^2 / 2. Given the study's level, the arms are therefore independent one-dimensional integrals,
//! and the level is one more, however many arms there are. Each arm's integral is tabled for each
//! tau, and so is a two-arm study's whole likelihood. Every refit then only looks values up.

use std::collections::HashMap;
use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::{Arc, Mutex, PoisonError};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use rand::Rng;

use super::arm::{Arm, Estimate};
use super::study::{Baseline, Intercepts, Trial};
use crate::integrate::curve::Curve;
use crate::integrate::quadrature::{LogConcave, Rule, draw_from, log_integral};
use crate::math::simd::{Vector, load, splat, starts, store};
use crate::math::special::LN_2PI;

/// A table's knots are even within this many standard errors of its peak.
const EVEN_SDS: f64 = 3.0;
/// Between two arms that have no events and only events, the integrand is flat.
const LEAST_CURVATURE: f64 = 1e-12;
/// With no events at all, a study's likelihood is flat far into the baseline's prior. Steps
/// therefore lengthen past the nodes that a normal integrand would need.
const INTO_THE_PRIOR: Rule = Rule { stretch_after: Some(12.0), ..Rule::COARSE };

enum Tables {
    /// Of each arm's log-likelihood given the level. Empty if tau is 0, which needs no integral.
    Arms(Vec<Curve>),
    /// Of the study's, given the difference between its two arms.
    Difference(Curve),
}

pub(super) struct Plain {
    pub trial: Trial,
    pub empirical: Vec<Estimate>,
    constant: f64,
    /// By the bits of tau. They depend on the counts, the link and the baseline, and on no row.
    tables: Arc<Mutex<HashMap<u64, Arc<Tables>>>>,
}

impl Plain {
    pub fn new(trial: Trial) -> Self {
        let empirical = trial.arms.iter().map(Arm::empirical).collect();
        let constant = trial.arms.iter().map(Arm::constant).sum();
        Self { trial, empirical, constant, tables: Arc::default() }
    }

    /// The same study, sharing the tables of one that would make the same.
    pub fn with_tables_of(&self, other: &Self) -> Self {
        Self { tables: other.tables.clone(), ..Self::new(self.trial.clone()) }
    }

    /// Writes the log-likelihood at some points. `contrasts` has each arm's row times theirs.
    pub fn log_lik(&self, level: Level, tau: f64, contrasts: &[Vec<f64>], output: &mut [f64]) {
        let tables = self.tables(level, tau);
        dispatch!(level, simd => log_lik(simd, self, &tables, tau, contrasts, output));
    }

    /// Appends a draw of the level and of the arms' linear predictors, for each of those points.
    pub fn draw(
        &self,
        level: Level,
        tau: f64,
        contrasts: &[Vec<f64>],
        rng: &mut impl Rng,
        drawn: &mut Intercepts,
    ) {
        dispatch!(level, simd => draw(simd, self, tau, contrasts, rng, drawn));
    }

    fn tables(&self, level: Level, tau: f64) -> Arc<Tables> {
        let known = || self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tables) = known().get(&tau.to_bits()) {
            return tables.clone();
        }
        let tables = Arc::new(dispatch!(level, simd => tabulate(simd, self, tau)));
        known().insert(tau.to_bits(), tables.clone());
        tables
    }

    /// That of a table of something with this sampling variance, blurred by this SD.
    fn width(&self, variance: f64, blur: f64) -> f64 {
        let feature = self.trial.link().sharpness().recip();
        (EVEN_SDS * variance.sqrt()).min(feature).hypot(EVEN_SDS * blur)
    }
}

#[simd]
fn arm_curves<S: Simd>(simd: S, study: &Plain, tau: f64) -> Vec<Curve> {
    let (sd, mut curves) = (tau * FRAC_1_SQRT_2, Vec::new());
    for (arm, empirical) in study.trial.arms.iter().zip(&study.empirical).filter(|_| tau > 0.0) {
        // An arm with no events, or only events, has an edge as narrow as the blur, and no peak.
        let is_edge = arm.events == 0.0 || arm.failures == 0.0;
        curves.push(Curve::new(
            simd,
            empirical.value,
            study.width(empirical.variance, if is_edge { sd / EVEN_SDS } else { sd }),
            #[inline(always)]
            |mean| {
                let effect = OverEffect { arm, mean, sd };
                log_integral(&effect, effect.guess(empirical), Rule::COARSE)
            },
        ));
    }
    curves
}

#[simd]
fn tabulate<S: Simd>(simd: S, study: &Plain, tau: f64) -> Tables {
    let curves = arm_curves(simd, study, tau);
    let ([first, second], Baseline::Flat) = (&study.empirical[..], study.trial.baseline) else {
        return Tables::Arms(curves);
    };
    let mut integrand = OverLevel::new(simd, study, &curves, tau);
    Tables::Difference(Curve::new(
        simd,
        second.value - first.value,
        study.width(first.variance + second.variance, tau / EVEN_SDS),
        #[inline(always)]
        |difference| {
            integrand.offsets[1] = difference;
            log_integral(&integrand, integrand.guess(), Rule::COARSE)
        },
    ))
}

#[simd]
fn log_lik<S: Simd>(
    simd: S,
    study: &Plain,
    tables: &Tables,
    tau: f64,
    contrasts: &[Vec<f64>],
    output: &mut [f64],
) {
    match tables {
        Tables::Difference(curve) => {
            let known = study.trial.arms[1].offset - study.trial.arms[0].offset;
            for start in starts(output.len()) {
                let [first, second] = [0, 1].map(|arm| &contrasts[arm]);
                let difference = load(simd, second, start, 0.0) - load(simd, first, start, 0.0);
                store(curve.value(difference + known) + study.constant, output, start);
            }
        }
        Tables::Arms(curves) => {
            let mut integrand = OverLevel::new(simd, study, curves, tau);
            let rule = if study.trial.fixes_its_level() { Rule::COARSE } else { INTO_THE_PRIOR };
            for start in starts(output.len()) {
                integrand.move_to(contrasts, start);
                let value = log_integral(&integrand, integrand.guess(), rule);
                store(value + study.constant, output, start);
            }
        }
    }
}

#[simd]
fn draw<S: Simd>(
    simd: S,
    study: &Plain,
    tau: f64,
    contrasts: &[Vec<f64>],
    rng: &mut impl Rng,
    drawn: &mut Intercepts,
) {
    let (curves, count) = (arm_curves(simd, study, tau), contrasts[0].len());
    let mut integrand = OverLevel::new(simd, study, &curves, tau);
    for start in starts(count) {
        integrand.move_to(contrasts, start);
        let level = draw_from(&integrand, integrand.guess(), rng);
        drawn.level.extend(level.to_array().iter().take(count - start));
        for (at, arm) in study.trial.arms.iter().enumerate() {
            let effect = OverEffect { arm, mean: level + integrand.offsets[at], sd: integrand.sd };
            let mut eta = effect.mean;
            if tau > 0.0 {
                eta += draw_from(&effect, effect.guess(&study.empirical[at]), rng) * effect.sd;
            }
            drawn.arms[at].extend(eta.to_array().iter().take(count - start));
        }
    }
}

/// An arm's likelihood at mean + sd z, times the standard normal density of z.
struct OverEffect<'a, S: Simd> {
    arm: &'a Arm,
    mean: Vector<S>,
    sd: f64,
}

impl<S: Simd> OverEffect<'_, S> {
    /// Where the mode would be if the likelihood were normal, or flat on the side with no peak.
    #[inline(always)]
    fn guess(&self, empirical: &Estimate) -> Vector<S> {
        let mut gap = -self.mean + empirical.value;
        if self.arm.events == 0.0 {
            gap = gap.min(0.0);
        } else if self.arm.failures == 0.0 {
            gap = gap.max(0.0);
        }
        gap * (self.sd / (self.sd * self.sd + empirical.variance))
    }
}

impl<S: Simd> LogConcave<S> for OverEffect<'_, S> {
    #[inline(always)]
    fn log_value(&self, z: Vector<S>) -> Vector<S> {
        self.arm.log_lik_at(z.mul_add(self.sd, self.mean)) - z.mul_add(z, LN_2PI) * 0.5
    }

    #[inline(always)]
    fn derivatives(&self, z: Vector<S>) -> (Vector<S>, Vector<S>) {
        let eta = z.mul_add(self.sd, self.mean);
        let (slope, curvature) = self.arm.link.derivatives(self.arm.counts(z.simd), eta);
        (slope.mul_sub(self.sd, z), curvature.mul_add(self.sd * self.sd, 1.0))
    }

    #[inline(always)]
    fn scale(&self) -> Vector<S> {
        splat(self.mean.simd, self.sd * self.arm.link.sharpness())
    }
}

/// The level's prior, times each arm's likelihood with its effect integrated out.
struct OverLevel<'a, S: Simd> {
    study: &'a Plain,
    curves: &'a [Curve],
    /// Each arm's linear predictor, less the level and its effect.
    offsets: Vec<Vector<S>>,
    /// Of an arm's effect.
    sd: f64,
}

impl<'a, S: Simd> OverLevel<'a, S> {
    #[inline(always)]
    fn new(simd: S, study: &'a Plain, curves: &'a [Curve], tau: f64) -> Self {
        let offsets = vec![splat(simd, 0.0); study.empirical.len()];
        Self { study, curves, offsets, sd: tau * FRAC_1_SQRT_2 }
    }

    /// Takes the vector of points from `start`.
    #[inline(always)]
    fn move_to(&mut self, contrasts: &[Vec<f64>], start: usize) {
        for (at, offset) in self.offsets.iter_mut().enumerate() {
            let own = &contrasts[at];
            *offset = load(offset.simd, own, start, own[start]) + self.study.trial.arms[at].offset;
        }
    }

    /// The mean of the arms' empirical levels, weighted by their precisions.
    #[inline(always)]
    fn guess(&self) -> Vector<S> {
        let (mut sum, mut total_weight) = (splat(self.offsets[0].simd, 0.0), 0.0);
        for (&offset, empirical) in self.offsets.iter().zip(&self.study.empirical) {
            let weight = (empirical.variance + self.sd * self.sd).recip();
            sum += (-offset + empirical.value) * weight;
            total_weight += weight;
        }
        sum / total_weight
    }
}

impl<S: Simd> LogConcave<S> for OverLevel<'_, S> {
    #[inline(always)]
    fn log_value(&self, level: Vector<S>) -> Vector<S> {
        let mut total = self.study.trial.baseline.log_density(level);
        for (at, &offset) in self.offsets.iter().enumerate() {
            total += match self.curves.get(at) {
                Some(curve) => curve.value(level + offset),
                None => self.study.trial.arms[at].log_lik_at(level + offset),
            };
        }
        total
    }

    #[inline(always)]
    fn derivatives(&self, level: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (mut slope, precision) = self.study.trial.baseline.derivatives(level);
        let mut curvature = splat(level.simd, precision + LEAST_CURVATURE);
        for (at, &offset) in self.offsets.iter().enumerate() {
            let arm = &self.study.trial.arms[at];
            let (first, second) = match self.curves.get(at) {
                Some(curve) => curve.derivatives(level + offset),
                None => arm.link.derivatives(arm.counts(level.simd), level + offset),
            };
            (slope, curvature) = (slope + first, curvature + second);
        }
        (slope, curvature)
    }

    #[inline(always)]
    fn scale(&self) -> Vector<S> {
        let feature = self.study.trial.link().sharpness().recip();
        splat(self.offsets[0].simd, self.sd.hypot(feature).recip())
    }
}
