//! The memory under a strided view.
//!
//! A view borrows its own elements and not the gaps between them, which another owner may be
//! writing to. No reference may cover a gap, even one that is never read. So the memory is held by
//! a pointer, and slices are made only over elements that lie side by side.

use std::marker::PhantomData;

use crate::math::simd::{Lookahead, prefetch_address};

/// A type that a [`Matrix`](super::Matrix) can hold: `f64` or `f32`.
pub trait Element: Sealed {}

impl Element for f64 {}
impl Element for f32 {}

/// Callers cannot name this trait, so they cannot add an [`Element`].
pub trait Sealed: Copy + Into<f64> + Sync {
    fn values(elements: Elements<'_, Self>) -> Values<'_>;
}

impl Sealed for f64 {
    fn values(elements: Elements<'_, Self>) -> Values<'_> {
        Values::F64(elements)
    }
}

impl Sealed for f32 {
    fn values(elements: Elements<'_, Self>) -> Values<'_> {
        Values::F32(elements)
    }
}

/// [`Elements`] of either type.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    F64(Elements<'a, f64>),
    F32(Elements<'a, f32>),
}

/// An address from which the elements of a view, borrowed for `'a`, are found by their offsets.
#[derive(Clone, Copy)]
pub struct Elements<'a, T> {
    origin: *const T,
    borrow: PhantomData<&'a T>,
}

// SAFETY: it stands for shared references to the elements, which may be sent if `T` is `Sync`.
unsafe impl<T: Sync> Send for Elements<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Elements<'_, T> {}

impl<'a, T: Element> Elements<'a, T> {
    /// Counts offsets from the address `before` elements below the view's first element.
    pub(super) fn of(view: &ndarray::ArrayViewD<'a, T>, before: usize) -> Self {
        Self { origin: view.as_ptr().wrapping_sub(before), borrow: PhantomData }
    }

    /// The same elements, with offsets counted from `offset`.
    #[inline(always)]
    pub(super) fn shifted(self, offset: usize) -> Self {
        Self { origin: self.origin.wrapping_add(offset), ..self }
    }

    /// # Safety
    ///
    /// The view must have an element at each of the `len` offsets from `offset`.
    #[inline(always)]
    pub(super) unsafe fn stretch(self, offset: usize, len: usize) -> &'a [T] {
        // SAFETY: the caller vouches that these are all the view's, and it is borrowed for 'a.
        unsafe { std::slice::from_raw_parts(self.origin.add(offset), len) }
    }

    /// # Safety
    ///
    /// The view must have an element at `offset`.
    #[inline(always)]
    pub(super) unsafe fn get(self, offset: usize) -> f64 {
        // SAFETY: the caller vouches that it is the view's, which is still borrowed.
        unsafe { self.origin.add(offset).read() }.into()
    }

    /// [`Lookahead::new`], counted in elements.
    pub(super) fn lookahead(
        self,
        offset: usize,
        run_len: usize,
        step: isize,
        n_runs: usize,
    ) -> Lookahead {
        let (address, size) = (self.origin.wrapping_add(offset).addr(), size_of::<T>());
        Lookahead::new(address, run_len * size, step.wrapping_mul(size as isize), n_runs)
    }

    /// Hints that the element at `offset` will be read soon.
    #[inline(always)]
    pub(super) fn prefetch(self, offset: usize) {
        prefetch_address(self.origin.wrapping_add(offset));
    }
}
