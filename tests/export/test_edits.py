"""Exporting again loses no edit."""

import json
import shutil

import icsl_jax


def set_threshold(model, threshold):
    description = json.loads((model / "icsl.json").read_text())
    description["calibration"]["threshold"] = threshold
    (model / "icsl.json").write_text(json.dumps(description))


def test_an_edited_threshold_is_not_reset(icsl, trained, exported, tmp_path):
    model, out = (
        shutil.copytree(each, tmp_path / each.name) for each in (trained / "model", exported)
    )
    set_threshold(out, 0.3)
    assert "reset the threshold" in icsl("export", model, out, status=2)[1]
    assert icsl_jax.load(out).spec.calibration.threshold == 0.3
    for threshold in (0.3, 0.4):  # As the message advises, and then an edit of the model's alone.
        set_threshold(model, threshold)
        icsl("export", model, out)
        assert icsl_jax.load(out).spec.calibration.threshold == threshold


def test_an_edited_card_is_not_replaced(icsl, trained, exported, tmp_path):
    card = shutil.copytree(exported, tmp_path / "out") / "README.md"
    card.write_text(card.read_text("utf-8") + "Ask us first.", "utf-8")
    assert "README.md would be overwritten" in icsl("export", trained, card.parent, status=2)[1]
    assert card.read_text("utf-8").endswith("Ask us first.")
