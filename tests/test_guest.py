"""Behaving well inside someone else's program."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import heldout as ho
import numpy as np
import pytest
from support import assert_identical, normal_log_lik, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, /proc or a memory cap")
PRELUDE = (
    "import os, warnings, numpy as np, heldout as ho\nwarnings.simplefilter('ignore')\nx = "
    "np.random.default_rng(0).normal(size=(1000, 500))\n"
)


def test_import_loads_numpy_alone_and_calls_print_nothing():
    code = (
        "import sys, numpy; before = set(sys.modules); import heldout; "
        "heldout.loo(numpy.zeros((50, 3)))\n"
    )
    code += (
        "print({name.partition('.')[0] for name in set(sys.modules) - before} - "
        "sys.stdlib_module_names)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("{'heldout'}\n", "")


def test_other_threads_run_during_a_call():
    wide, ticks = np.broadcast_to(normal_log_lik(4000, 1), (4000, 20_000)), []
    interval = sys.getswitchinterval()
    # With this, the other thread can only run if the call lets go of the interpreter.
    sys.setswitchinterval(100)
    try:
        (
            worker := threading.Thread(
                target=lambda: (ho.loo(wide, threads=1), ticks.append("done"))
            )
        ).start()
        ticks.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert ticks == ["main", "done"]


def test_calls_from_several_threads():
    inputs = [normal_log_lik(1000, 300, seed) for seed in range(3)] * 4
    with ThreadPoolExecutor(6) as pool:
        for got, log_lik in zip(pool.map(ho.loo, inputs), inputs, strict=True):
            assert_identical(got, ho.loo(log_lik))


@linux_only
def test_a_forked_child_after_parallel_work():
    code = (
        "want = ho.loo(x, threads=2).elpd\nif (child := os.fork()) == 0: raise "
        "SystemExit(ho.loo(x, threads=2).elpd != want)\nprint(os.waitpid(child, 0)[1])"
    )
    assert run_python(PRELUDE + code) == "0"


@linux_only
@pytest.mark.parametrize(
    ("variable", "argument", "helpers"), [("1", None, 0), ("3", None, 2), ("3", 1, 0), ("1", 4, 3)]
)
def test_thread_counts(variable, argument, helpers):
    code = (
        "count = lambda: len(os.listdir('/proc/self/task')); before = count(); ho.loo(x, "
        f"threads={argument}); print(count() - before)"
    )
    assert run_python(PRELUDE + code, env=os.environ | {"RAYON_NUM_THREADS": variable}) == str(
        helpers
    )


@linux_only
def test_omp_num_threads_is_honoured():
    code = "count = lambda: len(os.listdir('/proc/self/task')); before = count(); ho.loo(x); "
    others = {name: value for name, value in os.environ.items() if name != "RAYON_NUM_THREADS"}
    for value, helpers in (("1", "0"), ("3,2", "2")):
        env = others | {"OMP_NUM_THREADS": value}
        assert run_python(f"{PRELUDE}{code}print(count() - before)", env=env) == helpers


ENDLESS = {
    "loo": "ho.loo(np.broadcast_to(np.tile(x[:, :1], (100, 1)), (100_000, 10**6)))",
    "groups": "ho.loo(np.broadcast_to(x[:, :1].repeat(100, 0), (100_000, 10**7)), "
    "group=np.arange(10**7) % 2)",
    "integrated": "ho.loo(ho.integrated_log_lik('negative_binomial', "
    "np.zeros(10**5), np.broadcast_to(0.0, "
    "(10**5, 10**5)), tau=3, dispersion=1, group=np.zeros(10**5)))",
    "bootstrap": "ho.compare({'a': x.ravel(), 'b': -x.ravel()}, "
    "weights='pseudo-bma+', n_bootstrap=10**7)",
    "study": "ho.run_study('out', replicates=10**6)",
}


@linux_only
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_work_that_would_take_hours(name, tmp_path):
    # A background job inherits an ignored SIGINT, and Python then installs no handler.
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code = (
        f"{PRELUDE}{handler}ho.run_study\ntry:\n print(flush=True); {ENDLESS[name]}\nexcept "
        "KeyboardInterrupt: print('stopped')"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, cwd=tmp_path
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(0.7)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "stopped\n"
        finally:
            process.kill()


TOO_LARGE = {
    "ho.loo(np.broadcast_to(0.0, (10**9, 2)))": "over the limit of 10,000,000",
    "ho.loo(np.broadcast_to(0.0, (100, 10**12)))": "over the limit of 200,000,000",
    "ho.loo(np.broadcast_to(0.0, (100, 10**8)))": "MemoryError",
    "ho.psis(np.broadcast_to(0.0, (10**5, 10**6)))": "MemoryError",
    "ho.loo(ho.LogLik(lambda at: np.zeros((10**5, at.stop - at.start)), n_draws=10**5, "
    "n_obs=10**6), group=np.arange(10**6) % 10**5)": "MemoryError",
    "ho.GaussianModel(np.broadcast_to(1.0, (10, 10**5)), np.zeros(10), noise_var=1, "
    "prior_var=1)": "over the limit of 5,000",
    "ho.GaussianModel(np.ones((10, 5000)), np.zeros(10), noise_var=1, prior_var=1)": "MemoryError",
    "ho.GaussianModel(x, x[:, 0], noise_var=1, prior_var=1).sample(10**7)": "MemoryError",
    "ho.stacking_weights(np.zeros((3, 10**5)))": "1 to 2000 models",
    "ho.stacking_weights(x.ravel()[:20_000].reshape(10, 2000).repeat(1000, 0))": "MemoryError",
    "ho.Network(arms={'study': np.arange(2000) // 2, 'treatment': ['A', 'B'] * 1000, 'r': "
    "[3] * 2000, 'n': [9] * 2000}).fit(n_draws=10**6).n": "MemoryError",
    "ho.run_study('out', draws=10**9)": "at most 200,000",
}


@linux_only
@pytest.mark.parametrize("call", TOO_LARGE, ids=range(len(TOO_LARGE)))
def test_requests_too_large_for_memory_are_refused(call, tmp_path):
    cap = (
        "import resource; ho.loo(x); used = int(open('/proc/self/statm').read().split()[0]) * "
        "resource.getpagesize()\n"
    )
    cap += "resource.setrlimit(resource.RLIMIT_AS, (used + 400 * 2**20,) * 2)\n"
    code = (
        f"{PRELUDE}{cap}try: {call}\nexcept (ValueError, MemoryError) as error: "
        "print('MemoryError' * isinstance(error, MemoryError), error)"
    )
    assert TOO_LARGE[call] in run_python(
        code, cwd=tmp_path, env=os.environ | {"RAYON_NUM_THREADS": "2"}
    )
