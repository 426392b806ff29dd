//! The list of families, and the step from a family's name to the code for it.

use super::{Groups, Imprint, NewMembers, Shared, imprint, log_lik, predict};
use crate::integrate::quadrature::family::{self, Argument, Family};
use crate::{Result, Runner, invalid};

/// Defines [`Likelihood`], with a variant for each named type in [`family`].
macro_rules! families {
    ($($name:ident,)+) => {
        /// A [`Family`] that is chosen at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Likelihood {
            $(
                #[doc = concat!("[`family::", stringify!($name), "`]")]
                $name,
            )+
        }

        impl Likelihood {
            /// Every family.
            pub const ALL: &[Self] = &[$(Self::$name),+];

            pub(super) fn entry(self) -> Entry {
                match self {
                    $(Self::$name => Entry::of::<family::$name>(),)+
                }
            }
        }
    };
}

families! {
    Normal,
    Bernoulli,
    Binomial,
    Poisson,
    NegativeBinomial,
}

impl Likelihood {
    /// The family that users call `name`.
    pub fn named(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|likelihood| likelihood.name() == name);
        found.copied().ok_or_else(|| invalid!("unknown family {name:?}"))
    }

    /// [`Family::NAME`]
    pub fn name(self) -> &'static str {
        self.entry().name
    }

    /// [`Family::ARGUMENT`]
    pub fn argument(self) -> Option<Argument> {
        self.entry().argument
    }

    /// Refuses responses that the family cannot give, naming the first.
    pub fn check(self, y: &[f64], trials: &[f64]) -> Result<()> {
        let check = self.entry().check;
        for (observation, (&y, &trials)) in y.iter().zip(trials).enumerate() {
            check(y, trials).map_err(|error| invalid!("{error} at observation {observation}"))?;
        }
        Ok(())
    }
}

type Predict = fn(&Runner, Shared, &NewMembers, u64, &mut [f64]) -> Result<()>;
type Imprints = fn(&Runner, Shared, &Groups, &[usize]) -> Result<Vec<Imprint>>;

/// The generic code, compiled for one family.
pub(super) struct Entry {
    name: &'static str,
    argument: Option<Argument>,
    check: fn(f64, f64) -> Result<()>,
    pub log_lik: fn(&Runner, Shared, &Groups, &mut [f64]) -> Result<()>,
    pub predict: Predict,
    pub imprints: Imprints,
}

impl Entry {
    fn of<F: Family>() -> Self {
        Self {
            name: F::NAME,
            argument: F::ARGUMENT,
            check: F::check,
            log_lik: log_lik::fill::<F>,
            predict: predict::fill::<F>,
            imprints: imprint::collect::<F>,
        }
    }
}
