//! A unit's own parameters: those on which no other unit's likelihood depends.

use roaring::RoaringBitmap;

use super::{Dependence, colour};

/// A centred effect enters only the prior of the effects nested in it. This many levels of those
/// are followed; stopping early costs precision and is never wrong.
const MAX_NESTING: usize = 3;

/// What an observation is to a cross-validation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It belongs to this held-out unit.
    Unit(usize),
    /// Every fit has it.
    Given,
    /// No fit has it.
    Absent,
}

/// The held-out units, and what is each one's own.
pub struct Ownership {
    pub(crate) roles: Vec<Role>,
    /// Each unit's own parameters, ascending.
    pub(crate) parameters: Vec<Vec<usize>>,
    /// Units of one class share no term of the prior, so they can be integrated together.
    pub(crate) class_of: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Nobody,
    Unit(usize),
    Shared,
}

impl Owner {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nobody, only) | (only, Self::Nobody) => only,
            (first, second) if first == second => first,
            _ => Self::Shared,
        }
    }

    fn of_all(owners: impl Iterator<Item = Self>) -> Self {
        let mut so_far = Self::Nobody;
        for owner in owners {
            so_far = so_far.and(owner);
            if so_far == Self::Shared {
                break;
            }
        }
        so_far
    }
}

impl Ownership {
    /// `roles` has an entry for each observation.
    pub fn new(dependence: &Dependence, roles: Vec<Role>, n_units: usize) -> Self {
        let of_observation = |observation: u32| match roles[observation as usize] {
            Role::Unit(unit) => Owner::Unit(unit),
            Role::Given => Owner::Shared,
            Role::Absent => Owner::Nobody,
        };
        let of_parameter =
            |entered: &RoaringBitmap| Owner::of_all(entered.iter().map(of_observation));
        let mut owners: Vec<Owner> = dependence.observations.iter().map(of_parameter).collect();
        for _ in 0..MAX_NESTING {
            adopt_parents(&dependence.prior_terms, &mut owners);
        }

        let mut parameters = vec![Vec::new(); n_units];
        let mut prior_terms = vec![RoaringBitmap::new(); n_units];
        for (parameter, owner) in owners.into_iter().enumerate() {
            if let Owner::Unit(unit) = owner {
                parameters[unit].push(parameter);
                prior_terms[unit] |= &dependence.prior_terms[parameter];
            }
        }
        Self { roles, parameters, class_of: colour(&prior_terms) }
    }

    /// The weight of each observation in a fit where each unit has the weight that `of_unit` says.
    pub(crate) fn weights(&self, of_unit: impl Fn(usize) -> f64) -> Vec<f64> {
        let weight = |role: &Role| match *role {
            Role::Unit(unit) => of_unit(unit),
            Role::Given => 1.0,
            Role::Absent => 0.0,
        };
        self.roles.iter().map(weight).collect()
    }
}

/// Gives a parameter that no likelihood sees to the one unit whose own parameters its terms hold.
fn adopt_parents(prior_terms: &[RoaringBitmap], owners: &mut [Owner]) {
    let last_term = prior_terms.iter().filter_map(RoaringBitmap::max).max().unwrap_or(0);
    let mut term_owners = vec![Owner::Nobody; last_term as usize + 1];
    for (terms, &owner) in prior_terms.iter().zip(&*owners) {
        if let Owner::Unit(_) = owner {
            for term in terms {
                term_owners[term as usize] = term_owners[term as usize].and(owner);
            }
        }
    }
    for (terms, owner) in prior_terms.iter().zip(owners) {
        if *owner == Owner::Nobody {
            *owner = Owner::of_all(terms.iter().map(|term| term_owners[term as usize]));
        }
    }
}
