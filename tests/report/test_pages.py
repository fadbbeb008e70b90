import json
import re
from dataclasses import replace

import pytest

from icsl_jax.config.keys import DataSettings
from icsl_jax.config.settings import make_settings
from icsl_jax.data.loading import read_splits
from icsl_jax.model.spec import CustomCode
from icsl_jax.report import pages
from icsl_jax.report.curves import WIDTH, learning_curves
from icsl_jax.report.places import with_typed_paths
from icsl_jax.storage.model_folder import read_spec
from tests.tiny import marked


def test_a_runs_report_has_its_scores_and_curves_and_loads_nothing(trained):
    page = (trained / "report.html").read_text("utf-8")
    f1 = json.loads((trained / "metrics.json").read_text())["test"]["slot_f1"]
    assert f"<td>{100 * f1:.2f}" in page
    assert page.count("<polyline") == 7 + 2 * 3
    assert page.count("<h3>Reliability") == page.count("<h3>Intent accuracy by coverage") == 2
    assert not re.search(r"\b(src|href)=|url\(|@import", page)
    assert b'<meta name="generator" content="icsl-jax">' in page.encode()[:500]


def test_users_text_stays_text(render):
    gold = marked('"><img src=x> [<script>](<b>)', "</table>")
    page = render([gold], [marked(gold.text, "=1+1")]).read_text("utf-8")
    label = ' data-label="slot:&lt;b&gt;"'
    assert f"<mark class=wrong>&lt;script&gt;<small{label}>&lt;b&gt;</small></mark>" in page
    assert page.count("<script>") == 1
    assert "<img" not in page


def test_a_list_that_is_cut_says_so(render, monkeypatch):
    monkeypatch.setattr(pages, "MOST_MISTAKES_SHOWN", 2)
    page = render([marked("a", "x")] * 3, [marked("a", "y")] * 3).read_text("utf-8")
    assert re.findall("<li .*?( hidden)?>", page) == ["", "", " hidden"]
    assert "3 of 3 utterances" in page
    assert "Only the first 2" in page


def test_an_error_shows_the_confidences_it_has_and_a_sweep_says_what_it_lacks(render):
    guess = replace(marked("a", "y"), in_scope_confidence=0.0)
    for true, is_blind in (("x", True), ("oos", False)):
        page = render([marked("a", true)], [guess], 0.5).read_text("utf-8")
        assert re.findall(r">([\w -]+ confidence)</span> ([\d.]+)", page) == [
            ("in-scope confidence", "0.0000")
        ]
        assert ("no out-of-scope lines in dev" in page) == is_blind


def test_the_kept_epoch_is_marked_at_its_last_step_even_without_dev():
    log = [{"step": n + 1, "epoch": n // 2 + 1, "intent_loss": 1, "own_loss": n} for n in range(8)]
    assert [chart.marker for chart in learning_curves(log, 3)] == [
        (WIDTH * 6 / 8, "epoch 3 kept")
    ] * 2


def test_curves_count_epochs_even_if_the_last_is_cut_short():
    log = [{"step": n + 1, "epoch": n // 4 + 1, "intent_loss": 1} for n in range(10)]
    (chart,) = learning_curves(log, 3)
    assert chart.x_ticks == [(0, "0"), (WIDTH * 4 / 10, "1"), (WIDTH * 8 / 10, "2")]


def test_a_benchmarks_file_is_named_without_the_folder_that_holds_it():
    data = DataSettings(name="demo")
    splits = with_typed_paths(read_splits(data), data, data)
    assert (splits.dev[0].file, splits.dev[0].line) == ("demo/dev.jsonl", 1)


@pytest.mark.parametrize(
    ("path", "named", "stored"),
    [
        ("a.py", "method file `a.py`.", "is here as `method.py`"),
        ("a.py,b.py", "method files `a.py`, `b.py`.", "are here in `method_files/1/`"),
    ],
)
def test_a_card_says_where_the_code_that_loading_runs_is(trained, path, named, stored):
    spec = replace(read_spec(trained / "model"), custom=CustomCode("0", ("make_heads",), {}))
    metrics = json.loads((trained / "metrics.json").read_text())
    card = pages.model_card(make_settings({"method.path": path}), spec, 90, metrics)
    assert named in card and stored in card
