//! Which terms of a model each parameter enters, and so which parameters are a unit's own.

mod colouring;
mod dependence;
mod ownership;

pub use colouring::colour;
pub use dependence::Dependence;
pub use ownership::{Ownership, Role};
