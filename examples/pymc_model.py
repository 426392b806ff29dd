"""From PyMC's sampler to a comparison, by pupil and by school."""

import heldout
import numpy as np
import pymc as pm

rng = np.random.default_rng(1)
school = np.repeat(np.arange(12), 10)
score = rng.normal(0, 1, 12)[school] + rng.normal(size=120)
posteriors = {}
for name in ("pooled", "schools"):
    with pm.Model(coords={"pupil": range(120)}) as model:
        index = pm.Data("school", school, dims="pupil")
        mean = pm.Normal("mu", 0, 5)
        if name == "schools":
            mean = mean + pm.Normal("effect", 0, pm.HalfNormal("tau", 2), shape=12)[index]
        pm.Normal("score", mean, pm.HalfNormal("sigma", 2), observed=score, dims="pupil")
        trace = pm.sample(chains=2, cores=1, random_seed=1, progressbar=False)
    posteriors[name] = heldout.from_pymc(model, trace)

print("A new pupil in a known school:")
print(heldout.compare(posteriors))
print("\nA new school:")
print(heldout.compare(posteriors, group="school"))
