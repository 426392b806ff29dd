//! Draws x columns, wherever they lie, as contiguous columns.

pub mod columns;
pub mod groups;
pub mod matrix;
