"""Tables of draws as R, NumPy, pandas and Arrow write them, and axes in unusual orders."""

import gzip
import warnings

import heldout as ho
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pytest
import xarray as xr
from support import assert_identical, normal_log_lik

VALUES = normal_log_lik(60, 4).round(5)
WANT, PLAIN = ho.loo(VALUES), pd.DataFrame(VALUES, columns=list("abcd"))
ELEMENTS = PLAIN.set_axis([f"log_lik.{at}" for at in range(1, 5)], axis=1)
CHAINS = {"chain": np.repeat([1, 2], 30), "draw": np.tile(range(30), 2)}
ROWS = [list(map(str, row)) for row in VALUES.tolist()]


def lines(*heading, separator=",", rows=ROWS):
    return "\n".join([*heading, *map(separator.join, rows)]) + "\n"


def r_table(separator):
    numbered = [[f'"{at}"', *row] for at, row in enumerate(ROWS, 1)]
    return lines(
        separator.join(f'"V{at}"' for at in range(1, 5)), separator=separator, rows=numbered
    )


def long():
    return xr.DataArray(VALUES.reshape(2, 30, 4), dims=["chain", "draw", "obs"], name="y")


WRITERS = {
    "savetxt.txt": lambda path: np.savetxt(path, VALUES),
    "savetxt.txt.gz": lambda path: np.savetxt(path, VALUES),
    "aligned.dat": lambda path: np.savetxt(path, VALUES, "%12.5f", header="a b c d"),
    "commented.csv": lambda path: np.savetxt(
        path, ELEMENTS.assign(mu=0.3), delimiter=",", header=",".join([*ELEMENTS, "mu"])
    ),
    "noted.csv": lambda path: np.savetxt(path, VALUES, delimiter=",", header="Draws", footer="end"),
    "pandas.csv.gz": PLAIN.to_csv,
    "pandas.csv.xz": PLAIN.to_csv,
    "spaces.txt": lambda path: PLAIN.to_csv(path, sep=" "),
    "bare_index.csv": lambda path: PLAIN.to_csv(path, header=False),
    "saved_twice.csv": lambda path: PLAIN.reset_index(names="Unnamed: 0").to_csv(path),
    "named_index.csv": lambda path: PLAIN.set_axis(pd.Index(range(5, 305, 5), name="n")).to_csv(
        path
    ),
    "text_index.csv": lambda path: PLAIN.set_axis([f"s{at}" for at in range(60)]).to_csv(path),
    "times.csv": lambda path: PLAIN.set_axis([0.5, 1.5, 2.5, 9.5], axis=1).to_csv(path),
    "levels.csv": lambda path: PLAIN.set_axis(
        pd.MultiIndex.from_product([["x", "y"], [0, 1]], names=["id", "visit"]), axis=1
    ).to_csv(path),
    "index.parquet": lambda path: PLAIN.set_axis(
        pd.Index(np.linspace(0, 1, 60), name="time")
    ).to_parquet(path),
    "arrow.csv": lambda path: pyarrow.csv.write_csv(pa.table(PLAIN), path),
    "arrow.feather": lambda path: pyarrow.feather.write_feather(pa.table(ELEMENTS), path),
    "long.csv": lambda path: long().to_dataframe().sample(frac=1, random_state=0).to_csv(path),
    "write_table.txt": lambda path: path.write_text(r_table(" ")),
    "write_table.csv": lambda path: path.write_text(r_table(",")),
    "write_csv2.csv": lambda path: path.write_text('"";' + r_table(";").replace(".", ",")),
    "two_levels.csv": lambda path: path.write_text(lines("1,1,2,2", "0,1,0,1")),
    "ids.csv": lambda path: path.write_text(lines("1,1,2,2")),
    "titles.txt": lambda path: path.write_text(lines("Model 2", "", "a b c d", separator=" ")),
    "joined.csv": lambda path: path.write_text(
        lines("a,b,c,d", rows=[*ROWS[:30], list("abcd"), ["# second chain"], *ROWS[30:]])
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    assert_identical(ho.loo(path), WANT)


@pytest.mark.parametrize(
    "table",
    [
        PLAIN.reset_index(),
        PLAIN.assign(X=range(1, 61)),
        PLAIN.sample(frac=1, random_state=0).reset_index(names="id").assign(**PLAIN),
        PLAIN.assign(**CHAINS).set_index(list(CHAINS)),
        PLAIN.assign(draw=CHAINS["draw"]),
        PLAIN.assign(**{".log_weight": 0.0}),
        PLAIN.set_axis(["index", "sample", "draw", "chain"], axis=1),
        PLAIN.set_axis(["a", "a.1", "weight", "height"], axis=1),
        PLAIN.set_axis(["dose 0.5", "dose 1.5", "dose 2", "dose 2.5"], axis=1),
        pl.from_pandas(PLAIN).with_row_index(),
        ELEMENTS.add_suffix(".").assign(mu=0.3),
        ELEMENTS.rename(columns=lambda name: name.replace(".", "_")).assign(mu=VALUES[:, 0]),
        pa.table(ELEMENTS.assign(lp__=VALUES.sum(axis=1), **CHAINS)),
        long().to_dataframe(),
        long().to_dataframe().reset_index().assign(site=lambda rows: rows["obs"] // 2),
        PLAIN.assign(**CHAINS).melt(list(CHAINS)),
        xr.DataArray(VALUES.reshape(2, 30, 4), dims=["chain", "sample", "obs"]),
        xr.DataArray(VALUES.reshape(2, 30, 4), dims=["chain", "draw", "sample"]),
        xr.Dataset(
            {"y": (["walker", "step", "obs"], VALUES.reshape(2, 30, 4))},
            attrs={"sample_dims": ["walker", "step"]},
        ),
    ],
    ids=range(19),
)
def test_tables_in_memory(table):
    assert_identical(ho.loo(table), WANT)


def test_a_long_table_has_groups_predictions_and_observed_values():
    x, y = VALUES[::-1] + 1, np.array([0.1, -0.2, 0.3, 0.0])
    rows = long().to_dataframe("log_lik").reset_index()
    rows = rows.assign(y_rep=x.ravel(), y=y[rows["obs"]], site=rows["obs"] // 2)
    rows = rows.sample(frac=1, random_state=0)
    want = ho.loo_pit(x, y, VALUES, group=[0, 0, 1, 1]).value
    np.testing.assert_array_equal(ho.loo_pit(rows, y, rows, group="site").value, want)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (ELEMENTS.assign(log_g__=VALUES[:, 0]), "approximate"),
        (PLAIN.assign(weight=np.exp(VALUES[:, 0])), "weighted"),
        (ELEMENTS.assign(warmup=np.arange(60) < 9), "warm-up"),
        (PLAIN.assign(lp__=1.5), "column lp__"),
        (PLAIN.assign(total=VALUES.sum(axis=1)), "column total"),
        (PLAIN.set_axis(["X1.ll.1.", "X2.ll.1.", "X1.ll.2.", "X2.ll.2."], axis=1), "side by side"),
        (PLAIN.assign(run=CHAINS["chain"]), "column run .* holds counts"),
        (pd.concat([ELEMENTS.assign(**CHAINS)] * 2), "2 rows for each draw"),
        (long().to_dataframe().iloc[1:], "from 3 to 4"),
        (ELEMENTS.assign(mu=0.1, **CHAINS).melt(list(CHAINS)), "names several variables"),
    ],
    ids=range(10),
)
def test_what_is_not_a_plain_draw_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        ho.loo(table)


def with_cell(row, text):
    return [[text, *own[1:]] if at == row else own for at, own in enumerate(ROWS)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines("a,b,c,d", rows=with_cell(5, "#NUM!")), 'line 7, column a: "#NUM!"'),
        (lines("a,b,c,d", rows=with_cell(0, "#DIV/0!")), "line 2, column a"),
        (lines("a,b,c,d", rows=with_cell(0, "oops")), "line 2, column a"),
        (lines(rows=with_cell(0, "#NUM!")), "line 1, column 0"),
        (lines(rows=with_cell(0, "NA")), "NaN at draw 0"),
        (lines(rows=with_cell(0, "")), "NaN at draw 0"),
        (lines(rows=[["#NUM!"] * 4, *ROWS]), "line 1"),
        (lines(rows=[ROWS[0][:2], *ROWS]), "NaN at draw 0, observation 2"),
        (lines("a,b,c,d", rows=with_cell(5, '"-1.5')), "line 7 opens a quote"),
        (lines("0.5,1.5,2.5,7.5"), "line 1 .* may be a header of numbers"),
        (lines("-1.5,-1.0,-0.5,0.0"), "may be a header of numbers"),
        (lines("a", rows=[[row[0].replace(".", ",")] for row in ROWS]), "decimal comma"),
        (lines("a b c d", separator=" ", rows=with_cell(5, "")), "line 7 has fewer cells"),
    ],
    ids=range(13),
)
def test_no_row_vanishes(tmp_path, content, message):
    (path := tmp_path / "draws.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        ho.loo(path)


def test_a_damaged_archive_is_named(tmp_path):
    (path := tmp_path / "draws.csv.gz").write_bytes(gzip.compress(lines().encode())[:-40])
    with pytest.raises(ValueError, match=r"draws\.csv\.gz could not be read"):
        ho.loo(path)


def logistic(n_draws, n_obs, seed, base_rate=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_obs)
    sign = 2 * (rng.random(n_obs) < 1 / (1 + np.exp(-base_rate - 0.3 * x))) - 1
    coefficients = rng.normal([base_rate, 0.3], 2 / n_obs**0.5, (n_draws, 2))
    return -np.logaddexp(0, -(coefficients[:, :1] + coefficients[:, 1:] * x) * sign)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", [(1000, 30), (400, 2000), (500, 500)])
@pytest.mark.parametrize("base_rate", [0.5, -2.5])
def test_transposed_values_get_a_caution(seed, shape, base_rate):
    log_lik = logistic(*shape, seed, base_rate)
    assert ho.loo(log_lik).cautions == ()
    if np.ptp(log_lik.mean(axis=0)) > 1:
        with pytest.warns(ho.ReliabilityWarning, match="transposed"):
            assert "transposed" in str(ho.waic(pd.DataFrame(log_lik.T)))


def test_draws_without_a_chain_axis_are_not_taken_for_chains():
    log_lik = logistic(4000, 500, 0)
    with pytest.raises(ValueError, match="would mean 4000 chains"):
        ho.loo(log_lik.reshape(4000, 100, 5))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for many_chains in (log_lik.reshape(1000, 4, 500), log_lik.reshape(200, 20, 500)):
            assert ho.loo(many_chains).elpd == ho.loo(log_lik).elpd


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-01", periods=4, freq="250ms"),
        pd.date_range("2024-01-01", periods=4, freq="250ms", tz="Asia/Tokyo"),
        pd.period_range("2024-01-01", periods=4, freq="ms"),
        pd.to_timedelta([0, 250, 500, 750], "ms"),
    ],
    ids=["dates", "zoned", "periods", "durations"],
)
def test_a_point_in_a_time_does_not_make_it_an_element(times):
    frame = PLAIN.set_axis(times, axis=1).set_index(pd.MultiIndex.from_frame(pd.DataFrame(CHAINS)))
    np.testing.assert_array_equal(ho.loo(frame).elpd_i, WANT.elpd_i)
    assert ho.read(frame).n_chains == 2


@pytest.mark.parametrize("level_names", [None, ["site", "visit"]])
@pytest.mark.parametrize("index", [True, False])
def test_every_level_of_a_header_labels_the_columns(tmp_path, level_names, index):
    columns = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=level_names)
    frame = PLAIN.set_axis(columns, axis=1)
    frame[["b", "a"]].to_csv(path := tmp_path / "swapped.csv", index=index)
    paired = ho.compare({"frame": frame, "file": path}, weights=None).elpd_i
    np.testing.assert_array_equal(*paired.T)


def test_a_column_added_to_several_levels_is_known_by_its_name():
    frame = PLAIN.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]]), axis=1)
    frame["chain", ""], frame["draw", ""] = CHAINS.values()
    source = ho.read(frame)
    assert (source.n_chains, source.n_obs) == (2, 4)
