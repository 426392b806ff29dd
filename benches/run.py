"""Times heldout beside its peers: python benches/run.py [SECTION ...]

With no section named, it runs them all and rewrites the tables and figure in docs/benchmarks.md.
"""

import importlib
import platform
import re
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import heldout
from heldout import _core
from matplotlib.figure import Figure
from timing import ROOT, Memory, Speed, inference_data, log_lik

SECTIONS = {
    "criteria": "Criteria",
    "shapes": "`loo` across shapes, layouts and values",
    "decision": "Expectations, weights and plots",
    "gaussian": "Exact solver and study",
    "integrated": "Integrated likelihoods",
    "networks": "Networks",
    "sources": "ArviZ backend, files and commands",
}
PAGE, MARKER = ROOT / "docs" / "benchmarks.md", "<!-- Written by benches/run.py from here on. -->"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def line(row: Speed | Memory) -> str:
    if isinstance(row, Memory):
        limit = (
            ""
            if row.limit is None
            else f"{row.limit:g} MB{'' if row.megabytes <= row.limit else ' (missed)'}"
        )
        return f"| {row.job} | {row.megabytes:.0f} MB | {limit} |"
    ratio = row.peer_seconds / row.seconds
    target = (
        ""
        if row.target is None
        else f"{row.target:.3g}{'' if ratio >= row.target else ' (missed)'}"
    )
    return (
        f"| {row.job} | {duration(row.seconds)} | {row.peer} | {duration(row.peer_seconds)} | "
        f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f} | {target} |"
    )


def draw(rows: list[Speed]) -> None:
    shown = [row for row in rows if (row.target or 0) >= 3]
    figure = Figure(figsize=(10, 1 + 0.22 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        range(len(shown)),
        [row.peer_seconds / row.seconds for row in shown],
        color="#1f5fa8",
        label="measured",
    )
    axes.plot(
        [row.target for row in shown],
        range(len(shown)),
        "|",
        color="#ff9d2e",
        markeredgewidth=2,
        markersize=9,
        label="target",
    )
    axes.set_yticks(
        range(len(shown)),
        [f"{row.job.replace('`', '')}  vs {row.peer.split(' (')[0]}" for row in shown],
        fontsize=7,
    )
    axes.set(
        xscale="log", xlim=(1, None), ylim=(len(shown), -1), xlabel="times faster than the peer"
    )
    axes.legend(loc="lower right")
    figure.savefig(PAGE.with_suffix(".png"), dpi=100)


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "arviz-stats", "numpyro")
    )
    return (
        f"Measured on {processor[1] if processor else platform.machine()} with SIMD levels "
        f"{', '.join(_core.simd_levels())}; Python {platform.python_version()}, {packages}."
    )


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    importlib.import_module("arviz").loo(
        inference_data(log_lik(200, 2))
    )  # Its first call loads more.
    print(f"heldout {heldout.__version__}. {machine()}")
    page, speeds, memory = (
        [MARKER, "", machine(), "", "![Speed against the peers](benchmarks.png)"],
        [],
        [],
    )
    for name in names or SECTIONS:
        page += [
            "",
            f"## {SECTIONS[name]}",
            "",
            "| Job | heldout | Peer or baseline | Its time | Ratio | Target |",
            "|:--|--:|:--|--:|--:|--:|",
        ]
        for row in importlib.import_module(name).run():
            print(line(row), flush=True)
            (memory if isinstance(row, Memory) else page).append(line(row))
            speeds += [row] if isinstance(row, Speed) else []
    if not names:
        page += [
            "",
            "## Memory",
            "",
            "| Job | Resident memory | Limit |",
            "|:--|--:|--:|",
            *memory,
            "",
        ]
        PAGE.write_text(PAGE.read_text().partition(MARKER)[0] + "\n".join(page))
        draw(speeds)


if __name__ == "__main__":
    main(sys.argv[1:])
