//! A draw from a log-concave density on the line, eight at a time.

use fearless_simd::prelude::*;
use rand::distr::Open01;
use rand::{Rng, RngExt};

use super::{LogConcave, find_mode};
use crate::math::simd::Vector;
use crate::math::simd::math::ln;

/// Each accepts about three proposals in four, so the start is forgotten but for one time in 50,000.
const N_PROPOSALS: usize = 8;
/// The logistic proposal's scale in SDs at the mode: wide enough for a gamma's long side.
const WIDTH: f64 = 0.8;
/// On the link scale, for a density that is flat at its mode.
const MAX_WIDTH: f64 = 20.0;

/// By independent Metropolis-Hastings proposals around the mode, of which `start` is a guess.
#[inline(always)]
pub fn draw_from<S: Simd>(
    density: &impl LogConcave<S>,
    start: Vector<S>,
    rng: &mut impl Rng,
) -> Vector<S> {
    let mode = find_mode(density, start);
    let width = (mode.curvature.sqrt().recip() * WIDTH).min(density.scale().recip() * MAX_WIDTH);
    // At its centre, the proposal's density u (1 - u) is 1/4.
    let (mut drawn, mut log_weight) = (mode.at, density.log_value(mode.at) + 4_f64.ln());
    for _ in 0..N_PROPOSALS {
        let [u, threshold]: [[f64; 8]; 2] =
            std::array::from_fn(|_| std::array::from_fn(|_| rng.sample(Open01)));
        let u = Vector::load_array(start.simd, u);
        let (log_below, log_above) = (ln(u), ln(-u + 1.0));
        let proposed = (log_below - log_above).mul_add(width, mode.at);
        let own = density.log_value(proposed) - log_below - log_above;
        let is_accepted = (own - log_weight).simd_gt(ln(Vector::load_array(start.simd, threshold)));
        drawn = is_accepted.select(proposed, drawn);
        log_weight = is_accepted.select(own, log_weight);
    }
    drawn
}
