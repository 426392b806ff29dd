"""The models of `exact_models`, each written once and built in NumPyro or in PyMC."""

import heldout
import numpy as np
import pytest
from exact_models import MEAN_SD, TAU_SD


class InNumPyro:
    def __init__(self):
        self.numpyro = pytest.importorskip("numpyro")
        self.dist = self.numpyro.distributions

    def draw(self, name, family, *parameters, size=(), observed=None):
        dist = getattr(self.dist, family)(*parameters)
        return self.numpyro.sample(
            name, dist.expand(size).to_event() if size else dist, obs=observed
        )

    def zero_sum(self, name, scale, size):
        return self.numpyro.sample(name, self.dist.ZeroSumNormal(scale, (size,)))

    def random_walk(self, name, scale, size):
        return self.numpyro.sample(name, self.dist.GaussianRandomWalk(scale, size))

    def posterior(self, model, case):
        return heldout.from_numpyro(model, case.draws, self, case.y, case.group)


class InPyMC:
    def __init__(self):
        self.pm = pytest.importorskip("pymc")

    def draw(self, name, family, *parameters, size=None, observed=None):
        if family == "StudentT":
            degrees, mean, scale = parameters
            return self.pm.StudentT(name, degrees, mu=mean, sigma=scale, shape=size)
        return getattr(self.pm, family)(name, *parameters, shape=size, observed=observed)

    def zero_sum(self, name, scale, size):
        return self.pm.ZeroSumNormal(name, scale, shape=size)

    def random_walk(self, name, scale, size):
        return self.pm.GaussianRandomWalk(
            name, 0, scale, init_dist=self.pm.Normal.dist(0, scale), shape=size
        )

    def posterior(self, model, case):
        with self.pm.Model() as built:
            model(self, case.y, case.group)
        return heldout.from_pymc(built, trace_of(case.draws))


def trace_of(draws):
    import xarray as xr

    def dims(name):
        return ["chain", "draw", *(f"{name}_dim_{at}" for at in range(draws[name].ndim - 2))]

    return xr.Dataset({name: (dims(name), own) for name, own in draws.items()})


LIBRARIES = pytest.mark.parametrize("library", [InNumPyro, InPyMC])


def _around_mean(lib, y, effects):
    lib.draw("y", "Normal", lib.draw("mean", "Normal", 0.0, MEAN_SD) + effects, 1.0, observed=y)


def _tau(lib):
    return lib.draw("tau", "HalfNormal", TAU_SD)


def _size(group):
    return int(np.max(group)) + 1


def centred(lib, y, group):
    _around_mean(lib, y, lib.draw("u", "Normal", 0.0, _tau(lib), size=(_size(group),))[group])


def non_centred(lib, y, group):
    _around_mean(
        lib, y, (_tau(lib) * lib.draw("z", "Normal", 0.0, 1.0, size=(_size(group),)))[group]
    )


def zero_sum(lib, y, group):
    _around_mean(lib, y, lib.zero_sum("u", _tau(lib), _size(group))[group])


def non_centred_zero_sum(lib, y, group):
    _around_mean(lib, y, _tau(lib) * lib.zero_sum("z", 1.0, _size(group))[group])


def random_walk(lib, y, group):
    _around_mean(lib, y, lib.random_walk("u", _tau(lib), _size(group))[group])


def gamma_effects(lib, y, group):
    tau = _tau(lib)
    lib.draw(
        "y",
        "Poisson",
        3 * lib.draw("u", "Gamma", tau, tau, size=(_size(group),))[group],
        observed=y,
    )


def heavy_effects(degrees):
    def model(lib, y, group):
        u = lib.draw("u", "StudentT", float(degrees), 0.0, _tau(lib), size=(_size(group),))
        lib.draw("y", "Normal", u[group], 1.0, observed=y)

    return model
