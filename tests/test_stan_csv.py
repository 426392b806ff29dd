import gzip
import json

import heldout as ho
import numpy as np
import pytest
from support import REAL, needs_shared, normal_log_lik, stan_text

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


GENERATED = {"log_lik": DRAWS[0]}


def write_generated(folder, fitted_params, output="gq.csv", *more):
    settings = ("method = generate_quantities", f"  fitted_params = {fitted_params}", *more)
    (path := folder / output).parent.mkdir(exist_ok=True)
    path.write_text(stan_text(GENERATED, *settings, f"  file = {output}", before=7))
    return path


@pytest.mark.parametrize(
    ("saved_as", "stated", "output", "more"),
    [
        ("my fits/fit 1.csv", "{}/my fits/fit 1.csv", "gq.csv", ()),
        ("my fits/fit.csv", "my fits/fit.csv", "out/gq.csv", ()),
        ("fit_2.csv", "fit.csv", "gq.csv", ("num_chains = 2", "id = 2")),
        ("a.csv", "a.csv,b.csv", "gq.csv", ("num_chains = 2",)),
        ("fit.csv", "/another/machine/fit.csv", "gq.csv", ()),
    ],
)
def test_generated_quantities_drop_their_fits_warm_up(tmp_path, saved_as, stated, output, more):
    (fit := tmp_path / saved_as).parent.mkdir(exist_ok=True)
    fit.write_text(GOOD)
    source = ho.read(write_generated(tmp_path, stated.format(tmp_path), output, *more))
    np.testing.assert_array_equal(np.asarray(source), DRAWS[0])


def test_generated_quantities_whose_fit_is_gone(tmp_path):
    path, [moved] = write_generated(tmp_path, "gone.csv"), write(tmp_path, GOOD)
    with pytest.warns(ho.ReliabilityWarning, match=r"its fit \(gone.csv\) was not found"):
        assert ho.loo(path).n_draws == 41
    assert ho.loo(ho.read(path, fit=moved)).elpd == ho.loo(moved).elpd


def test_generated_quantities_of_a_single_point_are_refused(tmp_path):
    (tmp_path / "fit.csv").write_text(stan_text(GENERATED, "method = optimize"))
    with pytest.raises(ValueError, match="method=optimize"):
        ho.loo(write_generated(tmp_path, "fit.csv"))


def test_a_fit_object_knows_its_own_fit(tmp_path):
    cmdstanpy = pytest.importorskip("cmdstanpy")

    class Sample(cmdstanpy.CmdStanMCMC):
        num_draws_warmup, num_draws_sampling = 7, 34

    def generated(previous_class):
        fit = object.__new__(cmdstanpy.CmdStanGQ)
        vars(fit).update(previous_fit=object.__new__(previous_class), csv_files=[path])
        return fit

    path = write_generated(tmp_path, "gone.csv")
    assert ho.loo(generated(Sample)).elpd == ho.loo(DRAWS[0]).elpd


def test_compressed_chains(tmp_path):
    (path := tmp_path / "chain.csv.gz").write_bytes(gzip.compress(GOOD.encode()))
    np.testing.assert_array_equal(np.asarray(ho.read(path)), DRAWS[0])


def test_a_fit_that_was_overwritten_is_not_trusted(tmp_path):
    (tmp_path / "fit.csv").write_text("# start_datetime = 2024-03-02 09:00:00 UTC\n" + GOOD)
    path = write_generated(
        tmp_path, "fit.csv", "gq.csv", "start_datetime = 2024-03-01 10:00:00 UTC"
    )
    assert "overwritten" in ho.loo(path).cautions[0]
