//! Held-out units as lists of rows. They may overlap, and need not cover the data.

use std::ops::Range;

use super::Data;
use crate::runtime::memory::filled;
use crate::{Result, invalid};

/// Each row of a unit has a weight in the sum of responses that the unit also predicts.
pub struct Units {
    entries: Vec<(usize, f64)>,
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
            units.entries[span].iter_mut().for_each(|entry| entry.1 = weight);
        }
        Ok(units)
    }

    /// From the unit of each entry of `rows`; without `rows`, of each row.
    pub fn from_membership(data: &Data, unit_of: &[usize], rows: Option<&[usize]>) -> Result<Self> {
        // A counting sort.
        let n_units = unit_of.iter().max().map_or(0, |last| last.saturating_add(1));
        let mut next = filled(0, n_units.saturating_add(1))?;
        unit_of.iter().for_each(|&unit| next[unit + 1] += 1);
        (0..n_units).for_each(|unit| next[unit + 1] += next[unit]);
        let (starts, mut sorted) = (next.clone(), filled(0, unit_of.len())?);
        for (entry, &unit) in unit_of.iter().enumerate() {
            sorted[next[unit]] =
                rows.map_or(entry, |rows| rows.get(entry).copied().unwrap_or(usize::MAX));
            next[unit] += 1;
        }
        Self::new(data, starts.windows(2).map(|span| sorted[span[0]..span[1]].iter().copied()))
    }

    pub fn each_row(data: &Data) -> Self {
        Self {
            entries: (0..data.n_rows()).map(|row| (row, 1.0)).collect(),
            ends: (1..=data.n_rows()).collect(),
        }
    }

    pub fn weighted<Rows: IntoIterator<Item = (usize, f64)>>(
        data: &Data,
        units: impl IntoIterator<Item = Rows>,
    ) -> Result<Self> {
        let (mut entries, mut ends) = (Vec::new(), Vec::new());
        for (unit, rows) in units.into_iter().enumerate() {
            let start = entries.len();
            entries.extend(rows);
            let own = &mut entries[start..];
            if let Some((row, _)) = own.iter().find(|entry| entry.0 >= data.n_rows()) {
                return Err(invalid!(
                    "unit {unit} has row {row}, but rows run from 0 to {}",
                    data.n_rows() - 1
                ));
            }
            own.sort_unstable_by_key(|&(row, _)| (data.noise.atom(row), row));
            if let Some(pair) = own.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(invalid!("unit {unit} lists row {} twice", pair[0].0));
            }
            if own.is_empty() {
                return Err(invalid!("unit {unit} is empty"));
            }
            ends.push(entries.len());
        }
        Ok(Self { entries, ends })
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub(super) fn n_entries(&self) -> usize {
        self.entries.len()
    }

    fn span(&self, unit: usize) -> Range<usize> {
        unit.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[unit]
    }

    pub(super) fn rows(&self, unit: usize) -> &[(usize, f64)] {
        &self.entries[self.span(unit)]
    }
}
