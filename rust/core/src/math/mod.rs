//! Arithmetic with no statistics in it.

pub mod envelope;
pub mod linalg;
pub mod moments;
pub mod simd;
pub mod special;
pub mod total;
