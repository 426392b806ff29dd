import pytest
from heldout import _core


@pytest.fixture(params=_core.simd_levels())
def simd_level(request, monkeypatch):
    monkeypatch.setenv("HELDOUT_SIMD", request.param)
    assert _core.simd_level() == request.param
