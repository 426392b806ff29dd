"""Writes the simulated data files beside this script."""

import csv
from pathlib import Path

import heldout
import numpy as np

HERE = Path(__file__).parent
rng = np.random.default_rng(7)

# Test scores of 60 pupils in 10 schools, under models with and without a school effect.
school = np.repeat([f"school {letter}" for letter in "ABCDEFGHIJ"], 6)
in_school = school[:, None] == np.unique(school)
hours = rng.normal(size=60)
score = 0.5 * hours + in_school @ rng.normal(0, 0.8, 10) + rng.normal(size=60)
pooled = np.column_stack([np.ones(60), hours])
models = {
    "schools": heldout.GaussianModel(
        np.hstack([pooled, in_school]), score, noise_var=1, prior_var=[25, 25] + [0.64] * 10
    ),
    "pooled": heldout.GaussianModel(pooled, score, noise_var=1.64, prior_var=25),
}
for name, model in models.items():
    log_lik = np.asarray(model.log_lik(model.sample(1000)), np.float32).reshape(4, 250, 60)
    np.savez_compressed(HERE / f"{name}.npz", log_lik=log_lik, school=school)

# Fourteen trials of three treatments against placebo, with a binary outcome.
effects = {"Placebo": 0.0, "Exercise": 0.4, "Drug": 0.9, "Drug + exercise": 1.1}
names = list(effects)
with (HERE / "trials.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["study", "treatment", "r", "n"])
    for trial, arms in enumerate(
        ["01", "01", "01", "02", "02", "02", "02", "012", "03", "03", "12", "23", "23", "013"], 1
    ):
        baseline, size = rng.normal(-1.5, 0.5), rng.integers(30, 300)
        for arm in map(int, arms):
            log_odds = baseline + effects[names[arm]] + rng.normal(0, 0.3)
            writer.writerow(
                [
                    f"Trial {trial}",
                    names[arm],
                    rng.binomial(size, 1 / (1 + np.exp(-log_odds))),
                    size,
                ]
            )

# Two trials with patient rows and three with only arms. Weight modifies both drugs' effects.
drugs = {"Placebo": 0.0, "Alpha": 1.0, "Beta": 1.4}
patients, arms = [], []
trials = [("Alpha", 75), ("Alpha", 85), ("Beta", 80), ("Beta", 95), ("Beta", 90)]
for trial, (drug, mean_weight) in enumerate(trials, 1):
    for treatment in ("Placebo", drug):
        weight, smoker = rng.gamma(25, mean_weight / 25, 120).round(), rng.binomial(1, 0.3, 120)
        slope = 0.01 if treatment == "Placebo" else -0.02
        log_odds = -1 + drugs[treatment] + slope * (weight - 85) - 0.5 * smoker
        y, arm = rng.binomial(1, 1 / (1 + np.exp(-log_odds))), [f"Trial {trial}", treatment]
        if drug == "Alpha":
            patients += [[*arm, *row] for row in np.column_stack([y, weight, smoker]).astype(int)]
        else:
            summaries = np.round([weight.mean(), weight.std(), 100 * smoker.mean()], 1)
            arms.append([*arm, y.sum(), len(y), *summaries])
for name, header, rows in (
    ("patients", ["y", "weight", "smoker"], patients),
    ("arms", ["r", "n", "weight_mean", "weight_sd", "smoker_percent"], arms),
):
    with (HERE / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([["study", "treatment", *header], *rows])
