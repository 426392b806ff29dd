"""Dask input, on a real cluster of worker processes on loopback."""

import os
from pathlib import Path

import dask.array as da
import heldout as ho
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import assert_identical, normal_log_lik

VALUES = normal_log_lik(400, 120).reshape(2, 200, 120)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("group", [None, np.arange(120) // 7, np.arange(120) % 7])
@pytest.mark.parametrize("chunks", [(2, 200, 25), (1, 64, 50)])
def test_same_bits_as_in_memory(group, chunks):
    lazy = da.from_array(VALUES, chunks)
    r_eff = np.linspace(0.5, 1, ho.waic(VALUES, group=group).n_units)
    for given in (r_eff, "auto"):
        assert_identical(
            ho.loo(lazy, group=group, r_eff=given), ho.loo(VALUES, group=group, r_eff=given)
        )
    assert ho.criteria(lazy, group=group).to_dict() == ho.criteria(VALUES, group=group).to_dict()


@pytest.mark.usefixtures("client")
def test_other_functions_and_errors():
    lazy = da.from_array(VALUES, (2, 200, 25))
    np.testing.assert_array_equal(ho.relative_eff(lazy), ho.relative_eff(VALUES))
    np.testing.assert_array_equal(
        ho.expectation(lazy, lazy).value, ho.expectation(VALUES, VALUES).value
    )
    lazy[1, 3, 77] = np.nan
    for group in (None, np.arange(120) % 7):
        with pytest.raises(ValueError, match="NaN at draw 203, observation 77"):
            ho.loo(lazy, group=group)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads through /proc")
def test_chunks_stay_on_the_workers_which_start_no_threads(client):
    def bytes_sent_and_thread_names(dask_worker):
        tasks = [f"/proc/self/task/{task}/comm" for task in os.listdir("/proc/self/task")]
        return dask_worker.transfer_outgoing_bytes_total, [Path(task).read_text() for task in tasks]

    lazy = da.random.default_rng(0).normal(-1, 0.1, (1000, 8000), chunks=(1000, 1000)).persist()
    before = client.run(bytes_sent_and_thread_names)
    assert ho.loo(lazy).n_units == 8000
    after = client.run(bytes_sent_and_thread_names)
    # Dask may move a chunk to an idle worker, but gathering would move them all.
    assert sum(after[worker][0] - before[worker][0] for worker in after) < lazy.nbytes / 2
    assert not [name for _, names in after.values() for name in names if name.startswith("heldout")]


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("group", [None, np.arange(120) % 7])
def test_a_worker_lost_mid_run(tmp_path, group):
    marker = tmp_path / "died"

    def die_once(block, block_id=None):
        if block_id[2] == 3 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    lazy = da.from_array(VALUES, (2, 200, 20)).map_blocks(die_once, meta=VALUES[:0, :0, :0])
    assert_identical(ho.loo(lazy, group=group), ho.loo(VALUES, group=group))
    assert marker.exists()
