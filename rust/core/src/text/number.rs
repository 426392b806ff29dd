//! Numbers as spreadsheets write them, with either decimal mark and with digit groups.

use super::missing::is_missing_number;

const MINUS_SIGNS: [char; 3] = ['-', '\u{2212}', '\u{2013}'];
/// Either decimal mark, apostrophes, and spaces of several widths.
const GROUP_SEPARATORS: [char; 8] =
    ['.', ',', ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}', '\u{2009}'];

/// What a cell holds, as far as the cell alone can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    Missing,
    /// With its decimal mark, if it has one.
    Number {
        value: f64,
        mark: Option<u8>,
    },
    Ambiguous(Ambiguous),
    Text,
}

/// Such as 1,234: a decimal if `mark` is the decimal mark, and otherwise a whole number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ambiguous {
    pub mark: u8,
    pub decimal: f64,
}

impl Ambiguous {
    pub fn whole(self) -> f64 {
        (self.decimal * 1000.0).round()
    }
}

pub(super) fn read(cell: &str) -> Reading {
    match parse(cell) {
        Some(value) => match cell.split_once('.') {
            Some((head, tail)) => marked(value, head.trim_start_matches(['-', '+']), b'.', tail),
            None => Reading::Number { value, mark: None },
        },
        None if is_missing_number(cell) => Reading::Missing,
        None => read_formatted(cell).unwrap_or(Reading::Text),
    }
}

fn parse(text: &str) -> Option<f64> {
    fast_float2::parse(text).ok().filter(|value: &f64| !value.is_nan())
}

/// A number with the digits `head` before its last mark, and `tail` after it.
fn marked(value: f64, head: &str, mark: u8, tail: &str) -> Reading {
    match are_groups(head, [tail].into_iter()) {
        true => Reading::Ambiguous(Ambiguous { mark, decimal: value }),
        false => Reading::Number { value, mark: Some(mark) },
    }
}

/// With a decimal comma, digit groups or a typographic minus. `None` if it is not a number.
fn read_formatted(cell: &str) -> Option<Reading> {
    let (sign, digits) = match cell.strip_prefix(MINUS_SIGNS) {
        Some(digits) => ("-", digits),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    if digits.starts_with(['-', '+']) {
        return None;
    }
    let mark_at = decimal_mark_position(digits);
    let head = &digits[..mark_at.unwrap_or(digits.len())];
    let mut groups = head.split(GROUP_SEPARATORS);
    let joined: String = groups.clone().collect();
    let first = groups.next().unwrap_or("");
    if first != head && !are_groups(first, groups) {
        return None;
    }
    let Some(at) = mark_at else {
        return Some(Reading::Number { value: parse(&format!("{sign}{joined}"))?, mark: None });
    };
    let tail = &digits[at + 1..];
    Some(marked(parse(&format!("{sign}{joined}.{tail}"))?, head, digits.as_bytes()[at], tail))
}

/// Only the last mark can be decimal, and only if it occurs once.
fn decimal_mark_position(digits: &str) -> Option<usize> {
    let bytes = digits.as_bytes();
    digits.rfind(['.', ',']).filter(|&at| !bytes[..at].contains(&bytes[at]))
}

/// One to three digits without a leading zero, then groups of three.
fn are_groups<'a>(first: &str, mut rest: impl Iterator<Item = &'a str>) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.all(|group| group.len() == 3 && is_digits(group))
        && is_digits(first)
}
