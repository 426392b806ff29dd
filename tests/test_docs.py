"""The manual's code, the docstrings and the examples all run."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys

import heldout
import matplotlib
import pytest
from support import ROOT

matplotlib.use("agg")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def skip_without_adapter(code):
    if "from_pymc(" in code:
        pytest.importorskip("pymc")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    """Runs Python blocks in order, and the commands that read the example files."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        skip_without_adapter(block)
        exec(block, namespace)
    for command, shown in re.findall(
        r"^(heldout .*examples/.*)\n(?:```\n\n```text\n([^`]*))?", text, re.MULTILINE
    ):
        done = subprocess.run(
            [sys.executable, "-m", *shlex.split(command)], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.startswith(shown)
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(heldout.__path__, "heldout.")]
    results = [
        doctest.testmod(importlib.import_module(name))
        for name in names
        # The PyMC adapter has no examples, and loads only with PyMC 6.
        if not name.endswith("__main__") and ".pymc" not in name
    ]
    assert sum(result.attempted for result in results) > 20
    assert sum(result.failed for result in results) == 0


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = heldout.__all__ + heldout.plots.__all__
    assert [name for name in names if f"`{name}" not in reference] == []
    in_api = re.findall(r"::: heldout\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert set(heldout.__all__) - set(in_api) == {"__version__", "simd_level"}


@pytest.mark.parametrize(
    ("name", "best"), [("pymc_model", "schools"), ("numpyro_model", "negative binomial")]
)
def test_sampler_examples(name, best):
    skip_without_adapter((ROOT / "examples" / f"{name}.py").read_text())
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / f"{name}.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"weight\n(.+?)  ", done.stdout)) == {best}


def test_every_public_signature_can_be_inspected():
    public = [getattr(heldout, name) for name in heldout.__all__]
    public += [getattr(heldout.plots, name) for name in heldout.plots.__all__]
    for own in filter(inspect.isclass, list(public)):
        public += [getattr(method, "__func__", method) for method in vars(own).values()]
    functions = list(filter(inspect.isfunction, public))
    assert len(functions) > 50
    for function in functions:
        inspect.signature(function)  # It fails on a type that is imported only for mypy.
