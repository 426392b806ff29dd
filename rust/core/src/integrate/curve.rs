//! A table that stands in for a smooth concave function, such as an integral, on the whole line.
//!
//! Its knots are centre + width sinh(u) at even steps of u, so they are close near the peak and
//! reach far with few. Between two knots it is the quintic through the nearest six.

use fearless_simd::prelude::*;

use crate::math::simd::math::ln;
use crate::math::simd::{LANES, Vector, load, starts, store};

/// In u. A log-likelihood that is tabled from its own peak and width then errs by about 1e-5.
const STEP: f64 = 0.15;
/// The knots cover ten SDs of a vague prior, and this many widths more. Beyond, it is a line.
const REACH: f64 = 1000.0;
const REACH_IN_WIDTHS: f64 = 50.0;
const ORDER: usize = 6;
/// The knots on the left of an interval that shape its polynomial.
const N_BEFORE: usize = 2;

/// A polynomial in x - start, with its constant first.
#[derive(Clone, Copy)]
struct Piece {
    start: f64,
    coefficients: [f64; ORDER],
}

pub struct Curve {
    centre: f64,
    inverse_width: f64,
    /// The position among the pieces of u = 0.
    middle: f64,
    pieces: Vec<Piece>,
}

impl Curve {
    /// `function` should be near its peak at `centre`, and nearly quadratic within `width` of it.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        centre: f64,
        width: f64,
        mut function: impl FnMut(Vector<S>) -> Vector<S>,
    ) -> Self {
        let n_steps = (REACH / width + REACH_IN_WIDTHS).asinh() / STEP;
        let n_knots = (2 * n_steps as usize + 2).next_multiple_of(LANES);
        let middle = (n_knots - 1) as f64 / 2.0;
        let knots = spread_knots(centre, width, middle, n_knots);
        let mut values = vec![0.0; n_knots];
        for start in starts(n_knots) {
            store(function(load(simd, &knots, start, centre)), &mut values, start);
        }
        Self { centre, inverse_width: width.recip(), middle, pieces: pieces(&knots, &values) }
    }

    #[inline(always)]
    pub fn value<S: Simd>(&self, x: Vector<S>) -> Vector<S> {
        let (positions, mut lanes) = (self.positions(x), x.to_array());
        for (x, position) in lanes.iter_mut().zip(positions) {
            *x = self.piece(position).value(*x);
        }
        Vector::load_array(x.simd, lanes)
    }

    /// The slope, and minus the second derivative, which is never negative.
    #[inline(always)]
    pub fn derivatives<S: Simd>(&self, x: Vector<S>) -> (Vector<S>, Vector<S>) {
        let (mut slopes, mut curvatures) = (x.to_array(), self.positions(x));
        for (slope, curvature) in slopes.iter_mut().zip(&mut curvatures) {
            let Piece { start, coefficients: [_, b, c, d, e, f] } = *self.piece(*curvature);
            let t = *slope - start;
            *slope = b + t * (2.0 * c + t * (3.0 * d + t * (4.0 * e + t * 5.0 * f)));
            *curvature = -(2.0 * c + t * (6.0 * d + t * (12.0 * e + t * 20.0 * f)));
        }
        (Vector::load_array(x.simd, slopes), Vector::load_array(x.simd, curvatures).max(0.0))
    }

    #[inline(always)]
    fn positions<S: Simd>(&self, x: Vector<S>) -> [f64; LANES] {
        let widths = (x - self.centre) * self.inverse_width;
        let u = ln(widths.abs() + widths.mul_add(widths, 1.0).sqrt()).copysign(widths);
        u.mul_add(STEP.recip(), self.middle).max(0.0).to_array()
    }

    #[inline(always)]
    fn piece(&self, position: f64) -> &Piece {
        &self.pieces[(position as i32 as usize).min(self.pieces.len() - 1)]
    }
}

impl Piece {
    #[inline(always)]
    fn value(&self, x: f64) -> f64 {
        let t = x - self.start;
        self.coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * t + coefficient)
    }
}

fn spread_knots(centre: f64, width: f64, middle: f64, count: usize) -> Vec<f64> {
    let growth = STEP.exp();
    let exponentials = std::iter::successors(Some((-middle * STEP).exp()), |e| Some(e * growth));
    exponentials.take(count).map(|e| centre + 0.5 * width * (e - e.recip())).collect()
}

/// One for each interval. Near the ends, and wherever a quintic would swing, it is the chord.
fn pieces(knots: &[f64], values: &[f64]) -> Vec<Piece> {
    // Row k has the divided differences of order k.
    let mut differences = vec![values.to_vec()];
    for order in 1..ORDER {
        let (last, spans) = (&differences[order - 1], knots.iter().zip(&knots[order..]));
        let next = last.iter().zip(&last[1..]).zip(spans).map(|((a, b), (x, y))| (b - a) / (y - x));
        differences.push(next.collect());
    }
    let slopes = &differences[1];
    let piece = |at: usize| {
        let mut chord = Piece { start: knots[at], coefficients: [0.0; ORDER] };
        chord.coefficients[..2].copy_from_slice(&[values[at], slopes[at]]);
        if at < N_BEFORE || at + ORDER - N_BEFORE > knots.len() {
            return chord;
        }
        let mut coefficients = [0.0; ORDER];
        for order in (0..ORDER).rev() {
            // Horner's rule on Newton's form: times (x - knot), plus the next difference.
            let offset = knots[at] - knots[at - N_BEFORE + order];
            for power in (1..ORDER).rev() {
                coefficients[power] = coefficients[power - 1] + offset * coefficients[power];
            }
            coefficients[0] = differences[order][at - N_BEFORE] + offset * coefficients[0];
        }
        let (quintic, half) = (Piece { coefficients, ..chord }, 0.5 * (knots[at + 1] - knots[at]));
        // A concave function lies above its chord, and below the neighbouring chords' lines.
        let bulge = quintic.value(knots[at] + half) - chord.value(knots[at] + half);
        let most = half * (slopes[at - 1] - slopes[at]).min(slopes[at] - slopes[at + 1]);
        if (0.0..=most).contains(&bulge) { quintic } else { chord }
    };
    (0..knots.len() - 1).map(piece).collect()
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::math::simd::math::exp;
    use crate::math::simd::splat;

    #[test]
    fn it_follows_a_poisson_log_likelihood_and_never_swings_above_it() {
        for events in [1.0_f64, 30.0, 1e8] {
            let (peak, sd) = (events.ln(), events.sqrt().recip());
            let exact = |x: f64| events * (x - peak) - (x.min(300.0).exp() - events);
            dispatch!(Level::new(), simd => {
                let curve = Curve::new(simd, peak, (3.0 * sd).min(1.0), |x| {
                    (x - peak) * events - (exp(x.min(300.0)) - events)
                });
                for step in -4000..4000 {
                    let near = peak + sd * f64::from(step) / 2000.0;
                    assert!((curve.value(splat(simd, near))[0] - exact(near)).abs() < 1e-4);
                    let far = peak + f64::from(step) / 3.0;
                    assert!(curve.value(splat(simd, far))[0] < 0.9 * exact(far).max(-1e3) + 1e-4);
                }
            });
        }
    }
}
