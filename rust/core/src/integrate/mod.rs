//! Integrals over parameters.

pub mod adaptive;
pub mod chebyshev;
#[cfg(test)]
mod closed_forms;
pub mod density;
pub mod differences;
pub mod laplace;
pub mod lattice;
pub mod quadrature;
pub mod summary;
