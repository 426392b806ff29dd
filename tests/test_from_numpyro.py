"""What people write in NumPyro, against NumPyro's own log-likelihood and density."""

import heldout
import numpy as np
import pytest
from heldout.models.posterior import readers

numpyro = pytest.importorskip("numpyro")

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpyro.distributions as dist  # noqa: E402
from numpyro import handlers, infer, plate, sample  # noqa: E402
from numpyro.contrib.control_flow import scan  # noqa: E402
from numpyro.infer.reparam import LocScaleReparam  # noqa: E402

RNG = np.random.default_rng(0)
SCHOOL = RNG.permutation(np.repeat(np.arange(6), 8))
X = RNG.normal(size=48)
Y = RNG.normal(size=6)[SCHOOL] + X + RNG.normal(size=48)
IS_SEEN = np.arange(48) % 7 != 3


@handlers.reparam(config={"u": LocScaleReparam(0)})
def schools(school_of, data, y=None):
    """Plates, a bound that is a parameter, a mask, a likelihood in a factor, and a soft prior."""
    tau = sample("tau", dist.HalfNormal())
    slope = sample("slope", dist.Uniform(-tau, 3))
    with plate("school", 6):
        u = sample("u", dist.Normal(0, tau))
    mean = u[school_of] + slope * data["x"]
    with plate("pupil", 48), handlers.mask(mask=IS_SEEN):
        sample("y", dist.Normal(mean, 1), obs=y)
    numpyro.factor("above", jax.scipy.stats.norm.logsf(Y - 1, mean, 2))
    numpyro.factor("soft", -0.5 * (slope - 1) ** 2)


ARGS = (SCHOOL, {"x": X, "name": SCHOOL + 100})


@pytest.fixture(scope="module")
def mcmc():
    run = infer.MCMC(
        infer.NUTS(schools),
        num_warmup=300,
        num_samples=250,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    run.run(jax.random.key(0), *ARGS, y=Y)
    return run


def test_the_log_likelihood_is_numpyros_own(mcmc):
    posterior = heldout.from_numpyro(schools, mcmc, *ARGS, y=Y)
    expected = infer.log_likelihood(schools, mcmc.get_samples(), *ARGS, y=Y)
    np.testing.assert_allclose(np.asarray(posterior), expected["y"][:, IS_SEEN], rtol=1e-4)
    np.testing.assert_allclose(
        np.asarray(heldout.read(posterior, var_name="above")), expected["above"], atol=1e-4
    )
    assert posterior.labels.tolist() == np.flatnonzero(IS_SEEN).tolist()
    assert (posterior.n_chains, jax.enable_x64.value) == (2, False)
    assert "never held out: above, soft" in repr(posterior)
    for draws in (mcmc.get_samples(), mcmc.get_samples(group_by_chain=True)):
        np.testing.assert_array_equal(
            heldout.from_numpyro(schools, draws, *ARGS, y=Y).points, posterior.points
        )


def test_every_way_to_name_the_groups_agrees(mcmc):
    posterior = heldout.from_numpyro(schools, mcmc, *ARGS, y=Y)
    expected = heldout.waic(posterior, group=SCHOOL).elpd_i
    for group in ("school", "school_of", "name", SCHOOL[IS_SEEN]):
        np.testing.assert_array_equal(heldout.waic(posterior, group=group).elpd_i, expected)
    both = heldout.loo(posterior, group="school", var_name=["y", "above"], max_refits=0)
    assert (both.n_obs, both.method) == (89, "integrated")


def test_draws_of_another_model_or_other_data_are_refused(mcmc):
    with pytest.raises(ValueError, match="sampler's own record"):
        heldout.from_numpyro(schools, mcmc, *ARGS, y=Y + 0.1)
    with pytest.raises(ValueError, match="not from this model and data: they lie"):
        heldout.from_numpyro(schools, mcmc.get_samples(), *ARGS, y=Y + 20)
    with pytest.raises(ValueError, match="If y is observed, pass its data"):
        heldout.from_numpyro(schools, mcmc, *ARGS)
    with pytest.raises(ValueError, match=r"u_decentered has shape \(6,\)"):
        heldout.from_numpyro(
            schools, mcmc.get_samples() | {"u_decentered": np.ones((500, 5))}, *ARGS, y=Y
        )
    with pytest.raises(ValueError, match="call its run method"):
        heldout.from_numpyro(schools, infer.MCMC(infer.NUTS(schools), num_warmup=1, num_samples=1))


def with_prior_draws(model):
    """A model and draws that are merely valid, which is enough to compare densities."""
    from heldout.models.posterior.numpyro import read_fit

    found = read_fit(model, infer.Predictive(model, num_samples=20)(jax.random.key(0)), (), {})
    return heldout.Posterior._of_model(found.model, found.points, found.draws)


def correlated():
    root = sample("sd", dist.HalfNormal().expand([2, 1])) * sample("corr", dist.LKJCholesky(2))
    u = sample("u", dist.MultivariateNormal(0, scale_tril=root).expand([6]))
    sample("y", dist.StudentT(4, (u[SCHOOL] * np.column_stack([X**0, X])).sum(-1)), obs=Y)


def ordinal():
    cuts = sample(
        "cuts",
        dist.TransformedDistribution(dist.Normal().expand([2]), dist.transforms.OrderedTransform()),
    )
    sample(
        "y",
        dist.OrderedLogistic(sample("u", dist.Normal(), sample_shape=(6,))[SCHOOL], cuts),
        obs=np.digitize(Y, [-1, 1]),
    )


def grid():
    ability = sample("ability", dist.Normal().expand([6, 1]).to_event(2))
    with handlers.scale(scale=0.5):
        sample(
            "y",
            dist.Bernoulli(logits=ability - sample("hard", dist.ZeroSumNormal(1, (8,)))),
            obs=Y.reshape(6, 8) > 0,
        )


def counts():
    rate = jnp.exp(np.column_stack([X, X**2]) @ sample("b", dist.Normal(0, 0.2).expand([2])))
    sample(
        "y", dist.NegativeBinomial2(rate, sample("size", dist.Gamma(4, 1))), obs=np.arange(48) % 5
    )


def series():
    scale = sample("scale", dist.HalfNormal())

    def step(level, y):
        level = sample("level", dist.Normal(level, scale))
        sample("y", dist.Normal(level, 1), obs=y)
        return level, None

    scan(step, 0.0, jnp.asarray(Y))


def sampled_in_a_factor():
    numpyro.factor("y", -0.5 * (Y - jnp.cumsum(X * sample("b", dist.Normal()))) ** 2)


@pytest.mark.parametrize("model", [correlated, ordinal, grid, counts, series, sampled_in_a_factor])
def test_terms_and_slices_match_the_models_density(model, monkeypatch):
    posterior = with_prior_draws(model)
    whole, program, point = np.asarray(posterior), posterior.model.program, posterior.points[3]
    free = {
        name: jnp.reshape(jnp.asarray(point[at]), program.latents[name].unconstrained_shape)
        for name, at in program.columns.items()
    }
    total = whole[3].sum() + posterior.density.log_prior(point[None]).sum()
    np.testing.assert_allclose(total, -infer.util.potential_energy(model, (), {}, free), rtol=1e-5)

    monkeypatch.setattr(readers, "LEAST_CELLS_TO_SLICE", 0)
    monkeypatch.setattr(readers, "SLAB_CELLS", 20 * 7)
    sliced = with_prior_draws(model)
    if model in (correlated, grid, counts):
        monkeypatch.setattr(sliced.density, "log_lik", None)  # It is never computed whole.
    np.testing.assert_allclose(
        np.dstack([block for _, block in sliced.reader.blocks(5, 2)])[0],
        whole,
        rtol=1e-4,
        atol=1e-5,
    )


def test_what_cannot_be_supported_is_refused_by_name():
    def switching():
        sample(
            "y",
            dist.Normal(sample("switch", dist.Bernoulli(0.5)) * sample("size", dist.Normal())),
            obs=Y,
        )

    def subsampled():
        mean = sample("mean", dist.Normal())
        with plate("rows", 48, subsample_size=10) as rows:
            sample("y", dist.Normal(mean), obs=jnp.asarray(Y)[rows])

    def two_factors():
        mean = sample("mean", dist.Normal())
        numpyro.factor("first", -((Y - mean) ** 2))
        numpyro.factor("second", -((X - mean) ** 2))

    with pytest.raises(ValueError, match="switch is a discrete latent variable"):
        with_prior_draws(switching)
    with pytest.raises(ValueError, match="rows is subsampled"):
        with_prior_draws(subsampled)
    with pytest.raises(ValueError, match="any of first, second could be its likelihood"):
        heldout.loo(with_prior_draws(two_factors))
    assert heldout.waic(with_prior_draws(two_factors), var_name="second").n_obs == 48
