"""Text that looks the same is the same, and offsets still count the user's own characters."""

import json
import shutil
from pathlib import Path
from unicodedata import normalize

import pytest

from icsl_jax import Utterance, read, score
from icsl_jax.config.keys import DataSettings
from icsl_jax.data import audit
from icsl_jax.data.loading import read_splits
from icsl_jax.data.splits import Splits, hold_out
from icsl_jax.storage import model_folder


def apart(text):
    return normalize("NFD", text)


NLU = f"""nlu:
- intent: go
  examples: |
    - {apart("déjà à [Genève](city)")}
    - to [King’s Cross](stop)
    - un café
- intent: order
  examples: |
    - {apart("un café")}
- synonym: GVA
  examples: |
    - Genève
- synonym: KGX
  examples: |
    - King's Cross
"""


def test_synonyms_and_check_match_either_form(write):
    path = write("a.yml", NLU)
    first, second, *_ = read(path)
    (city,), (stop,) = first.slots, second.slots
    assert (city.canonical, stop.canonical) == ("GVA", "KGX")
    assert (first.text, city.start, city.end) == (apart("déjà à Genève"), 10, 17)
    assert len(audit.findings(read_splits(DataSettings(path=str(path))))["conflicts"]) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "text,intent\nto [Oslo](arrivée),réserver"),
        ("a.txt", "to:O Oslo:B-arrivée <=> réserver"),
        ("a.jsonl", '{"text": "to Oslo", "intent": "réserver", "slots": SLOTS}'),
    ],
)
def test_a_label_is_one_label_in_either_form(write, name, text):
    text = text.replace("SLOTS", '[{"start": 3, "end": 7, "label": "arrivée"}]')
    assert score(write(name, text), write(f"b{name}", apart(text)))["sentence_accuracy"] == 1


def test_the_forms_of_a_text_are_held_out_together_and_the_draw_is_stable():
    lines = [Utterance(apart(f"café {n}"), "a") for n in range(20)]
    held = [u.text[-2:].strip() for u in hold_out(Splits(lines, [], [])).dev]
    assert held == ["2", "18"]
    both = [*lines, *(Utterance(f"café {n}", "a") for n in range(20))]
    assert [u.text[-2:].strip() for u in hold_out(Splits(both, [], [])).dev] == held * 2


def test_a_stored_models_labels_and_synonyms_may_be_in_another_form(tmp_path):
    stored = min((Path(__file__).parents[1] / "released").rglob("model/icsl.json"))
    folder = shutil.copytree(stored.parent, tmp_path / "model")
    description = json.loads(stored.read_text())
    labels = description["labels"]
    labels["intents"][0], labels["slots"][0] = apart("réserver"), apart("arrivée")
    description["slot_synonyms"] = {apart("arrivée"): {apart("l’aéroport"): "CDG"}}
    (folder / "icsl.json").write_text(json.dumps(description))
    spec = model_folder.read_spec(folder)
    assert (spec.labels.intents[0], spec.labels.slots[0]) == ("réserver", "arrivée")
    assert spec.synonyms.canonical("arrivée", "L'aéroport") == "CDG"


@pytest.mark.parametrize(
    "gold",
    [
        {"text": "to \u200eOslo\u202c", "slots": [{"start": 3, "end": 9, "label": "city"}]},
        {"text": "to [\u200eOslo\u202c](city)"},
        {"tokens": ["to", "\u200eOslo\u202c"], "tags": ["O", "B-city"]},
    ],
    ids=["offsets", "markup", "tags"],
)
def test_marks_at_the_ends_of_a_gold_span_make_no_answer_wrong(gold):
    assert read([gold])[0].slots[0].value == "Oslo"
    answer = {"text": "to \u200eOslo\u202c", "slots": [{"start": 4, "end": 8, "label": "city"}]}
    assert score([gold], [answer])["slot_f1"] == 1
