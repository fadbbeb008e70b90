import itertools
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import icsl_jax
from icsl_jax import Utterance
from icsl_jax.metrics.evaluation import score_model
from tests.tiny import marked


@pytest.fixture(scope="module")
def model(trained):
    return icsl_jax.load(trained)


def labels(prediction):
    return prediction.intent, [
        (slot.start, slot.end, slot.label, slot.value) for slot in prediction.slots
    ]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("intent", "markup"),
    [
        ("flight", "[İzmir](from) to [Köln](to) 🙂 now"),
        ("flight", "to [Winston-Salem](to) at [5:30pm](time)."),
        ("flight", "  FLY  to [San  Jose](to) "),
        ("flight", "订去[北京](to)的票"),
        ("weather", "[Oslo](city)'s weather"),
        ("alarm", "wake me at [6](hour)[am](half)"),
    ],
)
def test_spans_are_exact(model, intent, markup, form):
    expected = marked(unicodedata.normalize(form, markup), intent)
    assert labels(model.predict(expected.text)) == labels(expected)


def test_a_blank_text_gets_an_empty_record(model):
    assert [p.to_dict() for p in model.predict(["", " \t"])] == [
        {"text": text, "intent": None, "slots": [], "out_of_scope": True} for text in ("", " \t")
    ]
    assert model.predict([]) == []


@settings(max_examples=30)
@given(texts=st.lists(st.text(max_size=150), max_size=3))
def test_any_text_gets_a_sound_record(model, texts):
    predictions = model.predict(texts)
    assert [prediction.text for prediction in predictions] == texts
    for prediction in predictions:
        assert (prediction.intent is None) == (not prediction.text.strip())
        assert all(
            slot.value == prediction.text[slot.start : slot.end] != "" for slot in prediction.slots
        )
        assert all(a.end <= b.start for a, b in itertools.pairwise(prediction.slots))


def test_results_depend_on_neither_batch_size_nor_order(trained, model, data):
    gold = icsl_jax.read(data / "test.jsonl")
    scores, predictions = score_model(model, gold)
    assert scores["n"] == 37
    for batch_size, order in itertools.product((1, 8, 32), (1, -1)):
        other_scores, others = score_model(
            icsl_jax.load(trained, batch_size=batch_size), gold[::order]
        )
        assert other_scores == pytest.approx(scores, abs=1e-5)
        assert list(map(labels, others[::order])) == list(map(labels, predictions))
    alone = [score_model(model, [utterance])[0]["intent_loss"] for utterance in gold]
    assert scores["intent_loss"] == pytest.approx(sum(alone) / 37, abs=1e-5)


def test_a_long_utterance_is_tagged_and_scored_to_its_end(model):
    gold = marked("hello " * 300 + "[Oslo](city)", "weather")
    ((_, reading),) = model.forward([gold])
    assert len(reading.tags) == 301
    scores, (prediction,) = score_model(model, [gold])
    assert scores["slot_recall"] == ((1800, 1804, "city", "Oslo") in labels(prediction)[1])
    assert 0 < prediction.confidence <= 1


def test_warming_up_compiles_the_six_shapes_that_serve_all_lengths(trained, compilations):
    (model := icsl_jax.load(trained)).warm_up()
    assert len(compilations) == 6
    texts = ["to " * length for length in range(1, 201)]
    assert [p.intent for p in model.predict(texts)] == [
        model.predict(text).intent for text in texts
    ]
    assert len(compilations) == 6


def test_a_stream_answers_before_its_input_ends(model):
    assert next(model.stream(itertools.repeat("fly to Oslo " * 5))).intent == "flight"


def test_bfloat16_gives_the_same_labels(trained, model, data):
    gold = icsl_jax.read(data / "test.jsonl")
    rounded = icsl_jax.load(trained, precision="bfloat16")
    assert list(map(labels, rounded.predict(gold))) == list(map(labels, model.predict(gold)))


def test_given_words_are_kept(model):
    assert model.predict([Utterance("fly to Oslo", words=("fly", "to", "Oslo"))])[0].words == (
        "fly",
        "to",
        "Oslo",
    )
