"""Records from a program, in the forms that programs hold them."""

import datasets
import numpy as np
import pandas as pd
import pytest

import icsl_jax
from icsl_jax import UserError, Utterance, read
from icsl_jax.config.keys import DataSettings
from icsl_jax.data.loading import read_splits
from tests import tiny

UTTERANCES = tiny.utterances(12)
RECORDS = [utterance.to_dict() for utterance in UTTERANCES]
FORMS = {
    "utterances": lambda: UTTERANCES,
    "dicts": lambda: RECORDS,
    "generator": lambda: iter(RECORDS),
    "frame": lambda: pd.DataFrame(RECORDS),
    "iterrows": lambda: pd.DataFrame(RECORDS).iterrows(),
    "itertuples": lambda: pd.DataFrame(RECORDS).itertuples(),
    "dataset": lambda: datasets.Dataset.from_list(RECORDS),
    "streamed dataset": lambda: datasets.Dataset.from_list(RECORDS).to_iterable_dataset(),
    "frame of arrays": lambda: datasets.Dataset.from_list(RECORDS).to_pandas(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_file_does(form, caplog):
    assert read(FORMS[form]()) == UTTERANCES
    assert not caplog.text


def test_a_datasets_class_numbers_become_their_names():
    features = datasets.Features(
        tokens=datasets.List(datasets.Value("string")),
        ner_tags=datasets.List(datasets.ClassLabel(names=["O", "B-to", "I-to"])),
        label=datasets.ClassLabel(names=["greet", "flight"]),
    )
    columns = {
        "tokens": [["to", "San", "Jose"], ["hello", "you"]],
        "ner_tags": [[0, 1, 2], [0, 0]],
        "label": [1, -1],
    }
    first, second = read(datasets.Dataset.from_dict(columns, features))
    assert (first.intent, [(s.label, s.value) for s in first.slots]) == (
        "flight",
        [("to", "San Jose")],
    )
    assert (second.intent, second.slots) == (None, ())


def test_a_frames_empty_cells_and_own_titles():
    frame = pd.DataFrame({"Frage": ["a", "b"], "Klasse": [7, np.nan]})
    expected = [Utterance("a", "7"), Utterance("b")]
    for each in (frame, frame.convert_dtypes()):
        assert read(each, columns="text=Frage,intent=Klasse") == expected
    assert read(zip("ab", [np.int64(7), None], strict=True)) == expected
    with pytest.raises(UserError, match=r"no .text.*frage.*columns="):
        read(frame)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": RECORDS * 500}, "data="),
        ({"config": pd.DataFrame(RECORDS)}, "data="),
        ({"config": {"data.path": RECORDS * 500}}, "data="),
        ({"config": {"data": RECORDS * 500}}, "data="),
        ({"data": ["some text"] * 5000}, "data:1: 'some text' is not a record"),
        ({"data": {"train": [*RECORDS, {"text": 5, "slots": 5}]}}, r'data\["train"\]:13: "slots"'),
        ({"data": {"trian": RECORDS}}, "Did you mean train"),
        ({"data": {"text": ["a"], "intent": ["b"]}}, "no split 'text'"),
        ({"data": {"dev": RECORDS, "validation": RECORDS}}, "two keys"),
        ({"data": {"train": RECORDS, "tests": {"../x": RECORDS}}}, "cannot be called"),
        ({"data": {"train": []}}, "holds no utterances"),
        ({"data": 5}, "must be a path"),
    ],
)
def test_a_mistake_gets_a_short_message(arguments, message):
    with pytest.raises(UserError, match=message) as refusal:
        icsl_jax.train(**arguments)
    assert len(str(refusal.value)) < 3000


def test_records_given_for_a_split_are_all_used_whatever_split_they_came_from():
    demo = read("demo")
    mixed = [utterance for utterance in demo if utterance.split != "test"]
    splits = read_splits(DataSettings(), {"train": mixed, "test": demo})
    assert (splits.train, splits.dev, splits.test) == (mixed, [], demo)
    assert [len(part) for part in read_splits(DataSettings(), demo).parts.values()] == [
        554,
        86,
        126,
    ]
