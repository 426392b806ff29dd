//! The terms that some units' own parameters enter, arranged to be integrated all at once.
//!
//! Terms with the same own parameters are summed into a *factor*. Parameters that factors connect
//! form a *block*, and each block is a separate integral.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Array2, ArrayView2};
use roaring::RoaringBitmap;

use crate::Result;
use crate::ladder::model::Model;
use crate::ladder::structure::{Dependence, Ownership, Role, colour};
use crate::math::envelope::Envelope;

/// One integral. Its coordinates count the own parameters of all blocks in turn.
pub struct Block {
    /// The position of its unit among those that are integrated.
    pub unit: usize,
    pub coordinates: Range<usize>,
    pub factors: Range<usize>,
}

/// A term of the model, and the factor that it is added to.
struct Summand {
    term: usize,
    factor: usize,
}

/// What one evaluation of the prior moves and reads.
#[derive(Default)]
struct Class {
    coordinates: Vec<usize>,
    summands: Vec<Summand>,
}

/// The prior of some units' own parameters, times their likelihood to a power.
#[derive(Default)]
pub struct Factors {
    pub power: f64,
    pub blocks: Vec<Block>,
    /// The model's parameter for each coordinate.
    pub parameters: Vec<usize>,
    /// Each factor's coordinates, ascending.
    pub coordinates_of: Vec<Vec<usize>>,
    /// Coordinates of one colour share no factor, so one evaluation differentiates them all.
    pub colours: Vec<usize>,
    /// Of the Hessian.
    pub envelope: Envelope,
    observations: Vec<Summand>,
    classes: BTreeMap<usize, Class>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    Observation(u32),
    Prior(u32),
}

/// One unit's factors: for each set of its parameters, the terms that have just those.
type TermsBySet = BTreeMap<Vec<usize>, Vec<Term>>;

impl Factors {
    pub fn new(
        dependence: &Dependence,
        ownership: &Ownership,
        units: &[usize],
        power: f64,
    ) -> Self {
        let mut factors = Self { power, ..Self::default() };
        for (position, &unit) in units.iter().enumerate() {
            let own = &ownership.parameters[unit];
            for block in connected(own, terms_by_set(dependence, ownership, unit, power > 0.0)) {
                factors.push_block(position, ownership.class_of[unit], block);
            }
        }
        factors.observations.sort_by_key(|summand| summand.term);
        factors
    }

    fn push_block(&mut self, unit: usize, class: usize, block: TermsBySet) {
        let mut entered: BTreeMap<usize, RoaringBitmap> = BTreeMap::new();
        for (factor, set) in (0..).zip(block.keys()) {
            for &parameter in set {
                entered.entry(parameter).or_default().insert(factor);
            }
        }
        // With the effects that many factors share last, a nested design has a thin envelope.
        let mut in_order: Vec<_> = entered.into_iter().collect();
        in_order.sort_by_key(|(_, factors)| factors.len());
        let coordinates = self.parameters.len()..self.parameters.len() + in_order.len();
        self.parameters.extend(in_order.iter().map(|(parameter, _)| parameter));
        let coordinate_of: BTreeMap<usize, usize> = coordinates
            .clone()
            .map(|coordinate| (self.parameters[coordinate], coordinate))
            .collect();
        self.colours.extend(colour(in_order.iter().map(|(_, factors)| factors)));

        let (first_factor, class) =
            (self.coordinates_of.len(), self.classes.entry(class).or_default());
        class.coordinates.extend(coordinates.clone());
        for (factor, (set, terms)) in (first_factor..).zip(block) {
            let mut own: Vec<usize> =
                set.iter().map(|parameter| coordinate_of[parameter]).collect();
            own.sort_unstable();
            self.coordinates_of.push(own);
            for term in terms {
                let (summands, term) = match term {
                    Term::Observation(term) => (&mut self.observations, term),
                    Term::Prior(term) => (&mut class.summands, term),
                };
                summands.push(Summand { term: term as usize, factor });
            }
        }
        for (coordinate, (_, factors)) in coordinates.clone().zip(&in_order) {
            let firsts =
                factors.iter().map(|at| self.coordinates_of[first_factor + at as usize][0]);
            self.envelope.push_row(firsts.min().unwrap_or(coordinate));
        }
        self.blocks.push(Block {
            unit,
            coordinates,
            factors: first_factor..self.coordinates_of.len(),
        });
    }

    /// The observations that are in a factor.
    pub fn observations(&self) -> impl Iterator<Item = usize> {
        self.observations.iter().map(|summand| summand.term)
    }

    /// The terms of the prior that are in a factor.
    pub fn prior_terms(&self) -> impl Iterator<Item = usize> {
        self.classes.values().flat_map(|class| &class.summands).map(|summand| summand.term)
    }

    /// Points x log factors, with the coordinates at `values` and all else as in `points`.
    pub fn evaluate(
        &self,
        model: &dyn Model,
        points: ArrayView2<f64>,
        values: &Array2<f64>,
    ) -> Result<Array2<f64>> {
        let mut sums = Array2::zeros((points.nrows(), self.coordinates_of.len()));
        if !self.observations.is_empty() {
            let moved = self.placed(points, values, 0..self.parameters.len());
            add_terms(&self.observations, self.power, &model.log_lik(moved.view())?, &mut sums);
        }
        for class in self.classes.values() {
            let moved = self.placed(points, values, class.coordinates.iter().copied());
            add_terms(&class.summands, 1.0, &model.log_prior(moved.view())?, &mut sums);
        }
        Ok(sums)
    }

    /// `points`, with these coordinates taken from `values`.
    pub fn placed(
        &self,
        points: ArrayView2<f64>,
        values: &Array2<f64>,
        coordinates: impl Iterator<Item = usize> + Clone,
    ) -> Array2<f64> {
        let mut moved = points.as_standard_layout().into_owned();
        for (mut point, values) in moved.outer_iter_mut().zip(values.outer_iter()) {
            for coordinate in coordinates.clone() {
                point[self.parameters[coordinate]] = values[coordinate];
            }
        }
        moved
    }
}

fn add_terms(summands: &[Summand], weight: f64, terms: &Array2<f64>, sums: &mut Array2<f64>) {
    /// Successive terms often add to one factor, and each would wait for the last. The sums of this
    /// many points overlap.
    const TOGETHER: usize = 4;
    let (terms, n_factors) = (terms.as_standard_layout(), sums.ncols());
    let sums = sums.as_slice_mut().expect("the sums were made in C order");
    let starts = (0..terms.nrows()).step_by(TOGETHER);
    for (first, sums) in starts.zip(sums.chunks_mut(TOGETHER * n_factors.max(1))) {
        // Past the last point, that one is read again and its sums are not kept.
        let rows: [&[f64]; TOGETHER] = std::array::from_fn(|at| {
            let row = terms.row((first + at).min(terms.nrows() - 1));
            row.to_slice().expect("the layout is standard")
        });
        for run in summands.chunk_by(|a, b| a.factor == b.factor) {
            let mut totals = [0.0; TOGETHER];
            for summand in run {
                totals.iter_mut().zip(rows).for_each(|(total, row)| *total += row[summand.term]);
            }
            for (sum, total) in sums[run[0].factor..].iter_mut().step_by(n_factors).zip(totals) {
                *sum += weight * total;
            }
        }
    }
}

fn terms_by_set(
    dependence: &Dependence,
    ownership: &Ownership,
    unit: usize,
    with_likelihood: bool,
) -> TermsBySet {
    let mut set_of: BTreeMap<Term, Vec<usize>> = BTreeMap::new();
    for &parameter in &ownership.parameters[unit] {
        let is_scored =
            |&at: &u32| with_likelihood && ownership.roles[at as usize] == Role::Unit(unit);
        let observations = dependence.observations[parameter].iter().filter(is_scored);
        let prior_terms = dependence.prior_terms[parameter].iter().map(Term::Prior);
        for term in observations.map(Term::Observation).chain(prior_terms) {
            set_of.entry(term).or_default().push(parameter);
        }
    }
    let mut by_set = TermsBySet::new();
    for (term, set) in set_of {
        by_set.entry(set).or_default().push(term);
    }
    by_set
}

/// Splits the factors of the parameters `own`, which ascend, into those that share none.
fn connected(own: &[usize], factors: TermsBySet) -> impl Iterator<Item = TermsBySet> + use<> {
    let position = |parameter: &usize| own.partition_point(|other| other < parameter);
    // Union-find, with each path halved as it is followed.
    let mut parent: Vec<usize> = (0..own.len()).collect();
    let root = |parent: &mut [usize], mut at: usize| {
        while parent[at] != at {
            parent[at] = parent[parent[at]];
            at = parent[at];
        }
        at
    };
    for pair in factors.keys().flat_map(|set| set.windows(2)) {
        let first = root(&mut parent, position(&pair[0]));
        parent[first] = root(&mut parent, position(&pair[1]));
    }
    let mut blocks: BTreeMap<usize, TermsBySet> = BTreeMap::new();
    for (set, terms) in factors {
        blocks.entry(root(&mut parent, position(&set[0]))).or_default().insert(set, terms);
    }
    blocks.into_values()
}
