"""Published models with known leave-out densities, in NumPyro. Each takes its data as a frame."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import plate, sample
from real_models import codes, lagged, neighbour_weights, roach_design, tick_design


def normal(name, shape, mean=0.0, sd=1.0):
    return sample(name, dist.Normal(jnp.asarray(mean), jnp.asarray(sd)).expand(shape).to_event())


def roaches_poisson(data):
    b = normal("b", [4], sd=[5, 2.5, 2.5, 2.5])
    rate = data.exposure2.to_numpy() * jnp.exp(roach_design(data) @ b)
    sample("y", dist.Poisson(rate), obs=data.y.to_numpy())


def roaches_latent(data):
    b, tau = normal("b", [4]), sample("tau", dist.HalfNormal(1))
    with plate("row", len(data)):
        eta = sample("eta", dist.Normal(roach_design(data) @ b, tau))
        sample("y", dist.Poisson(data.exposure2.to_numpy() * jnp.exp(eta)), obs=data.y.to_numpy())


def sleepstudy(data):
    subject, n_subjects = codes(data.subject)
    b = normal("b", [2], [250.0, 0.0], [50.0, 20.0])
    tau = sample("tau", dist.HalfNormal(jnp.array([50.0, 20.0])))
    root = tau[:, None] * sample("correlation", dist.LKJCholesky(2, 2.0))
    with plate("subjects", n_subjects):
        u = sample("u", dist.MultivariateNormal(b, scale_tril=root))
    mean = u[subject, 0] + u[subject, 1] * data.days.to_numpy()
    sample(
        "y", dist.Normal(mean, sample("sigma", dist.HalfNormal(50))), obs=data.reaction.to_numpy()
    )


def penicillin(data):
    (plates, n_plates), (samples, n_samples) = codes(data.plate), codes(data["sample"])
    tau = sample("tau", dist.HalfNormal(3).expand([2]))
    p = normal("p", [n_plates], 0.0, tau[0])
    s = normal("s", [n_samples], sample("m", dist.Normal(23, 5)), tau[1])
    sigma = sample("sigma", dist.HalfNormal(2))
    sample("y", dist.Normal(p[plates] + s[samples], sigma), obs=data.diameter.to_numpy(float))


def grouseticks(data):
    tau = sample("tau", dist.HalfNormal(1).expand([3]))
    eta = tick_design(data) @ normal("b", [4], sd=2.0)
    for at, labels in enumerate([data.location, data.brood, np.arange(len(data))]):
        level, n_levels = codes(labels)
        eta += tau[at] * normal(f"z{at}", [n_levels])[level]
    sample("y", dist.Poisson(jnp.exp(eta)), obs=data.ticks.to_numpy())


def theophylline(data):
    subject, n_subjects = codes(data.subject)
    m, tau = (
        normal("m", [3], [0.5, -2.5, -0.75], 0.5),
        sample("tau", dist.HalfNormal(0.5).expand([3])),
    )
    a, k, volume = jnp.exp(m + tau * normal("z", [n_subjects, 3]))[subject].T
    time, dose = data.time.to_numpy(), data.dose.to_numpy()
    mean = dose * (a + k) * (jnp.exp(-k * time) - jnp.exp(-(a + k) * time)) / (volume * a)
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfNormal(1))), obs=data.conc.to_numpy())


def wine(data):
    judge, n_judges = codes(data.judge)
    gaps = sample("gaps", dist.HalfNormal(3).expand([3]))
    cuts = sample("first", dist.Normal(0, 3)) + jnp.concatenate([jnp.zeros(1), jnp.cumsum(gaps)])
    b, tau = normal("b", [2], sd=3.0), sample("tau", dist.HalfNormal(2))
    eta = b[0] * (data.temp == "warm").to_numpy() + b[1] * (data.contact == "yes").to_numpy()
    eta += tau * normal("z", [n_judges])[judge]
    sample("y", dist.OrderedLogistic(eta, cuts), obs=data.rating.to_numpy() - 1)


def columbus(data):
    x = np.column_stack([np.ones(len(data)), data.income, data.house_value])
    lag = jnp.eye(len(data)) - sample("rho", dist.Uniform()) * neighbour_weights(data)
    mean = jnp.linalg.solve(lag, x @ normal("b", [3], sd=[100.0, 10, 10]))
    precision = lag.T @ lag / sample("sigma", dist.HalfNormal(20)) ** 2
    sample(
        "y", dist.MultivariateNormal(mean, precision_matrix=precision), obs=data.crime.to_numpy()
    )


def motorcycle(data):
    size, sigma = sample("a", dist.HalfNormal(50)), sample("sigma", dist.HalfNormal(50))
    gaps = (data.times.to_numpy() - data.times.to_numpy()[:, None]) / sample(
        "l", dist.LogNormal(1.5, 0.5)
    )
    covariance = size**2 * jnp.exp(-0.5 * gaps**2) + sigma**2 * jnp.eye(len(data))
    sample("y", dist.MultivariateNormal(0, covariance), obs=data.accel.to_numpy())


def lake_huron(data):
    lags, y = lagged(data)
    mean = sample("b0", dist.Normal()) + lags @ normal("b", [4], sd=0.5)
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfNormal())), obs=y)


def fit(model, *args, seed=0, n_draws=1000, n_chains=4):
    import jax

    kernel = numpyro.infer.NUTS(model, target_accept_prob=0.9)
    mcmc = numpyro.infer.MCMC(
        kernel,
        num_warmup=n_draws,
        num_samples=n_draws,
        num_chains=n_chains,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(seed), *args)
    jax.block_until_ready(mcmc.get_samples())
    return mcmc
