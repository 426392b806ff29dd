//! The distribution of a number of events, over the values that matter.

use crate::math::simd::add_scaled;

/// Values with less probability than this, beside the largest, are left out.
const NEGLIGIBLE: f64 = 1e-16;

pub(super) struct Pmf {
    /// The count whose probability comes first.
    first: f64,
    probabilities: Vec<f64>,
}

impl Pmf {
    pub fn certain(count: f64) -> Self {
        Self { first: count, probabilities: vec![1.0] }
    }

    pub fn binomial(trials: f64, p: f64, q: f64) -> Self {
        let (odds, mode) = (p / q, ((trials + 1.0) * p).floor().min(trials));
        Self::around(mode, trials, |count| odds * (trials - count) / (count + 1.0))
    }

    pub fn poisson(mean: f64) -> Self {
        Self::around(mean.floor(), f64::INFINITY, |count| mean / (count + 1.0))
    }

    /// `ratio(k)` is P(k + 1) / P(k).
    fn around(mode: f64, most: f64, ratio: impl Fn(f64) -> f64) -> Self {
        let (mut probabilities, mut first, mut value) = (Vec::with_capacity(64), mode, 1.0);
        while first > 0.0 && value > NEGLIGIBLE {
            first -= 1.0;
            value /= ratio(first);
            probabilities.push(value);
        }
        probabilities.reverse();
        probabilities.push(1.0);
        let (mut last, mut value) = (mode, 1.0);
        while last < most && value > NEGLIGIBLE {
            value *= ratio(last);
            last += 1.0;
            probabilities.push(value);
        }
        let scale = probabilities.iter().sum::<f64>().recip();
        probabilities.iter_mut().for_each(|own| *own *= scale);
        Self { first, probabilities }
    }

    /// Of independent events, each with its own p and q.
    pub fn of_patients(each: impl Iterator<Item = (f64, f64)>) -> Self {
        let (mut found, mut next) = (Self::certain(0.0), Vec::new());
        for (p, q) in each {
            let last = &found.probabilities;
            let (lowest, highest) = (last[0] * q, last[last.len() - 1] * p);
            next.clear();
            if lowest > NEGLIGIBLE {
                next.push(lowest);
            } else {
                found.first += 1.0;
            }
            next.extend(last.iter().zip(&last[1..]).map(|(fewer, same)| fewer * p + same * q));
            if highest > NEGLIGIBLE || next.is_empty() {
                next.push(highest);
            }
            std::mem::swap(&mut found.probabilities, &mut next);
        }
        found
    }

    /// Of the sum of independent counts.
    pub fn of_sum<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        parts.fold(Self::certain(0.0), |sum, part| {
            let mut probabilities =
                vec![0.0; sum.probabilities.len() + part.probabilities.len() - 1];
            for (at, &probability) in sum.probabilities.iter().enumerate() {
                add_scaled(&mut probabilities[at..], probability, &part.probabilities);
            }
            Self { first: sum.first + part.first, probabilities }
        })
    }

    pub fn at(&self, count: f64) -> f64 {
        let position = count - self.first;
        if position < 0.0 {
            0.0
        } else {
            self.probabilities.get(position as usize).map_or(0.0, |p| *p)
        }
    }

    /// For each count, the probability of it and of `other` making up the rest of `total`.
    pub fn jointly<'a>(&'a self, other: &'a Self, total: f64) -> impl Iterator<Item = (f64, f64)> {
        self.probabilities.iter().enumerate().map(move |(at, probability)| {
            let count = self.first + at as f64;
            (count, probability * other.at(total - count))
        })
    }
}
