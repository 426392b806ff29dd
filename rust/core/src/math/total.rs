//! Totals of pointwise values: the sum, and its standard error sqrt(N var) with divisor N - 1.

/// A compensated sum, so that the order of the terms does not show in the result.
pub fn sum(values: impl IntoIterator<Item = f64>) -> f64 {
    let (mut total, mut lost) = (0.0_f64, 0.0);
    for value in values {
        let next = total + value;
        let kept = next - total;
        lost += (total - (next - kept)) + (value - kept);
        total = next;
    }
    if total.is_finite() { total + lost } else { total }
}

/// The sum and its standard error. The latter is NaN for one term or an infinite sum.
pub fn sum_and_se(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let total = sum(values.iter().copied());
    if values.len() < 2 || !total.is_finite() {
        return (total, f64::NAN);
    }
    let mean = total / count;
    // Scaling keeps the squares of huge or tiny deviations in range.
    let scale =
        values.iter().fold(f64::MIN_POSITIVE, |largest, value| largest.max((value - mean).abs()));
    let inverse = scale.recip();
    let squares = sum(values.iter().map(|value| ((value - mean) * inverse).powi(2)));
    (total, scale * (squares * count / (count - 1.0)).sqrt())
}

/// [`sum_and_se`] for terms in time order that each share data with the next `overlap`.
///
/// The variance gains their autocovariances up to that lag, with the small-sample factor of Harvey,
/// Leybourne and Newbold (1997). It is never taken to be less than that of independent terms.
pub fn sum_and_se_of_windows(values: &[f64], overlap: usize) -> (f64, f64) {
    let (total, se) = sum_and_se(values);
    if overlap == 0 || !se.is_normal() {
        return (total, se);
    }
    let (count, lags) = (values.len() as f64, overlap as f64);
    if count <= lags + 1.0 {
        return (total, f64::NAN); // All the windows share some data.
    }
    let deviations: Vec<f64> = values.iter().map(|value| (value - total / count) / se).collect();
    let products = |lag: usize| sum(deviations.iter().zip(&deviations[lag..]).map(|(a, b)| a * b));
    let variance = products(0) + 2.0 * (1..=overlap).map(products).sum::<f64>();
    let factor = count * count / ((count - lags) * (count - lags - 1.0));
    (total, se * (variance * factor).max(1.0).sqrt())
}

/// A total that is known from a simple random sample of its terms.
#[derive(Clone, Copy, Debug)]
pub struct SubsampledTotal {
    /// The estimate of the sum of all terms.
    pub total: f64,
    /// The estimate of that sum's standard error over terms, with divisor N.
    pub se: f64,
    /// The standard error that the sampling adds.
    pub subsampling_se: f64,
}

/// The difference estimator (Magnusson, Andersen, Jonasson and Vehtari, 2020): the sum of a cheap
/// `surrogate` of every term, corrected by its mean error where `values` is not NaN.
pub fn subsampled_total(values: &[f64], surrogate: &[f64]) -> SubsampledTotal {
    let pairs = || values.iter().zip(surrogate).filter(|(value, _)| !value.is_nan());
    let errors: Vec<f64> = pairs().map(|(value, guess)| value - guess).collect();
    let (count, n_sampled) = (values.len() as f64, errors.len() as f64);
    let (error, se_of_error) = sum_and_se(&errors);
    let scale = count / n_sampled;
    let total = sum(surrogate.iter().copied()) + scale * error;
    let subsampling_se = scale * se_of_error * (1.0 - scale.recip()).sqrt();

    // The sum of squares about the mean is estimated in the same way.
    let square = |term: &f64| (term - total / count).powi(2);
    let correction = scale * sum(pairs().map(|(value, guess)| square(value) - square(guess)));
    let variance = sum(surrogate.iter().map(square)) + correction + subsampling_se.powi(2) / count;
    // A surrogate that is worse than none can make that negative.
    let alone = || sum_and_se(&Vec::from_iter(pairs().map(|(value, _)| *value))).1 * scale.sqrt();
    SubsampledTotal {
        total,
        se: if variance >= 0.0 { variance.sqrt() } else { alone() },
        subsampling_se,
    }
}
