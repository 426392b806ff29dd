//! The crate as a Rust caller sees it.

use std::sync::atomic::{AtomicUsize, Ordering};

use heldout_core::criteria::{Options, Scorer, Scores};
use heldout_core::gaussian::{Data, Model, Noise, Prior, Units};
use heldout_core::special::normal_log_density;
use heldout_core::{Error, Matrix, Runner, invalid, simd};
use ndarray::{Array2, ArrayView2, s};

fn scores(blocks: &[ArrayView2<f64>], threads: usize) -> Result<Scores, Error> {
    let n_obs = blocks.iter().map(|block| block.ncols()).sum();
    let mut scorer = Scorer::new(
        blocks[0].nrows(),
        n_obs,
        Some((0..n_obs).map(|at| at % 7).collect()),
        Options::default(),
    )?;
    for block in blocks {
        scorer.push(
            &Runner::new(simd::level(), Some(threads)),
            &Matrix::from_view(block.into_dyn(), 1)?,
        )?;
    }
    scorer.finish()
}

#[test]
fn blocks_layouts_and_threads_give_the_same_bits() {
    let values = Array2::from_shape_fn((1001, 203), |(draw, at)| {
        -0.01 * ((draw * 7 + at * 13) as f64).sin().powi(2)
    });
    let (transposed, want) =
        (values.t().as_standard_layout().into_owned(), scores(&[values.view()], 1).unwrap());
    assert_eq!(scores(&[transposed.t()], 3).unwrap(), want);
    assert_eq!(scores(&[values.slice(s![.., ..50]), values.slice(s![.., 50..])], 2).unwrap(), want);
    assert!(matches!(
        scores(&[values.view(), values.slice(s![1.., ..])], 1),
        Err(Error::Invalid(_))
    ));
}

#[test]
fn leaving_out_one_of_two_normal_rows_has_a_closed_form() {
    let runner = Runner::default();
    let data =
        Data::new(vec![1.0, 1.0], vec![0.5, 2.0], Noise::independent(vec![1.0, 3.0]).unwrap())
            .unwrap();
    let model =
        Model::new(&runner, data, Prior::independent(&[0.0], &[f64::INFINITY]).unwrap()).unwrap();
    for prediction in model.leave_out(&runner, &Units::each_row(model.data())).unwrap() {
        assert!((prediction.log_density - normal_log_density(1.5, 4.0)).abs() < 1e-14);
    }
}

#[test]
fn the_earliest_failure_is_reported_whatever_the_threads() {
    for threads in 1..5 {
        let outcome = Runner::new(simd::level(), Some(threads)).for_each(
            usize::MAX,
            0..1000,
            || (),
            |(), task| if task % 100 == 99 { Err(invalid!("task {task}")) } else { Ok(()) },
        );
        assert_eq!(outcome, Err(invalid!("task 99")));
    }
}

#[test]
fn an_interrupt_stops_endless_work() {
    let done = AtomicUsize::new(0);
    let interrupted = || done.load(Ordering::Relaxed) > 10;
    let outcome = Runner::default().with_interrupt(&interrupted).for_each(
        usize::MAX,
        0_u64..,
        || (),
        |(), _| {
            done.fetch_add(1, Ordering::Relaxed);
            Ok(())
        },
    );
    assert_eq!(outcome, Err(Error::Interrupted));
}
