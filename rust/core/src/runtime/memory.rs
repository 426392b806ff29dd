//! Allocation whose size the user controls: it fails with an error instead of aborting.

use crate::{Error, Result};

/// `vec![value; len]`
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    grow(&mut values, len, value)?;
    Ok(values)
}

/// `source.to_vec()`
pub fn copied<T: Clone>(source: &[T]) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, source.len())?;
    values.extend_from_slice(source);
    Ok(values)
}

/// Lengthens `values` to at least `len`.
pub fn grow<T: Clone>(values: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    if len > values.len() {
        reserve(values, len)?;
        values.resize(len, value);
    }
    Ok(())
}

/// Makes room for `len` values in all.
pub fn reserve<T>(values: &mut Vec<T>, len: usize) -> Result<()> {
    let bytes = len.saturating_mul(size_of::<T>());
    values
        .try_reserve(len.saturating_sub(values.len()))
        .map_err(|_| Error::OutOfMemory { bytes })?;
    // Touching a large block for the first time takes a third as long with huge pages. NumPy does the same.
    #[cfg(target_os = "linux")]
    if bytes >= 3 << 20 {
        let skipped = values.as_ptr().addr().wrapping_neg() % (64 << 10);
        let start = values.as_mut_ptr().wrapping_byte_add(skipped);
        // SAFETY: the range lies within the vector's allocation, and this advice never changes contents.
        unsafe { libc::madvise(start.cast(), bytes - (128 << 10), libc::MADV_HUGEPAGE) };
    }
    Ok(())
}

/// Fails now if `count` more numbers would not fit, for work whose many allocations cannot fail softly.
pub fn require_room(count: usize) -> Result<()> {
    let mut probe = Vec::<f64>::new();
    if count >= 1 << 20 {
        probe
            .try_reserve_exact(count)
            .map_err(|_| Error::OutOfMemory { bytes: count.saturating_mul(size_of::<f64>()) })?;
    }
    std::hint::black_box(probe);
    Ok(())
}
