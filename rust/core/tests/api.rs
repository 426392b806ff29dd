//! The crate as a Rust caller sees it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use heldout_core::columns::{Columns, Tile};
use heldout_core::criteria::{Options, Scorer, Scores};
use heldout_core::fearless_simd::{Level, dispatch};
use heldout_core::gaussian::{Data, Model, Noise, Prior, Units};
use heldout_core::psis::{self, Input, Kernel, Tail, TailRule};
use heldout_core::{Error, Matrix, Runner};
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
            &Runner::new(Level::new(), Some(threads)),
            &Matrix::from_view(block.into_dyn(), 1)?,
        )?;
    }
    scorer.finish()
}

/// Every path that the manual names. Removing one stops this file from compiling.
#[expect(unused_imports)]
mod manual {
    use heldout_core::columns::Columns;
    use heldout_core::criteria::{Options, Scorer};
    use heldout_core::psis::{log_weights, moments, smooth};
    use heldout_core::quadrature::family::Family;
    use heldout_core::quadrature::{Groups, Likelihood, integrated_log_lik};
    use heldout_core::total::sum_and_se;
    use heldout_core::{Error, Matrix, Result, Runner};
    use heldout_core::{ess, expectation, gaussian, network, stacking};
}

/// Column j is 0.01 j sin(draw), computed when it is asked for.
struct Waves;

impl Waves {
    const N_DRAWS: usize = 500;

    fn column(index: usize) -> Vec<f64> {
        (0..Self::N_DRAWS).map(|draw| 0.01 * index as f64 * (draw as f64).sin()).collect()
    }
}

impl Columns for Waves {
    fn n_draws(&self) -> usize {
        Self::N_DRAWS
    }

    fn n_columns(&self) -> usize {
        3
    }

    fn fill(&self, _: Level, columns: Range<usize>, tile: &mut Tile) {
        for (slot, index) in columns.enumerate() {
            tile.column(slot).copy_from_slice(&Self::column(index));
        }
    }
}

#[test]
fn computed_columns_and_a_callers_own_kernel_agree() {
    let (runner, rule) = (Runner::default(), TailRule::default());
    let mut weights = vec![0.0; 3 * Waves::N_DRAWS];
    psis::log_weights(&runner, &Waves, Input::LogLik, 0, &rule, &mut weights).unwrap();
    for (index, weights) in weights.chunks(Waves::N_DRAWS).enumerate() {
        let (column, tail) = (Waves::column(index), Tail::standard(Waves::N_DRAWS, 1.0));
        let smoothed = dispatch!(runner.level, simd => {
            let moments = psis::moments(simd, &column).unwrap();
            psis::smooth(simd, &mut Kernel::default(), &column, &moments, tail)
        });
        let density: f64 = weights.iter().zip(&column).map(|(w, x)| (w + x).exp()).sum();
        // 500 terms, each good to a few roundings.
        assert!((smoothed.elpd - density.ln()).abs() < 1e-13);
    }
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
    // Either row predicts the other with a residual of 1.5 and a variance of 1 + 3.
    let want = -0.5 * ((std::f64::consts::TAU * 4.0).ln() + 1.5 * 1.5 / 4.0);
    for prediction in model.leave_out(&runner, &Units::each_row(model.data())).unwrap() {
        assert!((prediction.log_density - want).abs() < 1e-14);
    }
}

#[test]
fn the_earliest_failure_is_reported_whatever_the_threads() {
    for threads in 1..5 {
        let outcome = Runner::new(Level::new(), Some(threads)).for_each(
            usize::MAX,
            0..1000,
            || (),
            |(), task| {
                if task % 100 == 99 { Err(Error::Invalid(format!("task {task}"))) } else { Ok(()) }
            },
        );
        assert_eq!(outcome, Err(Error::Invalid("task 99".into())));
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
