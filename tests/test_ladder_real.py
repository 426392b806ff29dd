"""Published models against brute-force refits. Each is fitted here, so they are run on request."""

import os

import numpy as np
import pytest
import real_models
from support import needs_shared

pytestmark = [
    needs_shared,
    pytest.mark.skipif(
        "HELDOUT_SLOW_TESTS" not in os.environ, reason="HELDOUT_SLOW_TESTS is not set"
    ),
]


@pytest.mark.parametrize("library", ["numpyro", "pymc"])
@pytest.mark.parametrize("case", real_models.CASES)
def test_the_ladder_gives_what_refits_give(case, library):
    fitted = real_models.Fitted.of(case, library)
    result = fitted.score(fitted.posterior())
    errors = real_models.errors(case, result)
    assert not result.flagged.any()
    assert (np.abs(errors.by_unit) < 0.25 + 3 * errors.of_truth).all()
    assert abs(errors.by_unit.sum()) < (1.5 if case.endswith("4") else 0.6) + 3 * np.linalg.norm(
        errors.of_truth
    )
