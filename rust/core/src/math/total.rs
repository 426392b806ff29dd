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
