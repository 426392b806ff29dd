//! Vector exp and log, within 2 ULP (3 for `exp_m1`). Arguments must not be NaN.
//!
//! The coefficients are Chebyshev fits in f^2 on the reduced range, with errors near 1e-17.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;

use super::{Vector, splat};

/// log 2, split so that a whole multiple of the high part is exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding this rounds to an integer n and leaves n + 1023 in the low mantissa bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0 + 1023.0;
/// At this argument 2^n has an exponent field of zero, so exp gives exactly 0.
pub const EXP_IS_ZERO: f64 = -709.0;
/// The largest whole argument whose exp is finite, and the next one.
const EXP_IS_FINITE: f64 = 709.0;
const EXP_IS_INFINITE: f64 = 710.0;
const TWO_TO_52: f64 = 4_503_599_627_370_496.0;
const MANTISSA_MASK: u64 = (1 << 52) - 1;

/// (cosh f - 1) / f^2
const COSH: [f64; 5] = [
    2.7620088445409746e-7,
    2.4801521295954376e-5,
    0.0013888888917213717,
    0.04166666666662413,
    0.5000000000000001,
];
/// (sinh f / f - 1) / f^2
const SINH: [f64; 5] = [
    2.510038549551032e-8,
    2.7557268459997064e-6,
    0.00019841269863053618,
    0.008333333333330062,
    0.16666666666666669,
];
/// (2 atanh s / s - 2) / s^2
const ATANH: [f64; 7] = [
    0.14616585424888623,
    0.15331710618210773,
    0.18182889455674947,
    0.22222211130259878,
    0.2857142862600327,
    0.39999999999899444,
    0.666666666666667,
];

/// A polynomial with the highest power first, two terms at a step for low latency.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(x: Vector<S>, coefficients: [f64; N]) -> Vector<S> {
    let square = x * x;
    let (first, rest) = coefficients.split_at(2 - N % 2);
    let mut value = splat(x.simd, first[0]);
    if N.is_multiple_of(2) {
        value = value.mul_add(x, first[1]);
    }
    for pair in rest.as_chunks::<2>().0 {
        value = value.mul_add(square, x.mul_add(pair[0], pair[1]));
    }
    value
}

/// [`polynomial`] in the fewest operations and registers, for loops that have other work to overlap.
#[inline(always)]
fn horner<S: Simd, const N: usize>(x: Vector<S>, coefficients: [f64; N]) -> Vector<S> {
    let mut value = splat(x.simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, coefficient);
    }
    value
}

/// An argument of exp as n log 2 + f, with |f| <= log(2) / 2.
#[derive(Clone, Copy)]
pub struct Reduced<S: Simd> {
    two_to_n: Vector<S>,
    f: Vector<S>,
}

impl<S: Simd> Reduced<S> {
    /// Needs -709 <= x <= 710.
    #[inline(always)]
    pub fn new(x: Vector<S>) -> Self {
        let rounded = x.mul_add(LOG2_E, ROUNDER);
        let n = rounded - ROUNDER;
        let f = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
        Self { two_to_n: Vector::from_bits(rounded.to_bits() << 52), f }
    }

    /// The same with one step fewer. Its error is a fifth of the rounding error that x has already,
    /// if x is the result of a subtraction.
    #[inline(always)]
    pub fn of_difference(x: Vector<S>) -> Self {
        let rounded = x.mul_add(LOG2_E, ROUNDER);
        let f = (rounded - ROUNDER).mul_add(-LN_2, x);
        Self { two_to_n: Vector::from_bits(rounded.to_bits() << 52), f }
    }

    /// exp(f) - 1
    #[inline(always)]
    fn fraction(self) -> Vector<S> {
        let square = self.f * self.f;
        square.mul_add(self.f.mul_add(polynomial(square, SINH), polynomial(square, COSH)), self.f)
    }

    #[inline(always)]
    pub fn exp(self) -> Vector<S> {
        self.two_to_n * (self.fraction() + 1.0)
    }

    /// exp(x) and exp(-x) - 1, for little more than the price of one. Needs |x| <= 708.
    #[inline(always)]
    pub fn exp_and_reciprocal_m1(self) -> (Vector<S>, Vector<S>) {
        let Self { two_to_n, f } = self;
        let one = splat(f.simd, 1.0);
        let two_to_minus_n = Vector::from_bits(one.to_bits() + one.to_bits() - two_to_n.to_bits());
        let square = f * f;
        let cosh = square.mul_add(horner(square, COSH), one);
        let sinh_over_f = square.mul_add(horner(square, SINH), one);
        let exp_f = f.mul_add(sinh_over_f, cosh);
        let exp_minus_f = (-f).mul_add(sinh_over_f, cosh);
        (two_to_n * exp_f, two_to_minus_n.mul_sub(exp_minus_f, one))
    }
}

/// An argument with |f| <= log(2) / 2, which needs no reduction.
#[derive(Clone, Copy)]
pub struct Small<S: Simd> {
    f: Vector<S>,
    square: Vector<S>,
}

impl<S: Simd> Small<S> {
    #[inline(always)]
    pub fn new(f: Vector<S>) -> Self {
        Self { f, square: f * f }
    }

    /// cosh(f) - 1 and sinh(f).
    #[inline(always)]
    pub fn cosh_m1_and_sinh(self) -> (Vector<S>, Vector<S>) {
        let Self { f, square } = self;
        (square * horner(square, COSH), (f * square).mul_add(horner(square, SINH), f))
    }
}

/// exp(x); zero below -708.8 and infinite above 709.4.
#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    Reduced::new(x.max(EXP_IS_ZERO).min(EXP_IS_INFINITE)).exp()
}

/// exp(x) - 1, accurate near zero. It saturates at x = 709.
#[inline(always)]
pub fn exp_m1<S: Simd>(x: Vector<S>) -> Vector<S> {
    let reduced = Reduced::new(x.max(EXP_IS_ZERO).min(EXP_IS_FINITE));
    reduced.two_to_n.mul_add(reduced.fraction(), reduced.two_to_n - 1.0)
}

/// A positive normal x as (m, n), where x = m 2^n and m lies in [sqrt(1/2), sqrt(2)).
#[inline(always)]
pub fn split_exponent<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let lowest = FRAC_1_SQRT_2.to_bits();
    let bits = x.to_bits() + (1.0_f64.to_bits() - lowest);
    // As the low mantissa bits of 2^52, the exponent field becomes a float with no conversion.
    let exponent = Vector::from_bits((bits >> 52) | TWO_TO_52.to_bits()) - (TWO_TO_52 + 1023.0);
    (Vector::from_bits((bits & MANTISSA_MASK) + lowest), exponent)
}

/// log(x) for a positive, normal, finite x.
#[inline(always)]
pub fn ln<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (mantissa, exponent) = split_exponent(x);
    let f = mantissa - 1.0;
    let s = f / (mantissa + 1.0);
    let square = s * s;
    // log(1 + f) = 2 atanh s, and 2s = f - s f.
    let correction = s * square.mul_sub(polynomial(square, ATANH), f);
    exponent.mul_add(LN_2_HIGH, f + exponent.mul_add(LN_2_LOW, correction))
}

/// log(1 + x) for a finite x > -1, accurate near zero.
#[inline(always)]
pub fn ln_1p<S: Simd>(x: Vector<S>) -> Vector<S> {
    let rounded = x + 1.0;
    ln(rounded) + (x - (rounded - 1.0)) / rounded
}
