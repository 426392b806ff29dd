//! Every block's gradient and Hessian by central differences.
//!
//! A factor has at most one coordinate of each colour (Curtis, Powell and Reid, 1974), so c colours
//! take c (c + 1) evaluations, however many blocks and coordinates there are.

use std::collections::BTreeMap;

use ndarray::Array2;

use super::factors::Factors;
use crate::Result;

/// The log factors, points x factors, at values of the coordinates, points x coordinates.
pub type Evaluate<'a> = dyn Fn(&Array2<f64>) -> Result<Array2<f64>> + 'a;

/// Where each difference goes.
#[derive(Default)]
pub struct Stencil {
    /// For each colour: a factor, and its coordinate of that colour.
    singles: Vec<Vec<(usize, usize)>>,
    /// For each two colours that meet in a factor: that factor, and its row and column.
    pairs: BTreeMap<[usize; 2], Vec<(usize, usize, usize)>>,
}

pub struct Derivatives {
    /// Points x coordinates.
    pub gradient: Array2<f64>,
    /// Minus the Hessian: points x the entries of its envelope.
    pub precision: Array2<f64>,
}

impl Stencil {
    pub fn new(factors: &Factors) -> Self {
        let n_colours = factors.colours.iter().max().map_or(0, |last| last + 1);
        let mut stencil = Self { singles: vec![Vec::new(); n_colours], ..Self::default() };
        for (factor, coordinates) in factors.coordinates_of.iter().enumerate() {
            for (n_before, &row) in coordinates.iter().enumerate() {
                stencil.singles[factors.colours[row]].push((factor, row));
                for &column in &coordinates[..n_before] {
                    let mut colours = [factors.colours[row], factors.colours[column]];
                    colours.sort_unstable();
                    stencil.pairs.entry(colours).or_default().push((factor, row, column));
                }
            }
        }
        stencil
    }

    pub fn differentiate(
        &self,
        factors: &Factors,
        evaluate: &Evaluate,
        centre: &Array2<f64>,
        at_centre: &Array2<f64>,
        steps: &Array2<f64>,
    ) -> Result<Derivatives> {
        // The first and the second difference of each factor, along some colours at once.
        let differences = |colours: &[usize]| -> Result<[Array2<f64>; 2]> {
            let is_moved = factors.colours.iter().map(|own| f64::from(colours.contains(own)));
            let shift = steps * &ndarray::Array1::from_iter(is_moved);
            let (above, below) = (evaluate(&(centre + &shift))?, evaluate(&(centre - &shift))?);
            Ok([&above - &below, above + below - at_centre - at_centre])
        };
        let envelope = &factors.envelope;
        let mut gradient = Array2::zeros(centre.dim());
        let mut precision = Array2::zeros((centre.nrows(), envelope.len()));

        let mut seconds = Vec::new();
        for (colour, entries) in self.singles.iter().enumerate() {
            let [first, second] = differences(&[colour])?;
            for point in 0..centre.nrows() {
                for &(factor, at) in entries {
                    let per_step = steps[(point, at)].recip();
                    gradient[(point, at)] += 0.5 * first[(point, factor)] * per_step;
                    precision[(point, envelope.at(at, at))] -=
                        second[(point, factor)] * per_step * per_step;
                }
            }
            seconds.push(second);
        }
        for (colours, entries) in &self.pairs {
            let [_, together] = differences(colours)?;
            let mixed = together - &seconds[colours[0]] - &seconds[colours[1]];
            for point in 0..centre.nrows() {
                for &(factor, row, column) in entries {
                    let area = 2.0 * steps[(point, row)] * steps[(point, column)];
                    precision[(point, envelope.at(row, column))] -= mixed[(point, factor)] / area;
                }
            }
        }
        Ok(Derivatives { gradient, precision })
    }
}
