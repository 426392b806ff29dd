//! The parsers on generated text: well-formed text reads back, and nothing panics.
//! Set PROPTEST_CASES to fuzz for longer.

use heldout_core::Runner;
use heldout_core::internal::text::stan_csv::{draw_lines, parse};
use heldout_core::internal::text::table::{NumberColumn, Table};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn column(text: &str, delimiter: u8, whole: bool) -> heldout_core::Result<Vec<f64>> {
    let table = Table::new(&Runner::default(), text, delimiter, usize::MAX)?;
    table.numbers(
        &Runner::default(),
        &(0..table.n_rows()).collect::<Vec<_>>(),
        &[NumberColumn { index: 0, name: "x", whole }],
    )
}

#[test]
fn spellings_of_numbers() {
    let read = |text: &str| column(text, b';', false);
    assert_eq!(
        read("0,5\n1,234\n\u{2212}2\n1.234,5\n1 000\n1,5E-3\n,5"),
        Ok(vec![0.5, 1.234, -2.0, 1234.5, 1000.0, 0.0015, 0.5])
    );
    assert_eq!(read("0.5\n1.234\n1,234,567\n1'000.5"), Ok(vec![0.5, 1.234, 1_234_567.0, 1000.5]));
    assert_eq!(column("1.234\n12", b';', true), Ok(vec![1234.0, 12.0]));
    for ambiguous in ["1,234", "1.234", "0,5\n1.234", "0.5\n1,234"] {
        assert!(read(ambiguous).unwrap_err().to_string().contains("ambiguous"), "{ambiguous}");
    }
    for text in ["1,2,3", "1 2", "--1", "1.2.3", "12%", "1,23,456", "(5)"] {
        assert!(read(text).unwrap_err().to_string().contains("not a number"), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn stan_rows_read_back(values in prop::collection::vec(any::<f64>(), 1..400), step in 1..200_usize) {
        let row = values.iter().map(|value| format!("{value:e}")).collect::<Vec<_>>().join(",");
        let (text, columns) = (format!("# a\nheader\n#b\n{row}\r\n\n"), (values.len() % step % values.len()..values.len()).step_by(step).collect::<Vec<_>>());
        let mut output = vec![0.0; columns.len()];
        parse(&Runner::default(), &draw_lines(&Runner::default(), text.as_bytes())?, values.len(), &columns, &mut output)?;
        prop_assert_eq!(output, columns.iter().map(|&at| values[at]).collect::<Vec<_>>());
    }

    #[test]
    fn damaged_stan_rows_never_panic(text in "[0-9,,,,,.eE+# \r\nnaif\u{e9}-]{0,400}", first in 0..90_usize, gap in 1..90_usize) {
        for line in draw_lines(&Runner::default(), text.as_bytes())? {
            let (n_columns, mut output) = (line.text.split(|&byte| byte == b',').count(), [0.0; 2]);
            if parse(&Runner::default(), std::slice::from_ref(&line), n_columns, &[first, first + gap], &mut output).is_ok() {
                let cell = line.text.split(|&byte| byte == b',').nth(first + gap).unwrap();
                prop_assert_eq!(output[1].to_bits(), str::from_utf8(cell)?.trim().parse::<f64>()?.to_bits());
            }
        }
    }

    #[test]
    fn damaged_tables_never_panic(text in "[0-9;,.\"'eE+ \t\r\r\n\n\u{feff}\u{a0}\u{2212}\u{e9}-]{0,60}", whole in any::<bool>()) {
        let table = Table::new(&Runner::default(), &text, b';', usize::MAX)?;
        prop_assert!(table.lines().is_sorted_by(|a, b| a < b));
        prop_assert!((0..table.n_rows()).all(|row| table.width(row) > 0));
        if let Ok(values) = column(&text, b';', whole) {
            prop_assert_eq!(values.len(), table.n_rows());
        }
    }
}
