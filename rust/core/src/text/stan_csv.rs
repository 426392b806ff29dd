//! The draws in a CmdStan CSV file. Lines are parsed in parallel, and only in the wanted columns.

use crate::{Result, Runner, invalid};

/// About this many values are parsed in one task.
const BATCH_VALUES: usize = 64 * 1024;
/// Parsing a value takes about as long as PSIS takes over this many.
const COST_PER_VALUE: usize = 4;
/// Past this many columns, counting commas in bulk is quicker than finding each.
const FAR_COLUMNS: usize = 64;

/// A line of draws.
pub struct Line<'a> {
    /// In the file, from 1.
    pub number: usize,
    pub text: &'a [u8],
}

/// The lines after the header that are neither comments nor empty.
pub fn draw_lines<'a>(runner: &Runner, file: &'a [u8]) -> Result<Vec<Line<'a>>> {
    let (mut lines, mut start) = (Vec::new(), 0);
    for (number, end) in memchr::memchr_iter(b'\n', file).chain([file.len()]).enumerate() {
        runner.check_interrupt()?;
        let line = file[start..end].trim_ascii();
        start = end + 1;
        if line.first().is_some_and(|&first| first != b'#') {
            lines.push(Line { number: number + 1, text: line });
        }
    }
    Ok(lines.split_off(lines.len().min(1)))
}

/// Parses the ascending `columns` of each line, which must have `n_columns`, into a row of `output`.
pub fn parse(
    runner: &Runner,
    lines: &[Line],
    n_columns: usize,
    columns: &[usize],
    output: &mut [f64],
) -> Result<()> {
    if !columns.is_sorted_by(|a, b| a < b)
        || columns.last().is_none_or(|&last| last >= n_columns)
        || output.len() != lines.len() * columns.len()
    {
        return Err(invalid!("the columns must ascend, and the output must have a row per line"));
    }
    let batch = (BATCH_VALUES / n_columns).max(1);
    let batches = lines.chunks(batch).zip(output.chunks_mut(batch * columns.len()));
    let parse_batch = |(): &mut (), (lines, rows): (&[Line], &mut [f64])| {
        let mut pairs = lines.iter().zip(rows.chunks_exact_mut(columns.len()));
        pairs.try_for_each(|(line, row)| parse_checked(line, n_columns, columns, row))
    };
    runner.for_each(COST_PER_VALUE * lines.len() * n_columns, batches, || (), parse_batch)
}

fn parse_checked(line: &Line, n_columns: usize, columns: &[usize], row: &mut [f64]) -> Result<()> {
    let (number, found) = (line.number, count_commas(line.text) + 1);
    if found != n_columns {
        return Err(invalid!(
            "line {number} has {found} values where the header has {n_columns}, so the file is \
             truncated or damaged"
        ));
    }
    parse_line(line.text, columns, row).map_err(|column| {
        invalid!("line {number} has something that is not a number in column {}", column + 1)
    })
}

fn count_commas(text: &[u8]) -> usize {
    memchr::memchr_iter(b',', text).count()
}

/// Fails with the column at fault.
fn parse_line(
    mut rest: &[u8],
    columns: &[usize],
    row: &mut [f64],
) -> std::result::Result<(), usize> {
    let mut at = 0;
    for (&column, value) in columns.iter().zip(row) {
        // A stretch of n bytes holds at most n commas, so counting alone reaches a far column.
        while column - at > FAR_COLUMNS {
            let (skipped, after) = rest.split_at_checked(column - at - 1).ok_or(column)?;
            (at, rest) = (at + count_commas(skipped), after);
        }
        if column > at {
            rest = &rest[memchr::memchr_iter(b',', rest).nth(column - at - 1).ok_or(column)? + 1..];
        }
        let used;
        (*value, used) = fast_float2::parse_partial(rest.trim_ascii_start()).map_err(|_| column)?;
        rest = match rest.trim_ascii_start()[used..].trim_ascii_start() {
            [b',', after @ ..] | after @ [] => after,
            _ => return Err(column),
        };
        at = column + 1;
    }
    Ok(())
}
