"""Files and the command line.

The large stores need 17 GB of temporary disk.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import arviz
import dask.array
import h5py
import heldout
import numpy as np
import xarray
import zarr
from timing import (
    Memory,
    Speed,
    agree,
    command,
    in_new_process,
    inference_data,
    log_lik,
    race,
    timed,
)


def stan(folder: Path) -> Iterator[Speed]:
    names = [
        "lp__",
        "accept_stat__",
        "stepsize__",
        *(f"theta.{at + 1}" for at in range(1000)),
        *(f"log_lik.{at + 1}" for at in range(10_000)),
    ]
    settings = [
        "stan_version_major = 2",
        "method = sample",
        "num_samples = 1000",
        "num_warmup = 1000",
        "save_warmup = false",
        "thin = 1",
    ]
    paths = [str(folder / f"chain-{chain}.csv") for chain in range(4)]
    for path, chain in zip(paths, log_lik(4000, len(names)).reshape(4, 1000, -1), strict=True):
        np.savetxt(
            path,
            chain,
            "%.8g",
            ",",
            header="".join(f"# {line}\n" for line in settings) + ",".join(names),
            comments="",
        )
    size = sum(Path(path).stat().st_size for path in paths) / 1e6
    job = f"a {size:.0f} MB CmdStan run to its elpd"
    if python := os.environ.get("ARVIZ_0_PYTHON"):
        code = (
            "import arviz, time; start = time.perf_counter(); elpd = "
            f"arviz.loo(arviz.from_cmdstan({paths}), reff=1.0).elpd_loo; "
            "print(time.perf_counter() - start, elpd)"
        )
        peer_seconds, want = map(
            float, subprocess.check_output([python, "-W", "ignore", "-c", code]).split()
        )
        seconds, got = timed(lambda: heldout.loo(paths).elpd)
        agree(got, want, 1e-6)
        yield (row := Speed(job, seconds, "ArviZ 0.23 from_cmdstan + loo", peer_seconds))
        yield row._replace(
            job="the same, by `heldout loo`", seconds=timed(lambda: command("loo", *paths))[0]
        )
    np.save(folder / "a.npy", values := log_lik(4000, 1000))
    np.save(folder / "b.npy", 1.1 * values)
    data = {"a": inference_data(values), "b": inference_data(1.1 * values)}
    yield race(
        "`heldout compare`, two 4000 x 1000 files",
        lambda: json.loads(command("compare", f"a={folder}/a.npy", f"b={folder}/b.npy", "--json"))[
            "elpd"
        ],
        "arviz.compare, in memory",
        lambda: arviz.compare(data, round_to="none")["elpd"],
        0.05,
    )


def read_alone(path: Path) -> float:
    """The time to read and decode a store in its own order, about 64 MB at once."""
    start = time.perf_counter()
    if path.suffix == ".npy":
        with path.open("rb") as file:
            while np.fromfile(file, count=2**23).size:
                pass
    elif path.name.startswith("by-draw"):
        stored = zarr.open_group(path)["y"]
        for chain, first in np.ndindex(4, 25):
            stored[chain, 40 * first : 40 * first + 40]
    else:
        stored = zarr.open_group(path)["y"] if path.suffix == ".zarr" else h5py.File(path)["y"]
        for first in range(0, stored.shape[2], 2500):
            stored[:, :, first : first + 2500]
    return time.perf_counter() - start


def evict(path: Path) -> None:
    """Drops a store from the page cache."""
    for own in filter(Path.is_file, [path, *path.rglob("*")]):
        with own.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def score_store(path: Path, want: float) -> tuple[float, float]:
    """The seconds that `loo` takes in a new process, and that process's peak memory."""
    peak, printed = in_new_process(
        "import time, xarray, zarr, h5netcdf; start = time.perf_counter(); "
        f"print(heldout.loo({str(path)!r}).elpd, time.perf_counter() - start)"
    )
    elpd, seconds = map(float, printed.split())
    agree(elpd, want, 1e-6)
    return seconds, peak


def large_stores(folder: Path) -> Iterator[Speed | Memory]:
    """8 GB each: 4 x 1000 x 250,000."""
    part = log_lik(4000, 2500).reshape(4, 1000, -1)
    want, shape = heldout.loo(part).elpd, (4, 1000, 250_000)

    def write_npy(path: Path) -> None:
        mapped = np.lib.format.open_memmap(path, "w+", float, shape)
        mapped.reshape(4, 1000, 100, 2500)[:] = part[:, :, None]

    def dataset(chunks: tuple[int, ...]) -> xarray.Dataset:
        lazy = dask.array.concatenate(
            [dask.array.from_array(part, (*chunks[:2], -1), name=False)] * 100, axis=2
        )
        return xarray.Dataset({"y": (("chain", "draw", "obs"), lazy.rechunk(chunks))})

    def write_by_draw(path: Path) -> None:
        stored = zarr.open_group(path, mode="w").create_array(
            "y",
            shape=shape,
            dtype=float,
            chunks=(1, 10, shape[2]),
            dimension_names=("chain", "draw", "obs"),
            compressors=None,
        )
        for chain, first in np.ndindex(4, 20):
            stored[chain, 50 * first : 50 * first + 50] = np.tile(
                part[chain, 50 * first : 50 * first + 50], 100
            )

    writers = {
        "row-major.npy": write_npy,
        "by-observation.zarr": lambda path: dataset((1, 1000, 1250)).to_zarr(
            path, consolidated=False
        ),
        "by-draw.zarr": write_by_draw,
        "by-observation.nc": lambda path: dataset((4, 1000, 2500)).to_netcdf(
            path, engine="h5netcdf", encoding={"y": {"chunksizes": (1, 1000, 500)}}
        ),
    }
    for name, write in writers.items():
        with tempfile.TemporaryDirectory(dir=folder) as own:
            write(path := Path(own) / name)
            os.sync()
            job, peer = f"`loo` of 8 GB, {name}", "Reading it alone, as stored"
            reading = min(read_alone(path) for _ in range(2))
            seconds, peak = min(score_store(path, 100 * want) for _ in range(2))
            yield Speed(f"{job}, cached", seconds, peer, reading)
            if hasattr(os, "posix_fadvise"):
                evict(path)
                reading = read_alone(path)
                evict(path)
                yield Speed(f"{job}, from disk", score_store(path, 100 * want)[0], peer, reading)
        yield Memory(f"{job}: process peak", peak)


def run() -> Iterator[Speed | Memory]:
    with tempfile.TemporaryDirectory() as folder:
        yield from stan(Path(folder))
        yield from large_stores(Path(folder))
