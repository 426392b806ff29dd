//! Bindings for the CmdStan and table readers.

use heldout_core::internal::text::table::{self, NumberColumn};
use heldout_core::internal::text::{self, stan_csv};
use numpy::{IntoPyArray, PyArray1, PyReadwriteArray2};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use crate::arrays::{Indices, Input1};
use crate::runtime::run;

/// The number of rows of draws in the bytes of a CmdStan CSV file.
#[pyfunction]
fn count_stan_rows(py: Python<'_>, file: Input1<'_, u8>) -> PyResult<usize> {
    let file = file.as_slice()?;
    run(py, Some(1), |runner| Ok(stan_csv::draw_lines(runner, file)?.len()))
}

/// Parses `columns` of the file's last rows, as many as `out` has.
#[pyfunction]
fn parse_stan_rows(
    py: Python<'_>,
    file: Input1<'_, u8>,
    n_columns: usize,
    columns: Indices,
    mut out: PyReadwriteArray2<'_, f64>,
    threads: Option<i64>,
) -> PyResult<()> {
    let (file, columns, out) = (file.as_slice()?, columns.into_vec(), out.as_slice_mut()?);
    run(py, threads, |runner| {
        let lines = stan_csv::draw_lines(runner, file)?;
        let skipped = lines.len().saturating_sub(out.len() / columns.len().max(1));
        stan_csv::parse(runner, &lines[skipped..], n_columns, &columns, out)
    })
}

#[pyfunction]
fn is_missing_name(text: &str) -> bool {
    text::is_missing_name(text)
}

#[pyfunction]
fn is_missing_number(text: &str) -> bool {
    text::is_missing_number(text)
}

#[derive(FromPyObject)]
struct WantedColumn {
    position: usize,
    name: String,
    is_count: bool,
}

/// Delimited text as rows of cells.
#[pyclass(frozen, module = "heldout._core")]
struct TextTable(table::Table);

impl TextTable {
    fn checked(&self, rows: Vec<usize>) -> PyResult<Vec<usize>> {
        rows.iter()
            .all(|&row| row < self.0.n_rows())
            .then_some(rows)
            .ok_or_else(|| PyIndexError::new_err("no such row"))
    }

    fn map_row<T>(&self, row: usize, read: impl Fn(usize) -> T) -> PyResult<Vec<T>> {
        self.checked(vec![row])?;
        Ok((0..self.0.width(row)).map(read).collect())
    }
}

#[pymethods]
impl TextTable {
    #[new]
    fn new(py: Python<'_>, text: &str, delimiter: u8, max_rows: Option<usize>) -> PyResult<Self> {
        run(py, Some(1), |runner| {
            table::Table::new(runner, text, delimiter, max_rows.unwrap_or(usize::MAX))
        })
        .map(Self)
    }

    fn lines<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<isize>> {
        PyArray1::from_iter(py, self.0.lines().iter().map(|&line| line as isize))
    }

    fn widths<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<isize>> {
        PyArray1::from_iter(py, (0..self.0.n_rows()).map(|row| self.0.width(row) as isize))
    }

    fn row(&self, row: usize) -> PyResult<Vec<&str>> {
        self.map_row(row, |column| self.0.cell(row, column))
    }

    fn kinds(&self, row: usize) -> PyResult<Vec<&str>> {
        self.map_row(row, |column| self.0.kind(row, column))
    }

    fn run_on_line(&self) -> Option<usize> {
        self.0.run_on_line()
    }

    /// A column's distinct texts, and each row's position among them.
    fn texts<'py>(
        &self,
        py: Python<'py>,
        rows: Indices,
        column: usize,
    ) -> PyResult<(Vec<&str>, Bound<'py, PyArray1<isize>>)> {
        let rows = self.checked(rows.into_vec())?;
        let (distinct, codes) = py.detach(|| self.0.labels(&rows, column));
        Ok((distinct, PyArray1::from_iter(py, codes.into_iter().map(|code| code as isize))))
    }

    /// Rows x columns, flat.
    fn numbers<'py>(
        &self,
        py: Python<'py>,
        rows: Indices,
        columns: Vec<WantedColumn>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let rows = self.checked(rows.into_vec())?;
        let columns: Vec<_> = columns
            .iter()
            .map(|own| NumberColumn { index: own.position, name: &own.name, whole: own.is_count })
            .collect();
        Ok(run(py, Some(1), |runner| self.0.numbers(runner, &rows, &columns))?.into_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<TextTable>()?;
    module.add_function(wrap_pyfunction!(is_missing_name, module)?)?;
    module.add_function(wrap_pyfunction!(is_missing_number, module)?)?;
    module.add_function(wrap_pyfunction!(count_stan_rows, module)?)?;
    module.add_function(wrap_pyfunction!(parse_stan_rows, module)?)
}
