import json
from functools import partial

import numpy as np
import pytest

import icsl_jax
from icsl_jax.config.keys import Settings
from icsl_jax.data.examples import labelled_examples
from icsl_jax.parts import distillation
from tests import commands, tiny
from tests.starts import augmented
from tests.tiny import marked


def test_swapped_copies_keep_the_frame_and_take_values_of_the_type():
    data = [marked("[Oslo](from.city) to [San Jose](to.city) at [noon](time)!", "a")]
    texts = set()
    for copy in augmented(data, 30):
        assert [s.value for s in copy.slots] == [copy.text[s.start : s.end] for s in copy.slots]
        assert [s.label for s in copy.slots] == ["from.city", "to.city", "time"]
        texts.add(copy.text.removesuffix(" at noon!"))
    assert texts == {"Oslo to San Jose", "Oslo to Oslo", "San Jose to Oslo", "San Jose to San Jose"}


def test_swapped_copies_change_what_is_learnt_but_not_an_epochs_length(config, tmp_path):
    runs = [tmp_path / "plain", tmp_path / "swapped"]
    for run, copies in zip(runs, (0, 3), strict=True):
        assert (
            icsl_jax.train(config | {"train.swapped_copies": copies}, run)["train"]["steps"] == 24
        )
    assert commands.losses(runs[0]) != commands.losses(runs[1])


@pytest.mark.parametrize("run", ["trained", "trained_on_sets"])
def test_soft_targets_sit_on_first_pieces_and_lean_to_the_label(request, run):
    teacher = icsl_jax.load(request.getfixturevalue(run))
    annotate = partial(distillation.annotate, rng=None, config=Settings(), prepared=teacher)
    utterances = [
        marked("wake me at [noon](time)", "alarm"),
        icsl_jax.Utterance("fly from Oslo to Lima"),
    ]
    examples = labelled_examples(
        utterances, teacher.spec.aligner, teacher.spec.labels, annotate=annotate
    )
    is_word = examples.tags >= 0
    np.testing.assert_allclose(examples.soft_tags.sum(1), is_word, atol=0.01)
    assert examples.soft_tags[is_word].argmax(1).tolist() == examples.tags[is_word].tolist()
    intents = teacher.spec.labels.intents
    likeliest = examples.soft_intents[:, : len(intents)].argmax(1)
    assert [intents[i] for i in likeliest] == ["alarm", "flight"]
    assert examples.soft_intents.min() > 0


def test_a_student_learns_what_only_the_unlabelled_text_shows(icsl, config, trained, tmp_path):
    labelled = tiny.write_records(tmp_path / "few.jsonl", [marked("hello", "greet")])
    (tmp_path / "lines.txt").write_text("".join(u.text + "\n\n" for u in tiny.utterances(90)))
    own = {key: value for key, value in config.items() if not key.startswith("data.")}
    icsl(
        *("distil", trained, labelled, "--unlabelled", tmp_path / "lines.txt"),
        *("--test", trained / "gold/test.jsonl", "--workdir", tmp_path / "run"),
        *commands.flags(own | {"train.epochs": 25, "train.swapped_copies": 0}),
    )
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["test"]["sentence_accuracy"] > 0.8
    assert "soft labels" in (tmp_path / "run/model/README.md").read_text()


def test_data_with_labels_that_the_teacher_lacks_is_refused(icsl, encoder, trained, tmp_path):
    data = tiny.write_records(tmp_path / "a.jsonl", [marked("hello", "new")])
    flags = ["--workdir", tmp_path / "run", f"--config.model.encoder={encoder}"]
    assert (
        "lacks labels that the data has: new" in icsl("distil", trained, data, *flags, status=2)[1]
    )


@pytest.mark.parametrize(("task", "left"), [("intent", "slot"), ("slots", "intent")])
def test_a_student_of_one_task_does_not_learn_the_other(config, trained, tmp_path, task, left):
    changes = {"distil.teacher": trained, "model.task": task, "train.swapped_copies": 0}
    icsl_jax.train(config | changes | {"train.max_steps": 3}, tmp_path)
    first = commands.read_json_lines(tmp_path / "log.jsonl")[0]
    assert first[f"{left}_loss"] == 0 < first["loss"]
    labels = icsl_jax.load(tmp_path).spec.labels
    assert (bool(labels.intents), bool(labels.slots)) == (task == "intent", task == "slots")


def test_distilling_into_a_used_folder_is_refused_with_the_difference(icsl, config, trained):
    flags = commands.flags(config | {"train.epochs": 25})
    assert (
        "distil.teacher: ''" in icsl("distil", trained, "--workdir", trained, *flags, status=2)[1]
    )
