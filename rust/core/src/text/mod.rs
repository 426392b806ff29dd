//! Numbers and labels from delimited text: CmdStan's output, and tables that people save or type.

mod missing;
mod number;
pub mod stan_csv;
pub mod table;

pub use missing::{is_missing_name, is_missing_number};
