"""The decision report: the verdict, then aims, data, estimands, methods and performance."""

import base64
from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from .._base.formats import write_atomically
from .._base.text import Part, Table, as_html, as_markdown, count, number
from . import figures
from .cells import Replicates
from .decision import REPAIRS
from .grid import PRIMARY_CELL, Cell, Plan
from .measures import Row, Summary

TITLE = "Which held-out unit does an elpd answer?"
_STYLE = (
    "body{font:16px/1.55 Georgia,serif;max-width:58rem;margin:2rem auto;padding:0 1rem;color:#222}"
    "h1,h2,h3,table,figcaption{font-family:system-ui,sans-serif}img{max-width:100%}"
    "figure{margin:1rem 0}"
    "table{border-collapse:collapse;font-size:.82rem;margin:1rem 0;display:block;overflow-x:auto}"
    "th,td{padding:.25rem .6rem;border-bottom:1px solid #ddd}th{border-bottom:2px solid #444}"
    "td:first-child,td[style$=right]{white-space:nowrap}"
    "figcaption{font-size:.85rem;color:#555}"
)
_MEANING = {
    "adequate": "is adequate for leave-study-out",
    "intermediate": "is a near miss: neither adequate nor bad enough to require refits",
    "refit_required": "cannot stand in for leave-study-out: refitting is required",
}


class Section(NamedTuple):
    level: int
    title: str
    parts: Sequence[Part]
    figure: str | None = None


def _estimate(row: Row, name: str, digits: int = 2) -> str:
    """With its Monte Carlo SE in brackets."""
    value, mcse = row[name], row[f"{name}_mcse"]
    return "n/a" if number(value) == "n/a" else f"{number(value, digits)} ({number(mcse, digits)})"


def verdict(decision: dict[str, Any]) -> list[Part]:
    """The registered findings, then the repairs."""
    parts: list[Part] = []
    if not decision["registered"]:
        parts.append(f"This is not the registered run: {'; '.join(decision['departures'])}.")
    primary, null, positive, falsifier = (
        decision[name] for name in ("primary", "null_control", "positive_control", "falsifier")
    )
    if primary["verdict"] is None:
        parts.append(
            f"There is no verdict, since the primary cell ({PRIMARY_CELL.describe()}) has no "
            "results."
        )
    else:
        parts.append(
            f"Verdict: {primary['verdict']}. In the primary cell ({PRIMARY_CELL.describe()}), "
            f"PSIS {_MEANING[primary['verdict']]}. Its mean error is "
            f"{_estimate(primary, 'mean_abs_error')} nats, and it chooses the same model as the "
            f"exact elpd in a share {_estimate(primary, 'sign_agreement', 3)} of networks. "
            "Brackets hold Monte Carlo SEs."
        )
    if False in (null["passed"], positive["passed"]):
        parts.append("A control failed, so do not rely on this run's verdict.")
    if falsifier["holds"] is not None:
        finding = (
            "The unit matters for reporting only"
            if falsifier["holds"]
            else "The unit changes which model is chosen"
        )
        parts.append(
            f"{finding}: exact pointwise and exact study elpd agree in as few as "
            f"{_estimate(falsifier, 'same_choice_as_pointwise', 3)} of networks "
            f"({Cell(**falsifier['worst_cell']).describe()})."
        )
    outcome = {None: "not run", True: "passed", False: "failed"}
    checks = [
        [
            "Null control",
            outcome[null["passed"]],
            f"error {_estimate(null, 'mean_abs_error', 3)}; units with high k "
            f"{_estimate(null, 'share_units_high_k', 4)}",
        ],
        [
            "Positive control",
            outcome[positive["passed"]],
            f"networks with a high k {_estimate(positive, 'share_networks_high_k', 3)}",
        ],
        [
            "Falsifier",
            {None: "not run", True: "holds", False: "does not hold"}[falsifier["holds"]],
            f"lowest agreement {_estimate(falsifier, 'same_choice_as_pointwise', 3)}",
        ],
    ]
    repairs = [
        [
            name,
            own["verdict"] or "not run",
            _estimate(own, "mean_abs_error"),
            _estimate(own, "sign_agreement", 3),
        ]
        for name, own in decision["repair"].items()
    ]
    return [
        *parts,
        Table(["Registered check", "Result", "Estimate"], checks, text_columns=3),
        "Two repairs, which are not registered, judged by the same rule in the primary cell:",
        Table(["Repair", "Verdict", "Mean error", "Sign agreement"], repairs, text_columns=2),
        f"Failed replicates: {decision['failed_replicates']}.",
    ]


def _design(plan: Plan) -> list[Section]:
    aims = (
        "In a network that mixes individual patient data (IPD) with aggregate arms, the usual "
        "elpd sums over patients in some studies and over arms in others. Does it choose models "
        "as a held-out study would, and does Pareto smoothed importance sampling (PSIS) "
        "approximate each unit? The design and rules are those of protocol SFW-08 in the ITC "
        "open-problems catalogue."
    )
    data = (
        "Six two-arm studies compare A with B (three), A with C (two) and B with C (one), with "
        "100 patients per arm. A patient's covariate has SD 1 around a study mean of -0.5, -0.2, "
        "0.1, 0.4, 0.6 or 0. The outcome has a study baseline (SD 0.5), a slope of 0.5, effects "
        "of -0.5 for B and -0.3 for C, an interaction of 0.4 relative to the study's baseline "
        "arm, a random effect with SD tau, and noise with SD 1. A study without IPD gives each "
        "arm's means. With leverage, study 6 has 400 patients per arm and a covariate mean of 2."
    )
    levels = ", ".join(
        f"{name} in ({', '.join(map(str, getattr(plan, name)))})" for name in Cell._fields
    )
    units = [
        ["pointwise", "each row", "that row"],
        ["arm", "each arm", "the arm's mean"],
        ["study", "each non-baseline arm", "the arm's mean, given its baseline arm"],
    ]
    methods = [
        [
            "psis",
            "yes",
            "Ratios from the held-out rows' likelihood; the scored density is averaged under the "
            "smoothed weights",
        ],
        ["psis_refit", "no", "The same, with the exact value where k is above 0.7"],
        [
            "integrated",
            "no",
            "The study's baseline and random effect are integrated out; only shared parameters "
            "are reweighted",
        ],
        ["integrated_refit", "no", "The same, with the exact value where k is still above 0.7"],
    ]
    rules = (
        "A network's error is the absolute difference between a method's elpd and the exact one. "
        "A method is adequate if its mean error is at most 0.5 and it agrees with the truth on "
        "the sign of elpd(M1) - elpd(M0) in at least 95% of networks. Refitting is required at "
        "an error of 1 or more, or agreement under 90%. The null control (all IPD, tau 0, no "
        "leverage, pointwise) needs an error under 0.25 and under 1% of units with high k. The "
        "positive control needs a high k in at least 25% of the primary cell's networks. The "
        "falsifier holds if the exact pointwise and study units choose the same model in at "
        "least 95% of networks in every cell."
    )
    return [
        Section(2, "Aims", [aims]),
        Section(
            2,
            "Data",
            [
                data,
                f"This run has {count(len(plan.cells), 'cell')} of {plan.replicates} networks, "
                f"with seed {plan.seed}: {levels}.",
            ],
        ),
        Section(
            2,
            "Estimands",
            [
                "The truth is the exact leave-unit-out log predictive density, summed over "
                "units. Model M1 is the true form, and M0 omits the interaction. Variances are "
                "known and other priors are N(0, 10^2), so the posterior is Gaussian. There is "
                "no treatment unit: without C's arms nothing informs its effect.",
                Table(["Unit", "Held out", "Scored"], units, text_columns=3),
            ],
        ),
        Section(
            2,
            "Methods",
            [
                f"Each method uses {plan.draws} independent posterior draws. A high k is one "
                "above 0.7.",
                Table(["Method", "Registered", "What it does"], methods, text_columns=3),
                rules,
            ],
        ),
    ]


def _performance(plan: Plan, results: dict[Cell, Replicates], summary: Summary) -> list[Section]:
    def by_cell(
        columns: dict[str, tuple[str, str, str]], digits: Callable[[str], int] = lambda name: 2
    ) -> Table:
        def cell_text(cell: Cell, unit: str, method: str, name: str) -> str:
            row = summary[cell, unit, "M1", method]
            return str(row[name]) if name == "terms" else _estimate(row, name, digits(name))

        return Table(
            ["Cell", *columns],
            [
                [cell.describe(), *(cell_text(cell, *where) for where in columns.values())]
                for cell in plan.cells
            ],
        )

    def by_unit(
        name: str, title: str, units: Iterable[str] = ("pointwise", "arm", "study")
    ) -> dict[str, tuple[str, str, str]]:
        return {f"{title}, {unit}": (unit, "psis", name) for unit in units}

    flags = {
        "Units with high k": "share_units_high_k",
        "Networks with one": "share_networks_high_k",
        "Error per flagged unit": "error_per_flagged_unit",
        "Error per other unit": "error_per_other_unit",
    }
    repairs = {
        f"{title}, {method}": ("study", method, name)
        for title, name in (("Error", "mean_abs_error"), ("Agreement", "sign_agreement"))
        for method in ("psis_refit", *REPAIRS)
    }
    failures = [
        [cell.describe(), str(index), cause]
        for cell, own in results.items()
        for index, cause in own.failures.items()
    ]
    failed: list[Part] = [
        f"{count(len(failures), 'replicate')} failed. Failed replicates are left out of every "
        "estimate."
    ]
    return [
        Section(
            2,
            "Performance",
            ["Results are for M1; summary.csv also has M0. Brackets hold Monte Carlo SEs."],
        ),
        Section(
            3,
            "PSIS against the exact elpd",
            [
                "Mean error in nats, and the share of networks where PSIS and the truth choose "
                "the same model.",
                by_cell(
                    by_unit("mean_abs_error", "Error") | by_unit("sign_agreement", "Agreement")
                ),
            ],
            "psis_against_exact",
        ),
        Section(
            3,
            "What k detects",
            [
                "At the study unit. Error in the last column comes with no warning.",
                by_cell({title: ("study", "psis", name) for title, name in flags.items()}),
            ],
            "error_against_k",
        ),
        Section(
            3,
            "Model choice by unit",
            [
                "The share of networks in which the exact elpd prefers M1, and in which it makes "
                "the same choice as the pointwise unit.",
                by_cell(
                    by_unit("exact_picks_m1", "Picks M1")
                    | by_unit("same_choice_as_pointwise", "Same choice", ("arm", "study"))
                ),
            ],
            "choice_by_unit",
        ),
        Section(
            3,
            "Scale against the IPD share",
            [
                "The pointwise total has a term for every row, so it measures how the data were "
                "reported. The study total always has six.",
                by_cell(
                    by_unit("terms", "Terms", ["pointwise"]) | by_unit("elpd_exact", "Exact elpd")
                ),
            ],
            "scale_against_ipd",
        ),
        Section(
            3, "Repairs (not registered)", ["At the study unit.", by_cell(repairs)], "error_by_cell"
        ),
        Section(
            3,
            "Failed replicates",
            [*failed, Table(["Cell", "Replicate", "Cause"], failures[:50], text_columns=3)]
            if failures
            else failed,
        ),
    ]


def write(
    folder: Path,
    plan: Plan,
    results: dict[Cell, Replicates],
    summary: Summary,
    decision: dict[str, Any],
) -> str | None:
    """Writes report.md and report.html. Returns why they have no figures, if so."""
    images, missing = {}, None
    try:
        images = figures.draw_all(results, summary)
    except ImportError as error:
        missing = (
            f"The report has no figures: {error}. Then run the same command again; finished cells "
            "are kept."
        )
    sections = [
        Section(2, "Verdict", [*verdict(decision), *([missing] if missing else [])]),
        *_design(plan),
        *_performance(plan, results, summary),
    ]
    markdown, html = [f"# {TITLE}"], [f"<h1>{TITLE}</h1>"]
    for level, title, parts, figure in sections:
        markdown += [f"{'#' * level} {title}", as_markdown(parts)]
        html += [f"<h{level}>{escape(title)}</h{level}>", as_html(parts)]
        if figure in images:
            caption, png = images[figure]
            (folder / "figures").mkdir(exist_ok=True)
            write_atomically(folder / "figures" / f"{figure}.png", png)
            markdown += [f"![{title}](figures/{figure}.png)", as_markdown([caption])]
            source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
            html.append(
                f'<figure><img alt="{escape(title)}" '
                f'src="{source}"><figcaption>{escape(caption)}</figcaption></figure>'
            )
    write_atomically(folder / "report.md", "\n\n".join(markdown) + "\n")
    head = (
        '<meta charset="utf-8"><meta name="viewport" '
        f'content="width=device-width"><title>{TITLE}</title><style>{_STYLE}</style>'
    )
    body = "\n".join(html)
    write_atomically(
        folder / "report.html",
        f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n',
    )
    return missing
