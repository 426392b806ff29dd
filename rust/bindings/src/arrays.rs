//! NumPy arrays as the core's matrices and slices.

use std::ops::Deref;

use heldout_core::Matrix;
use heldout_core::internal::memory;
use numpy::ndarray::Dimension;
use numpy::{
    Element, Ix1, Ix2, IxDyn, PyArray, PyArray1, PyArrayMethods, PyReadonlyArray,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::runtime::to_python;

/// An array to read. It is copied if it is unaligned, as unpickled arrays can be and rust-numpy
/// would misread, or if it must be `DENSE` (in C order) and is not.
pub struct Input<'py, T: Element, D: Dimension, const DENSE: bool = true>(
    PyReadonlyArray<'py, T, D>,
);

pub type Input1<'py, T> = Input<'py, T, Ix1>;
pub type Input2<'py, T> = Input<'py, T, Ix2>;
pub type Strided<'py, T, D> = Input<'py, T, D, false>;

impl<'py, T: Element, D: Dimension, const DENSE: bool> FromPyObject<'_, 'py>
    for Input<'py, T, D, DENSE>
{
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let mut array = object.cast::<PyArray<T, D>>()?.to_owned();
        if !array.is_aligned() || (DENSE && !array.is_c_contiguous()) {
            array = array.call_method0("copy")?.cast_into()?;
        }
        Ok(Self(array.try_readonly()?))
    }
}

impl<'py, T: Element, D: Dimension, const DENSE: bool> Deref for Input<'py, T, D, DENSE> {
    type Target = PyReadonlyArray<'py, T, D>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A block as `heldout.sources` yields it: chains x draws x observation axes.
#[derive(FromPyObject)]
pub enum Block<'py> {
    F64(Strided<'py, f64, IxDyn>),
    F32(Strided<'py, f32, IxDyn>),
}

impl Block<'_> {
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        match self {
            Self::F64(array) => Matrix::from_view(array.as_array(), 2),
            Self::F32(array) => Matrix::from_view(array.as_array(), 2),
        }
        .map_err(to_python)
    }
}

/// A copy of the values.
pub fn vector<D: Dimension>(array: &Input<'_, f64, D>) -> PyResult<Vec<f64>> {
    memory::copied(array.as_slice()?).map_err(to_python)
}

/// A vector that goes back to Python.
pub type Output<'py, T> = Bound<'py, PyArray1<T>>;

/// A vector of positions, of any integer type: NumPy 1's default on Windows is int32.
pub struct Indices(Vec<usize>);

impl Indices {
    pub fn into_vec(self) -> Vec<usize> {
        self.0
    }
}

impl Deref for Indices {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl<'py> FromPyObject<'_, 'py> for Indices {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array: Input1<'py, isize> = object.extract().or_else(|_| {
            let rule = [("casting", "same_kind")].into_py_dict(object.py())?;
            object.call_method("astype", ("intp",), Some(&rule))?.extract()
        })?;
        let positions: Result<_, _> = array.as_slice()?.iter().map(|&at| at.try_into()).collect();
        positions.map(Self).map_err(|_| PyValueError::new_err("an index is negative"))
    }
}
