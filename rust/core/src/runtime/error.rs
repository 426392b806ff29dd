//! The one error type, and the wording that several checks share.

/// Why a computation gave no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// Bad input. The message names the cause and the place.
    #[error("{0}")]
    Invalid(String),
    /// An allocation whose size the input decides was refused.
    #[error(
        "this request needs another {:.2} GB of memory, which is more than is available",
        *bytes as f64 / 1e9
    )]
    OutOfMemory {
        /// The size of the allocation.
        bytes: usize,
    },
    /// The data and the prior of a linear model do not determine every parameter.
    #[error(
        "the model is singular: column {parameter} of the design is zero or a combination of \
         earlier columns, and the prior does not determine it; drop the column, centre it, or \
         give it a narrower prior"
    )]
    Singular {
        /// The first such parameter, counted from 0.
        parameter: usize,
    },
    /// A refit could not be sampled.
    #[error("the sampler failed: {0}")]
    Sampler(String),
    /// The caller asked to stop, through [`Runner::with_interrupt`](crate::Runner::with_interrupt).
    #[error("interrupted")]
    Interrupted,
}

/// A value, or the [`Error`] that prevented it.
pub type Result<T> = std::result::Result<T, Error>;

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
pub(crate) use invalid;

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
