"""The plaque psoriasis ML-NMR, for the tests and the benchmarks."""

import heldout as ho
import pandas as pd
from support import REAL

AT = {
    "durnpso": 18.134535,
    "prevsys": 0.6450416,
    "bsa": 29.09089,
    "weight": 89.369318,
    "psa": 0.2147914,
}
"""Where the published effects apply."""
MODEL = {
    "link": "probit",
    "modifiers": list(AT),
    "classes": {"ETN": "TNF"}
    | dict.fromkeys(["IXE_Q2W", "IXE_Q4W", "SEC_150", "SEC_300", "UST"], "IL"),
    "distributions": {"durnpso": "gamma", "weight": "gamma", "bsa": "logit-normal"},
    "prior_sd": 10,
    "tau_prior_sd": 2.5,
}


def tables():
    ipd = pd.read_csv(REAL / "networks" / "plaque_psoriasis_ipd.csv").dropna(subset=list(AT))
    arms = pd.read_csv(REAL / "networks" / "plaque_psoriasis_agd.csv")
    arms[["prevsys", "psa"]] /= 100
    return ipd.assign(y=ipd["pasi75"]), arms.assign(r=arms["pasi75_r"], n=arms["pasi75_n"])


def psoriasis(studies):
    return ho.Network(*(own[own["study"].isin(studies)] for own in tables()), reference="PBO")
