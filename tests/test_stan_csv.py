import json

import heldout as ho
import numpy as np
import pytest
from support import REAL, needs_shared, normal_log_lik

DRAWS = normal_log_lik(68, 6).reshape(2, 34, 6)
NAMES = [f"log_lik.{row}.{column}" for column in (1, 2) for row in (1, 2, 3)]


def chain_text(draws, save_warmup="true", n_samples=100):
    """With thin = 3, 100 iterations leave 34 rows, and 20 of warm-up leave 7."""
    settings = (
        f"stan_version_major = 2|method = sample (Default)|  num_samples = {n_samples}|  "
        f"num_warmup = 20|  save_warmup = {save_warmup}|  thin = 3"
    )
    lines = [
        *(f"# {setting}" for setting in settings.split("|")),
        ",".join(
            ["lp__", "stepsize__", *(f"theta.{at + 1}" for at in range(300)), *NAMES, "log_lik_sum"]
        ),
    ]

    def row(values):
        return ",".join(["-1.5", "nan", *["0.25", "-inf", "3"] * 100, *map(repr, values), "0"])

    lines += [row([-99.0] * 6)] * 7 * (save_warmup in ("true", "1"))
    return "\n".join(
        [
            *lines,
            "# Adaptation terminated",
            *map(row, draws.tolist()),
            "# ",
            "#  Elapsed Time: 0.1 seconds (Warm-up)",
            "",
        ]
    )


def write(tmp_path, *texts):
    paths = [tmp_path / f"chain-{at + 1}.csv" for at in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return paths


@pytest.mark.parametrize("save_warmup", ["true", "1", "false", "0 (Default)"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_warmup_thinning_and_matrices(tmp_path, save_warmup, newline):
    source = ho.read(
        write(tmp_path, *(chain_text(chain, save_warmup).replace("\n", newline) for chain in DRAWS))
    )
    np.testing.assert_array_equal(np.asarray(source), DRAWS.reshape(68, 6))
    assert (source.n_chains, source.labels.tolist()) == (2, NAMES)
    assert (
        ho.loo(source, group="log_lik_dim_0").elpd == ho.loo(DRAWS, group=[1, 2, 3, 1, 2, 3]).elpd
    )


GOOD = chain_text(DRAWS[0])
LAST_VALUE = repr(DRAWS[0].tolist()[-1][-1])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (GOOD[: GOOD.index(LAST_VALUE) + 4], "chain-2.csv: its last line is cut short"),
        (
            chain_text(DRAWS[0, :30]),
            "chain-2.csv: it has 37 rows .* promise 41, so it is truncated",
        ),
        (
            chain_text(DRAWS[0, :30], n_samples=90),
            "chain-2.csv: it has 30 draws and .*chain-1.csv has 34",
        ),
        (GOOD.replace("theta.7,", "other,"), "not chains of one run"),
        (
            GOOD.replace(LAST_VALUE, "1.5x"),
            "line 49 has something that is not a number in column 308",
        ),
        (GOOD.replace(LAST_VALUE + ",", ""), "line 49 has 308 values where the header has 309"),
        (GOOD.replace("method = sample", "method = optimize"), "method=optimize"),
        (GOOD[:60], "chain-2.csv has no column names"),
    ],
    ids=range(8),
)
def test_damage_is_named(tmp_path, second, message):
    with pytest.raises(ValueError, match=message):
        ho.read(write(tmp_path, GOOD, second))


def test_variables_are_listed_and_files_not_repeated(tmp_path):
    paths = write(tmp_path, GOOD)
    with pytest.raises(ValueError, match="no variable 'll'; it holds theta, log_lik, log_lik_sum"):
        ho.read(paths, var_name="ll")
    with pytest.raises(ValueError, match="given twice"):
        ho.read(paths * 2)


@needs_shared
@pytest.mark.parametrize(
    "name", ["eight_schools_warmup", "eight_schools_nowarmup", "blocker_matrix_thin"]
)
def test_real_runs_match_r(name):
    want = json.loads((REAL / "stan_csv" / f"{name}.json").read_text())
    source = ho.read([REAL / "stan_csv" / file for file in want["files"]])
    for level in {"obs", "group"} & set(want):
        got = ho.loo(source, group="log_lik_dim_0" if level == "group" else None)
        np.testing.assert_allclose(
            got.elpd_i, want[level]["loo"]["reff_one"]["pointwise"]["elpd_loo"], atol=1e-8, rtol=0
        )


@needs_shared
def test_cmdstanpy_fits(tmp_path):
    cmdstanpy = pytest.importorskip("cmdstanpy", "2")
    method = {
        "method": "sample",
        "algorithm": "hmc",
        "num_samples": 100,
        "num_warmup": 1000,
        "max_depth": 10,
    }
    version = {f"stan_{part}_version": "2" for part in ("major", "minor", "patch")}
    (config := tmp_path / "config.json").write_text(
        json.dumps({"model_name": "m", "method_config": method, **version})
    )
    fit = cmdstanpy.CmdStanMCMC.from_files(
        sorted((REAL / "stan_csv").glob("eight_schools_nowarmup-*.csv")), config
    )
    assert ho.loo(fit).elpd == pytest.approx(ho.loo(fit.stan_variable("log_lik")).elpd, abs=1e-12)
    assert ho.loo(fit.draws_pd(), r_eff="auto").elpd == pytest.approx(
        ho.loo(fit, r_eff="auto").elpd, abs=1e-12
    )
