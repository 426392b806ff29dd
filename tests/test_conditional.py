"""Conditional densities against ratios of SciPy's joint densities."""

import heldout
import numpy as np
import pytest
from both_libraries import trace_of
from exact_models import LOG_PRIOR, TAU_SD, TAUS, assert_right, pick
from scipy import sparse, special, stats

RNG = np.random.default_rng(0)
Y, MEANS, DEGREES = RNG.normal(size=9), RNG.normal(size=(6, 9)), RNG.uniform(2, 9, 6)
PRECISIONS = np.array(
    [own * np.eye(9) - np.eye(9, k=1) - np.eye(9, k=-1) for own in RNG.uniform(2.1, 4, 6)]
)
COVARIANCES = np.linalg.inv(PRECISIONS)
BLOCKS = np.array([2, 0, 0, 1, 2, 3, 0, 1, 1])


def log_density(y, mean, cov, df, rows):
    own = (y[rows], mean[rows], cov[np.ix_(rows, rows)])
    return (
        stats.multivariate_normal.logpdf(*own)
        if df is None
        else stats.multivariate_t.logpdf(*own, df)
    )


def expected(means, covariances, degrees, block_of):
    every = np.ones(9, bool)
    return np.array(
        [
            [
                log_density(Y, *own, every) - log_density(Y, *own, block_of != block)
                for block in np.unique(block_of)
            ]
            for own in zip(
                means, covariances, [None] * 6 if degrees is None else degrees, strict=True
            )
        ]
    )


FORMS = {
    "stack": lambda own: own,
    "by chain": lambda own: own.reshape(2, 3, 9, 9),
    "function": lambda own: own.__getitem__,
    "sparse list": lambda own: [sparse.coo_array(matrix) for matrix in own],
    "sparse function": lambda own: lambda draw: sparse.csc_matrix(own[draw]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("degrees", [None, DEGREES])
@pytest.mark.parametrize(("name", "matrices"), [("cov", COVARIANCES), ("precision", PRECISIONS)])
def test_points_and_blocks_are_given_the_rest(form, degrees, name, matrices):
    source = heldout.conditional_log_lik(Y, MEANS, df=degrees, **{name: FORMS[form](matrices)})
    np.testing.assert_allclose(
        np.asarray(source), expected(MEANS, COVARIANCES, degrees, np.arange(9)), rtol=1e-10
    )
    by_block = heldout.waic(expected(MEANS, COVARIANCES, degrees, BLOCKS))
    np.testing.assert_allclose(
        heldout.waic(source, group=BLOCKS).elpd_i, by_block.elpd_i, rtol=1e-10
    )


def test_one_matrix_or_one_mean_serves_every_draw():
    shared = heldout.conditional_log_lik(Y, MEANS, precision=sparse.csr_array(PRECISIONS[0]))
    np.testing.assert_allclose(
        np.asarray(shared), expected(MEANS, COVARIANCES[[0] * 6], None, np.arange(9))
    )
    centred = heldout.conditional_log_lik(Y, 0, cov=COVARIANCES.__getitem__, n_draws=6)
    np.testing.assert_allclose(
        np.asarray(centred), expected(0 * MEANS, COVARIANCES, None, np.arange(9))
    )


def spoilt(matrices, row, column, value):
    copy = matrices.copy()
    copy[4, row, column] = value
    return copy


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either cov or precision"),
        ({"cov": np.eye(8)}, r"must have shape \(9, 9\)"),
        ({"cov": COVARIANCES[:5]}, "they have 6 and 5 draws"),
        ({"cov": spoilt(COVARIANCES, 0, 3, 9)}, "cov of draw 4 is not symmetric"),
        ({"cov": spoilt(COVARIANCES, 2, 2, np.nan)}, "cov of draw 4 is not symmetric and finite"),
        ({"cov": spoilt(COVARIANCES, 2, 2, 1e-9)}, "cov of draw 4 is not positive definite"),
        ({"precision": spoilt(PRECISIONS, 2, 2, -1)}, "precision of draw 4 is not positive"),
        (
            {"precision": list(map(sparse.csr_array, spoilt(PRECISIONS, 0, 5, 1)))},
            "draw 4 is not symmetric",
        ),
        ({"cov": COVARIANCES, "df": 0}, "df must be finite and positive"),
    ],
)
def test_bad_matrices_are_refused_by_place(options, message):
    with pytest.raises(ValueError, match=message):
        np.asarray(heldout.conditional_log_lik(Y, MEANS, **options))


TIMES = np.linspace(0, 6, 16)
KERNEL = np.exp(-0.5 * (TIMES - TIMES[:, None]) ** 2)
CURVE = 2 * np.sin(TIMES) + np.random.default_rng(1).normal(size=16) + 9 * (np.arange(16) == 7)


def process_in_numpyro(draws, df):
    numpyro = pytest.importorskip("numpyro")
    import jax

    def model():
        dist = numpyro.distributions
        root = jax.numpy.linalg.cholesky(
            numpyro.sample("tau", dist.HalfNormal(TAU_SD)) ** 2 * (KERNEL + 0.2 * np.eye(16))
        )
        own = (
            dist.MultivariateNormal(0, scale_tril=root)
            if df is None
            else dist.MultivariateStudentT(df, np.zeros(16), root)
        )
        numpyro.sample("y", own, obs=CURVE)

    return heldout.from_numpyro(model, draws)


def process_in_pymc(draws, df):
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", TAU_SD)
        if df is None:
            process = pm.gp.Marginal(cov_func=tau**2 * pm.gp.cov.ExpQuad(1, 1))
            process.marginal_likelihood("y", TIMES[:, None], CURVE, sigma=tau * 0.2**0.5, jitter=0)
        else:
            pm.MvStudentT("y", df, mu=0, scale=tau**2 * (KERNEL + 0.2 * np.eye(16)), observed=CURVE)
    return heldout.from_pymc(model, trace_of(draws))


@pytest.mark.parametrize("process", [process_in_numpyro, process_in_pymc])
@pytest.mark.parametrize("df", [None, 5.0])
def test_a_model_with_one_observed_vector_is_split_unasked(process, df):
    def log_joint(rows):
        unit = KERNEL + 0.2 * np.eye(16)
        return LOG_PRIOR + [log_density(CURVE, 0 * CURVE, tau**2 * unit, df, rows) for tau in TAUS]

    whole = log_joint(np.ones(16, bool))
    posterior = process({"tau": TAUS[pick(whole, np.random.default_rng(0))].reshape(4, 1000)}, df)
    for group in (np.arange(16), np.arange(16) // 6):
        without = [special.logsumexp(log_joint(group != own)) for own in np.unique(group)]
        result = heldout.loo(posterior, group=None if group.max() == 15 else group)
        assert_right(result, special.logsumexp(whole) - np.array(without))

    def given(fitted, unit):
        return special.logsumexp(log_joint(fitted | unit)) - special.logsumexp(log_joint(fitted))

    pairs = np.arange(16) // 2
    folds = heldout.kfold(posterior, 2, group=pairs)
    wanted = [
        given(folds.fold_i[pairs] != fold, pairs == at) for at, fold in enumerate(folds.fold_i)
    ]
    assert_right(folds, np.array(wanted))
    time = np.arange(16)[::-1]
    wanted = [given(time < at, (time == at) | (time == at + 1)) for at in range(8, 15)]
    assert_right(heldout.lfo(posterior, start=8, horizon=2, time=time), np.array(wanted))
