//! NumPy arrays as the core's matrices and slices.

use heldout_core::Matrix;
use numpy::{
    Element, PyArrayMethods, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::call::to_python;

/// A block as `heldout.sources` yields it: chains x draws x observation axes.
#[derive(FromPyObject)]
pub enum Block<'py> {
    F64(PyReadonlyArrayDyn<'py, f64>),
    F32(PyReadonlyArrayDyn<'py, f32>),
}

impl Block<'_> {
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        match self {
            Self::F64(array) => {
                require_aligned(array.as_untyped()).map(|()| Matrix::from_view(array.as_array(), 2))
            }
            Self::F32(array) => {
                require_aligned(array.as_untyped()).map(|()| Matrix::from_view(array.as_array(), 2))
            }
        }?
        .map_err(to_python)
    }
}

/// rust-numpy would misread such an array; `heldout.sources` converts them first.
fn require_aligned(array: &Bound<'_, PyUntypedArray>) -> PyResult<()> {
    array.is_aligned().then_some(()).ok_or_else(|| PyTypeError::new_err("the array is not aligned"))
}

/// A copy of a contiguous vector.
pub fn vector<T: Element + Copy>(array: &PyReadonlyArray1<'_, T>) -> PyResult<Vec<T>> {
    Ok(array.as_slice()?.to_vec())
}

/// A contiguous vector of `np.intp` as indices.
pub fn indices(array: &PyReadonlyArray1<'_, isize>) -> PyResult<Vec<usize>> {
    let converted: Result<_, _> =
        array.as_slice()?.iter().map(|&index| usize::try_from(index)).collect();
    converted.map_err(|_| PyValueError::new_err("an index is negative"))
}
