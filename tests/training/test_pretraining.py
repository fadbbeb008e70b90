"""Pretraining an adapter on many label sets, and what runs then make of it."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.export.folder import export
from icsl_jax.training.resolve import resolve_config
from icsl_jax.training.train import prepare
from tests import commands, tiny
from tests.commands import ROOT
from tests.networks import write_family

LABELS = """\
intents: [weather, wake_me]
slots:
  destination: where to fly to
  time:
    examples: [noon, 7 am]
"""
PART = ROOT / "icsl_jax/parts/pretraining.py"
TEXTS = ["fly to Lima at 6 pm", "is it cold in San Jose", "wake me at noon"]


@pytest.fixture(scope="module")
def keys(one_layer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("label_sets")
    (folder / "own.templates").write_text(tiny.TEMPLATES)
    (folder / "labels.yml").write_text(LABELS)
    keys = {"data.labels": str(folder / "labels.yml"), "data.label_sets": str(folder)}
    keys |= {"model.encoder": one_layer, "model.dropout": 0.0, "pretraining.rank": 8}
    return keys | {"train.precision": "float32", "train.batch_size": 8, "train.epochs": 2}


@pytest.fixture(scope="module")
def pretrained(keys, tmp_path_factory):
    sets = ",".join([keys["data.label_sets"], str(repeated(tmp_path_factory))])
    more = {"data.label_sets": sets, "train.epochs": 4, "train.learning_rate": 1e-3}
    more |= {"pretraining.anchor_weight": 0.0, "pretraining.plain_words": 0.0}
    icsl_jax.train(keys | more, run := tmp_path_factory.mktemp("pretrained"))
    return run


def repeated(tmp_path_factory):
    """A data set beside the templates. Its length makes the epochs'."""
    path = tmp_path_factory.mktemp("lines") / "lines.jsonl"
    return tiny.write_records(path, [Utterance(f"hello {n}", "hello", ()) for n in range(800)])


@pytest.fixture(scope="module")
def adapted(keys, pretrained):
    names = ("data.labels", "model.encoder", "train.precision")
    return {name: keys[name] for name in names} | {"model.adapter": str(pretrained)}


def values(model, text):
    return {slot.label: slot.value for slot in model.predict(text).slots}


def test_slots_are_found_by_their_names_and_the_model_needs_no_adapter(
    adapted, pretrained, tmp_path, caplog
):
    shutil.copy(pretrained / "adapter.safetensors", file := tmp_path / "mine.safetensors")
    icsl_jax.train(
        adapted | {"model.adapter": str(file), "slot_prototypes.inside_bonus": 0},
        run := tmp_path / "run",
    )
    assert "WARNING" not in caplog.text
    file.unlink()
    export(run / "model", tmp_path / "export", False, list(map(Utterance, TEXTS)))
    for model in map(icsl_jax.load, (run, tmp_path / "export")):
        assert values(model, TEXTS[0]) == {"destination": "Lima", "time": "6 pm"}
    assert str(tmp_path) not in (run / "model/icsl.json").read_text()

    # The pretraining run's own heads are read from the same texts, in JAX and before rounding.
    ours, theirs = (icsl_jax.load(each).inspect(TEXTS[0]) for each in (run, pretrained))
    np.testing.assert_allclose(ours.tag_logits, theirs.tag_logits, atol=0.05, rtol=0.01)


def test_a_labels_file_may_list_only_slots(adapted, tmp_path):
    (labels := tmp_path / "labels.yml").write_text("slots: [time]")
    icsl_jax.train(adapted | {"data.labels": str(labels)}, tmp_path / "run")
    model = icsl_jax.load(tmp_path / "run")
    answer = model.predict(TEXTS[2])
    assert (answer.intent, answer.out_of_scope, answer.slots[0].value) == (None, False, "noon")


def test_a_slot_with_no_examples_is_kept_beside_one_that_has_some(adapted, tmp_path):
    lines = [
        {"text": f"{start} [{time}](time)", "intent": "wake_me"}
        for start in ("wake me at", "at")
        for time in ("noon", "6 am", "7 pm")
    ]
    (data := tmp_path / "lines.csv").write_text(
        "text,intent\n" + "".join(f"{r['text']},{r['intent']}\n" for r in lines)
    )
    icsl_jax.train(adapted | {"data.path": str(data)}, tmp_path / "run")
    model = icsl_jax.load(tmp_path / "run")
    assert values(model, TEXTS[0]) == {"destination": "Lima", "time": "6 pm"}
    assert model.spec.calibration.slot_slope == pytest.approx(0.25)  # With no dev set to refine it.


def test_fewer_examples_get_a_lower_rate_unless_the_model_cannot_read_their_labels(
    adapted, tmp_path
):
    def rate(config, count, intent="wake_me"):
        lines = [Utterance(f"wake me at {n}", intent) for n in range(count)]
        config = config | {"data.dev_share": 0.0}
        return resolve_config(config, tmp_path / "none", lines).settings.train.learning_rate

    full = rate(adapted | {"model.adapter": ""}, 2)
    assert rate(adapted, 2) < rate(adapted, 20) < rate(adapted, 300) == full
    icsl_jax.train(adapted, tmp_path / "zero")
    later = {"model.start_from": str(tmp_path / "zero"), "data.labels": adapted["data.labels"]}
    assert rate(later, 2) == rate(adapted, 2)
    (labels := tmp_path / "more.yml").write_text(LABELS.replace("weather", "weather, snooze"))
    assert rate(later | {"data.labels": str(labels)}, 2, "snooze") == full
    icsl_jax.train(adapted, tmp_path / "one", data=[Utterance("wake me", "wake_me")])
    assert rate(later | {"model.start_from": str(tmp_path / "one")}, 2) == full


def test_a_run_that_is_resumed_on_two_devices_learns_the_same_adapter(keys, tmp_path):
    keys = keys | {"train.epochs": 6, "train.checkpoint_every": 2, "train.adam_epsilon": 1e-3}
    icsl_jax.train(keys, whole := tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(keys, run := tmp_path / "run", on_progress=commands.stop_after(3))
    _, err = commands.finish(commands.start(["train", "--workdir", run], devices=2))
    assert "Resuming after step" in err
    ours, theirs = (load_file(each / "adapter.safetensors") for each in (run, whole))
    assert all(each.any() for name, each in ours.items() if name.endswith(".up"))
    for name, each in theirs.items():
        np.testing.assert_allclose(ours[name], each, atol=0.01 * np.abs(each).max())


def test_only_the_layers_kernels_change(pretrained, keys, tmp_path):
    plain = keys | {"data.label_sets": ""}
    icsl_jax.train(plain, tmp_path)
    old, new = (load_file(run / "model/model.safetensors") for run in (tmp_path, pretrained))
    changed = {n for n in old if n.startswith("encoder.") and not np.array_equal(old[n], new[n])}
    assert changed == {n for n in old if n.startswith("encoder.layer_") and n.endswith("kernel")}
    assert all(np.linalg.matrix_rank(new[n] - old[n], tol=1e-4) <= 8 for n in changed)


def test_an_adapter_fits_only_the_weights_that_it_was_made_for(adapted, pretrained, tmp_path):
    other = tiny.write_encoder(tmp_path / "other", tiny.encoder_tensors(deviation=0.1))
    with pytest.raises(UserError, match=r"made for other weights than model\.encoder has"):
        icsl_jax.train(adapted | {"model.encoder": str(other)}, tmp_path / "run")
    content = (pretrained / "adapter.safetensors").read_bytes()
    cases = {
        "cannot be read": content[:-9],
        "does not match its checksum": content[:-1] + bytes([content[-1] ^ 1]),
        "is not an adapter": (pretrained / "model/model.safetensors").read_bytes(),
    }
    for message, content in cases.items():
        (file := tmp_path / "other.safetensors").write_bytes(content)
        with pytest.raises(UserError, match=message):
            icsl_jax.train(adapted | {"model.adapter": str(file)}, tmp_path / "run")
    with pytest.raises(UserError, match="does not exist"):
        icsl_jax.train(adapted | {"model.adapter": str(tmp_path)}, tmp_path / "run")


def test_a_run_knows_its_label_sets_by_their_content(keys, tmp_path):
    (file := tmp_path / "own.templates").write_text(tiny.TEMPLATES)
    keys = keys | {"data.label_sets": str(file)}
    before = resolve_config(keys, tmp_path / "run").hashes
    file.write_text(tiny.TEMPLATES.replace("6; 7", "6; 8"))
    assert resolve_config(keys, tmp_path / "run").hashes != before


def test_a_users_file_is_not_overwritten_by_the_adapter(keys, tmp_path):
    (tmp_path / "adapter.safetensors").write_text("mine")
    with pytest.raises(UserError, match=r"adapter\.safetensors would be overwritten"):
        icsl_jax.train(keys, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["adapter.safetensors"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"model.adapter": "assistants"}, "makes a new adapter"),
        ({"data.label_sets": "", "method.path": PART}, "needs data.label_sets"),
        ({"model.system": "intent_gating"}, "is for model.encoder"),
        ({"model.intent_head": "linear"}, "Set model.intent_head=cosine"),
        ({"method.path": ROOT / "experiments/methods/asr_noise.py", "method.rate": 1.0}, "augment"),
    ],
)
def test_what_pretraining_cannot_do_is_refused(keys, tmp_path, more, message):
    with pytest.raises(UserError, match=message):
        icsl_jax.train(keys | more, tmp_path)


def test_a_copy_of_the_part_passes_the_checks_of_a_method(keys, tmp_path, caplog):
    """They hold its loss to be the same however an update is packed, or split among devices."""
    copy = shutil.copy(PART, tmp_path / "mine.py")
    prepare(resolve_config(keys | {"method.path": str(copy)}, tmp_path / "run"))
    assert "needs one device" not in caplog.text


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_any_family_takes_an_adapter(keys, tmp_path, family):
    keys = keys | {"model.encoder": str(write_family(tmp_path / "encoder", family))}
    setup, state = prepare(resolve_config(keys, tmp_path / "run"))
    kernels = [n for n in state.params if n.startswith("encoder.layer_") and n.endswith("kernel")]
    assert len(setup.fns.trainable(state.params)) == 2 * len(kernels) + 4 > 4
