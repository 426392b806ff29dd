//! Networks of two-arm trials of one treatment, against closed forms and dense grids.

use std::f64::consts::PI;

use heldout_core::network::{
    ContinuousFit, CountFit, Counted, Counts, Covariate, Layout, Link, Means, Part, Patients,
    Priors, Reported, Sampling, Spread, Unit,
};
use heldout_core::{Error, Runner};

const PRIOR_SD: f64 = 3.0;
const DIFFERENCES: [f64; 5] = [0.1, 0.9, -0.4, 1.5, 0.3];
const VARIANCES: [f64; 5] = [0.04, 0.09, 0.0625, 0.16, 0.01];

#[track_caller]
fn assert_close(got: f64, want: f64, tolerance: f64) {
    assert!((got - want).abs() <= tolerance, "{got} is not within {tolerance} of {want}");
}

fn normal(residual: f64, variance: f64) -> f64 {
    (-0.5 * residual * residual / variance).exp() / (2.0 * PI * variance).sqrt()
}

/// The midpoints of `count` equal parts of an interval.
fn midpoints(low: f64, high: f64, count: usize) -> Vec<f64> {
    (0..count).map(|at| low + (high - low) * (at as f64 + 0.5) / count as f64).collect()
}

fn pairwise(n_studies: usize) -> Layout {
    let ends = (1..=n_studies).map(|study| 2 * study).collect();
    Layout::new(ends, [0.0, 1.0].repeat(n_studies)).unwrap()
}

fn priors(tau: Spread) -> Priors {
    Priors {
        baseline_mean: 0.0,
        baseline_sd: PRIOR_SD,
        coefficient_sds: vec![PRIOR_SD],
        tau,
        sigma: Spread::Known(1.0),
    }
}

fn contrast(variance: f64) -> Reported {
    Reported { covariance: vec![0.0, 0.0, 0.0, variance], n_patients: Vec::new(), has_level: false }
}

fn fit_contrasts(tau: Spread) -> ContinuousFit {
    let y = DIFFERENCES.iter().flat_map(|&difference| [0.0, difference]).collect();
    let means = Means::new(pairwise(5), y, VARIANCES.map(contrast).to_vec(), Vec::new()).unwrap();
    ContinuousFit::new(&Runner::default(), means, priors(tau)).unwrap()
}

/// The effect's conjugate posterior at a known tau, and the evidence.
struct Pooled {
    mean: f64,
    variance: f64,
    evidence: f64,
}

fn pooled(tau: f64, without: Option<usize>) -> Pooled {
    let (mut mean, mut variance, mut evidence) = (0.0, PRIOR_SD * PRIOR_SD, 1.0);
    for study in (0..5).filter(|&study| Some(study) != without) {
        let (residual, noise) = (DIFFERENCES[study] - mean, VARIANCES[study] + tau * tau);
        evidence *= normal(residual, variance + noise);
        mean += residual * variance / (variance + noise);
        variance *= noise / (variance + noise);
    }
    Pooled { mean, variance, evidence }
}

#[test]
fn a_known_tau_gives_the_inverse_variance_formulas() {
    let runner = Runner::default();
    for tau in [0.0, 0.4] {
        let (fit, all) = (fit_contrasts(Spread::Known(tau)), pooled(tau, None));
        let posterior = fit.posterior(&runner).unwrap();
        let effect = posterior.coefficients[0];
        assert_close(effect.mean, all.mean, 1e-12);
        assert_close(posterior.covariance[0], all.variance, 1e-12);
        assert_close(effect.upper, all.mean + 1.959_963_984_540 * all.variance.sqrt(), 1e-10);
        assert!(posterior.tau.is_none());

        let densities = fit.leave_out(&runner, &pairwise(5).study_units(), &[]).unwrap();
        for (study, check) in fit.checks(&runner, &[]).unwrap() {
            let (others, forecast) = (pooled(tau, Some(study)), check.forecasts[0]);
            assert_close(check.shifts[0], others.mean - all.mean, 1e-12);
            assert_close(densities[study], (all.evidence / others.evidence).ln(), 1e-11);
            assert_eq!(forecast.observed, DIFFERENCES[study]);
            assert_close(forecast.mean, others.mean, 1e-12);
            let variance = others.variance + tau * tau + VARIANCES[study];
            assert_close(forecast.sd, variance.sqrt(), 1e-12);
        }
    }
}

#[test]
fn an_unknown_tau_is_reweighted_for_each_study() {
    let evidence = |without: Option<usize>| -> f64 {
        let taus = midpoints(0.0, 8.0, 800).into_iter();
        taus.map(|tau| normal(tau, 1.0) * pooled(tau, without).evidence).sum()
    };
    let fit = fit_contrasts(Spread::HalfNormal(1.0));
    let densities = fit.leave_out(&Runner::default(), &pairwise(5).study_units(), &[]).unwrap();
    for (study, density) in densities.into_iter().enumerate() {
        // The lattice's own accuracy.
        assert_close(density, (evidence(None) / evidence(Some(study))).ln(), 1e-6);
    }
}

/// Of independent unit noise, plus an independent N(0, `PRIOR_SD`^2) coefficient for each column.
/// It is the product of each observation's density given the earlier ones.
fn log_evidence(rows: &[[f64; 3]], y: &[f64]) -> f64 {
    let prior = |a: &[f64; 3], b: &[f64; 3]| (0..3).map(|at| a[at] * b[at]).sum::<f64>();
    let mut covariance: Vec<Vec<f64>> = rows
        .iter()
        .map(|a| rows.iter().map(|b| PRIOR_SD.powi(2) * prior(a, b)).collect())
        .collect();
    let (mut residuals, mut total) = (y.to_vec(), 0.0);
    for next in 0..y.len() {
        let pivot = covariance[next].clone();
        let variance = pivot[next] + 1.0;
        total += normal(residuals[next], variance).ln();
        for later in next + 1..y.len() {
            let gain = pivot[later] / variance;
            residuals[later] -= gain * residuals[next];
            for (entry, shared) in covariance[later].iter_mut().zip(&pivot) {
                *entry -= gain * shared;
            }
        }
    }
    total
}

#[test]
fn patients_match_a_regression_with_the_baseline_written_out() {
    // One trial with 11 patients an arm, which leaves a part of a vector.
    const SIZE: usize = 11;
    let runner = Runner::default();
    let x: Vec<f64> = (0..2 * SIZE).map(|at| (at as f64).sin()).collect();
    let y: Vec<f64> = (0..2 * SIZE).map(|at| x[at] + (1.7 * at as f64).cos()).collect();
    let mean =
        |values: &[f64], arm: usize| values[arm * SIZE..][..SIZE].iter().sum::<f64>() / SIZE as f64;
    let centred = |values: &[f64], arm: usize| -> Vec<f64> {
        values[arm * SIZE..][..SIZE].iter().map(|value| value - mean(values, arm)).collect()
    };
    let patients = [0, 1].map(|arm| {
        let covariate = Covariate { centred: centred(&x, arm), coefficients: vec![1] };
        Patients::new(runner.level, arm, vec![covariate], centred(&y, arm)).unwrap()
    });
    let layout = Layout::new(vec![2], vec![0.0, mean(&x, 0), 1.0, mean(&x, 1)]).unwrap();
    let reported = vec![Reported {
        covariance: vec![0.0; 4],
        n_patients: vec![SIZE as f64; 2],
        has_level: true,
    }];
    let means = Means::new(layout, vec![mean(&y, 0), mean(&y, 1)], reported, patients.into());
    let priors = Priors { coefficient_sds: vec![PRIOR_SD; 2], ..priors(Spread::Known(0.0)) };
    let fit = ContinuousFit::new(&runner, means.unwrap(), priors).unwrap();

    let rows: Vec<[f64; 3]> = (0..2 * SIZE).map(|at| [1.0, (at / SIZE) as f64, x[at]]).collect();
    for (patient, density) in fit.leave_patients_out(&runner).unwrap().into_iter().enumerate() {
        let (mut other_rows, mut other_y) = (rows.clone(), y.clone());
        other_rows.remove(patient);
        other_y.remove(patient);
        let want = log_evidence(&rows, &y) - log_evidence(&other_rows, &other_y);
        assert_close(density, want, 1e-11);
    }
}

#[test]
fn a_treatments_only_trial_is_not_estimable() {
    let runner = Runner::default();
    let design = [[0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]].concat();
    let layout = Layout::new(vec![2, 4, 6], design).unwrap();
    let priors = Priors { coefficient_sds: vec![PRIOR_SD; 2], ..priors(Spread::Known(0.0)) };

    let means = Means::new(layout.clone(), vec![0.0; 6], vec![contrast(1.0); 3], Vec::new());
    let fit = ContinuousFit::new(&runner, means.unwrap(), priors).unwrap();
    let densities = fit.leave_out(&runner, &layout.study_units(), &[]).unwrap();
    assert_eq!(densities.iter().map(|own| own.is_nan()).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn data_that_do_not_fit_are_refused() {
    let runner = Runner::default();
    assert!(Layout::new(Vec::new(), Vec::new()).is_err());
    assert!(Layout::new(vec![2, 3], vec![0.0; 3]).is_err());
    assert!(Means::new(pairwise(2), vec![0.0; 4], vec![contrast(1.0)], Vec::new()).is_err());
    assert!(Counts::new(pairwise(2), Link::Log, vec![Counted::default(); 3], Vec::new()).is_err());
    assert!("identity".parse::<Link>().is_err());
    let unit = Unit { means: 1..3, spreads: 1..3 };
    let across_studies = fit_contrasts(Spread::Known(0.0)).leave_out(&runner, &[unit], &[]);
    assert!(matches!(across_studies, Err(Error::Invalid(_))));

    let twice = Layout::new(vec![2], vec![0.0, 0.0, 1.0, 1.0]).unwrap();
    let means = Means::new(twice, vec![0.0; 2], vec![contrast(1.0)], Vec::new()).unwrap();
    assert_eq!(means.unidentified(&runner), Ok(Some(1)));
}

/// Trials of counts. Each has the baseline arm first.
struct Trials {
    link: Link,
    events: Vec<[f64; 2]>,
    sizes: Vec<[f64; 2]>,
}

const SAMPLING: Sampling = Sampling { n_draws: 4000, seed: 0 };

/// What a grid gives.
struct Exact {
    elpd: Vec<f64>,
    effect: f64,
    tau: f64,
}

impl Trials {
    fn with_zero_cells(link: Link) -> Self {
        let events = vec![[3.0, 9.0], [0.0, 4.0], [12.0, 10.0], [0.0, 0.0], [7.0, 30.0]];
        let sizes = vec![[40.0, 41.0], [20.0, 22.0], [100.0, 90.0], [15.0, 15.0], [30.0, 30.0]];
        Self { link, events, sizes }
    }

    fn counts(&self) -> Counts {
        let arm = |(y, size)| Counted { y, size, ..Counted::default() };
        let arms = self.events.concat().into_iter().zip(self.sizes.concat()).map(arm).collect();
        Counts::new(pairwise(self.events.len()), self.link, arms, Vec::new()).unwrap()
    }

    fn fit(&self, runner: &Runner, tau: Spread) -> CountFit {
        let priors = Priors { baseline_sd: f64::INFINITY, ..priors(tau) };
        CountFit::new(runner, self.counts(), priors, SAMPLING).unwrap()
    }

    /// The probability of a study's split given its total, at each of its own contrasts: the
    /// noncentral hypergeometric, or for rates the binomial.
    fn given_total(&self, study: usize, contrasts: &[f64]) -> Vec<f64> {
        let ([first, second], sizes) = (self.events[study], self.sizes[study]);
        let log_ways = |count: f64, size: f64| match self.link {
            Link::Log => count * size.ln() - libm::lgamma(count + 1.0),
            _ => -libm::lgamma(count + 1.0) - libm::lgamma((size - count + 1.0).max(0.0)),
        };
        let probability = |contrast: &f64| {
            let log_weight = |count: f64| {
                log_ways(first + second - count, sizes[0])
                    + log_ways(count, sizes[1])
                    + count * contrast
            };
            let counts = (0..=(first + second) as u32).map(f64::from);
            counts.map(|count| (log_weight(count) - log_weight(second)).exp()).sum::<f64>().recip()
        };
        contrasts.iter().map(probability).collect()
    }

    /// The same for its counts under a flat baseline, up to a constant.
    fn likelihood(&self, study: usize, contrasts: &[f64]) -> Vec<f64> {
        let (events, sizes) = (self.events[study], self.sizes[study]);
        let log_arm = |arm: usize, eta: f64| match self.link {
            Link::Log => events[arm] * eta - sizes[arm] * eta.exp(),
            _ => events[arm] * eta - sizes[arm] * eta.exp().ln_1p(),
        };
        let baselines = midpoints(-30.0, 20.0, 1000);
        let integral = |contrast: &f64| -> f64 {
            baselines.iter().map(|&at| (log_arm(0, at) + log_arm(1, at + contrast)).exp()).sum()
        };
        let values = Vec::from_iter(contrasts.iter().map(integral));
        let largest = values.iter().copied().fold(0.0, f64::max);
        values.iter().map(|value| value / largest).collect()
    }

    /// `taus` are evenly spaced, under a half-normal prior of SD 1.
    fn on_a_grid(&self, taus: &[f64]) -> Exact {
        let (grid, n_studies) = (midpoints(-16.0, 16.0, 500), self.events.len());
        let splits = Vec::from_iter((0..n_studies).map(|at| self.given_total(at, &grid)));
        let likelihoods = Vec::from_iter((0..n_studies).map(|at| self.likelihood(at, &grid)));
        let (mut total, mut effect_sum, mut tau_sum) = (0.0, 0.0, 0.0);
        let (mut without, mut with_split) = (vec![0.0; n_studies], vec![0.0; n_studies]);
        for &tau in taus {
            let [splits, likelihoods] = [&splits, &likelihoods].map(|all| {
                Vec::from_iter(all.iter().map(|own| blurred(own, grid[1] - grid[0], tau)))
            });
            for (at, &effect) in grid.iter().enumerate() {
                let prior = normal(tau, 1.0) * normal(effect, PRIOR_SD.powi(2));
                let mass_without = |left_out: Option<usize>| {
                    let counts =
                        |&study: &usize| Some(study) != left_out && self.events[study] != [0.0; 2];
                    prior
                        * (0..n_studies)
                            .filter(counts)
                            .map(|study| likelihoods[study][at])
                            .product::<f64>()
                };
                let mass = mass_without(None);
                total += mass;
                effect_sum += mass * effect;
                tau_sum += mass * tau;
                for study in 0..n_studies {
                    without[study] += mass_without(Some(study));
                    with_split[study] += mass_without(Some(study)) * splits[study][at];
                }
            }
        }
        let elpd =
            with_split.iter().zip(without).map(|(with, without)| (with / without).ln()).collect();
        Exact { elpd, effect: effect_sum / total, tau: tau_sum / total }
    }
}

/// Values on an even grid, averaged over a normal shift of SD `tau`.
fn blurred(values: &[f64], step: f64, tau: f64) -> Vec<f64> {
    if tau == 0.0 {
        return values.to_vec();
    }
    let kernel: Vec<f64> =
        (0..values.len()).map(|gap| step * normal(step * gap as f64, tau * tau)).collect();
    let around = |centre: usize| -> f64 {
        values.iter().enumerate().map(|(at, value)| value * kernel[at.abs_diff(centre)]).sum()
    };
    (0..values.len()).map(around).collect()
}

/// Four Monte Carlo SEs, and the error of the quadrature and of the grid.
fn allowed(mcse: f64) -> f64 {
    4.0 * mcse + 3e-4
}

fn whole_studies(count: usize) -> Vec<Vec<Part>> {
    (0..count).map(|study| vec![Part { study, scored: vec![0, 1], kept: Vec::new() }]).collect()
}

fn assert_matches(fit: &CountFit, exact: &Exact) {
    let posterior = fit.posterior(&Runner::default()).unwrap();
    let effect = posterior.coefficients[0];
    assert_close(effect.mean, exact.effect, allowed(effect.mcse));
    if let Some(tau) = posterior.tau {
        assert_close(tau.mean, exact.tau, allowed(tau.mcse));
    }
    let terms = fit.leave_out(&Runner::default(), &whole_studies(exact.elpd.len())).unwrap().terms;
    for (term, &elpd) in terms.into_iter().zip(&exact.elpd) {
        assert_close(term.elpd, elpd, allowed(term.mcse));
    }
}

#[test]
fn counts_with_zero_cells_match_a_grid() {
    let runner = Runner::default();
    for link in [Link::Logit, Link::Log] {
        let trials = Trials::with_zero_cells(link);
        assert_matches(&trials.fit(&runner, Spread::Known(0.0)), &trials.on_a_grid(&[0.0]));
        let random = trials.on_a_grid(&midpoints(0.0, 5.0, 40));
        assert_matches(&trials.fit(&runner, Spread::HalfNormal(1.0)), &random);
    }
}

#[test]
fn an_outlying_study_is_refitted() {
    let runner = Runner::default();
    let events = vec![[20.0, 20.0], [18.0, 19.0], [22.0, 21.0], [20.0, 100.0]];
    let trials = Trials { link: Link::Logit, events, sizes: vec![[200.0; 2]; 4] };
    let fit = trials.fit(&runner, Spread::Known(0.0));
    assert!(fit.leave_out(&runner, &whole_studies(4)).unwrap().terms[3].refitted);
    assert_matches(&fit, &trials.on_a_grid(&[0.0]));
}

#[test]
fn threads_change_no_bit() {
    let [serial, parallel] = [1, 3].map(|threads| {
        let runner = Runner::new(Runner::default().level, Some(threads));
        let trials = Trials::with_zero_cells(Link::Logit);
        let fit = trials.fit(&runner, Spread::HalfNormal(1.0));
        format!("{:?} {:?}", fit.posterior(&runner), fit.leave_out(&runner, &whole_studies(5)))
    });
    assert_eq!(serial, parallel);
}

#[test]
fn a_fit_does_not_depend_on_the_one_that_it_follows() {
    let (runner, tau) = (Runner::default(), Spread::HalfNormal(0.5));
    let first = Trials::with_zero_cells(Link::Logit).fit(&runner, tau);
    let changes = [(Link::Logit, f64::INFINITY), (Link::Probit, f64::INFINITY), (Link::Logit, 2.0)];
    for (link, baseline_sd) in changes {
        let mut trials = Trials::with_zero_cells(link);
        trials.events[0].reverse();
        let priors = || Priors { baseline_sd, ..priors(tau) };
        let alone = CountFit::new(&runner, trials.counts(), priors(), SAMPLING).unwrap();
        let after = first.another(&runner, trials.counts(), priors(), SAMPLING).unwrap();
        let mean = |fit: &CountFit| fit.posterior(&runner).unwrap().coefficients[0].mean;
        assert_eq!(mean(&after), mean(&alone));
    }
}
