//! A delimited table as trimmed cells, without its empty rows, read out by column.

use std::collections::HashMap;

use super::number::{self, Cell};
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

pub struct Table {
    delimiter: u8,
    text: String,
    cell_ends: Vec<usize>,
    /// One past each row's last cell. Empty cells at the end of a row are dropped.
    row_ends: Vec<usize>,
    lines: Vec<usize>,
}

/// A column to read as numbers.
pub struct NumberColumn<'a> {
    pub index: usize,
    pub name: &'a str,
    /// Whether it holds counts, so that 1,234 cannot be a decimal.
    pub whole: bool,
}

impl Table {
    /// Reads at most `max_rows` rows.
    pub fn new(runner: &Runner, text: &str, delimiter: u8, max_rows: usize) -> Result<Self> {
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(text.as_bytes());
        let mut table = Self {
            delimiter,
            text: String::new(),
            cell_ends: Vec::new(),
            row_ends: Vec::new(),
            lines: Vec::new(),
        };
        let (mut record, mut line, mut counted) = (csv::StringRecord::new(), 1, 0);
        while table.n_rows() < max_rows
            && reader.read_record(&mut record).map_err(|error| invalid!("{error}"))?
        {
            runner.check_interrupt()?;
            let Some(last) = (0..record.len()).rfind(|&cell| !record[cell].trim().is_empty())
            else {
                continue;
            };
            for cell in record.iter().take(last + 1) {
                let cell = cell.trim();
                // A space after the separator hides a cell's quotes from the reader.
                table.text.push_str(
                    cell.strip_prefix('"')
                        .and_then(|inner| inner.strip_suffix('"'))
                        .unwrap_or(cell),
                );
                table.cell_ends.push(table.text.len());
            }
            table.row_ends.push(table.cell_ends.len());
            // The reader's own position lies before any empty lines that it skipped.
            let (bytes, before) =
                (text.as_bytes(), record.position().map_or(0, |position| position.byte() as usize));
            let start = before
                + bytes[before..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            line += memchr::memchr2_iter(b'\n', b'\r', &bytes[counted..start])
                .filter(|at| bytes[counted + at] == b'\n' || bytes[counted + at + 1] != b'\n')
                .count();
            counted = start;
            table.lines.push(line);
        }
        Ok(table)
    }

    pub fn n_rows(&self) -> usize {
        self.row_ends.len()
    }

    /// Each row's line in the file, from 1.
    pub fn lines(&self) -> &[usize] {
        &self.lines
    }

    fn cells(&self, row: usize) -> std::ops::Range<usize> {
        row.checked_sub(1).map_or(0, |before| self.row_ends[before])..self.row_ends[row]
    }

    pub fn width(&self, row: usize) -> usize {
        self.cells(row).len()
    }

    /// Empty past the end of the row.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        self.cells(row).nth(column).map_or("", |cell| {
            &self.text[cell.checked_sub(1).map_or(0, |before| self.cell_ends[before])
                ..self.cell_ends[cell]]
        })
    }

    pub fn is_number(&self, row: usize, column: usize) -> bool {
        matches!(number::read(self.cell(row, column)), Cell::Number(..) | Cell::Ambiguous { .. })
    }

    /// A column's distinct texts in order of appearance, and the position of each row's among them.
    pub fn labels(&self, rows: &[usize], column: usize) -> (Vec<&str>, Vec<usize>) {
        let (mut distinct, mut positions) = (Vec::new(), HashMap::new());
        let position = |&row: &usize| {
            *positions.entry(self.cell(row, column)).or_insert_with_key(|&label| {
                distinct.push(label);
                distinct.len() - 1
            })
        };
        let codes = rows.iter().map(position).collect();
        (distinct, codes)
    }

    /// Rows x columns, with NaN where a cell is missing.
    ///
    /// A cell such as 1,234 is read by the decimal mark that the other cells show. If they show none, a
    /// point is decimal except in a file with semicolons, where either mark is common.
    pub fn numbers(
        &self,
        runner: &Runner,
        rows: &[usize],
        columns: &[NumberColumn],
    ) -> Result<Vec<f64>> {
        let mut values = filled(f64::NAN, rows.len().saturating_mul(columns.len()))?;
        let (mut has_point, mut has_comma, mut ambiguous) = (false, false, Vec::new());
        let place = |at: usize| {
            let (row, column) = (rows[at / columns.len()], &columns[at % columns.len()]);
            format!(
                "line {}, column {}: {:?}",
                self.lines[row],
                column.name,
                self.cell(row, column.index)
            )
        };
        for (number, &row) in rows.iter().enumerate() {
            runner.check_interrupt()?;
            for (at, column) in (number * columns.len()..).zip(columns) {
                match number::read(self.cell(row, column.index)) {
                    Cell::Missing => {}
                    Cell::Text => return Err(invalid!("{} is not a number", place(at))),
                    Cell::Number(value, mark) => {
                        (values[at], has_point, has_comma) = (
                            value,
                            has_point || mark == Some(b'.'),
                            has_comma || mark == Some(b','),
                        )
                    }
                    Cell::Ambiguous { mark, decimal, whole } => {
                        ambiguous.push((at, mark, decimal, whole))
                    }
                }
            }
        }
        has_point |= !has_comma && self.delimiter != b';';
        for (at, mark, decimal, whole) in ambiguous {
            let (is_decimal, other_is_decimal) =
                if mark == b'.' { (has_point, has_comma) } else { (has_comma, has_point) };
            let is_count = columns[at % columns.len()].whole;
            values[at] = match (is_decimal, other_is_decimal) {
                _ if is_count && decimal.fract() != 0.0 && !is_decimal => whole,
                (true, false) => decimal,
                (false, true) if is_count => whole,
                _ => {
                    return Err(invalid!(
                        "{} is ambiguous: it may mean {decimal} or {whole}. Save the file without thousands separators and with one decimal mark",
                        place(at)
                    ));
                }
            };
        }
        Ok(values)
    }
}
