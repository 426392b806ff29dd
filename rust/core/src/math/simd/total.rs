//! A running sum in one register.
//!
//! With AVX2 a [`Vector`] takes two. A loop of exps then keeps its sums on the stack, and how long it
//! takes depends on whether they happen to straddle a cache line there.

use fearless_simd::prelude::*;

use super::Vector;

#[derive(Clone, Copy)]
pub struct Total<S: Simd>(S::f64s);

impl<S: Simd> Total<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self(S::f64s::splat(simd, 0.0))
    }

    #[inline(always)]
    pub fn add(&mut self, terms: Vector<S>) {
        for part in terms.as_slice().chunks_exact(S::f64s::LEN) {
            self.0 += S::f64s::from_slice(terms.simd, part);
        }
    }

    #[inline(always)]
    pub fn add_squares(&mut self, terms: Vector<S>) {
        for part in terms.as_slice().chunks_exact(S::f64s::LEN) {
            let part = S::f64s::from_slice(terms.simd, part);
            self.0 = part.mul_add(part, self.0);
        }
    }

    #[inline(always)]
    pub fn value(self) -> f64 {
        self.0.reduce_sum()
    }
}
