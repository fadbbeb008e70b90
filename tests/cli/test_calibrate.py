"""`icsl calibrate`: a new model, fitted to labelled traffic."""

import json
from dataclasses import replace
from itertools import product

import pytest

import icsl_jax
from icsl_jax import Utterance
from tests import tiny

INSIDE = [
    replace(line, text=f"{line.text} {number}")
    for number, line in enumerate(tiny.utterances(120, 11))
]
# They are near enough to train to be answered.
OUTSIDE = [
    Utterance(f"fly to {a} at {b} {c}", "oos")
    for a, b, c in product(("Oslo", "Lima"), ("noon", "7 am"), "qzxjkvwb")
]


@pytest.fixture
def traffic(tmp_path):
    return tiny.write_records(
        tmp_path / "traffic.jsonl", [*tiny.utterances(400, 11), *INSIDE, *OUTSIDE]
    )


@pytest.mark.parametrize("kind", ["trained", "exported"])
def test_only_the_calibration_changes(request, icsl, traffic, tmp_path, kind):
    source, out = request.getfixturevalue(kind), tmp_path / "new"
    printed, err = icsl("calibrate", source, traffic, "--out", out, "--json")
    found, folder = json.loads(printed), icsl_jax.load(source).folders[0]
    assert "the model has trained on them" in err
    changed = {p.name for p in out.iterdir() if p.read_bytes() != (folder / p.name).read_bytes()}
    assert changed == {"icsl.json", "README.md"}
    old, new = (icsl_jax.load(each).predict(INSIDE + OUTSIDE) for each in (source, out))
    assert [each.intent for each in old] == [each.intent for each in new]
    assert icsl_jax.load(out).spec.calibration.threshold == found["after"]["threshold"] != 0.5
    assert found["after"]["served_accuracy"] >= found["before"]["served_accuracy"] - 0.01
    assert "is in use" in icsl("calibrate", source, traffic, "--out", out, status=2)[1]


def test_a_threshold_that_rejects_everything_is_mended(icsl, exported, tmp_path):
    strict = tmp_path / "strict"
    traffic = [*INSIDE, *(Utterance(f"qq zz {n} xx", "oos") for n in range(30))]
    icsl_jax.calibrate(exported, traffic, strict)
    description = json.loads((strict / "icsl.json").read_text())
    description["calibration"]["scope_shift"] -= 12
    (strict / "icsl.json").write_text(json.dumps(description))
    out = icsl("calibrate", strict, tiny.write_records(tmp_path / "t.jsonl", traffic))[0]
    assert out.index("served accuracy") < out.index("strict-calibrated")
    before, after = (icsl_jax.evaluate(f"{strict}{end}", traffic) for end in ("", "-calibrated"))
    assert after["served_accuracy"] > 0.8 > before["served_accuracy"]


def test_a_precision_is_reached_or_else_nothing_is_written(icsl, exported, traffic, tmp_path):
    asked = ["calibrate", exported, traffic, "--out", tmp_path / "new", "--precision-at-least"]
    assert "sample is too small" in icsl(*asked, 0.99, status=2)[1]
    assert "between 0 and 1" in icsl(*asked, 95, status=2)[1]
    assert not (tmp_path / "new").exists()
    after = json.loads(icsl(*asked, 0.7, "--json")[0])["after"]
    assert after["precision"] > 0.7
    assert after["answered"] > 0.3


def test_an_intent_that_the_model_lacks_counts_as_out_of_scope(exported, tmp_path, caplog):
    renamed = [replace(line, intent="NO_NODES") for line in OUTSIDE]
    found = [
        icsl_jax.calibrate(exported, INSIDE + lines, tmp_path / lines[0].intent)["after"]
        for lines in (OUTSIDE, renamed)
    ]
    assert found[0] == found[1]
    assert "out of scope: NO_NODES" in caplog.text


@pytest.mark.parametrize("misspell", [str.upper, lambda name: name + "s"])
def test_a_misspelt_intent_is_not_taken_for_out_of_scope(exported, tmp_path, misspell):
    lines = [replace(INSIDE[0], intent=misspell(INSIDE[0].intent)), *INSIDE[1:], *OUTSIDE]
    with pytest.raises(icsl_jax.UserError, match=f"misspelt.*the model has {INSIDE[0].intent}"):
        icsl_jax.calibrate(exported, lines, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_lines_that_cannot_judge_the_model_are_refused(trained, data, tmp_path):
    for lines in (icsl_jax.read(data / "train.jsonl"), icsl_jax.load(trained).predict(INSIDE)):
        with pytest.raises(icsl_jax.UserError, match="too small"):
            icsl_jax.calibrate(trained, lines, tmp_path / "new")
