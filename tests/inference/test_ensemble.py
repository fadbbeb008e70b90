import json
import shutil

import numpy as np
import pytest

import icsl_jax
from icsl_jax import UserError
from tests import commands, tiny

TEXTS = ["fly to Oslo", "", "jjjj cold", "wake me at noon " * 40, "is it Lima to noon"]


@pytest.fixture(scope="module")
def rival(config, tmp_path_factory):
    """The same labels under other heads, in shorter windows."""
    folder = tmp_path_factory.mktemp("rival")
    heads = {"model.slot_head": "crf", "model.intent_head": "cosine", "model.pooling": "mean"}
    icsl_jax.train(config | heads | {"data.max_length": 32}, folder)
    return folder


def test_it_gives_the_mean_of_its_members_probabilities(trained, rival):
    *members, both = map(icsl_jax.load, (trained, rival, [trained, rival]))
    given = [icsl_jax.Utterance(text) for text in TEXTS]
    for text, *reads in zip(TEXTS, *(each.run(given) for each in (*members, both)), strict=True):
        *alone, together = (each.predict(text, top_k=9) for each in (*members, both))
        if not text:
            assert together == alone[0]
            continue
        for intent, probability in together.ranking:
            mean = np.mean([dict(each.ranking)[intent] for each in alone])
            assert probability == pytest.approx(mean, abs=2e-4)
        low, high = sorted(each.in_scope_confidence for each in alone)
        assert low - 1e-4 <= together.in_scope_confidence <= high + 1e-4
        a, b, tags = (np.exp(output.tags) for _, output in reads)
        np.testing.assert_allclose(tags, (a + b) / 2, atol=1e-6)
    np.testing.assert_allclose(both.transitions, members[1].transitions / 2)
    *pauses, reads = both.forward_in_steps(TEXTS)
    assert pauses == [None] * len(pauses) != []
    assert [both.decode(*each) for each in reads] == both.predict(TEXTS)
    assert repr(both).startswith("Ensemble of 2 models\n  Model: BERT")


@pytest.mark.parametrize("model", ["trained", "trained_on_sets"])
def test_copies_of_a_model_answer_as_it_does(request, model):
    folder = request.getfixturevalue(model)
    texts = ["wake me at noon, fly to Oslo", "is it cold", "fly from Oslo to Lima"]
    assert icsl_jax.load([folder] * 3).predict(texts) == icsl_jax.load(folder).predict(texts)


def test_the_verbs_take_names_joined_by_commas(icsl, trained, exported, config, data, tmp_path):
    names = f"{trained},{exported}"
    assert icsl("predict", names, "fly to Oslo")[0].startswith("flight")
    scores = json.loads(icsl("evaluate", names, data, "--json")[0])
    assert scores == icsl_jax.evaluate([trained, exported], data)
    quick = commands.flags(config | {"train.max_steps": 2})
    icsl("distil", names, "--workdir", tmp_path / "student", *quick)
    assert icsl_jax.load(tmp_path / "student").spec.labels == icsl_jax.load(names).spec.labels
    _, err = icsl("export", names, tmp_path / "out", status=2)
    assert "`icsl distil` makes one of an ensemble" in err


def test_a_folder_may_have_a_comma_in_its_name(exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "a,b")
    assert repr(icsl_jax.load(str(folder))).startswith("Model")


def test_models_that_differ_are_refused_by_name(trained, trained_on_sets, tmp_path):
    with pytest.raises(UserError, match=r"cannot be in one ensemble: only one of them has \w+"):
        icsl_jax.load([trained, trained_on_sets])
    other = shutil.copytree(trained / "model", tmp_path / "words") / "icsl.json"
    other.write_text(json.dumps(json.loads(other.read_text()) | {"splitting": "spaces"}))
    with pytest.raises(UserError, match="split text differently"):
        icsl_jax.load([trained, other.parent])
    with pytest.raises(UserError, match="nowhere does not exist"):
        icsl_jax.load(f"{trained},nowhere")
    with pytest.raises(UserError, match="is empty"):
        icsl_jax.load([])
    with pytest.raises(UserError, match="Load one model"):
        icsl_jax.load([trained, trained]).inspect(tiny.CITIES[0])
