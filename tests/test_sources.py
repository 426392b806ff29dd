"""Every container gives the numbers of the plain array."""

import io
import sys

import h5py
import heldout as ho
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
import zarr
from support import assert_identical, normal_log_lik

VALUES = normal_log_lik(300, 24).reshape(3, 100, 24)
FLAT, WANT = VALUES.reshape(300, 24), ho.loo(VALUES)
SITES, REGION = [f"site {at}" for at in range(24)], np.array(list("nsew") * 6)
ARRAY = xr.DataArray(
    VALUES,
    dims=["chain", "draw", "site"],
    coords={"site": SITES, "region": ("site", REGION)},
    name="y",
)
GRID = xr.DataArray(
    VALUES.reshape(3, 100, 4, 6),
    dims=["chain", "draw", "row", "column"],
    coords={"row": list("abcd")},
)


def tree(**groups):
    return xr.DataTree.from_dict(
        {"posterior": xr.Dataset({"mu": ARRAY.isel(site=0, drop=True)}), **groups}
    )


@pytest.mark.parametrize(
    "container",
    [
        ARRAY,
        ARRAY.transpose("site", "draw", "chain").copy(),
        ARRAY.to_dataset(),
        tree(log_likelihood=ARRAY.to_dataset()),
        ARRAY.stack(sample=["chain", "draw"]),
        ARRAY.chunk(site=5, draw=30),
    ],
)
def test_xarray(container):
    assert_identical(result := ho.loo(container), WANT)
    assert result.labels.tolist() == SITES
    assert_identical(ho.loo(container, group="region"), ho.loo(VALUES, group=REGION))


def test_dimensions_and_coordinates():
    assert ho.loo(GRID).labels[7] == ("b", 1)
    assert_identical(
        ho.loo(GRID.transpose("draw", "column", "chain", "row"), group="column"),
        ho.loo(VALUES, group=np.arange(24) % 6),
    )
    assert_identical(ho.loo(ARRAY, group=ARRAY["region"][::-1]), ho.loo(VALUES, group=REGION))
    constants = xr.Dataset({"zone": ("site", np.arange(24) // 8)}, {"site": SITES})
    assert (
        ho.loo(
            tree(log_likelihood=ARRAY.to_dataset(), constant_data=constants), group="zone"
        ).n_units
        == 3
    )
    with pytest.raises(ValueError, match="choose from site, region"):
        ho.loo(ARRAY, group="county")
    with pytest.raises(ValueError, match="dimensions named chain and draw"):
        ho.loo(xr.DataArray(FLAT))
    with pytest.raises(ValueError, match="no log_likelihood group; it has posterior"):
        ho.loo(tree())


def test_patient_and_aggregate_variables_together():
    study = np.arange(24) // 4
    both = xr.Dataset(
        {
            "patients": (("chain", "draw", "patient"), VALUES[..., :20]),
            "arms": (("arm", "chain", "draw"), VALUES[..., 20:].transpose(2, 0, 1)),
        }
    )
    with pytest.raises(ValueError, match="several variables: patients, arms"):
        ho.loo(both)
    for container in (
        both,
        both.chunk(patient=7),
        {"patients": VALUES[..., :20], "arms": VALUES[..., 20:]},
    ):
        assert_identical(
            result := ho.loo(container, var_name=["patients", "arms"], chunk_size=9), WANT
        )
        assert result.labels[21] == "arms[1]"
        by_study = ho.loo(
            container,
            var_name=["patients", "arms"],
            group={"patients": study[:20], "arms": study[20:]},
        )
        assert_identical(by_study, ho.loo(VALUES, group=study))


def test_predictions_are_aligned_with_the_log_likelihood():
    x, y = ARRAY + 1, ARRAY.isel(chain=0, draw=0, drop=True) + 1.01
    data = tree(
        log_likelihood=ARRAY.to_dataset(),
        posterior_predictive=x[..., ::-1].transpose().to_dataset().assign(other=x),
        observed_data=y[::-1].to_dataset(),
    )
    np.testing.assert_array_equal(
        ho.loo_pit(data, data, data).value, ho.loo_pit(x.values, y.values, VALUES).value
    )
    np.testing.assert_array_equal(
        ho.expectation(x[..., ::-1], ARRAY).value, ho.expectation(x.values, VALUES).value
    )


def draws_frame():
    frame = pd.DataFrame(FLAT, columns=[f"log_lik[{at + 1}]" for at in range(24)])
    return frame.assign(chain__=np.repeat([1, 2, 3], 100), lp__=0.0, mu=1.0).iloc[
        np.argsort(np.arange(300) % 100, kind="stable")
    ]


def test_frames():
    plain = pd.DataFrame(FLAT, columns=SITES)
    for frame in (plain, pl.from_pandas(plain), plain.astype("Float64"), pd.DataFrame(FLAT)):
        assert_identical(ho.loo(frame), WANT)
    assert ho.loo(plain).labels.tolist() == SITES
    for frame in (draws_frame(), pl.from_pandas(draws_frame()), draws_frame().set_index("chain__")):
        assert_identical(ho.loo(frame, r_eff="auto"), ho.loo(VALUES, r_eff="auto"))
    with pytest.raises(TypeError, match="does not hold numbers"):
        ho.loo(plain.assign(note="text"))
    with pytest.raises(ValueError, match="NaN at draw 0, observation 24"):
        ho.loo(plain.assign(gap=pd.array([None] * 300, "Float64")))


def test_jax():
    values = pytest.importorskip("jax.numpy").asarray(VALUES)
    assert_identical(ho.loo({"obs": values}), ho.loo(VALUES.astype(np.float32)))
    assert_identical(ho.loo(half := values.astype("bfloat16")), ho.loo(half.astype("float32")))


def test_torch():
    values = pytest.importorskip("torch").tensor(VALUES, requires_grad=True)
    assert_identical(ho.loo(values), WANT)
    assert_identical(ho.loo(values.bfloat16()), ho.loo(values.bfloat16().double()))


WRITERS = {
    "a.npy": lambda path: np.save(path, VALUES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(FLAT)),
    "grid.npy": lambda path: np.save(path, GRID.values.astype(">f8")),
    "a.npz": lambda path: np.savez_compressed(path, x=FLAT + 1, log_lik=VALUES),
    "a.nc": lambda path: tree(log_likelihood=ARRAY.to_dataset()).to_netcdf(path, engine="h5netcdf"),
    "chunked.nc": lambda path: (
        GRID.transpose("row", "draw", "column", "chain")
        .to_dataset(name="y")
        .to_netcdf(
            path, engine="h5netcdf", encoding={"y": {"zlib": True, "chunksizes": (3, 40, 4, 1)}}
        )
    ),
    "a.zarr": lambda path: tree(log_likelihood=ARRAY.to_dataset()).to_zarr(
        path, consolidated=False
    ),
    "by_draw.zarr": lambda path: (
        ARRAY.chunk(chain=1, draw=30, site=23).to_dataset().to_zarr(path, consolidated=False)
    ),
    "a.parquet": lambda path: draws_frame().to_parquet(path),
    "bare.csv": lambda path: np.savetxt(path, FLAT, delimiter=","),
    "pandas.csv": lambda path: pd.DataFrame(FLAT).to_csv(path),
    "no_index.csv": lambda path: pd.DataFrame(FLAT).to_csv(path, index=False),
    "ids.csv": lambda path: pd.DataFrame(FLAT, columns=range(501, 549, 2)).to_csv(
        path, index=False
    ),
    "german.csv": lambda path: draws_frame().to_csv(path, sep=";", decimal=",", index=False),
    "titled.TSV": lambda path: path.write_text(
        "Draws\n\n" + pd.DataFrame(FLAT, columns=SITES).to_csv(sep="\t", index=False)
    ),
}


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("block_cells", [2**24, 900])
def test_files(tmp_path, monkeypatch, name, block_cells):
    monkeypatch.setattr("heldout.sources.readers.disk.MAX_BLOCK_CELLS", block_cells)
    WRITERS[name](path := tmp_path / name)
    assert_identical(ho.loo(ho.read(path)), WANT)
    assert_identical(ho.loo(str(path), group=REGION), ho.loo(VALUES, group=REGION))
    np.testing.assert_array_equal(
        ho.expectation(VALUES, path).value, ho.expectation(VALUES, VALUES).value
    )


@pytest.mark.parametrize("dtype", ["<f8", "<f4", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(300, 24), (3, 100, 24), (3, 100, 4, 6)])
def test_large_npy_files_in_every_layout(tmp_path, monkeypatch, dtype, order, shape):
    monkeypatch.setattr("heldout.sources.readers.disk.MAX_BLOCK_CELLS", 3000)
    values = np.asarray(np.reshape(VALUES, shape), dtype, order)
    np.save(tmp_path / "a.npy", values)
    for threads in (1, 2):
        assert_identical(ho.loo(tmp_path / "a.npy", threads=threads), ho.loo(values))


def test_a_temporary_copy_that_is_cut_short_is_not_scored(monkeypatch):
    class Short(io.BytesIO):
        def readinto(self, buffer):
            self.truncate(1000)
            return super().readinto(buffer)

    monkeypatch.setattr("heldout.sources.readers.disk.MAX_BLOCK_CELLS", 600)
    monkeypatch.setattr("tempfile.TemporaryFile", Short)
    with pytest.raises(ValueError, match="was cut short"):
        ho.loo(zarr.array(VALUES, chunks=(1, 2, 24)))


@pytest.mark.parametrize("threads", [1, 2])
def test_memory_is_reused_only_when_no_view_of_its_block_is_left(tmp_path, monkeypatch, threads):
    monkeypatch.setattr("heldout.sources.readers.disk.MAX_BLOCK_CELLS", 600)
    np.save(tmp_path / "a.npy", VALUES)
    for stored in (tmp_path / "a.npy", zarr.array(VALUES, chunks=(1, 2, 24))):
        blocks = ho.read(stored).reader.blocks(None, threads)
        kept = [(span, block.reshape(300, -1)[1:]) for span, block in blocks if span.start % 3]
        assert len(kept) > 4
        for span, view in kept:
            np.testing.assert_array_equal(view, VALUES.reshape(300, -1)[1:, span])


def test_blocks_follow_storage_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("heldout.sources.readers.disk.MAX_BLOCK_CELLS", 300 * 22)
    stored = zarr.array(VALUES, chunks=(1, 50, 5))
    assert [(span.start, span.stop) for span in ho.read(stored).reader.spans()] == [
        (0, 10),
        (10, 20),
        (20, 24),
    ]
    assert_identical(ho.loo(stored), WANT)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        assert_identical(ho.loo(file.create_dataset("y", data=VALUES)), WANT)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.nc", "a.parquet"])
def test_truncated_files_are_named(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match=f"{name} could not be read"):
        ho.loo(path)


def test_a_damaged_chunk_is_an_error_of_input(tmp_path):
    stored = zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(1, 50, 5))
    chunk = tmp_path / "a.zarr" / "c" / "0" / "0" / "1"
    chunk.write_bytes(chunk.read_bytes()[:100])
    with pytest.raises(ValueError, match="store may be damaged"):
        ho.loo(stored)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    WRITERS["a.parquet"](path := tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[io\]"'):
        ho.read(path)
