//! Held-out units as lists of rows. They may overlap, and need not cover the data.

use std::ops::Range;

use super::data::{Data, Entry};
use crate::runtime::memory::filled;
use crate::{Result, invalid};

/// Each row of a unit has a weight in the sum of responses that the unit also predicts.
pub struct Units {
    /// Unit after unit, and within a unit by atom and then by row.
    entries: Vec<Entry>,
    ends: Vec<usize>,
}

impl Units {
    /// Units whose weighted sum is their mean.
    pub fn new<Rows: IntoIterator<Item = usize>>(
        data: &Data,
        units: impl IntoIterator<Item = Rows>,
    ) -> Result<Self> {
        let mut units = Self::weighted(
            data,
            units.into_iter().map(|rows| rows.into_iter().map(|row| (row, 0.0))),
        )?;
        for unit in 0..units.len() {
            let span = units.span(unit);
            let weight = (span.len() as f64).recip();
            for entry in &mut units.entries[span] {
                entry.weight = weight;
            }
        }
        Ok(units)
    }

    /// From the unit of each entry of `rows`; without `rows`, of each row.
    pub fn from_membership(data: &Data, unit_of: &[usize], rows: Option<&[usize]>) -> Result<Self> {
        // A counting sort.
        let n_units = unit_of.iter().max().map_or(0, |last| last.saturating_add(1));
        let mut starts = filled(0, n_units.saturating_add(1))?;
        for &unit in unit_of {
            starts[unit + 1] += 1;
        }
        for unit in 0..n_units {
            starts[unit + 1] += starts[unit];
        }
        // An entry that `rows` lacks becomes a row that does not exist, and is refused as one.
        let row_of = |entry: usize| match rows {
            Some(rows) => rows.get(entry).copied().unwrap_or(usize::MAX),
            None => entry,
        };
        let mut next = starts.clone();
        let mut sorted = filled(0, unit_of.len())?;
        for (entry, &unit) in unit_of.iter().enumerate() {
            sorted[next[unit]] = row_of(entry);
            next[unit] += 1;
        }
        Self::new(data, starts.windows(2).map(|span| sorted[span[0]..span[1]].iter().copied()))
    }

    /// Every row as a unit of its own.
    pub fn each_row(data: &Data) -> Self {
        Self {
            entries: (0..data.n_rows()).map(|row| Entry { row, weight: 1.0 }).collect(),
            ends: (1..=data.n_rows()).collect(),
        }
    }

    /// Units given as pairs of a row and its weight.
    pub fn weighted<Rows: IntoIterator<Item = (usize, f64)>>(
        data: &Data,
        units: impl IntoIterator<Item = Rows>,
    ) -> Result<Self> {
        let (mut entries, mut ends) = (Vec::new(), Vec::new());
        for (unit, rows) in units.into_iter().enumerate() {
            let start = entries.len();
            entries.extend(rows.into_iter().map(|(row, weight)| Entry { row, weight }));
            let own = &mut entries[start..];
            if let Some(Entry { row, .. }) = own.iter().find(|entry| entry.row >= data.n_rows()) {
                return Err(invalid!(
                    "unit {unit} has row {row}, but rows run from 0 to {}",
                    data.n_rows() - 1
                ));
            }
            own.sort_unstable_by_key(|entry| (data.noise.atom(entry.row), entry.row));
            if let Some(pair) = own.windows(2).find(|pair| pair[0].row == pair[1].row) {
                return Err(invalid!("unit {unit} lists row {} twice", pair[0].row));
            }
            if own.is_empty() {
                return Err(invalid!("unit {unit} is empty"));
            }
            ends.push(entries.len());
        }
        Ok(Self { entries, ends })
    }

    /// The number of units.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no units.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub(super) fn n_entries(&self) -> usize {
        self.entries.len()
    }

    fn span(&self, unit: usize) -> Range<usize> {
        let start = if unit == 0 { 0 } else { self.ends[unit - 1] };
        start..self.ends[unit]
    }

    pub(super) fn rows(&self, unit: usize) -> &[Entry] {
        &self.entries[self.span(unit)]
    }

    /// The atoms that any of these units touches, ascending.
    pub(super) fn atoms(&self, data: &Data, chosen: &[usize]) -> Vec<usize> {
        let rows = chosen.iter().flat_map(|&unit| self.rows(unit));
        let mut atoms = Vec::from_iter(rows.map(|entry| data.noise.atom(entry.row)));
        atoms.sort_unstable();
        atoms.dedup();
        atoms
    }

    /// The rows of a unit's atoms that are not held out with it.
    pub(super) fn block_mates(&self, data: &Data, unit: usize) -> Vec<Entry> {
        let key = |entry: &Entry| (data.noise.atom(entry.row), entry.row);
        let mut mates = data.rows_of(&self.atoms(data, &[unit]));
        mates.retain(|mate| self.rows(unit).binary_search_by_key(&key(mate), key).is_err());
        mates
    }
}
