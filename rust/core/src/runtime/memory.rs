//! Allocation whose size the user controls: it fails with an error instead of aborting.

use crate::{Error, Result};

/// Room for fewer numbers than this (8 MB) is taken for granted, to keep small jobs quick.
const MIN_PROBED: usize = 1 << 20;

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
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(values, bytes);
    Ok(())
}

/// Touching a large block for the first time takes a third as long with huge pages. NumPy asks for
/// them too. `values` must have room for `bytes`.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages<T>(values: &mut Vec<T>, bytes: usize) {
    /// A smaller block seldom holds a whole huge page of 2 MB.
    const MIN_BYTES: usize = 3 << 20;
    /// The advice must start on a page, and this is the largest ordinary page size.
    const PAGE: usize = 64 << 10;

    if bytes >= MIN_BYTES {
        let address = values.as_ptr().addr();
        let start = values.as_mut_ptr().wrapping_byte_add(address.next_multiple_of(PAGE) - address);
        // SAFETY: the range lies within the vector's allocation, and this advice never changes
        // its contents.
        unsafe { libc::madvise(start.cast(), bytes - 2 * PAGE, libc::MADV_HUGEPAGE) };
    }
}

/// Fails now if `count` more numbers would not fit, for work whose allocations cannot fail softly.
pub fn require_room(count: usize) -> Result<()> {
    let mut probe = Vec::<f64>::new();
    if count >= MIN_PROBED {
        probe
            .try_reserve_exact(count)
            .map_err(|_| Error::OutOfMemory { bytes: count.saturating_mul(size_of::<f64>()) })?;
    }
    std::hint::black_box(probe);
    Ok(())
}
