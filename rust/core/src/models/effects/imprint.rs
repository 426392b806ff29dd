//! The marks that a group's own effect leaves on a linear predictor that wrongly includes it.
//!
//! Such an eta already fits the group, so the score for a further effect is small. It also moves
//! along the slopes from draw to draw, and not across them.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::bands::{Band, Prepared};
use super::{Groups, Shared};
use crate::integrate::quadrature::family::Family;
use crate::math::simd::{LANES, Vector, splat};
use crate::runtime::memory::filled;
use crate::{Result, Runner};

/// If alternating the slopes' signs leaves less than this share of their square across them, then
/// one member has nearly all the slope, and rounding would decide the contrast.
const MIN_SHARE_ACROSS: f64 = 1e-6;

/// One group under one draw.
#[derive(Clone, Copy, Debug, Default)]
pub struct Imprint {
    /// The slope of the log-likelihood in the effect, at an effect of zero.
    pub score: f64,
    /// Minus its second derivative there.
    pub information: f64,
    /// The least-squares coefficient of eta on the slopes. An effect adds itself to this.
    pub level: f64,
    /// The coefficient on a vector as long as the slopes and at right angles to them, to which an
    /// effect adds nothing. NaN if the group has no such vector, as with one member.
    pub contrast: f64,
}

/// `draws` x groups.
pub fn collect<F: Family>(
    runner: &Runner,
    shared: Shared,
    groups: &Groups,
    draws: &[usize],
) -> Result<Vec<Imprint>> {
    let (level, n_groups) = (runner.level, groups.ends.len());
    let counts = groups.counts::<F>();
    let prepared = Prepared::new::<F>(level, shared.eta, groups, &counts);
    let mut found = filled(Imprint::default(), draws.len().saturating_mul(n_groups))?;
    let tasks = draws.chunks(LANES).zip(found.chunks_mut(LANES * n_groups));
    runner.for_each(draws.len() * counts.len(), tasks, Band::new, |band, (draws, rows)| {
        prepared.read_scattered(draws, band)?;
        let mut dispersion = [1.0; LANES];
        for (lane, &draw) in draws.iter().enumerate() {
            dispersion[lane] = shared.dispersion[draw];
        }
        dispatch!(level, simd => fill_band::<_, F>(simd, &prepared, band, dispersion, rows));
        Ok(())
    })?;
    Ok(found)
}

#[simd]
fn fill_band<S: Simd, F: Family>(
    simd: S,
    prepared: &Prepared,
    band: &Band,
    dispersion: [f64; LANES],
    rows: &mut [Imprint],
) {
    let (zero, dispersion) = (splat(simd, 0.0), Vector::load_array(simd, dispersion));
    for (index, (group, members)) in prepared.groups.iter().enumerate() {
        let eta = &band[members.clone()];
        let (score, information) =
            group.integrand::<S, F>(eta, zero, dispersion).score_and_information(zero);
        let (level, contrast) = level_and_contrast(simd, eta, group.slopes);
        for (lane, row) in rows.chunks_exact_mut(prepared.groups.len()).enumerate() {
            row[index] = Imprint {
                score: score[lane],
                information: information[lane],
                level: level[lane],
                contrast: contrast[lane],
            };
        }
    }
}

/// The contrast's vector is the slopes with alternating signs, less its part along the slopes.
#[inline(always)]
fn level_and_contrast<S: Simd>(
    simd: S,
    eta: &[[f64; LANES]],
    slopes: &[f64],
) -> (Vector<S>, Vector<S>) {
    let (mut along, mut alternating) = (splat(simd, 0.0), splat(simd, 0.0));
    let (mut squares, mut alternating_squares) = (0.0, 0.0);
    let mut sign = 1.0;
    for (eta, &slope) in eta.iter().zip(slopes).filter(|&(_, &slope)| slope != 0.0) {
        let term = Vector::load_array_ref(simd, eta) * slope;
        along += term;
        alternating += term * sign;
        squares += slope * slope;
        alternating_squares += sign * slope * slope;
        sign = -sign;
    }
    let level = along / squares;
    let cosine = alternating_squares / squares;
    let share_across = 1.0 - cosine * cosine;
    if share_across < MIN_SHARE_ACROSS {
        return (level, splat(simd, f64::NAN));
    }
    (level, (alternating / squares - level * cosine) / share_across.sqrt())
}
