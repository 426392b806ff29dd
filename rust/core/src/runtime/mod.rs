//! What every computation needs: errors, memory that may be refused, threads and random streams.

pub mod error;
pub mod levels;
pub mod memory;
pub mod parallel;
pub mod random;
pub mod threads;
