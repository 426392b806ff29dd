//! One standard deviation's prior, and the values that a lattice gives it.

/// Nodes start about a third apart: coarse and so cheap, since the lattice refines itself.
const FIRST_STEP: f64 = 0.3;
/// Halving the step at least squares the error, so this leaves about 1e-6 at worst.
const HALF_LATTICE_ERROR: f64 = 2e-3;
/// The same for an approximate integrand, whose noise no smaller step would remove.
const ROUGH_HALF_LATTICE_ERROR: f64 = 0.1;

/// What is known of a standard deviation before the data.
#[derive(Clone, Copy, Debug)]
pub enum Spread {
    /// It has this value.
    Known(f64),
    /// It is the absolute value of a normal with mean zero and this SD.
    HalfNormal(f64),
    /// Its log is normal, with this mean and SD.
    LogNormal(f64, f64),
}

/// How a value follows from u, in which nodes are evenly spaced.
#[derive(Clone, Copy, PartialEq)]
enum Map {
    /// unit x sinh(u), for u >= 0.
    Sinh,
    /// unit x exp(u)
    Exp,
}

/// The nodes for one standard deviation. A known one has a single node.
#[derive(Clone, Copy)]
pub struct Axis {
    spread: Spread,
    map: Map,
    unit: f64,
    step: f64,
    /// The error allowed of the lattice with half the nodes.
    pub(super) tolerance: f64,
}

impl Axis {
    /// For an SD that may be zero, and that integrands use only through its square. Nodes are even
    /// up to about `resolution`, which should not exceed the smallest SD that it competes with.
    pub fn from_zero(spread: Spread, resolution: f64) -> Self {
        let unit = match spread {
            Spread::HalfNormal(sd) => resolution.min(sd),
            Spread::Known(_) => resolution,
            Spread::LogNormal(mean, _) => return Self::around(spread, mean.exp()),
        };
        Self { spread, map: Map::Sinh, unit, step: FIRST_STEP, tolerance: HALF_LATTICE_ERROR }
    }

    /// For an SD that the data keep away from zero. Node 0 is at `estimate`.
    pub fn around(spread: Spread, estimate: f64) -> Self {
        let tolerance = HALF_LATTICE_ERROR;
        Self { spread, map: Map::Exp, unit: estimate, step: FIRST_STEP, tolerance }
    }

    /// For an integrand that is itself approximate.
    pub fn for_rough_values(self) -> Self {
        Self { tolerance: ROUGH_HALF_LATTICE_ERROR, ..self }
    }

    pub fn is_unknown(&self) -> bool {
        !matches!(self.spread, Spread::Known(_))
    }

    /// Whether each node also stands for its mirror image, so that node 0 has half a node's mass.
    pub fn is_folded(&self) -> bool {
        self.map == Map::Sinh
    }

    /// The value at a position counted in steps.
    pub fn value(&self, position: f64) -> f64 {
        match (self.spread, self.map) {
            (Spread::Known(value), _) => value,
            (_, Map::Sinh) => self.unit * (position * self.step).sinh(),
            (_, Map::Exp) => self.unit * (position * self.step).exp(),
        }
    }

    /// `count` values, spread evenly over the cell that a node stands for.
    pub fn around_node(&self, index: i64, count: usize) -> impl Iterator<Item = f64> {
        let position = move |at: usize| index as f64 + (at as f64 + 0.5) / count as f64 - 0.5;
        (0..count).map(move |at| self.value(position(at)).abs())
    }

    /// Whether a lattice may spread to this node.
    pub(super) fn reaches(&self, index: i64) -> bool {
        self.is_unknown() && (index >= 0 || !self.is_folded())
    }

    pub(super) fn halve_step(&mut self) {
        self.step /= 2.0;
    }

    /// The log of a node's prior mass, without the half-normal's factor sqrt(2 / pi).
    pub(super) fn log_prior_mass(&self, index: i64) -> f64 {
        let value = self.value(index as f64);
        let slope = match self.map {
            Map::Sinh => value.hypot(self.unit),
            Map::Exp => value,
        };
        let share = if self.is_folded() && index == 0 { 0.5 } else { 1.0 };
        let width = share * self.step * slope;
        match self.spread {
            Spread::Known(_) => 0.0,
            Spread::HalfNormal(sd) => (width / sd).ln() - 0.5 * (value / sd).powi(2),
            Spread::LogNormal(mean, sd) => {
                (width / (value * sd)).ln() - 0.5 * ((value.ln() - mean) / sd).powi(2)
            }
        }
    }
}
