//! Reading a strip of a matrix that a file holds row after row.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use numpy::{PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

/// Fills each row of `out` from the file: the first from `offset`, and the others each `step` bytes
/// on. Mapping the file would cost a page fault for each row, which is slower than this copy.
#[pyfunction]
fn read_rows(
    py: Python<'_>,
    path: PathBuf,
    offset: u64,
    step: u64,
    mut out: PyReadwriteArray2<'_, u8>,
) -> PyResult<()> {
    let row_len = out.shape()[1].max(1);
    let bytes = out.as_slice_mut()?;
    py.detach(|| {
        let mut file = File::open(path)?;
        for (row, number) in bytes.chunks_mut(row_len).zip(0_u64..) {
            file.seek(SeekFrom::Start(offset.saturating_add(number.saturating_mul(step))))?;
            file.read_exact(row)?;
        }
        Ok(())
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_rows, module)?)
}
