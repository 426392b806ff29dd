"""From NumPyro's sampler to a comparison of two models for counts."""

import heldout
import jax
import numpy as np
import numpyro
from numpyro import distributions, infer

rng = np.random.default_rng(1)
x = rng.normal(size=200)
counts = rng.poisson(np.exp(1 + 0.5 * x) * rng.gamma(3, 1 / 3, 200))


def model(overdispersed: bool) -> None:
    intercept, slope = numpyro.sample("beta", distributions.Normal(0, 2).expand([2]))
    mean = jax.numpy.exp(intercept + slope * x)
    likelihood = distributions.Poisson(mean)
    if overdispersed:
        likelihood = distributions.NegativeBinomial2(
            mean, numpyro.sample("dispersion", distributions.HalfNormal(10))
        )
    numpyro.sample("counts", likelihood, obs=counts)


results = {}
for name, overdispersed in {"poisson": False, "negative binomial": True}.items():
    sampler = infer.MCMC(infer.NUTS(model), num_warmup=500, num_samples=2000, progress_bar=False)
    sampler.run(jax.random.key(0), overdispersed)
    results[name] = heldout.loo(heldout.from_numpyro(model, sampler, overdispersed))
print(heldout.compare(results))
