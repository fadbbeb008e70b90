"""A study's report and its runs' lead to each other."""

import html
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest

import icsl_jax
from icsl_jax.study.outputs import read_results, write_outputs
from tests import tiny

pytestmark = pytest.mark.usefixtures("in_this_process")
SHORT = "[settings]\ntrain.max_steps = 2\n"
ODD = "<i>50% #1?"


def links(page):
    """The pages that it leads to, all of which must be there."""
    found = re.findall(r'href="([^"#][^"]*)"', Path(page).read_text("utf-8"))
    paths = {(Path(page).parent / unquote(html.unescape(each))).resolve() for each in found}
    assert all(path.is_file() for path in paths)
    return paths


def reports(*patterns):
    return {path.resolve() for pattern in patterns for path in Path().glob(pattern)}


def test_the_links_go_both_ways_through_a_move_a_later_set_and_a_rerun(icsl, write):
    stages = f'[variants.first]\n[variants."{ODD}"]\nmodel.start_from = "@first"\n'
    icsl_jax.train(icsl_jax.load_config("tiny.py", {"train.max_steps": 2}), "runs/s/base/seed-0")
    icsl("study", write(f'base_name = "plain"\nhidden = ["first"]\n{SHORT}{stages}'))
    data = {"tests": {"de": tiny.utterances(7)}}
    icsl_jax.train({"train.score_test": True}, "runs/s/base/seed-0", data=data)
    assert links("runs/s/base/seed-0/report.html")
    icsl("study", "s.toml", "--rerun", ODD)
    Path("runs/s").rename("moved")

    runs = reports("moved/*/seed-0/report.html")
    assert len(runs) == 3 and links("moved/report.html") == runs
    assert all(links(run) == reports("moved/report.html") for run in runs)
    named = (re.search("<nav>(.*)</nav>", run.read_text("utf-8"))[1] for run in runs)
    assert {html.unescape(re.sub("<.*?>", "", each)) for each in named} == {
        f"Study s, variant {name}" for name in ("plain", "first", ODD)
    }


def test_a_shared_run_leads_to_each_study_that_still_has_it_and_a_report(icsl, write):
    icsl("study", write(SHORT, seeds=[0, 1]))
    Path("guest.toml").write_text(f'config = "tiny.py"\nseeds = [1]\n{SHORT}')
    icsl("study", "guest.toml", "--workdir", "runs/s")
    first, second = sorted(reports("runs/s/base/*/report.html"))
    (guest,) = reports("runs/s/guest-*.html")
    assert links(guest) == {second}
    assert links(second) == {guest, *links(first)} == reports("runs/s/*.html")
    icsl("study", write(SHORT, seeds=[0]))
    assert links(second) == {guest}
    icsl("study", write(f"{SHORT}train.frozen_layers = 99"), "--rerun=base", status=2)
    assert links(first) == set()


def test_an_edited_report_stays_and_a_missing_one_gets_no_link(icsl, write, tmp_path):
    icsl("study", write(SHORT, seeds=[0, 1]))
    edited, missing = sorted(reports("runs/s/base/*/report.html"))
    edited.write_text("<h1>mine</h1>\n")
    missing.unlink()
    icsl("study", "s.toml")
    assert links("runs/s/report.html") == {edited}
    assert edited.read_text() == "<h1>mine</h1>\n" and not missing.exists()
    shutil.rmtree("runs")
    write_outputs(tmp_path / "again", tmp_path / "a.html", read_results(Path("s/results.json")))
    assert "href" not in Path("a.html").read_text("utf-8")
