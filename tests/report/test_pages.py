import json
import re

from icsl_jax.metrics.mistakes import analyse
from icsl_jax.metrics.scores import score
from icsl_jax.report import pages
from tests import commands
from tests.tiny import marked


def render(trained, path, gold, predicted):
    settings, metrics = (
        json.loads((trained / name).read_text()) for name in ("config.json", "metrics.json")
    )
    log = commands.read_json_lines(trained / "log.jsonl")
    pages.write_run_report(
        path,
        settings,
        metrics | {"dev": score(gold, predicted)},
        log,
        {"dev": analyse(gold, predicted, set())},
    )
    return path.read_text("utf-8")


def test_a_runs_report_has_its_scores_and_curves_and_loads_nothing(trained):
    page = (trained / "report.html").read_text("utf-8")
    f1 = json.loads((trained / "metrics.json").read_text())["test"]["slot_f1"]
    assert f"<td>{100 * f1:.2f}" in page
    assert page.count("<polyline") == 7 + 2 * 3
    assert page.count("<h3>Reliability") == page.count("<h3>Intent accuracy by coverage") == 2
    assert not re.search(r"\b(src|href)=|url\(|@import", page)


def test_users_text_stays_text(trained, tmp_path):
    gold = marked('"><img src=x> [<script>](<b>)', "</table>")
    page = render(trained, tmp_path / "report.html", [gold], [marked(gold.text, "=1+1")])
    assert "<mark class=wrong>&lt;script&gt;<small>&lt;b&gt;</small></mark>" in page
    assert page.count("<script>") == 1
    assert "<img" not in page


def test_a_list_that_is_cut_says_so(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "MOST_MISTAKES_SHOWN", 2)
    page = render(trained, tmp_path / "report.html", [marked("a", "x")] * 3, [marked("a", "y")] * 3)
    assert page.count("<li ") == 2
    assert "3 of 3 utterances" in page
    assert "Only the first 2" in page
