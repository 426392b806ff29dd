"""The models of `real_numpyro`, in PyMC. Each adds itself to the model in whose context it is."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from real_models import codes, lagged, neighbour_weights, roach_design, tick_design


def roaches_poisson(data):
    b = pm.Normal("b", 0, [5, 2.5, 2.5, 2.5])
    pm.Poisson("y", data.exposure2.to_numpy() * pt.exp(roach_design(data) @ b), observed=data.y)


def roaches_latent(data):
    eta = pm.Normal("eta", roach_design(data) @ pm.Normal("b", shape=4), pm.HalfNormal("tau"))
    pm.Poisson("y", data.exposure2.to_numpy() * pt.exp(eta), observed=data.y)


def sleepstudy(data):
    subject, n_subjects = codes(data.subject)
    b = pm.Normal("b", [250, 0], [50, 20])
    root, *_ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.HalfNormal.dist([50, 20]))
    u = pm.MvNormal("u", b, chol=root, shape=(n_subjects, 2))
    mean = u[subject, 0] + u[subject, 1] * data.days.to_numpy()
    pm.Normal("y", mean, pm.HalfNormal("sigma", 50), observed=data.reaction)


def penicillin(data):
    (plates, n_plates), (samples, n_samples) = codes(data.plate), codes(data["sample"])
    tau = pm.HalfNormal("tau", 3, shape=2)
    p = pm.Normal("p", 0, tau[0], shape=n_plates)
    s = pm.Normal("s", pm.Normal("m", 23, 5), tau[1], shape=n_samples)
    pm.Normal("y", p[plates] + s[samples], pm.HalfNormal("sigma", 2), observed=data.diameter)


def grouseticks(data):
    tau = pm.HalfNormal("tau", shape=3)
    eta = tick_design(data) @ pm.Normal("b", 0, 2, shape=4)
    for at, labels in enumerate([data.location, data.brood, np.arange(len(data))]):
        level, n_levels = codes(labels)
        eta += tau[at] * pm.Normal(f"z{at}", shape=n_levels)[level]
    pm.Poisson("y", pt.exp(eta), observed=data.ticks)


def theophylline(data):
    subject, n_subjects = codes(data.subject)
    m, tau = pm.Normal("m", [0.5, -2.5, -0.75], 0.5), pm.HalfNormal("tau", 0.5, shape=3)
    own = pt.exp(m + tau * pm.Normal("z", shape=(n_subjects, 3)))[subject]
    a, k, volume = own[:, 0], own[:, 1], own[:, 2]
    time, dose = data.time.to_numpy(), data.dose.to_numpy()
    mean = dose * (a + k) * (pt.exp(-k * time) - pt.exp(-(a + k) * time)) / (volume * a)
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=data.conc)


def wine(data):
    judge, n_judges = codes(data.judge)
    gaps = pm.HalfNormal("gaps", 3, shape=3)
    cuts = pm.Normal("first", 0, 3) + pt.concatenate([[0], pt.cumsum(gaps)])
    b, tau = pm.Normal("b", 0, 3, shape=2), pm.HalfNormal("tau", 2)
    eta = b[0] * (data.temp == "warm").to_numpy() + b[1] * (data.contact == "yes").to_numpy()
    eta += tau * pm.Normal("z", shape=n_judges)[judge]
    pm.OrderedLogistic("y", eta, cuts, compute_p=False, observed=data.rating - 1)


def columbus(data):
    x = np.column_stack([np.ones(len(data)), data.income, data.house_value])
    lag = np.eye(len(data)) - pm.Uniform("rho") * neighbour_weights(data)
    mean = pt.linalg.solve(lag, x @ pm.Normal("b", 0, [100, 10, 10]))
    pm.MvNormal("y", mean, tau=lag.T @ lag / pm.HalfNormal("sigma", 20) ** 2, observed=data.crime)


def motorcycle(data):
    kernel = pm.HalfNormal("a", 50) ** 2 * pm.gp.cov.ExpQuad(1, pm.LogNormal("l", 1.5, 0.5))
    process = pm.gp.Marginal(cov_func=kernel)
    process.marginal_likelihood(
        "y", data[["times"]].to_numpy(), data.accel.to_numpy(), sigma=pm.HalfNormal("sigma", 50)
    )


def lake_huron(data):
    lags, y = lagged(data)
    mean = pm.Normal("b0") + lags @ pm.Normal("b", 0, 0.5, shape=4)
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)


def build(definition, data):
    with pm.Model() as model:
        definition(data)
    return model


def fit(model, seed=0, n_draws=1000, n_chains=4):
    return pm.sample(
        n_draws,
        tune=n_draws,
        chains=n_chains,
        cores=2,
        model=model,
        random_seed=seed,
        target_accept=0.9,
        progressbar=False,
        compute_convergence_checks=False,
    )
