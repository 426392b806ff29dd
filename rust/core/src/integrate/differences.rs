//! Derivatives by central differences, for a concave term g(A x) of a log density.
//!
//! The differences are taken in the few coordinates of A x, however many parameters x has. With a
//! step h along a direction, the bend 2 g(0) - g(h) - g(-h) is about h' H h, where H is minus the
//! second derivatives. Steps along each coordinate and each pair of them give all of H.

use super::density::Expansion;

/// Noisy values can imply a correlation past 1, and so a precision that is not positive definite.
const MAX_CORRELATION: f64 = 0.999;

/// One linear combination of the parameters, on which a term depends.
pub struct Coordinate<'a> {
    /// The entries of its row of A that are not zero, each with its parameter.
    pub row: &'a [(usize, f64)],
    /// Wide enough for the term's bend to stand above its rounding or quadrature error.
    pub step: f64,
}

/// Adds a term to the expansion at `point`. `term` takes, for each coordinate, its values at some
/// points, and writes the term's value at each point.
pub fn add_term(
    sum: &mut Expansion,
    point: &[f64],
    coordinates: &[Coordinate],
    term: impl FnOnce(&[Vec<f64>], &mut [f64]),
) {
    let stencil = Stencil::evaluate(point, coordinates, term);
    sum.value += stencil.centre();
    for (a, first) in coordinates.iter().enumerate() {
        let [forwards, backwards] = stencil.along(a, a);
        for &(at, x) in first.row {
            sum.gradient[at] += x * (forwards - backwards) / (2.0 * first.step);
        }
        for (b, second) in coordinates.iter().enumerate() {
            let bend = stencil.mixed_bend(a, b) / (first.step * second.step);
            for &(column, x) in second.row {
                for &(row, y) in first.row {
                    sum.precision[(row, column)] += x * y * bend;
                }
            }
        }
    }
}

/// A term's value at the centre, and then a step forwards and backwards along each pair of
/// coordinates (a, b) with b <= a. The pair (a, a) is that coordinate alone.
struct Stencil {
    values: Vec<f64>,
}

impl Stencil {
    fn evaluate(
        point: &[f64],
        coordinates: &[Coordinate],
        term: impl FnOnce(&[Vec<f64>], &mut [f64]),
    ) -> Self {
        let count = coordinates.len();
        let n_points = 1 + count * (count + 1);
        let mut columns = Vec::with_capacity(count);
        for (own, Coordinate { row, step }) in coordinates.iter().enumerate() {
            let centre: f64 = row.iter().map(|&(at, x)| x * point[at]).sum();
            let mut column = vec![centre; n_points];
            for other in 0..count {
                let forwards = Self::position(own, other);
                column[forwards] += step;
                column[forwards + 1] -= step;
            }
            columns.push(column);
        }
        let mut values = vec![0.0; n_points];
        term(&columns, &mut values);
        Self { values }
    }

    /// Of the step forwards. The step backwards follows it.
    fn position(a: usize, b: usize) -> usize {
        let (high, low) = (a.max(b), a.min(b));
        1 + high * (high + 1) + 2 * low
    }

    fn centre(&self) -> f64 {
        self.values[0]
    }

    fn along(&self, a: usize, b: usize) -> [f64; 2] {
        let forwards = Self::position(a, b);
        [self.values[forwards], self.values[forwards + 1]]
    }

    /// The term is concave, so a negative bend is noise.
    fn bend(&self, a: usize, b: usize) -> f64 {
        let [forwards, backwards] = self.along(a, b);
        (2.0 * self.centre() - forwards - backwards).max(0.0)
    }

    /// H[a, b] times the two steps.
    fn mixed_bend(&self, a: usize, b: usize) -> f64 {
        let (first, second) = (self.bend(a, a), self.bend(b, b));
        if a == b {
            return first;
        }
        let bound = MAX_CORRELATION * (first * second).sqrt();
        (0.5 * (self.bend(a, b) - first - second)).clamp(-bound, bound)
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;
    use crate::integrate::closed_forms::assert_close;

    #[test]
    fn a_quadratic_term_is_differentiated_exactly() {
        // g(u, v) = -(u^2 + u v + 1.5 v^2), at u = x0 - x2 = -2 and v = 2 x1 + x2 = 7.
        let coordinates = [
            Coordinate { row: &[(0, 1.0), (2, -1.0)], step: 0.5 },
            Coordinate { row: &[(1, 2.0), (2, 1.0)], step: 0.125 },
        ];
        let mut sum = Expansion { value: 0.0, gradient: vec![0.0; 3], precision: Mat::zeros(3, 3) };
        add_term(&mut sum, &[1.0, 2.0, 3.0], &coordinates, |columns, values| {
            for (value, (u, v)) in values.iter_mut().zip(columns[0].iter().zip(&columns[1])) {
                *value = -(u * u + u * v + 1.5 * v * v);
            }
        });
        assert_eq!(sum.value, -63.5);
        assert_eq!(sum.gradient, [-3.0, -38.0, -16.0]);
        let precision = [[2.0, 2.0, -1.0], [2.0, 12.0, 4.0], [-1.0, 4.0, 3.0]];
        for (row, entries) in precision.iter().enumerate() {
            for (column, &entry) in entries.iter().enumerate() {
                assert_close(sum.precision[(row, column)], entry, 1e-12);
            }
        }
    }
}
