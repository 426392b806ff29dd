//! Which SIMD instructions the kernels run with.

use fearless_simd::Level;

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

/// The level named by `HELDOUT_SIMD` if this CPU has it, and otherwise the best one.
pub fn named_level() -> (&'static str, Level) {
    let levels = available_levels();
    let wanted = std::env::var("HELDOUT_SIMD").unwrap_or_default();
    *levels.iter().find(|(name, _)| wanted.eq_ignore_ascii_case(name)).unwrap_or(&levels[0])
}

/// The level of [`named_level`].
pub fn level() -> Level {
    named_level().1
}
