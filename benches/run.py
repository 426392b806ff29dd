"""Times heldout beside its peers: python benches/run.py [SECTION ...]

It runs those sections, or all, and rewrites their tables and the figure in docs/benchmarks.md.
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
    "models": "From a model",
    "holding_out": "Folds, forecasts and dependent data",
    "gaussian": "Exact solver and study",
    "integrated": "Integrated likelihoods",
    "networks": "Networks",
    "backend": "ArviZ backend and Dask",
    "sources": "Files and commands",
}
PAGE, MARKER = ROOT / "docs" / "benchmarks.md", "<!-- Written by benches/run.py from here on. -->"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def line(row: Speed | Memory) -> str:
    if isinstance(row, Memory):
        return f"| {row.job} | {row.megabytes:.0f} MB |"
    if row.peer_seconds is None:
        return f"| {row.job} | {duration(row.seconds)} | | | |"
    ratio = row.peer_seconds / row.seconds
    return (
        f"| {row.job} | {duration(row.seconds)} | {row.peer} | {duration(row.peer_seconds)} | "
        f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 1 else 2}f} |"
    )


def draw(lines: list[str]) -> None:
    cells = (own.replace("`", "").strip("| ").split(" | ") for own in lines if own.startswith("| "))
    shown = {
        f"{own[0]}  vs {own[2].split(' (')[0]}": float(own[4])
        for own in cells
        if len(own) == 5 and own[4] != "Ratio"
    }
    figure = Figure(figsize=(10, 1 + 0.2 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(shown)), list(shown.values()), color="#1f5fa8")
    axes.set_yticks(range(len(shown)), list(shown), fontsize=7)
    axes.set(xscale="log", xlim=(0.1, None), ylim=(len(shown), -1), xlabel="times faster")
    axes.axvline(1, color="0.45", linewidth=1)
    figure.savefig(ROOT / "docs" / "images" / "benchmarks.png", dpi=100)


def machine() -> str:
    about = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    processor = about.get("model name", platform.machine())
    if "cpu family" in about:
        processor += f" (family {about['cpu family']}, model {about['model']})"
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "arviz-stats", "numpyro")
    )
    return (
        f"Measured on {processor} with SIMD levels "
        f"{', '.join(_core.simd_levels())}; Python {platform.python_version()}, {packages}."
    )


def write_page(speeds: dict[str, list[Speed]], memory: list[Memory]) -> None:
    """Sections that were not run keep their rows, and the machine that those were measured on."""
    method, _, written = PAGE.read_text().partition(MARKER)
    old = {
        title: body.strip().splitlines()
        for title, body in re.findall(r"^## (.*)\n((?:(?!## ).*\n)+)", written, re.MULTILINE)
    }
    lines = [MARKER, "", "![Speed against the peers](images/benchmarks.png)"]
    header = ["| Job | heldout | Peer | Its time | Ratio |", "|:--|--:|:--|--:|--:|"]
    for name, title in SECTIONS.items():
        body = [machine(), "", *header, *map(line, speeds[name])] if name in speeds else old[title]
        lines += ["", f"## {title}", "", *body]
    kept = [] if len(speeds) == len(SECTIONS) else old["Memory"][2:]
    by_job = {own.split(" | ")[0]: own for own in [*kept, *map(line, memory)]}
    lines += ["", "## Memory", "", "| Job | Resident memory |", "|:--|--:|", *by_job.values(), ""]
    PAGE.write_text(method + "\n".join(lines))
    draw(lines)


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    # ArviZ's first call loads more, which must not count against it.
    importlib.import_module("arviz").loo(inference_data(log_lik(200, 2)))
    print(f"heldout {heldout.__version__}. {machine()}")
    speeds: dict[str, list[Speed]] = {name: [] for name in names or SECTIONS}
    memory: list[Memory] = []
    for name, rows in speeds.items():
        for row in importlib.import_module(name).run():
            print(line(row), flush=True)
            (memory if isinstance(row, Memory) else rows).append(row)
    write_page(speeds, memory)


if __name__ == "__main__":
    main(sys.argv[1:])
