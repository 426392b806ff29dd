"""The exact solver against brute-force refits, in 50 digits where float64 would not do."""

import pickle
import tracemalloc

import heldout as ho
import mpmath
import numpy as np
import pytest
from scipy import linalg, stats


def refit(design, y, noise, prior_mean, prior_precision, rows, target):
    """From the posterior without the rows, in covariance form."""
    rest = np.setdiff1d(np.arange(len(y)), rows)
    weight = np.linalg.inv(noise[np.ix_(rest, rest)])
    cov = np.linalg.inv(prior_precision + design[rest].T @ weight @ design[rest])
    mean = cov @ (prior_precision @ prior_mean + design[rest].T @ weight @ y[rest])
    gain = noise[np.ix_(rows, rest)] @ weight
    x = design[rows] - gain @ design[rest]
    residual = y[rows] - gain @ y[rest] - x @ mean
    spread = noise[np.ix_(rows, rows)] - gain @ noise[np.ix_(rest, rows)] + x @ cov @ x.T
    if target == "mean":
        return stats.norm.logpdf(residual.mean(), 0, np.sqrt(spread.mean()))
    return stats.multivariate_normal.logpdf(residual, cov=spread)


@mpmath.workdps(50)
def precise_refit(design, y, noise_var, prior_var, rows, target):
    exact = np.vectorize(mpmath.mpf, otypes=[object])
    design, y, noise_var = exact(design), exact(y), exact(noise_var)
    rest = np.setdiff1d(np.arange(len(y)), rows)
    weighted = design[rest].T / noise_var[rest]
    cov = np.array(
        (mpmath.matrix(weighted @ design[rest]) + mpmath.eye(design.shape[1]) / prior_var)
        .__pow__(-1)
        .tolist()
    )
    residual = y[rows] - design[rows] @ (cov @ (weighted @ y[rest]))
    spread = design[rows] @ cov @ design[rows].T + np.diag(noise_var[rows])
    if target == "mean":
        residual, spread = residual.mean(keepdims=True), spread.mean(keepdims=True)
    spread, residual = mpmath.matrix(spread), mpmath.matrix(residual)
    return float(
        -(
            mpmath.log(mpmath.det(2 * mpmath.pi * spread))
            + (residual.T * mpmath.lu_solve(spread, residual))[0]
        )
        / 2
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("target", ["joint", "mean"])
def test_matches_refits(seed, target):
    rng = np.random.default_rng(seed)
    n, p = 60, int(rng.choice([1, 4, 15, 70]))
    design, y, noise_var = rng.normal(size=(n, p)), rng.normal(size=n), rng.uniform(0.5, 2, n)
    prior_mean, root = rng.normal(size=p), rng.normal(size=(p, p + 3))
    precision, noise, blocks = root @ root.T, np.diag(noise_var), []
    for rows in np.split(rng.permutation(n), [1, 4, 9, 30])[: 4 * (seed % 2)]:
        factor = rng.normal(size=(len(rows), len(rows) + 2))
        noise[np.ix_(rows, rows)] = factor @ factor.T
        blocks.append((rows, factor @ factor.T))
    model = ho.GaussianModel(
        design,
        y,
        noise_var=noise_var,
        prior_mean=prior_mean,
        prior_precision=precision,
        noise_blocks=blocks,
    )
    cov = np.linalg.inv(precision + design.T @ np.linalg.solve(noise, design))
    np.testing.assert_allclose(model.cov, cov, atol=1e-10)
    np.testing.assert_allclose(
        model.mean,
        cov @ (precision @ prior_mean + design.T @ np.linalg.solve(noise, y)),
        atol=1e-10,
    )
    labels, overlapping = (
        rng.integers(0, 5, n),
        [rng.choice(n, size, replace=False) for size in (1, 2, 7, 20, 55, 59)],
    )
    for units, sets in (
        (None, np.arange(n)[:, None]),
        (labels, [np.flatnonzero(labels == at) for at in range(5)]),
        (overlapping, overlapping),
    ):
        want = [refit(design, y, noise, prior_mean, precision, rows, target) for rows in sets]
        np.testing.assert_allclose(
            model.leave_out(units, target=target).elpd_i, want, atol=1e-8, rtol=0
        )


@pytest.mark.parametrize("target", ["joint", "mean"])
@pytest.mark.parametrize("intercept", [False, True], ids=["full rank", "collinear"])
def test_units_that_own_a_parameter(target, intercept):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(6), [1, 2, 3, 9, 14, 16])
    year = 2000 + rng.integers(0, 20, len(group))
    design = np.column_stack(
        [np.eye(6)[group], year, *([np.ones(len(group))] if intercept else [])]
    )
    noise_var = 10 ** rng.uniform(-3, 0, len(group))
    y = rng.normal(size=6)[group] + 0.1 * year + rng.normal(size=len(group)) * np.sqrt(noise_var)
    model = ho.GaussianModel(design, y, noise_var=noise_var, prior_var=1000**2)
    sets = (
        [np.flatnonzero(group == at) for at in range(6)]
        + [np.array([row]) for row in (1, 10, 44)]
        + [np.arange(44), np.arange(45)]
    )
    want = [precise_refit(design, y, noise_var, 1000**2, rows, target) for rows in sets]
    np.testing.assert_allclose(model.leave_out(sets, target=target).elpd_i, want, atol=1e-8, rtol=0)


@pytest.mark.parametrize("n_folds", [2, 6], ids=["more rows than parameters", "fewer"])
def test_folds_of_a_wide_model_with_one_that_owns_a_parameter(n_folds):
    rng, n_rows, size = np.random.default_rng(0), 600, 200
    fold = np.arange(n_rows) % n_folds
    design = np.column_stack([rng.normal(size=(n_rows, size - 1)), fold == 0])
    y, prior_var = rng.normal(size=n_rows), np.r_[np.ones(size - 1), 1e14]
    model = ho.GaussianModel(design, y, noise_var=1, prior_var=prior_var)

    def evidence(rows):
        x, own = design[rows], y[rows]
        precision = x.T @ x + np.diag(1 / prior_var)
        misfit = own @ own - own @ x @ np.linalg.solve(precision, x.T @ own)
        return -0.5 * (len(own) * np.log(2 * np.pi) + np.linalg.slogdet(precision)[1] + misfit)

    want = [evidence(fold >= 0) - evidence(fold != own) for own in range(n_folds)]
    np.testing.assert_allclose(model.leave_out(fold).elpd_i, want, atol=1e-8, rtol=0)


@mpmath.workdps(90)
def precise_conditionals(design, y, noise, prior_var, sets):
    """Each set's joint and mean densities, from the inverse of y's own covariance."""
    design, densities = mpmath.matrix(design), []
    precision = (design * design.T * prior_var + mpmath.matrix(noise)) ** -1
    pull = precision * mpmath.matrix(y)
    for rows in (rows.tolist() for rows in sets):
        own = mpmath.matrix([[precision[a, b] for b in rows] for a in rows])
        residual = own**-1 * mpmath.matrix([pull[row] for row in rows])
        joint = (residual.T * own * residual)[0] - mpmath.log(mpmath.det(own / (2 * mpmath.pi)))
        mean = mpmath.npdf(sum(residual), 0, mpmath.sqrt(sum(own**-1))) * len(rows)
        densities.append((float(-joint / 2), float(mpmath.log(mean))))
    return densities


@pytest.mark.parametrize("prior_var", [1e2, 1e4, 1e6])
@pytest.mark.parametrize("effects", ["intercepts", "slopes", "rotated"])
def test_groups_with_vague_effects_that_cut_blocks_of_noise(effects, prior_var):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(5), [1, 2, 3, 6, 14])
    n_rows, indicators = len(group), np.eye(5)[group]
    design = np.column_stack([np.ones(n_rows), indicators])
    if effects == "slopes":
        design = np.column_stack([design, indicators * rng.normal(size=(n_rows, 1))])
    if effects == "rotated":
        design = design @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
    y = design @ rng.normal(0, prior_var**0.5, design.shape[1]) + rng.normal(size=n_rows)
    noise_var, rows, root = rng.uniform(0.1, 1, n_rows), [2, 4, 5, 20], rng.normal(size=(4, 6))
    noise = np.diag(noise_var)
    noise[np.ix_(rows, rows)] = root @ root.T
    model = ho.GaussianModel(
        design, y, noise_var=noise_var, prior_var=prior_var, noise_blocks=[(rows, root @ root.T)]
    )
    sets = [np.flatnonzero(group == own) for own in range(5)] + [np.flatnonzero(group < 3)]
    got = [model.leave_out(sets, target=target).elpd_i for target in ("joint", "mean")]
    want = precise_conditionals(design, y, noise, prior_var, sets)
    np.testing.assert_allclose(np.transpose(got), want, atol=1e-8, rtol=0)


@pytest.mark.parametrize("offset", [2020, 1e6, 1.7e9])
@pytest.mark.parametrize(("size", "noise_var"), [(1, 1e-4), (3, 1), (8, 1)])
def test_random_slopes_on_a_covariate_that_was_not_centred(offset, size, noise_var):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(3), size)
    time, indicators = offset + rng.normal(size=(len(group), 1)), np.eye(3)[group]
    # The first two columns are scaled to give the fixed effects a prior SD of 1e6.
    design = np.column_stack([1e6 + 0 * time, 1e6 * time, indicators, indicators * time])
    y, noise = rng.normal(size=len(group)), noise_var * np.eye(len(group))
    model = ho.GaussianModel(design, y, noise_var=noise_var, prior_var=1)
    sets = [np.flatnonzero(group == own) for own in range(3)] + [np.array([0])]
    got = [model.leave_out(sets, target=target).elpd_i for target in ("joint", "mean")]
    want = precise_conditionals(design, y, noise, 1, sets)
    np.testing.assert_allclose(np.transpose(got), want, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("n_groups", "prior_var"), [(530, 1e6), (37, 1e20)], ids=["weak", "factored afresh"]
)
def test_groups_that_decide_their_own_effects_agree_across_threads(n_groups, prior_var):
    rng, group = np.random.default_rng(0), np.arange(5 * n_groups) % n_groups
    y = rng.normal(size=len(group))
    model = ho.GaussianModel(np.eye(n_groups)[group], y, noise_var=1, prior_var=prior_var)
    by_group, spread = y.reshape(5, n_groups), 1 + 5 * prior_var
    misfit = 5 * (by_group.var(axis=0) + by_group.mean(axis=0) ** 2 / spread)
    want = -0.5 * (5 * np.log(2 * np.pi) + np.log(spread) + misfit)
    one, two = (model.leave_out(group, threads=threads).elpd_i for threads in (1, 2))
    np.testing.assert_allclose(one, want, atol=1e-8, rtol=0)
    np.testing.assert_array_equal(one, two)


def test_a_huge_unit_and_identical_results_across_threads():
    rng = np.random.default_rng(1)
    design, y = rng.normal(size=(200_000, 3)), rng.normal(size=200_000)
    models = [
        ho.GaussianModel(design, y, noise_var=1, prior_var=4, threads=threads) for threads in (1, 2)
    ]
    halves = np.arange(200_000) % 2

    def evidence(x, y):
        precision = x.T @ x + np.eye(3) / 4
        return -0.5 * (
            len(y) * np.log(2 * np.pi)
            + np.linalg.slogdet(4 * precision)[1]
            + y @ y
            - y @ x @ np.linalg.solve(precision, x.T @ y)
        )

    assert models[0].leave_out(halves).elpd_i[0] == pytest.approx(
        evidence(design, y) - evidence(design[1::2], y[1::2]), abs=1e-8
    )
    np.testing.assert_array_equal(
        *(model.leave_out(threads=at + 1).elpd_i for at, model in enumerate(models))
    )
    np.testing.assert_array_equal(
        *(model.sample(50_000, seed=3, threads=at + 1) for at, model in enumerate(models))
    )


def small_model(**options):
    rng = np.random.default_rng(2)
    design, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    return ho.GaussianModel(design, y, **{"noise_var": 1.5, "prior_var": 9} | options), design, y


def test_draws_and_their_log_likelihood():
    model, design, y = small_model()
    draws = model.sample(40_001, seed=1)
    standard = linalg.solve_triangular(
        np.linalg.cholesky(model.cov), (draws - model.mean).T, lower=True
    )
    np.testing.assert_allclose(standard.mean(axis=1), 0, atol=4 / 200)
    np.testing.assert_allclose(np.cov(standard), np.eye(3), atol=6 / 200)
    np.testing.assert_allclose(
        np.asarray(model.log_lik(draws)),
        stats.norm.logpdf(y, draws @ design.T, np.sqrt(1.5)),
        atol=1e-12,
    )
    assert (draws[0] != model.sample(1, seed=2)[0]).all()


def test_the_log_likelihood_streams():
    model = ho.GaussianModel(np.ones((30_000, 1)), np.zeros(30_000), noise_var=1, prior_var=1)
    source = model.log_lik(model.sample(1000))
    tracemalloc.start()
    ho.waic(source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


@pytest.mark.parametrize("group", [None, np.arange(30) // 2])
def test_psis_agrees_under_correlated_noise(group):
    blocks = [(np.arange(first, first + 3), 0.7 + np.eye(3)) for first in range(0, 30, 3)]
    model = small_model(noise_blocks=blocks, noise_var=None)[0]
    approximate = ho.loo(model.log_lik(model.sample(20_000)), group=group)
    assert (
        np.abs(approximate.elpd_i - model.leave_out(group).elpd_i) < 5 * approximate.mcse_i
    ).all()


def test_flat_and_singular_priors():
    model = ho.GaussianModel(np.eye(2)[[0, 0, 1]], [1.0, 2.0, 5.0], noise_var=1, prior_var=np.inf)
    result = model.leave_out()
    assert result.status.tolist() == ["ok", "ok", "not_estimable"]
    assert result.elpd == pytest.approx(2 * stats.norm.logpdf(1, 0, np.sqrt(2)))
    walk = np.diff(np.eye(3), axis=0)
    model, design, y = small_model(prior_var=None, prior_precision=walk.T @ walk)
    assert model.leave_out([[0, 5]]).elpd == pytest.approx(
        refit(design, y, 1.5 * np.eye(30), np.zeros(3), walk.T @ walk, [0, 5], "joint"), abs=1e-10
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small_model(noise_var=[1] * 29 + [0]), "noise_var .* 0 at row 29"),
        (lambda: small_model(noise_var=[1, 2]), r"one value per row \(30\)"),
        (lambda: small_model(prior_var=[1, -1, 1]), "prior_var .* -1 at parameter 1"),
        (
            lambda: small_model(prior_var=None, prior_precision=np.diag([1, -1, 1])),
            "not positive semi-definite, at parameter 1",
        ),
        (lambda: small_model(prior_var=None, prior_precision=np.tri(3)), "symmetric"),
        (
            lambda: small_model(noise_blocks=[([0, 1], np.ones((2, 2)))]),
            "noise block 0 .* positive definite",
        ),
        (
            lambda: small_model(noise_blocks=[([0], [[1]]), ([0], [[1]])]),
            "row 0 is in noise block 0 and again",
        ),
        (
            lambda: ho.GaussianModel([[1, np.nan]], [1], noise_var=1, prior_var=1),
            "NaN at row 0, column 1",
        ),
        (
            lambda: ho.GaussianModel([[1], [1]], [1, np.inf], noise_var=1, prior_var=1),
            r"\+inf at row 1",
        ),
        (
            lambda: ho.GaussianModel(
                [[1, 2], [2, 4], [3, 6]], [1, 2, 3], noise_var=1, prior_var=np.inf
            ),
            "singular: column 1",
        ),
        (lambda: ho.GaussianModel([1, 2], [1, 2], noise_var=1, prior_var=1), "rows x parameters"),
        (lambda: small_model()[0].leave_out([[0], [30]]), "unit 1 has row 30"),
        (lambda: small_model()[0].leave_out([[-1]]), "unit 0 has row -1"),
        (lambda: small_model()[0].leave_out([[3, 3]]), "unit 0 lists row 3 twice"),
        (lambda: small_model()[0].leave_out([[1], []]), "unit 1 is empty"),
        (lambda: small_model()[0].leave_out([1, 2]), "2 labels for 30"),
        (lambda: small_model()[0].log_lik(np.zeros((9, 4))), "draws x 3 parameters"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_model_pickles_as_it_was_built():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(6, 2)), rng.normal(size=6)
    blocks = [([0, 1], [[1, 0.5], [0.5, 1]])]
    model = ho.GaussianModel(design, y, noise_var=2, prior_var=4, noise_blocks=blocks)
    design[:] = 0
    restored = pickle.loads(pickle.dumps(model))
    assert restored.leave_out().to_dict() == model.leave_out().to_dict()
    np.testing.assert_array_equal(restored.sample(5), model.sample(5))
