//! A matrix reads its view's elements and borrows nothing between them.
//!
//! A reference over the gaps gives no wrong value in an ordinary run. To look for one, use Miri:
//! `cargo +nightly miri test -p heldout-core --test views interleaved`.

use heldout_core::Matrix;
use heldout_core::columns::{Columns, Tile};
use heldout_core::internal::levels::available_levels;
use ndarray::{Array, Array2, ArrayViewD, ArrayViewMut2, Axis, s};

/// Checks every column at every SIMD level against ndarray's own iteration.
fn assert_holds<T: Copy + Into<f64>>(matrix: &Matrix, view: ArrayViewD<T>) {
    let n_columns = matrix.n_columns();
    for (name, level) in available_levels() {
        let mut tile = Tile::default();
        tile.load(level, matrix, 0..n_columns).unwrap();
        for (index, &value) in view.iter().enumerate() {
            let got = tile.column(index % n_columns)[index / n_columns];
            assert_eq!(got, value.into(), "element {index}, strides {:?}, {name}", view.strides());
        }
    }
}

/// Two whole bands of draws and a part of one.
fn numbered() -> Array2<f64> {
    Array2::from_shape_fn((19, 10), |(draw, column)| (100 * draw + column) as f64)
}

fn read_while_writing(read: ArrayViewMut2<f64>, mut written: ArrayViewMut2<f64>) {
    let want = read.to_owned();
    let matrix = Matrix::from_view(read.view().into_dyn(), 1).unwrap();
    written.fill(f64::NAN);
    std::thread::scope(|scope| {
        scope.spawn(|| written.fill(f64::INFINITY));
        scope.spawn(|| assert_holds(&matrix, want.view().into_dyn()));
    });
    assert!(written.iter().all(|&value| value == f64::INFINITY));
}

#[test]
fn interleaved_views_may_be_written_meanwhile() {
    let mut values = numbered();
    let (left, right) = values.view_mut().split_at(Axis(1), 5);
    read_while_writing(left, right);

    let mut values = numbered();
    let (even, odd) = values.multi_slice_mut((s![..;-1, ..;2], s![.., 1..;2]));
    read_while_writing(even, odd);

    let mut by_column = numbered().t().as_standard_layout().into_owned().reversed_axes();
    let (top, bottom) = by_column.view_mut().split_at(Axis(0), 11);
    read_while_writing(top, bottom);
}

#[test]
fn any_strides_give_the_views_own_values() {
    let values = Array::range(0.0_f32, 3.0 * 21.0 * 10.0 * 9.0, 1.0);
    let values = values.into_shape_with_order((3, 21, 10, 9)).unwrap();
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [0, 3, 1, 2], [2, 1, 0, 3]] {
        for step in [1, -1, 2, -3] {
            let permuted = values.view().permuted_axes(order);
            for slice in [s![.., ..;step, .., ..], s![..;step, 1.., ..;2, ..;step]] {
                let view = permuted.slice(slice).into_dyn();
                for draw_axes in 0..=4 {
                    let matrix = Matrix::from_view(view.clone(), draw_axes).unwrap();
                    assert_holds(&matrix, view.clone());
                }
            }
        }
    }
}

#[test]
fn a_broadcast_view_repeats_its_values() {
    let values = numbered();
    for one_line in [values.slice(s![3..4, ..]), values.slice(s![.., 3..4])] {
        let view = one_line.broadcast(values.dim()).unwrap().into_dyn();
        assert_holds(&Matrix::from_view(view.clone(), 1).unwrap(), view);
    }
}

#[test]
#[should_panic(expected = "no such column")]
fn a_column_past_the_end_is_never_read() {
    let values = numbered();
    let matrix = Matrix::from_view(values.view().into_dyn(), 1).unwrap();
    let _ = Tile::default().load(heldout_core::Runner::default().level, &matrix, 9..11);
}
