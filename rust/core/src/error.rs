//! The one error type, and allocation that fails with it instead of aborting.

/// Why a computation gave no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// Bad input. The message names the cause and the place.
    #[error("{0}")]
    Invalid(String),
    #[error("this request needs a block of {:.1} GB, which is more memory than is available", *bytes as f64 / 1e9)]
    OutOfMemory { bytes: usize },
    #[error(
        "the model is singular: column {parameter} of the design is zero or a combination of earlier columns, and the prior does not determine it; drop the column or give it a proper prior"
    )]
    Singular { parameter: usize },
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// An [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// `vec![value; len]` for a length that the user controls.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    grow(&mut values, len, value)?;
    Ok(values)
}

/// Lengthens `values` to at least `len`.
pub fn grow<T: Clone>(values: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    if len > values.len() {
        let bytes = len.saturating_mul(size_of::<T>());
        values.try_reserve(len - values.len()).map_err(|_| Error::OutOfMemory { bytes })?;
        values.resize(len, value);
    }
    Ok(())
}

/// How messages spell a value that is not finite.
pub fn non_finite_name(value: f64) -> &'static str {
    if value.is_nan() {
        "NaN"
    } else if value > 0.0 {
        "+inf"
    } else {
        "-inf"
    }
}

/// Refuses a column of `argument` that holds NaN or an infinity, naming the first.
pub fn require_finite(argument: &str, column: &[f64], observation: usize) -> Result<()> {
    let Some(draw) = column.iter().position(|value| !value.is_finite()) else {
        return Ok(());
    };
    let value = non_finite_name(column[draw]);
    let remedy = if column.iter().all(|value| value.is_nan()) {
        format!("observation {observation} is NaN in every draw; if it is missing, drop its column")
    } else if column[draw] == f64::NEG_INFINITY && argument == "log_lik" {
        "a posterior draw cannot give an observation zero likelihood, so look for underflow, \
         such as log(pdf) in place of logpdf"
            .into()
    } else {
        "every value must be finite, so check the code that computed it".into()
    };
    let found = match argument {
        "log_lik" => format!("log_lik has {value}"),
        _ => format!("{value} in {argument}"),
    };
    Err(invalid!("{found} at draw {draw}, observation {observation}: {remedy}"))
}
