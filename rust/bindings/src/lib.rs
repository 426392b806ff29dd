//! The `heldout._core` extension. Each function converts its arguments, releases the interpreter,
//! calls `heldout_core` and maps its errors.

mod block;
mod call;
mod criteria;
mod decision;
mod gaussian;
mod integrated;
mod network;
mod study;
mod text;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    call::register(module)?;
    criteria::register(module)?;
    decision::register(module)?;
    gaussian::register(module)?;
    integrated::register(module)?;
    network::register(module)?;
    study::register(module)?;
    text::register(module)
}
