"""Tables as people save them, and what is wrong with them."""

import pickle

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


LONG = {
    "study": ["Alder", "Alder", "Birch", "Birch", "Birch", "Cedar", "Cedar"],
    "treatment": ["P", "A", "P", "A", "B", "A", "B"],
    "r": [3, 6, 4, 9, 8, 7, 9],
    "n": [40, 41, 50, 50, 49, 45, 44],
    "age": [50.125, 50.125, 61.5, 61.5, 61.5, 70.25, 70.25],
}
WIDE = """Alder,P,3,40,A,6,41,NA,NA,NA,50.125
Birch,P,4,50,A,9,50,B,8,49,61.5
Cedar,A,7,45,B,9,44,,,,70.25
"""


def parameters(table, **options):
    network = ho.Network(arms=table, reference="P", **options)
    return network.fit("fixed", modifiers="age", interactions="shared").parameters


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("Study,T.1,R.1,N.1,T.2,R.2,N.2,T.3,R.3,N.3,covar.age", None),
        ("studlab,treat1,event1,n1,treat2,event2,n2,treat3,event3,n3,age", None),
        ('ID,"t[,1]","r[,1]","n[,1]","t[,2]","r[,2]","n[,2]","t[,3]","r[,3]","n[,3]",age', None),
        (
            "Author,Drug 1,Dead 1,N 1,Drug 2,Dead 2,N 2,Drug 3,Dead 3,N 3,Age",
            {"study": "author", "treatment": "Drug", "r": "dead"},
        ),
    ],
)
def test_a_row_per_study(tmp_path, header, columns):
    path = saved(tmp_path, f"{header}\n{WIDE}")
    assert parameters(path, columns=columns) == parameters(LONG)
    assert parameters(pd.read_csv(path), columns=columns) == parameters(LONG)
    with pytest.raises(ValueError, match=r"line 3, arm 3 \(study Birch\): r is missing"):
        ho.Network(arms=saved(tmp_path, f"{header}\n{WIDE.replace('B,8', 'B,')}"), columns=columns)
    with pytest.raises(ValueError, match=r"line 4.*line 2, arm 1 has that name too"):
        ho.Network(
            arms=saved(tmp_path, f"{header}\n{WIDE.replace('Cedar', 'Alder')}"), columns=columns
        )


def test_other_names_for_columns():
    frame = pd.DataFrame(LONG)
    for names in (["studyc", "trtc", "r", "n"], ["study", "treatment", "responders", "sampleSize"]):
        renamed = frame.set_axis([*names, "age"], axis=1).assign(trtn=range(7))
        assert parameters(renamed) == parameters(LONG)
    with pytest.raises(ValueError, match="both responders and events"):
        ho.Network(arms=frame.rename(columns={"r": "events"}).assign(responders=1))
    with pytest.raises(ValueError, match="'deaths' as the r, but no table has"):
        ho.Network(arms=frame, columns={"r": "deaths"})
    cased = frame.set_axis(["study", "treatment", "n", "N", "age"], axis=1)
    with pytest.raises(ValueError, match="its n, N differ only in case"):
        parameters(cased)
    assert parameters(cased, columns={"r": "n", "n": "N"}) == parameters(LONG)
    assert ho.Network(arms=frame.assign(E=99.0)).family == "binomial"
    assert ho.Network(arms=frame.assign(E=99.0), columns={"exposure": "E"}).family == "poisson"


@pytest.mark.parametrize("suffix", [".xlsx", ".ods"])
def test_workbooks(tmp_path, suffix):
    path, frame = tmp_path / f"trials{suffix}", pd.DataFrame(LONG)
    with pd.ExcelWriter(str(path)) as book:
        pd.DataFrame({"Notes": ["Extracted in May"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Deaths", startrow=2, startcol=1, index=False)
    assert parameters(path) == parameters(LONG)
    with pd.ExcelWriter(str(path)) as book:
        frame.to_excel(book, sheet_name="Deaths")
        frame.assign(r=frame["r"].replace(8, 80)).to_excel(book, sheet_name="Strokes")
    assert parameters(f"{path}#Deaths") == parameters(LONG)
    with pytest.raises(ValueError, match="each of the sheets Deaths, Strokes"):
        ho.Network(arms=path)
    with pytest.raises(ValueError, match=r"#Strokes, line 6 \(study Birch\)"):
        ho.Network(arms=f"{path}#Strokes")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="could not be read as a workbook"):
        ho.Network(arms=path)


def test_a_study_name_that_is_merged_over_its_arms(tmp_path):
    pd.DataFrame(LONG).set_index(["study", "treatment"]).to_excel(tmp_path / "trials.xlsx")
    assert parameters(tmp_path / "trials.xlsx") == parameters(LONG)


def test_contrasts_with_a_baseline_row(tmp_path):
    rows = "study,treatment,diff,std.err\n1,B,1,0.5\n1,A,NA,0.3\n1,C,2,0.6\n2,A,,\n2,B,0.5,0.4\n"
    pairs = "study,treatment,baseline,diff,se,baseline_se\n"
    pairs += "1,B,A,1,0.5,0.3\n1,C,A,2,0.6,0.3\n2,B,A,0.5,0.4,\n"
    assert outcome(saved(tmp_path, rows), "contrasts") == outcome(
        saved(tmp_path, pairs), "contrasts"
    )
    with pytest.raises(ValueError, match=r"line 3 .* needs its baseline arm's own SE"):
        ho.Network(contrasts=saved(tmp_path, rows.replace("0.3", "")))


def test_slips_in_a_sheet():
    frame = pd.DataFrame(LONG)
    with pytest.raises(ValueError, match=r"row 7 .* repeats arms, row 5 in every column"):
        ho.Network(arms=pd.concat([frame, frame[5:]]))
    with pytest.raises(
        ValueError, match=r"row 5 \(study Alder\): that name is also at arms, row 0"
    ):
        ho.Network(
            arms=pd.concat([frame, frame[2:4].assign(study="Elm")]).replace("Cedar", "Alder")
        )
    doubts = {
        "more than one arm in Birch": frame.replace("Cedar", "Birch"),
        "Acetylcysteine and Acetylcisteine": frame.assign(
            treatment=["P", "Acetylcysteine", "P", "Acetylcisteine", "B", "Acetylcisteine", "B"]
        ),
        "Birch = Elm": pd.concat([frame, frame[2:5].assign(study="Elm")]),
        "year differs within Birch": frame.assign(year=[1, 1, 2, 2, 3, 4, 4]),
        "the outcome: Cedar": frame.assign(r=frame["r"].mask(frame["study"] == "Cedar")),
    }
    for message, table in doubts.items():
        with pytest.warns(ho.ReliabilityWarning, match=message):
            network = ho.Network(arms=table)
        assert message in " ".join(network.fit("fixed").notes)
    assert not ho.Network(arms=frame.replace("Cedar", "Birch").assign(arm=range(7))).cautions


def test_a_binary_outcome_is_not_fitted_as_normal_in_silence():
    ipd = {"study": ["Z"] * 4, "treatment": ["P", "A"] * 2, "y": [0, 1, 1, 0]}
    means = {"study": ["Y"] * 2, "treatment": ["P", "A"], "y": [0.2, 0.3], "se": [0.1] * 2}
    with pytest.raises(ValueError, match="y is 0 or 1, but arms has means"):
        ho.Network(ipd, means)
    assert ho.Network(ipd, means, family="normal").family == "normal"
    with pytest.warns(ho.ReliabilityWarning, match="only ever 1 or 2"):
        ho.Network(ipd | {"y": [1, 2, 2, 1]})
    with pytest.raises(ValueError, match=r"row 1 .* y must be 0 or 1"):
        ho.Network(ipd | {"y": [1, 2, 2, 1]}, LONG)


def test_a_network_pickles_without_its_file(tmp_path):
    path = saved(tmp_path, "id,t1,r1,n1,t2,r2,n2,t3,r3,n3,age\n" + WIDE)
    stored = [pickle.dumps(ho.Network(arms=table, reference="A")) for table in (path, LONG)]
    path.unlink()
    from_file, from_memory = (
        pickle.loads(own).fit("fixed", modifiers="age", interactions="shared") for own in stored
    )
    assert from_file.to_dict() == from_memory.to_dict()
    assert from_file.reference == "A"


def test_ratios_with_their_intervals():
    pairs = pd.DataFrame(
        {"study": [1, 2], "treatment": "B", "baseline": "A", "diff": [-0.4, -0.1], "se": [0.2, 0.3]}
    )
    low, middle, high = (np.exp(pairs["diff"] + z * pairs["se"]) for z in (-1.959964, 0, 1.959964))
    ratios = pairs.drop(columns=["diff", "se"]).assign(HR=middle, LCI=low, UCI=high)
    logs, given = (
        ho.Network(contrasts=own).fit("fixed").parameters["d[B]"] for own in (pairs, ratios)
    )
    assert given == pytest.approx(logs)
    fit = ho.Network(contrasts=ratios, family="binomial").fit("fixed", link="cloglog")
    assert fit.parameters["d[B]"] == pytest.approx(logs, abs=1e-5)
    assert f"{np.exp(logs.median):.2f} (" in str(fit.relative())
    with pytest.raises(ValueError, match=r"hr of contrasts holds ratios"):
        ho.Network(contrasts=ratios.assign(se=0.2), columns={"diff": "HR"})
    with pytest.raises(ValueError, match=r"row 0 .* far from the middle of its interval"):
        ho.Network(contrasts=ratios.assign(UCI=high * 10))


def test_missing_values_of_patients():
    ipd = pd.DataFrame(
        {"study": 1, "treatment": ["A", "B"] * 10, "y": [0, 1, 1, 1, 0] * 4, "x": np.arange(20.0)}
    )
    with pytest.raises(ValueError, match=r"row 3 .* y is 9, and nearly always 0 or 1"):
        ho.Network(ipd.assign(y=ipd["y"].mask(ipd.index == 3, 9)))
    with pytest.warns(ho.ReliabilityWarning, match="x is -999 at ipd, row 3"):
        ho.Network(ipd.replace({"x": {3: -999}})).fit("fixed", covariates="x")
    gaps = ipd.replace({"x": {3: "NR", 5: None}})
    with pytest.raises(ValueError, match=r"row 3 .* x is missing, as in 1 other row"):
        ho.Network(gaps).fit("fixed", covariates="x")
    with pytest.warns(ho.ReliabilityWarning, match="left out for a missing x: 2 in 1"):
        complete = ho.Network(gaps, complete_cases="x")
    dropped = ho.Network(ipd.drop([3, 5]))
    assert (
        complete.fit("fixed", covariates="x").parameters
        == dropped.fit("fixed", covariates="x").parameters
    )
