//! A delimited table as trimmed cells, without its empty rows, read out by column.

use std::collections::HashMap;
use std::ops::Range;

use csv::StringRecord;

use super::missing::is_error;
use super::number::{self, Ambiguous, Reading};
use crate::runtime::memory::filled;
use crate::{Result, Runner, invalid};

pub struct Table {
    delimiter: u8,
    text: String,
    cell_ends: Vec<usize>,
    /// One past each row's last cell. Empty cells at the end of a row are dropped.
    row_ends: Vec<usize>,
    lines: Vec<usize>,
    run_on_line: Option<usize>,
}

/// A column to read as numbers.
pub struct NumberColumn<'a> {
    pub index: usize,
    pub name: &'a str,
    /// Whether it holds counts, so that 1,234 cannot be a decimal.
    pub whole: bool,
}

impl Table {
    /// Reads at most `max_rows` rows. If the delimiter is a space, so is any run of spaces.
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
            run_on_line: None,
        };
        let (mut record, mut counter) = (StringRecord::new(), LineCounter::new(text));
        while table.n_rows() < max_rows
            && reader.read_record(&mut record).map_err(|error| invalid!("{error}"))?
        {
            runner.check_interrupt()?;
            if !table.push_row(&record) {
                continue;
            }
            let start = record.position().map_or(0, |position| position.byte() as usize);
            let line = counter.line_of_row_after(start);
            table.lines.push(line);
            let raw = &text.as_bytes()[start..reader.position().byte() as usize];
            if table.run_on_line.is_none() && swallows_rows(&record, raw, delimiter) {
                table.run_on_line = Some(line);
            }
        }
        Ok(table)
    }

    /// False if the row is empty.
    fn push_row(&mut self, record: &StringRecord) -> bool {
        let Some(last) = (0..record.len()).rfind(|&cell| !record[cell].trim().is_empty()) else {
            return false;
        };
        for cell in record.iter().take(last + 1).map(str::trim) {
            if cell.is_empty() && self.delimiter == b' ' {
                continue;
            }
            // A space after the separator hides a cell's quotes from the reader.
            let unquoted = cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"'));
            self.text.push_str(unquoted.unwrap_or(cell));
            self.cell_ends.push(self.text.len());
        }
        self.row_ends.push(self.cell_ends.len());
        true
    }

    pub fn n_rows(&self) -> usize {
        self.row_ends.len()
    }

    /// Each row's line in the file, from 1.
    pub fn lines(&self) -> &[usize] {
        &self.lines
    }

    /// The first line with a stray quote, after which rows were read as part of one cell.
    pub fn run_on_line(&self) -> Option<usize> {
        self.run_on_line
    }

    pub fn width(&self, row: usize) -> usize {
        span(&self.row_ends, row).len()
    }

    /// Empty past the end of the row.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        let cell = span(&self.row_ends, row).nth(column);
        cell.map_or("", |cell| &self.text[span(&self.cell_ends, cell)])
    }

    /// "missing", "number", a spreadsheet's "error", or "text".
    pub fn kind(&self, row: usize, column: usize) -> &'static str {
        let cell = self.cell(row, column);
        match number::read(cell) {
            Reading::Missing => "missing",
            Reading::Number { .. } | Reading::Ambiguous(_) => "number",
            Reading::Text if is_error(cell) => "error",
            Reading::Text => "text",
        }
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
    /// A cell such as 1,234 is read by the decimal mark that the other cells show. If they show
    /// none, a point is decimal except in a file with semicolons, where either mark is common.
    pub fn numbers(
        &self,
        runner: &Runner,
        rows: &[usize],
        columns: &[NumberColumn],
    ) -> Result<Vec<f64>> {
        let mut values = filled(f64::NAN, rows.len().saturating_mul(columns.len()))?;
        let (mut marks, mut undecided) = (DecimalMarks::default(), Vec::new());
        for (number, &row) in rows.iter().enumerate() {
            runner.check_interrupt()?;
            for (at, column) in (number * columns.len()..).zip(columns) {
                match number::read(self.cell(row, column.index)) {
                    Reading::Missing => {}
                    Reading::Number { value, mark } => {
                        values[at] = value;
                        marks.note(mark);
                    }
                    Reading::Ambiguous(cell) => undecided.push((at, cell)),
                    Reading::Text => {
                        return Err(invalid!("{} is not a number", self.place(row, column)));
                    }
                }
            }
        }
        marks.point |= !marks.comma && self.delimiter != b';';
        for (at, cell) in undecided {
            let (row, column) = (rows[at / columns.len()], &columns[at % columns.len()]);
            values[at] = marks.decide(cell, column.whole).ok_or_else(|| {
                invalid!(
                    "{} is ambiguous: it may mean {} or {}. Save the file without thousands \
                     separators and with one decimal mark",
                    self.place(row, column),
                    cell.decimal,
                    cell.whole()
                )
            })?;
        }
        Ok(values)
    }

    fn place(&self, row: usize, column: &NumberColumn) -> String {
        let cell = self.cell(row, column.index);
        format!("line {}, column {}: {cell:?}", self.lines[row], column.name)
    }
}

/// Of one item, among items that lie end to end.
fn span(ends: &[usize], item: usize) -> Range<usize> {
    item.checked_sub(1).map_or(0, |before| ends[before])..ends[item]
}

/// Whether a quoted cell of several lines is rows of the table, and not a note that someone typed.
fn swallows_rows(record: &StringRecord, raw: &[u8], delimiter: u8) -> bool {
    if memchr::memchr(b'"', raw).is_none() {
        return false;
    }
    let is_unclosed = memchr::memchr_iter(b'"', raw).count() % 2 == 1;
    let delimiter = char::from(delimiter);
    record.iter().map(str::trim).filter(|cell| cell.contains(['\n', '\r'])).any(|cell| {
        let has_a_row = cell.matches(delimiter).count() + 1 >= record.len();
        let mut pieces = cell.split([delimiter, '\n', '\r']).map(str::trim);
        let has_a_number =
            pieces.any(|piece| matches!(number::read(piece), Reading::Number { .. }));
        is_unclosed || record.len() == 1 || (has_a_row && has_a_number)
    })
}

/// Which marks the cells that can be read in only one way use for decimals.
#[derive(Default)]
struct DecimalMarks {
    point: bool,
    comma: bool,
}

impl DecimalMarks {
    fn note(&mut self, mark: Option<u8>) {
        self.point |= mark == Some(b'.');
        self.comma |= mark == Some(b',');
    }

    fn decide(&self, cell: Ambiguous, is_count: bool) -> Option<f64> {
        let (is_decimal, other_is_decimal) =
            if cell.mark == b'.' { (self.point, self.comma) } else { (self.comma, self.point) };
        if is_decimal {
            return (!other_is_decimal).then_some(cell.decimal);
        }
        let must_be_whole = other_is_decimal || cell.decimal.fract() != 0.0;
        (is_count && must_be_whole).then_some(cell.whole())
    }
}

/// Line numbers for rows that are met in order. A line ends with LF, CRLF or CR.
struct LineCounter<'a> {
    bytes: &'a [u8],
    counted_to: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str) -> Self {
        Self { bytes: text.as_bytes(), counted_to: 0, line: 1 }
    }

    /// The reader's own `position` lies before any empty lines that it skipped.
    fn line_of_row_after(&mut self, position: usize) -> usize {
        let bytes = self.bytes;
        let skipped = bytes[position..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
        let (from, start) = (self.counted_to, position + skipped.count());
        let ends_a_line = |&at: &usize| bytes[from + at] == b'\n' || bytes[from + at + 1] != b'\n';
        let breaks = memchr::memchr2_iter(b'\n', b'\r', &bytes[from..start]);
        self.line += breaks.filter(ends_a_line).count();
        self.counted_to = start;
        self.line
    }
}
