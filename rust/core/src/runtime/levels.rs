//! Which SIMD instructions the kernels run with.

use fearless_simd::Level;

use crate::{Result, invalid};

const VARIABLE: &str = "HELDOUT_SIMD";
/// Of every architecture, so that one setting can serve machines of several kinds.
const NAMES: [&str; 5] = ["avx512", "avx2", "sse4.2", "neon", "baseline"];

/// The levels that this CPU can run, by name, best first.
pub fn available_levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        best.as_avx512().map(|token| ("avx512", Level::Avx512(token))),
        best.as_avx2().map(|token| ("avx2", Level::Avx2(token))),
        best.as_sse4_2().map(|token| ("sse4.2", Level::Sse4_2(token))),
        Some(("baseline", Level::baseline())),
    ];
    #[cfg(target_arch = "aarch64")]
    let levels = [Some((if best.as_neon().is_some() { "neon" } else { "baseline" }, best))];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let levels = [Some(("baseline", best))];
    levels.into_iter().flatten().collect()
}

/// The level named by `HELDOUT_SIMD` if this CPU has it, and otherwise the best one. Fails if no
/// CPU has a level of that name.
pub fn named_level() -> Result<(&'static str, Level)> {
    let given = std::env::var(VARIABLE).unwrap_or_default();
    let is_wanted = |name: &str| given.eq_ignore_ascii_case(name);
    if !given.is_empty() && !NAMES.into_iter().any(is_wanted) {
        return Err(invalid!(
            "{VARIABLE} is {given:?}; unset it, or use one of {}",
            NAMES.join(", ")
        ));
    }
    let levels = available_levels();
    Ok(*levels.iter().find(|(name, _)| is_wanted(name)).unwrap_or(&levels[0]))
}

/// The level of [`named_level`], or the best one, for callers that cannot fail.
pub fn level() -> Level {
    named_level().map_or_else(|_| Level::new(), |(_, level)| level)
}
