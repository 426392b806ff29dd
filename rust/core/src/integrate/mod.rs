//! Integrals over parameters.

pub mod adaptive;
#[cfg(test)]
mod closed_forms;
pub mod curve;
pub mod density;
pub mod differences;
pub mod laplace;
pub mod lattice;
mod normals;
pub mod quadrature;
pub mod summary;
