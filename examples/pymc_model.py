"""From PyMC's sampler to a comparison, by pupil and by school."""

import heldout
import numpy as np
import pymc as pm

rng = np.random.default_rng(1)
school = np.repeat(np.arange(12), 10)
score = rng.normal(0, 1, 12)[school] + rng.normal(size=120)
traces = {}
for name in ("pooled", "schools"):
    with pm.Model(coords={"pupil": range(120)}):
        index = pm.Data("school", school, dims="pupil")
        mean = pm.Normal("mu", 0, 5)
        if name == "schools":
            mean = mean + pm.Normal("effect", 0, pm.HalfNormal("tau", 2), shape=12)[index]
        pm.Normal("score", mean, pm.HalfNormal("sigma", 2), observed=score, dims="pupil")
        traces[name] = pm.sample(chains=2, cores=1, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(traces[name], progressbar=False)

print("A new pupil in a known school:")
print(heldout.compare({name: heldout.loo(trace, r_eff="auto") for name, trace in traces.items()}))

print("\nA new school, with its effect integrated out:")
posterior = traces["schools"].posterior
eta = posterior["mu"].expand_dims(pupil=120)
new_school = heldout.integrated_log_lik(
    "normal", score, eta, tau=posterior["tau"], sigma=posterior["sigma"], group=school
)
print(
    heldout.compare(
        {
            "pooled": heldout.loo(traces["pooled"], group="school"),
            "schools": heldout.loo(new_school),
        }
    )
)
