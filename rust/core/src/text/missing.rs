//! The one list of what stands for a missing value, and the errors that spreadsheets leave in cells.

/// A spelling, and whether it could also be somebody's name for a treatment or a group.
const MISSING: [(&str, bool); 12] = [
    ("", false),
    ("NA", false),
    ("N/A", false),
    ("#N/A", false),
    ("<NA>", false),
    ("NaN", false),
    ("nan", false),
    ("NULL", false),
    ("NaT", false),
    (".", false),
    ("-", true),
    ("NR", true),
];

const ERRORS: [&str; 8] =
    ["#NUM!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!"];

/// Where a number is expected, every spelling counts, in any letter case.
pub fn is_missing_number(cell: &str) -> bool {
    MISSING.iter().any(|(spelling, _)| cell.eq_ignore_ascii_case(spelling))
}

/// Where a name is expected, letter case matters: Na is sodium.
pub fn is_missing_name(cell: &str) -> bool {
    MISSING.iter().any(|&(spelling, could_be_name)| cell == spelling && !could_be_name)
        || is_error(cell)
}

pub fn is_error(cell: &str) -> bool {
    ERRORS.contains(&cell)
}
