"""Tables as people save them, and what is wrong with them."""

import heldout as ho
import numpy as np
import pandas as pd
import polars as pl
import pytest

CLEAN = """study,treatment,y,se
Müller 2001,Placebo,0.5,0.25
Müller 2001,Théo,-1.125,0.3
B,Placebo,0.25,0.2
B,Théo,-0.5,0.2
C,Théo,-1,0.35
C,Placebo,0.75,0.4
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
COUNTS = "study,treatment,r,n\n1,A,1472,20251\n1,B,652,10396\n2,A,3,1000\n2,B,5,900\n"


def saved(tmp_path, content):
    path = tmp_path / "trials.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def outcome(table, kind="arms", **options):
    fit = ho.Network(**{kind: table}).fit("fixed", **options)
    return fit.to_dict(), fit.leave_out().to_dict()


@pytest.mark.parametrize(
    "content",
    [
        GERMAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}", 1),
        CLEAN.replace("study,treatment,y,se", '"Study"," TREATMENT ",Y,SE'),
        "Table 1: trials; by study, treatment\n\n" + CLEAN,
        "sep=;\n" + GERMAN + "# checked\n",
        CLEAN.replace("C,Théo", "study,treatment,y,se\nC,Théo"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        GERMAN.encode("utf-8-sig"),
        GERMAN.encode("cp1252"),
    ],
)
def test_variants_give_the_clean_result(tmp_path, content):
    assert outcome(saved(tmp_path, content)) == outcome(saved(tmp_path, CLEAN))


def test_frames_and_dicts(tmp_path):
    path = saved(tmp_path, CLEAN)
    frame = pd.read_csv(path)
    for table in (
        frame,
        pl.read_csv(path),
        frame.to_dict("list"),
        frame.to_dict("records"),
        str(path),
    ):
        assert outcome(table) == outcome(path)


@pytest.mark.parametrize(
    "content",
    [
        COUNTS.replace("20251", '"20,251"').replace("1000", '"1,000"'),
        COUNTS.replace(",", ";").replace("20251", "20.251").replace("1472", "1 472"),
    ],
)
def test_thousands_separators_in_counts(tmp_path, content):
    assert outcome(saved(tmp_path, content)) == outcome(saved(tmp_path, COUNTS))


PAIRS = "study,treatment,baseline,diff,se\n1,B,A,1,0.5\n1,C,A,2,0.5\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN + "D,X,0,1\nD,Y,0,1\n",
            r"line 8 \(study D\): the network is disconnected.* X, Y to Placebo",
        ),
        (CLEAN + "\n\nD,Théo,0,1\n", r"line 10 \(study D\): it has only one arm"),
        (CLEAN.replace("0.35", ""), r"line 6 \(study C\): se is missing"),
        (CLEAN.replace("0.35", "-0.35"), r"line 6 \(study C\): se must be positive, got -0.35"),
        (CLEAN.replace("0.35", "0.35*"), r'line 6, column se: "0.35\*" is not a number'),
        (CLEAN.replace("0.35", "0,35"), "line 6 has more cells than the header"),
        (CLEAN.replace("C,Théo", "C,théo"), "'Théo' and 'théo' differ only in case or spacing"),
        (CLEAN.replace("C,Placebo", "C,Place bo"), "differ only in case or spacing"),
        (CLEAN.replace("C,Placebo", ",Placebo"), "line 7: the study is missing"),
        (CLEAN.replace("treatment", "drug"), "no header row .* study, drug, y, se"),
        (CLEAN.replace("y,se", "y,y"), "needs the columns y and se"),
        (GERMAN.replace("-1,125", "-1.125"), "line 3, column y: .* is ambiguous"),
        (
            COUNTS.replace("3,1000", "1001,1000"),
            r"line 4 \(study 2\): r \(1001\) is greater than n \(1000\)",
        ),
        (COUNTS.replace("3,1000", "0.5,1000"), "r must be a whole number"),
        (PAIRS, r"line 2 \(study 1\): a multi-arm trial needs one baseline_se"),
        (PAIRS + "1,C,B,-1,0.5\n", "line 4 .* B minus C is 1, but the trial's other rows imply -1"),
        (PAIRS + "1,C,B,1,5\n", "not positive definite"),
        (PAIRS + "1,D,B,1,0.5\n", "D against A is missing"),
        ("study,treatment,y,se\n", "has no rows"),
        ("", "no header row"),
    ],
)
def test_errors_name_the_place(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        ho.Network(**{"contrasts" if "diff," in content else "arms": saved(tmp_path, content)})


def test_errors_across_tables_and_covariates(tmp_path):
    arms = pd.read_csv(saved(tmp_path, CLEAN)).assign(age=50.0)
    patients = {"study": ["B"] * 4, "treatment": ["Placebo", "Théo"] * 2, "y": np.arange(4.0)}
    with pytest.raises(ValueError, match=r"arms, row 2 \(study B\): it is in both ipd and arms"):
        ho.Network(ipd=patients, arms=arms)
    with pytest.raises(ValueError, match="differ only in case"):
        ho.Network(
            ipd=patients | {"study": ["Z"] * 4, "treatment": ["placebo", "Théo"] * 2}, arms=arms
        )
    with pytest.raises(ValueError, match="modifier age is not identified for Théo"):
        ho.Network(arms=arms).fit(modifiers=["Age"])
    with pytest.raises(ValueError, match="has no column weight"):
        ho.Network(arms=arms).fit(covariates=["weight"])
    with pytest.raises(ValueError, match="not one of the treatments"):
        ho.Network(arms=arms, reference="Water")


@pytest.mark.parametrize("name", ["\N{MINUS SIGN}", "é", "µg", "Ö°", "№ 5", "中"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, name):
    path = saved(tmp_path, COUNTS.replace("B", name))
    assert ho.Network(arms=path).treatments == ["A", name]


def test_no_row_is_taken_for_a_header_or_a_comment(tmp_path):
    content = COUNTS.replace("B", "Treatment").replace("\n2,", "\n#2,").replace("A", "NR")
    network = ho.Network(arms=saved(tmp_path, content))
    assert (network.studies, network.treatments) == (["1", "#2"], ["NR", "Treatment"])


NOTED = COUNTS.replace("r,n", "r,n,note")


@pytest.mark.parametrize(
    "content",
    [
        NOTED.replace("10396", '10396,"approx'),
        NOTED.replace("10396", '10396,"approx').replace("900", '900,"checked'),
        NOTED.replace("20251", '20251,"6 or').replace("1000", '1000,7"'),
    ],
)
def test_a_stray_quote_swallows_no_trial(tmp_path, content):
    with pytest.raises(ValueError, match=r"line \d opens a quote"):
        ho.Network(arms=saved(tmp_path, content))


def test_tables_as_r_writes_them_and_notes_of_several_lines(tmp_path):
    rows = [f'"{at}" {row.replace(",", " ")}' for at, row in enumerate(COUNTS.split()[1:], 1)]
    as_r = "\n".join(['"study" "treatment" "r" "n"', *rows])
    noted = NOTED.replace("10396", '10396,"see the appendix,\nsecond table"')
    for content in (as_r, noted):
        assert outcome(saved(tmp_path, content)) == outcome(saved(tmp_path, COUNTS))
