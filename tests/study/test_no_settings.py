"""The docs' tables of runs with no settings, against the stored results."""

import json

from experiments.no_settings.cases import cases
from experiments.no_settings.tables import RESULTS, tables
from tests.commands import ROOT


def test_every_seed_of_every_case_is_stored():
    stored = json.loads(RESULTS.read_text("utf-8"))
    assert {name: sorted(map(int, seeds)) for name, seeds in stored.items()} == {
        case.name: list(case.seeds) for case in cases()
    }


def test_the_docs_hold_each_table_once():
    docs = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    found = tables(json.loads(RESULTS.read_text("utf-8")))
    assert {name: docs.count(table) for name, table in found.items()} == dict.fromkeys(found, 1)
