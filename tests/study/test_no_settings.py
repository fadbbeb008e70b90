"""The stored runs with no settings, and the figures that are quoted from them."""

import json
import re

from experiments.no_settings.cases import cases
from experiments.no_settings.tables import RESULTS, tables
from tests.commands import ROOT


def test_every_seed_of_every_case_is_stored():
    stored = json.loads(RESULTS.read_text("utf-8"))
    assert {name: sorted(map(int, seeds)) for name, seeds in stored.items()} == {
        case.name: list(case.seeds) for case in cases()
    }


def test_the_few_shot_figures_are_those_of_the_stored_runs():
    printed = tables(json.loads(RESULTS.read_text("utf-8")))["intents"]
    (row,) = re.findall(r"^\| 5-shot, MiniLM \|.*", printed, re.MULTILINE)
    banking, clinc, hwu = re.findall(r"\d+\.\d\d", row)
    assert f"| {banking} | {clinc} | {hwu} |" in (ROOT / "docs/results.md").read_text("utf-8")
    assert f"intent {banking}" in (ROOT / "README.md").read_text("utf-8")


def test_the_figures_from_few_examples_or_none_are_those_of_the_stored_runs():
    printed = "".join(tables(json.loads(RESULTS.read_text("utf-8"))).values())
    page = (ROOT / "docs/results.md").read_text("utf-8")
    section = page.partition("### Few-shot")[2].partition("\n### Whole data sets")[0]
    rows = "".join(re.findall(r"^\|(?! published).*", section, re.MULTILINE))
    quoted = set(re.findall(r"\d+\.\d\d", rows))
    assert quoted and quoted <= set(re.findall(r"\d+\.\d\d", printed))
