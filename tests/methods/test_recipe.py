"""How parts combine, and that a built-in one is no more than a method file."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import icsl_jax
import icsl_jax.parts
from icsl_jax import UserError
from icsl_jax.method import check
from icsl_jax.part import BUILT_IN
from icsl_jax.training.resolve import resolve_config
from tests import commands, tiny

METHODS, PARTS = commands.ROOT / "experiments/methods", Path(icsl_jax.parts.__file__).parent


def examples(*names):
    return ",".join(str(METHODS / f"{name}.py") for name in names)


def first_step(run):
    return commands.read_json_lines(run / "log.jsonl")[0]


@pytest.fixture
def write(tmp_path):
    def write(**sources):
        header = "from icsl_jax.method import *\nimport numpy as np\n"
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(header + source)
        return ",".join(str(tmp_path / f"{name}.py") for name in sources)

    return write


def test_the_step_and_the_loop_name_no_built_in_part():
    assert sorted(BUILT_IN) == sorted(path.stem for path in PARTS.glob("[!_]*.py"))
    for name in ("train", "step", "loop", "callbacks", "feed"):
        source = (PARTS.parent / f"training/{name}.py").read_text("utf-8")
        assert not re.search(
            "prototype|zero.shot|self.training|distil|teacher|swapp|bigram", source
        )


@pytest.fixture(scope="module")
def with_every_part(shallow_config, trained, tmp_path_factory):
    """Some configs and their runs, which between them have each built-in part at work."""
    folder = tmp_path_factory.mktemp("every")
    labelled = [u for u in tiny.utterances(90) if u.intent != "music"]
    unlabelled = [icsl_jax.Utterance(u.text) for u in tiny.utterances(90, 5)]
    tiny.write_records(folder / "train.jsonl", [*labelled, *unlabelled])
    intents = sorted({intent for u in tiny.utterances(90) for intent in u.intents})
    (folder / "labels.json").write_text(json.dumps({"intents": [*intents, "order_food"]}))
    few = shallow_config | {
        "data.path": str(folder / "train.jsonl"),
        "data.labels": str(folder / "labels.json"),
        **{"model.intent_head": "cosine", "model.pooling": "mean", "train.intent_names": True},
        **{"model.slot_head": "bigram", "model.slot_prior_penalty": 5.0},
        **{"train.swapped_copies": 2, "train.masked_values": 0.2},
        **{"self_training.near_from": -50, "self_training.most_imbalance": 50},
    }
    student = shallow_config | {"distil.teacher": str(trained)}
    (folder / "own.templates").write_text(tiny.TEMPLATES)
    sets = {"data.label_sets": str(folder / "own.templates"), "model.intent_head": "cosine"}
    configs = {"few": few, "distillation": student, "pretraining": shallow_config | sets}
    adapted = {"model.adapter": str(folder / "pretraining"), "rehearsal.lines": 2}
    configs["adapted"] = shallow_config | adapted | {"data.labels": str(folder / "slots.json")}
    slots = {slot.label for u in tiny.utterances(200) for slot in u.slots}
    (folder / "slots.json").write_text(json.dumps({"slots": [*sorted(slots), "amount"]}))
    for name, config in configs.items():
        icsl_jax.train(config, folder / name)

    def of(part):
        name = "adapted" if part in ("slot_prototypes", "rehearsal") else part
        name = name if name in configs else "few"
        return configs[name], folder / name

    return of


@pytest.mark.parametrize("part", BUILT_IN)
def test_a_copy_of_a_built_in_part_gives_the_same_bytes(with_every_part, tmp_path, part):
    config, run = with_every_part(part)
    config = config | {"method.path": shutil.copy(PARTS / f"{part}.py", tmp_path / "mine.py")}
    icsl_jax.train(config, tmp_path / "copy")
    assert commands.results(tmp_path / "copy") == commands.results(run)

    # It was the copy that acted, and it did something.
    (tmp_path / "mine.py").write_text(f"PART = {part!r}\ndef get_config(): return {{}}")
    icsl_jax.train(config, tmp_path / "without")
    assert commands.results(tmp_path / "without") != commands.results(run)


@pytest.mark.parametrize("part", [name for name in BUILT_IN if name != "pretraining"])
def test_a_copy_does_nothing_where_its_keys_are_off(shallow_config, shallow_run, tmp_path, part):
    icsl_jax.train(shallow_config | {"method.path": PARTS / f"{part}.py"}, tmp_path)
    assert commands.results(tmp_path) == commands.results(shallow_run)


def test_three_examples_make_one_run_in_which_each_acts(shallow_config, tmp_path):
    names, runs = ["contrastive", "lora", "asr_noise"], {}
    for left_out in ["none", *names]:
        path = examples(*(name for name in names if name != left_out))
        icsl_jax.train(shallow_config | {"method.path": path}, tmp_path / left_out)
        runs[left_out] = tuple(commands.losses(tmp_path / left_out))
    assert len(set(runs.values())) == 4
    assert first_step(tmp_path / "none").keys() >= {"intent_loss", "slot_loss", "contrastive_loss"}
    assert icsl_jax.load(tmp_path / "none").predict("fly to Oslo").intent


def test_one_part_may_change_a_usual_term_that_the_others_keep(shallow_config, tmp_path):
    config, found = shallow_config | {"train.max_steps": 1}, {}
    lists = [["logit_adjustment"], ["contrastive"], ["contrastive", "logit_adjustment"]]
    for number, names in enumerate(lists):
        icsl_jax.train(config | {"method.path": examples(*names)}, tmp_path / str(number))
        found[number] = first_step(tmp_path / str(number))
    adjusted, contrastive, both = found.values()
    assert adjusted["intent_loss"] != pytest.approx(contrastive["intent_loss"], rel=1e-3)
    assert both["intent_loss"] == pytest.approx(adjusted["intent_loss"], rel=1e-5)
    assert both["contrastive_loss"] == pytest.approx(contrastive["contrastive_loss"], rel=1e-5)


def test_a_term_that_one_part_leaves_out_stays_out(shallow_config, tmp_path):
    changes = {"method.path": examples("contrastive", "spans"), "train.share_tag_parts": False}
    icsl_jax.train(shallow_config | changes | {"train.max_steps": 1}, tmp_path)
    terms = {name for name in first_step(tmp_path) if name.endswith("_loss")}
    assert terms == {"intent_loss", "span_loss", "contrastive_loss"}


def test_each_file_reads_a_shared_key_by_its_own_name(shallow_config):
    keys = {"method.path": examples("adversarial", "contrastive"), "method.contrastive_weight": 7}
    config = resolve_config(shallow_config | keys)
    recipe = icsl_jax.parts.make_recipe(config.settings, config.splits, config.method)
    assert [hook.config.method.weight for hook in recipe.hooks("loss")] == [1.0, 7.0]


@pytest.mark.parametrize(
    ("names", "action"),
    [
        (("slot_gated", "context"), "define make_heads"),
        (("rdrop", "logit_adjustment"), "give intent in loss"),
        (("mlm", "rdrop"), "give intent in loss"),
    ],
)
def test_examples_that_clash_are_refused_by_name(shallow_config, names, action):
    with pytest.raises(UserError, match=rf"{names[0]}\.py and \S+{names[1]}\.py .* both {action}"):
        check(examples(*names), shallow_config)


@pytest.mark.parametrize(
    ("source", "action"),
    [
        ("def features(utterance, spec, config): return {'x': 1}", "give x in features"),
        ("def metrics(gold, predicted, config): return {'x': 1}", "give x in metrics"),
        ("def after_epoch(model, epoch, config): return {'x': []}", "give x in after_epoch"),
        ("def in_scope_score(output, spec, config): return 0", "define in_scope_score"),
        ("PART = 'zero_shot'\ndef get_config(): return {}", "take the place of zero_shot"),
    ],
)
def test_two_files_cannot_give_one_thing(shallow_config, write, source, action):
    with pytest.raises(UserError, match=rf"a\.py and \S+b\.py .* both {action}"):
        check(write(a=source, b=source), shallow_config)


def test_a_file_may_clash_with_a_built_in_part(shallow_config, trained, write):
    path = write(mine="def labels_from(config): return ''")
    with pytest.raises(UserError, match=r"the built-in distillation and \S+mine\.py cannot"):
        check(path, shallow_config | {"distil.teacher": str(trained)})


def test_features_and_scores_are_merged_and_augment_is_chained(shallow_config, write, tmp_path):
    part = """
def features(utterance, spec, config): return {{'{0}': 1.0}}
def metrics(gold, predicted, config): return {{'{0}': 0.5}}
def augment(utterances, epoch, rng, config):
    assert all(u.text.endswith('{1}') for u in utterances)
    return [edit(u, [(len(u.text), len(u.text), ' {0}')]) for u in utterances]
def loss(forward, params, batch, key, config):
    terms = joint_loss(forward(params, batch, key), batch, config)
    both = batch.extra['a'] + batch.extra['b']
    return terms | {{'{0}': Term(both.sum(), terms['intent'].count)}}
"""
    path = write(a=part.format("a", ""), b=part.format("b", " a"))
    metrics = icsl_jax.train(shallow_config | {"method.path": path}, tmp_path / "run")
    assert (metrics["test"]["a"], metrics["test"]["b"]) == (0.5, 0.5)
    step = first_step(tmp_path / "run")
    np.testing.assert_allclose([step["a_loss"], step["b_loss"]], 2)
