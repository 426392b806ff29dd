//! Integrals over parameters.

pub mod quadrature;
