//! The `heldout._core` extension. Each function converts its arguments, releases the interpreter,
//! calls `heldout_core` and maps its errors. The modules are named after the core's.

mod arrays;
mod conditional;
mod criteria;
mod effects;
mod expectation;
mod files;
mod gaussian;
mod importance;
mod ladder;
mod model;
mod network;
mod runtime;
mod stacking;
mod study;
mod text;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    runtime::register(module)?;
    files::register(module)?;
    text::register(module)?;
    importance::register(module)?;
    criteria::register(module)?;
    expectation::register(module)?;
    stacking::register(module)?;
    effects::register(module)?;
    conditional::register(module)?;
    gaussian::register(module)?;
    ladder::register(module)?;
    network::register(module)?;
    study::register(module)
}
