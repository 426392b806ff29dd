//! Numbers and labels from delimited text: CmdStan's output, and tables that people save or type.

mod number;
pub mod stan_csv;
pub mod table;
