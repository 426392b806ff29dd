import json
import os
import subprocess
import sys
import warnings

import heldout as ho
import numpy as np
import pytest
from heldout import cli
from heldout._base import progress
from support import ROOT, normal_log_lik

LOG_LIK, LABELS = normal_log_lik(300, 6), ["b", "a", "é", "a", "b", "é"]
TRIALS = ROOT / "examples" / "trials.csv"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", LOG_LIK)
    np.savez("b.npz", log_lik=LOG_LIK * 1.1, county=LABELS)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["heldout", *map(str, arguments)])
        status = 0
        with warnings.catch_warnings():
            try:
                cli.main()
            except SystemExit as stop:
                status = stop.code
        progress.shown.set(False)
        out, err = capsys.readouterr()
        assert (status, err.count("\n")) == ((2, 1) if fails else (0, 0)), err
        return (
            err
            if fails
            else json.loads(out, parse_constant=pytest.fail)
            if "--json" in arguments
            else out
        )

    return run


def test_loo(run):
    assert run("loo", "a.npy") == f"{ho.loo(LOG_LIK)}\n"
    assert run("loo", "a.npy", "--json", "--r-eff", "0.5") == ho.loo(LOG_LIK, r_eff=0.5).to_dict()
    assert (
        run("loo", "b.npz", "--group", "county", "--json")["elpd"]
        == ho.loo(LOG_LIK * 1.1, group=LABELS).elpd
    )


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LABELS),
        "County\r\n" + "\r\n\r\n".join(LABELS),
        "\ufeffThe groups\n\ncounty\n" + " \n".join(LABELS),
        "id;Group\n" + "\n".join(f"{at};{label}" for at, label in enumerate(LABELS)),
        ",county\n" + "\n".join(f"{at},{label}" for at, label in enumerate(LABELS)),
        ",".join(LABELS),
        "# Exported today\ncounty\n" + "\n".join(LABELS),
        ",0\n" + "\n".join(f"{at},{label}" for at, label in enumerate(LABELS)),
        '"x"\n' + "\n".join(f'"{at + 1}" "{label}"' for at, label in enumerate(LABELS)),
    ],
)
def test_group_files(run, tmp_path, content):
    (tmp_path / "groups.csv").write_bytes(content.encode())
    assert (
        run("loo", "a.npy", "--group", "groups.csv", "--json")
        == ho.loo(LOG_LIK, group=LABELS).to_dict()
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\n2\n3\n4\n5\n6\n7", "7 labels for 6"),
        ("group\na\nb\nc\nd\ne", "5 labels for 6"),
        ("school\n1\n1\n2\n2\n3", "5 labels for 6"),
        ("school\nS1\nS1\nS2\nS2\nS3", "If it is a header"),
        ("a\n#NUM!\na\nb\nb\na", "line 2: missing"),
        ("a\nNA\na\nb\nb\na", "line 2: missing"),
        ("x,y\n" + "1,2\n" * 6, "several columns"),
    ],
)
def test_bad_group_files(run, tmp_path, content, message):
    (tmp_path / "groups.txt").write_text(content)
    assert message in run("loo", "a.npy", "--group", "groups.txt", fails=True)


def test_numeric_group_labels_as_numpy_saves_them(run):
    np.savetxt("groups.txt", labels := [10, 2, 2, 10, 0, 0])
    assert (
        run("loo", "a.npy", "--group", "groups.txt", "--json")
        == ho.loo(LOG_LIK, group=labels).to_dict()
    )


def test_a_group_file_pairs_by_its_ids(run, tmp_path):
    np.savetxt("named.csv", LOG_LIK, delimiter=",", header="u,v,w,x,y,z", comments="")
    rows = [f"{name},{label}" for name, label in zip("uvwxyz", LABELS, strict=True)]
    (tmp_path / "groups.csv").write_text("\n".join(["id,group", *rows[::-1]]), encoding="utf-8")
    got = run("loo", "named.csv", "--group", "groups.csv", "--json")
    assert got["elpd_i"] == ho.loo(LOG_LIK, group=LABELS).elpd_i.tolist()


def test_compare_takes_draws_and_stored_results(run, tmp_path):
    np.save("groups.npy", LABELS)
    (tmp_path / "a.json").write_text(
        json.dumps(run("loo", "a.npy", "--group", "groups.npy", "--json"))
    )
    want = ho.compare(
        {"a": ho.loo(LOG_LIK, group=LABELS), "b": ho.loo(LOG_LIK * 1.1, group=LABELS)}
    )
    assert run("compare", "a=a.json", "b=b.*", "--group", "groups.npy", "--json") == want.to_dict()
    assert "different units" in run("compare", "a=a.json", "b=b.npz", fails=True)
    assert "stored result" in run("compare", "a=a.json", "b=a.json", "--group", "x", fails=True)


def test_a_label_that_the_stream_cannot_encode(tmp_path):
    np.savez(tmp_path / "a.npz", log_lik=LOG_LIK * 90, site=list("ββγγδδ"))
    done = subprocess.run(
        [sys.executable, "-m", "heldout", "loo", tmp_path / "a.npz", "--group", "site"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert (done.returncode, rb"\u03b2" in done.stdout) == (0, True)


def test_network(run, tmp_path):
    fit = ho.Network(arms=TRIALS).fit("fixed")
    got = run("network", "--arms", TRIALS, "--effects", "fixed", "--json")
    assert (got["elpd"], got["parameters"]) == (fit.leave_out().elpd, fit.to_dict()["parameters"])
    assert "Comparison on" in run(
        "network", "--arms", TRIALS, "--effects", "both", "--plots", "plots"
    )
    assert len(list(tmp_path.glob("plots/*.png"))) == 5


def test_network_regression_and_its_report(run, tmp_path):
    tables = {"ipd": TRIALS.with_name("patients.csv"), "arms": TRIALS.with_name("arms.csv")}
    fit = ho.Network(**tables).fit(
        "fixed",
        modifiers="weight",
        link="probit",
        classes={"Alpha": "a", "Beta": "a"},
        distributions={"weight": "gamma"},
    )
    options = "--effects fixed --modifier weight --link probit --class Alpha=a --class Beta=a"
    options += " --distribution weight=gamma --column r=r --report page.html --json"
    got = run("network", "--ipd", tables["ipd"], "--arms", tables["arms"], *options.split())
    assert got["parameters"] == fit.to_dict()["parameters"]
    assert "beta[weight:a]" in (tmp_path / "page.html").read_text()
    assert "ROLE=COLUMN" in run("network", "--arms", TRIALS, "--column", "r", fails=True)


def test_study(run):
    arguments = [
        "study",
        "--out",
        "run",
        "--replicates",
        2,
        "--draws",
        50,
        "--ipd-studies",
        1,
        "--tau",
        0,
    ]
    assert "not the registered run" in run(*arguments)
    assert "another run" in run(*arguments, "--seed", 1, fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["loo", "absent.npy"], "absent.npy: No such file"),
        (["loo", "b.npz", "--var", "ll"], "it holds log_lik, county"),
        (["loo", "a.npy", "--r-eff", "many"], "Invalid value for '--r-eff'"),
        (["loo", "a.npy", "--fast"], "No such option"),
        (["compare", "a.npy", "b.npz"], "NAME=FILE"),
        (["network"], "at least one table"),
        (["network", "--arms", TRIALS, "--unit", "treatment"], "nothing informs"),
    ],
)
def test_errors_are_one_line_and_status_2(run, arguments, message):
    assert message in run(*arguments, fails=True)
