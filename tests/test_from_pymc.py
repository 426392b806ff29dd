"""What people write in PyMC and Bambi, against PyMC's own log-likelihood and density."""

import heldout
import numpy as np
import pandas as pd
import pytest
from both_libraries import trace_of
from heldout.models.posterior import readers
from support import run_python

pm = pytest.importorskip("pymc")
pt = pytest.importorskip("pytensor.tensor")
pytestmark = pytest.mark.filterwarnings(
    "ignore:Data in", "ignore:invalid value", "ignore:The effect of Potentials"
)

RNG = np.random.default_rng(0)
SCHOOLS = np.array(["oak", "elm", "ash", "fir", "yew", "box"])
SCHOOL = RNG.permutation(np.repeat(np.arange(6), 8))
X = RNG.normal(size=48)
Y = RNG.normal(size=6)[SCHOOL] + X + RNG.normal(size=48)
GAPPED = np.where(np.arange(48) % 7 == 3, np.nan, Y)
COORDS = {"school": SCHOOLS, "pupil": [f"p{at}" for at in range(48)]}


def sample(model, **options):
    options = {"draws": 250, "tune": 300, "chains": 2, "cores": 1, "random_seed": 0} | options
    return pm.sample(model=model, progressbar=False, compute_convergence_checks=False, **options)


@pytest.fixture(scope="module")
def fitted():
    """Coordinates, data, bounds that are parameters, gaps, censoring, two outcomes and a
    potential."""
    with pm.Model(coords=COORDS) as model:
        school, x = pm.Data("school_of", SCHOOL, dims="pupil"), pm.Data("x", X, dims="pupil")
        tau = pm.HalfNormal("tau")
        slope = pm.Uniform("slope", -tau, 3)
        mean = pm.Normal("u", 0, tau, dims="school")[school] + slope * x
        pm.Normal("y", mean, 1, observed=GAPPED, dims="pupil")
        pm.Censored(
            "capped", pm.Normal.dist(mean, 2), upper=1, observed=np.minimum(Y, 1), dims="pupil"
        )
        pm.Potential("soft", -0.5 * (slope - 1) ** 2)
    return model, pm.compute_log_likelihood(sample(model), model=model, progressbar=False)


def test_the_log_likelihood_is_pymcs_own(fitted):
    model, trace = fitted
    posterior = heldout.from_pymc(model, trace)
    expected = [
        trace.log_likelihood[name].values.reshape(500, -1) for name in ("y_observed", "capped")
    ]
    np.testing.assert_allclose(np.asarray(posterior), np.hstack(expected), rtol=1e-10)
    assert "89 observations of y, capped; never held out: soft" in repr(posterior)

    own = heldout.loo(posterior, var_name="capped", repair=False)
    assert own.labels.tolist() == COORDS["pupil"]
    table = heldout.compare({"model": own, "trace": heldout.loo(trace, var_name="capped")})
    assert np.abs(table.elpd_diff).max() < 1e-9
    assert heldout.waic(posterior, var_name="y").labels.tolist()[2:4] == ["p2", "p4"]


def test_every_way_to_name_the_groups_agrees(fitted):
    posterior = heldout.from_pymc(*fitted)
    by_dimension = heldout.loo(posterior, group="school", max_refits=0)
    assert by_dimension.labels.tolist() == sorted(SCHOOLS)
    assert by_dimension.method == "integrated"
    expected = heldout.waic(posterior, group="school").elpd_i
    by_variable = {"y": SCHOOLS[SCHOOL], "capped": SCHOOLS[SCHOOL]}
    np.testing.assert_array_equal(heldout.waic(posterior, group=by_variable).elpd_i, expected)
    np.testing.assert_array_equal(
        heldout.waic(posterior, group="school_of").elpd_i[np.argsort(SCHOOLS)], expected
    )
    with_gaps = heldout.waic(posterior, var_name="y", group=SCHOOLS[SCHOOL])
    np.testing.assert_array_equal(
        with_gaps.elpd_i, heldout.waic(posterior, var_name="y", group="school").elpd_i
    )
    with pytest.raises(ValueError, match=r"choose from .*school"):
        heldout.loo(posterior, group="class")


def test_censored_and_imputed_outcomes_are_predicted(fitted):
    posterior = heldout.from_pymc(*fitted)
    capped = heldout.expectation(
        posterior, var_name="capped", kind="quantile", probs=1.0, max_refits=0
    )
    assert capped.value.max() == 1
    errors = heldout.predictive_error(posterior, GAPPED, var_name="y", max_refits=0)
    assert len(errors.prediction) == 41
    assert 0.7 < errors.rmse < 1.4


def test_a_trace_of_another_model_or_other_data_is_refused(fitted):
    model, trace = fitted
    thinned = trace.sel(chain=[1], draw=slice(0, None, 2))
    assert heldout.from_pymc(model, thinned).n_draws == 125
    reordered = trace.posterior.to_dataset().sortby("school")
    np.testing.assert_array_equal(
        heldout.from_pymc(model, reordered).points, heldout.from_pymc(model, trace).points
    )

    with pytest.raises(ValueError, match="has the parameter slope"):
        heldout.from_pymc(model, reordered.drop_vars("slope"))
    with pytest.raises(ValueError, match=r"u has shape \(6,\)"):
        heldout.from_pymc(model, reordered.isel(school=slice(5)))
    with pytest.raises(ValueError, match="of tau is not inside its support"):
        heldout.from_pymc(model, reordered.assign(tau=-reordered.tau))
    with pytest.raises(ValueError, match="not from this model and data: they lie"):
        heldout.from_pymc(model, reordered.assign(u=reordered.u + 10))

    before = heldout.from_pymc(model, trace)
    expected = np.asarray(before)
    pm.set_data({"x": X + 0.1}, model=model)
    try:
        np.testing.assert_array_equal(np.asarray(before), expected)
        with pytest.raises(ValueError, match="sampler's own record"):
            heldout.from_pymc(model, trace)
    finally:
        pm.set_data({"x": X}, model=model)


def with_prior_draws(model, n_draws=20):
    """A model and draws that are merely valid, which is enough to compare densities."""
    from heldout.models.posterior.pymc import read_fit

    names = [own.name for own in model.free_RVs]
    trace = pm.sample_prior_predictive(
        n_draws,
        model=model,
        var_names=names,
        random_seed=0,
        compile_kwargs={"mode": "FAST_COMPILE"},
    ).prior
    found = read_fit(model, trace.to_dataset())
    return heldout.Posterior._of_model(found.model, found.points, found.draws)


def correlated():
    root, *_ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.HalfNormal.dist(shape=2))
    u = pm.MvNormal("u", 0, chol=root, shape=(6, 2))
    pm.StudentT("y", 4, mu=u[SCHOOL, 0] + u[SCHOOL, 1] * X, observed=Y)


def ordinal():
    cuts = pm.Normal("first") + pt.cumsum(pm.HalfNormal("gaps", shape=2))
    pm.OrderedLogistic("y", pm.Normal("u", shape=6)[SCHOOL], cuts, observed=np.digitize(Y, [-1, 1]))


def grid():
    ability, difficulty = (
        pm.Normal("ability", shape=(6, 1)),
        pm.ZeroSumNormal("difficulty", shape=8),
    )
    pm.Bernoulli("y", logit_p=ability - difficulty, observed=Y.reshape(6, 8) > 0)


def mixture():
    parts = pm.Normal.dist(pm.Normal("means", shape=2), pm.Gamma("sd", 2, 2))
    pm.Mixture("y", pm.Dirichlet("w", [2, 2]), parts, observed=Y)


def vectors():
    pm.MvNormal("y", pm.Normal("mean", shape=2), np.eye(2), observed=Y.reshape(24, 2))


def potential_only():
    pm.Potential("y", -0.5 * (Y - np.column_stack([X, X**2]) @ pm.Normal("b", shape=2)) ** 2)


@pytest.mark.parametrize(
    "definition", [correlated, ordinal, grid, mixture, vectors, potential_only]
)
def test_terms_and_slices_match_the_models_density(definition, monkeypatch):
    with pm.Model() as model:
        definition()
    posterior = with_prior_draws(model)
    whole, point, values = np.asarray(posterior), posterior.points[3], {}
    for name, initial in model.initial_point().items():
        values[name], point = point[: initial.size].reshape(initial.shape), point[initial.size :]
    expected = model.compile_fn(
        model.logp(sum=False), inputs=model.value_vars, mode="FAST_COMPILE"
    )(values)
    np.testing.assert_allclose(whole[3], expected[-1].ravel(), rtol=1e-10)
    prior = posterior.density.log_prior(posterior.points[3:4]).sum()
    np.testing.assert_allclose(prior, sum(own.sum() for own in expected[:-1]), rtol=1e-10)

    monkeypatch.setattr(readers, "LEAST_CELLS_TO_SLICE", 0)
    monkeypatch.setattr(readers, "SLAB_CELLS", 20 * 7)
    reader = with_prior_draws(model).reader
    np.testing.assert_allclose(
        np.dstack([block for _, block in reader.blocks(5, 2)])[0], whole, rtol=1e-10
    )


def test_a_regression_is_sliced_and_never_computed_whole(monkeypatch):
    monkeypatch.setattr(readers, "LEAST_CELLS_TO_SLICE", 0)
    for definition in (correlated, potential_only, grid):
        with pm.Model() as model:
            definition()
        posterior = with_prior_draws(model)
        monkeypatch.setattr(posterior.density, "log_lik", None)
        assert np.isfinite(heldout.waic(posterior).elpd)


def test_a_mixture_is_predicted_on_several_threads():
    with pm.Model() as model:
        pm.ZeroInflatedPoisson("y", pm.Beta("share", 60, 40), 30.0, observed=np.arange(2000) % 40)
    posterior = with_prior_draws(model, 400)
    x = np.dstack(
        [
            block
            for _, block in readers.prediction_reader(
                posterior.density, posterior.points, 0
            ).blocks(None, 4)
        ]
    )
    assert (x == 0).mean() == pytest.approx(0.4, abs=0.02)


def test_a_modelled_covariate_is_not_scored_unless_it_is_named():
    with pm.Model() as model:
        x = pm.Normal("x", pm.Normal("centre"), observed=GAPPED)
        pm.Normal("y", pm.Normal("slope") * x, observed=Y)
    posterior = with_prior_draws(model)
    assert "48 observations of y; never held out: x" in repr(posterior)
    assert heldout.waic(posterior, var_name="x").n_obs == 41


def test_resized_data_do_not_reach_a_posterior_and_are_refused_by_a_new_one():
    with pm.Model(coords=COORDS) as model:
        school = pm.Data("school_of", SCHOOL, dims="pupil")
        pm.Normal("y", pm.Normal("u", dims="school")[school], observed=Y, dims="pupil")
    posterior, trace = with_prior_draws(model), trace_of({"u": np.zeros((1, 20, 6))})
    pm.set_data({"school_of": SCHOOL[:5]}, coords={"pupil": range(5)}, model=model)
    assert heldout.waic(posterior, group="school").n_units == 6
    with pytest.raises(ValueError, match="set them back"):
        heldout.from_pymc(model, trace)


def test_an_invalid_parameter_spoils_only_its_own_terms():
    with pm.Model() as model:
        pm.Poisson("y", pm.Normal("rate", 10, 1, shape=2)[[0, 0, 1]], observed=[0, 0, 0])
    assert with_prior_draws(model).density.log_lik(np.array([[2.0, -1.0]])).tolist() == [
        [-2, -2, -np.inf]
    ]


def test_discrete_parameters_are_refused_by_name_but_imputed_counts_are_not():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("switch", 0.5) * pm.Normal("size"), observed=Y)
    with pytest.raises(ValueError, match="switch is a discrete latent variable"):
        with_prior_draws(model)
    with pm.Model() as model:
        pm.Poisson("y", pm.Exponential("rate", 1), observed=np.array([1, np.nan, 3]))
    assert with_prior_draws(model).labels.tolist() == [0, 2]


def test_single_precision_gives_the_same_scores(fitted):
    import both_libraries
    import exact_models
    import pytensor

    case = exact_models.gamma_effects()
    with pytensor.config.change_flags(floatX="float32"):
        posterior = both_libraries.InPyMC().posterior(both_libraries.gamma_effects, case)
    exact_models.assert_right(heldout.loo(posterior, group=case.group), case.elpd)


def test_a_bambi_formula_needs_nothing_but_its_trace():
    bambi = pytest.importorskip("bambi")
    data = pd.DataFrame({"y": Y, "x": X + 5, "kind": list("abc") * 16, "school": SCHOOLS[SCHOOL]})
    data.loc[5, "x"] = np.nan
    model = bambi.Model("y ~ x + kind + (x | school)", data, dropna=True)
    trace = model.fit(250, 300, chains=2, cores=1, random_seed=0, progressbar=False)
    posterior = heldout.from_pymc(model, trace)
    model.compute_log_likelihood(trace)
    np.testing.assert_allclose(
        np.asarray(posterior), trace.log_likelihood["y"].values.reshape(500, -1), rtol=1e-8
    )
    result = heldout.loo(posterior, group="school", max_refits=0)
    assert result.labels.tolist() == sorted(SCHOOLS)
    assert result.method == "integrated"


def test_importing_the_package_or_posterior_loads_no_model_library():
    code = "import sys, heldout; heldout.from_pymc; print({'pymc', 'jax'} & set(sys.modules))"
    assert run_python(code) == "set()"
