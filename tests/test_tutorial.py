"""The notebook, run on the demo data, and what its stored outputs may hold."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

import icsl_jax
from tests.commands import ROOT, python_path


@pytest.fixture
def notebook():
    return nbformat.read(ROOT / "examples/tutorial.ipynb", as_version=4)


def shown(notebook, kind="text/plain"):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(each.get("text") or each.get("data", {}).get(kind, "") for each in outputs)


@pytest.mark.slow
def test_it_runs_on_the_demo_data(notebook, encoder, tmp_path, monkeypatch):
    changes = {
        'DATA = "atis"': 'DATA = "demo"',
        "sentence-transformers/all-MiniLM-L6-v2": str(encoder),
        '"train.epochs": 5': '"train.epochs": 2',
    }
    for old, new in changes.items():
        (cell,) = (cell for cell in notebook.cells if old in cell.source)
        cell.source = cell.source.replace(old, new)
    monkeypatch.setenv("PYTHONPATH", python_path(ROOT, ROOT / "tests/without_torch"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    by_hand, theirs = re.findall(r"intent ([\d.]+), slots ([\d.]+)", shown(notebook))
    assert list(map(float, by_hand)) == pytest.approx(list(map(float, theirs)), abs=2e-4)
    assert '<progress value="36" max="36">' in shown(notebook, "text/html")
    assert "<mark" in shown(notebook, "text/html")
    assert "| smoothing |" in shown(notebook, "text/markdown")
    assert re.search(r"slot F1: .* p = ", shown(notebook))
    assert shown(notebook, "image/png").count("iVBORw0KGgo") == 3


def test_it_has_been_run_and_uses_public_names_alone(notebook):
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    used = set(re.findall(r"icsl_jax\.(\w+)", "\n".join(cell.source for cell in code)))
    assert used <= {*icsl_jax.__all__, "method"}
    assert not re.search(r"(?<![\w<])/\w+/\w+/", shown(notebook)), "An output holds a path."


def test_its_outputs_quote_at_most_two_lines_of_atis(notebook, public_data):
    text = shown(notebook).lower()
    quoted = {u.text for u in icsl_jax.read("atis") if len(u.words) > 3 and u.text in text}
    assert 1 <= len(quoted) <= 2
