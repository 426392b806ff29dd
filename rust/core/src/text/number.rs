//! Numbers as spreadsheets write them, with either decimal mark and with digit groups.

/// What a cell holds, as far as the cell alone can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
    Missing,
    /// With its decimal mark, if it has one.
    Number(f64, Option<u8>),
    /// Such as 1,234: a decimal if `mark` is the decimal mark, and otherwise a whole number.
    Ambiguous {
        mark: u8,
        decimal: f64,
        whole: f64,
    },
    Text,
}

const MISSING: [&str; 9] = ["", "na", "n/a", "#n/a", "nan", "null", ".", "-", "nr"];

pub(super) fn read(cell: &str) -> Cell {
    if let Ok(value) = fast_float2::parse::<f64, _>(cell)
        && !value.is_nan()
    {
        return match cell.split_once('.') {
            None => Cell::Number(value, None),
            Some((head, tail))
                if is_grouped(head.trim_start_matches(['-', '+']), [tail].into_iter()) =>
            {
                Cell::Ambiguous { mark: b'.', decimal: value, whole: (value * 1000.0).round() }
            }
            Some(_) => Cell::Number(value, Some(b'.')),
        };
    }
    if MISSING.iter().any(|spelling| cell.eq_ignore_ascii_case(spelling)) {
        return Cell::Missing;
    }
    let (sign, digits) = cell
        .strip_prefix(['-', '\u{2212}', '\u{2013}'])
        .map_or(("", cell.strip_prefix('+').unwrap_or(cell)), |digits| ("-", digits));
    // Only the last mark can be decimal, and only if it occurs once.
    let decimal = digits
        .rfind(['.', ','])
        .map(|at| (at, digits.as_bytes()[at]))
        .filter(|&(at, mark)| !digits.as_bytes()[..at].contains(&mark));
    let (head, tail) = decimal.map_or((digits, ""), |(at, _)| (&digits[..at], &digits[at + 1..]));
    let mut groups =
        head.split(['.', ',', ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}', '\u{2009}']);
    let (joined, first): (String, _) = (groups.clone().collect(), groups.next().unwrap_or(""));
    let plain = if decimal.is_some() {
        format!("{sign}{joined}.{tail}")
    } else {
        format!("{sign}{joined}")
    };
    match (fast_float2::parse::<f64, _>(&plain), decimal) {
        (Ok(value), _)
            if value.is_nan()
                || digits.starts_with(['-', '+'])
                || (first != head && !is_grouped(first, groups)) =>
        {
            Cell::Text
        }
        (Ok(value), Some((_, mark))) if is_grouped(head, [tail].into_iter()) => {
            Cell::Ambiguous { mark, decimal: value, whole: (value * 1000.0).round() }
        }
        (Ok(value), _) => Cell::Number(value, decimal.map(|(_, mark)| mark)),
        (Err(_), _) => Cell::Text,
    }
}

/// One to three digits without a leading zero, then groups of three.
fn is_grouped<'a>(first: &str, mut rest: impl Iterator<Item = &'a str>) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.all(|group| group.len() == 3 && is_digits(group))
        && is_digits(first)
}
