"""The hooks that prepare a run, choose its batches, keep state and act inside the model."""

import shutil
from collections import Counter

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import logsumexp

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.method import check
from icsl_jax.training.blocks import StepBlock
from tests import commands, networks, tiny

METHODS = commands.ROOT / "experiments/methods"
HEADER = "import jax\nimport numpy as np\nfrom icsl_jax.method import *\n"


@pytest.fixture
def train(shallow_config, tmp_path):
    def train(source, name="run", config=(), **options):
        path = METHODS / f"{source}.py"
        if "\n" in source or "(" in source:
            (path := tmp_path / f"{name}.py").write_text(HEADER + source)
        keys = shallow_config | {"method.path": path} | dict(config)
        icsl_jax.train(keys, tmp_path / name, **options)
        return tmp_path / name

    return train


def weights(run):
    return load_file(run / "model/model.safetensors")


@pytest.mark.parametrize("slot_head", ["softmax", "crf"])
def test_a_weight_scales_its_examples_loss_and_gradient(train, slot_head):
    config = {"model.slot_head": slot_head, "train.max_steps": 6}
    scaled = train(
        "def loss(forward, params, batch, key, config):\n"
        "    terms = joint_loss(forward(params, batch, key), batch, config)\n"
        "    return {name: term._replace(total=3 * term.total) for name, term in terms.items()}",
        "scaled",
        config,
    )
    source = "def annotate(examples, rng, config): return [e._replace(weight=3) for e in examples]"
    commands.assert_same_training(train(source, "weighted", config), scaled)


def test_a_loss_may_transform_forward(train, shallow_run):
    source = """
def loss(forward, params, batch, key, config):
    return joint_loss(jax.checkpoint(jax.jit(forward))(params, batch, key), batch, config)
"""
    commands.assert_same_training(train(source), shallow_run)


def test_an_example_of_no_weight_teaches_nothing(train):
    source = """
def annotate(examples, rng, config):
    wrong = lambda e: e._replace(weight=0, intents=[{0}], tags=[{0}] * len(e.tags))
    return [wrong(e) if number % 2 else e for number, e in enumerate(examples)]
"""
    runs = (train(source.format(n), f"as{n}", {"model.slot_head": "crf"}) for n in (0, 1))
    commands.assert_same_training(*runs)


def test_soft_targets_that_are_the_labels_change_nothing(train, shallow_run):
    source = """
def prepare(start, config): return start._replace(prepared=start.spec)
def annotate(examples, rng, config, prepared):
    intents, tags = np.eye(prepared.num_intents), np.eye(prepared.num_tags)
    soft = lambda e: e._replace(soft_intents=intents[e.intents[0]], soft_tags=tags[e.tags])
    return [soft(e) if number % 2 else e for number, e in enumerate(examples)]
"""
    commands.assert_same_training(train(source), shallow_run)


def test_prepare_sees_neither_dev_nor_test_and_sets_first_weights(train):
    source = """
def prepare(start, config):
    assert not (start.data.dev or start.data.test or start.data.tests)
    assert start.embed(["hello", start.train[0]]).shape[0] == 2
    return start._replace(params=start.params | {"slot_head.bias": np.arange(start.spec.num_tags)})
def is_frozen(name, config): return name == "slot_head.bias"
"""
    bias = weights(train(source))["slot_head.bias"]
    assert bias.tolist() == list(range(len(bias)))


def test_a_model_takes_along_only_what_its_prediction_was_prepared_with(train, tmp_path):
    source = """
def prepare(start, config):
    return start._replace(prepared={"last": start.spec.labels.intents[-1], "bonus": np.full(1, 50)})
def decode(output, words, spec, config, prepared):
    return output.intents + prepared["bonus"] * np.equal(spec.labels.intents, prepared["last"]), []
"""
    (private := tmp_path / "private.py").write_text(
        "def prepare(start, config): return start._replace(prepared={'texts': 'confidential'})"
    )
    (tmp_path / "mine.py").write_text(HEADER + source)
    run = train("energy", config={"method.path": f"{private},{tmp_path / 'mine.py'}"})
    moved = shutil.move(run / "model", tmp_path / "moved")
    model = icsl_jax.load(moved, trust_code=True)
    assert {each.intent for each in model.predict(tiny.utterances(9))} == {
        model.spec.labels.intents[-1]
    }
    (stored,) = moved.rglob("prepared*")
    assert b"confidential" not in stored.read_bytes()


@pytest.mark.parametrize("batching", ["pack", "bucket", "pad"])
def test_balanced_batches_reach_the_step_as_they_were_chosen(train, monkeypatch, batching):
    seen, batches = [], StepBlock.batches

    def watched(block, examples):
        found = batches(block, examples)
        seen.extend(Counter(each[each >= 0].tolist()) for each in found.intents[: len(block.steps)])
        return found

    monkeypatch.setattr(StepBlock, "batches", watched)
    run = train("balanced_batches", config={"train.batching": batching})
    assert len(seen) == len(commands.losses(run)) == 24
    assert all(sorted(counts.values()) == [4, 4] for counts in seen)


HARDEST = """
def batches(train, model, epoch, rng, config):
    return np.argsort(-model.losses(train))[:40].reshape(5, 8)
"""


@pytest.mark.parametrize("stop", [8, 13, 17])
@pytest.mark.parametrize("name", ["hardest", "data_map", "mean_teacher", "adapters"])
def test_a_run_resumes_to_the_same_bytes(train, name, stop):
    source, config = HARDEST if name == "hardest" else name, {"train.checkpoint_every": 4}
    config |= {"model.dropout": 0.1, "train.keep": "best"}
    whole = train(source, "whole", config)
    with pytest.raises(KeyboardInterrupt):
        train(source, "resumed", config, on_progress=commands.stop_after(stop))
    resumed = train(source, "resumed", config)
    assert commands.results(resumed) == commands.results(whole)
    records = [[path.read_bytes() for path in run.glob("epochs/*")] for run in (whole, resumed)]
    assert records[0] == records[1] and len(records[0]) == (name == "data_map")


def test_a_data_map_has_each_examples_loss_and_changes_no_step(train, shallow_run, data):
    run, examples = train("data_map"), icsl_jax.read(data / "train.jsonl")
    assert commands.results(run) == commands.results(shallow_run)
    records = commands.read_json_lines(run / "epochs/data_map.jsonl")
    assert [(r["epoch"], r["text"]) for r in records] == [
        (epoch, each.text) for epoch in (1, 2) for each in examples
    ]
    alone = icsl_jax.evaluate(run, examples[:1])
    assert records[len(examples)]["loss"] == pytest.approx(
        alone["intent_loss"] + alone["slot_loss"], rel=1e-4
    )


def test_the_average_is_what_is_scored_and_saved(train, data):
    constant = {"train.schedule": "constant", "train.warmup_ratio": 0.0, "method.consistency": 0}
    first, second = (
        weights(
            train("mean_teacher", f"{n}", constant | {"train.max_steps": n, "method.ema_decay": 0})
        )
        for n in (1, 2)
    )
    run = train("mean_teacher", "mean", constant | {"train.max_steps": 2, "method.ema_decay": 0.1})
    start = weights(train("mean_teacher", "0", {"train.max_steps": 1, "train.learning_rate": 0}))
    averaged = weights(run)
    assert averaged.keys() == start.keys()
    for name, array in averaged.items():
        expected = 0.01 * start[name] + 0.09 * first[name] + 0.9 * second[name]
        np.testing.assert_allclose(array, expected, atol=1e-6, err_msg=name)
    logged = commands.read_json_lines(run / "log.jsonl")[-1]["dev"]["slot_loss"]
    assert icsl_jax.evaluate(run, data / "dev.jsonl")["slot_loss"] == pytest.approx(logged)


@pytest.mark.parametrize("family", ["electra", "modernbert"])
def test_adapters_are_saved_and_act_in_prediction(train, icsl, tmp_path, family):
    encoder = networks.write_family(tmp_path / "encoder", family)
    config = {"model.encoder": str(encoder), "method.adapter_scale": 1.0}
    run = train("adapters", config=config)
    with pytest.raises(UserError, match="own adapters"):
        icsl_jax.load(run)
    assert "own adapters" in icsl("export", run, tmp_path / "export", status=2)[1]

    still = config | {"train.learning_rate": 0, "train.max_steps": 1}
    untrained = train("adapters", "untrained", still)
    plain = train("def get_config(): return {'adapter_scale': 1.0}", "plain", still)
    states = [
        icsl_jax.load(each, trust_code=True).inspect("fly to Oslo").hidden_states
        for each in (plain, untrained, run)
    ]
    np.testing.assert_allclose(states[1], states[0], atol=1e-5)
    np.testing.assert_array_equal(states[2][0], states[1][0])
    assert (np.abs(states[2] - states[1]).max((1, 2))[1:] > 1e-3).all()


def test_a_later_stage_keeps_the_adapters_or_is_refused(train):
    first = train("adapters", "first")
    still = {"model.start_from": str(first), "train.learning_rate": 0, "train.max_steps": 1}
    np.testing.assert_equal(weights(train("adapters", "second", still)), weights(first))
    with pytest.raises(UserError, match=r"has the adapter \S+, which this run would lack"):
        train("data_map", "third", still)


@pytest.fixture
def dialogues():
    """The last turn alone says what the answer is."""
    turns = {"from": "fly", "to": "play"}
    return [
        {"text": city, "intent": name, "last_turn": turn}
        | {"slots": [{"start": 0, "end": len(city), "label": name}]}
        for city in ("Oslo", "Paris", "Rome") * 8
        for name, turn in turns.items()
    ]


def test_the_last_turn_is_read_and_never_tagged(train, dialogues, caplog):
    config = {"train.epochs": 40, "train.adam_epsilon": 1e-8, "data.dev_share": 0}
    run = train("last_turn", config=config | {"model.pooling": "mean"}, data={"train": dialogues})
    model = icsl_jax.load(run, trust_code=True)
    model.warm_up()
    for record, answer in zip(dialogues, model.predict(dialogues), strict=True):
        assert [(answer.intent, s.label, s.value) for s in answer.slots] == [
            (record["intent"], record["intent"], record["text"])
        ]
    inside = model.inspect(dialogues[0])
    assert inside.words.tolist() == ["Oslo"] and inside.pieces[-3:].tolist() == [
        "[SEP]",
        "fly",
        "[SEP]",
    ]

    long = {"text": "Oslo " * 200, "last_turn": "to " * 500 + "fly"}
    inside = model.inspect(long)
    assert len(inside.words) == 200 and np.bincount(inside.windows).max() == 96
    assert inside.pieces[-2] == "fly" and "only its end is read" in caplog.text


def test_a_second_segment_is_encoded_as_transformers_does_a_pair(train, one_layer):
    import torch
    import transformers

    run = train("last_turn", config={"train.learning_rate": 0, "train.max_steps": 1})
    ours = icsl_jax.load(run, trust_code=True).inspect({"text": "to Oslo", "last_turn": "fly from"})
    pair = transformers.AutoTokenizer.from_pretrained(one_layer)(
        "to Oslo", "fly from", return_tensors="pt", return_token_type_ids=True
    )
    with torch.no_grad():
        theirs = transformers.AutoModel.from_pretrained(one_layer)(**pair).last_hidden_state[0]
    assert pair["token_type_ids"].any()
    np.testing.assert_allclose(ours.hidden_states[-1], theirs, atol=1e-4)


def test_the_energy_orders_the_confidences_and_gets_a_threshold(train, data):
    run = train("energy", config={"train.epochs": 12})
    model, texts = icsl_jax.load(run, trust_code=True), icsl_jax.read(data / "test.jsonl")
    texts += [Utterance(text) for text in ("zzz", "the the the", "what is a quark", "?")]
    energies = np.array([logsumexp(model.inspect(each).intent_logits) for each in texts])
    answers = model.predict(texts)
    confidences = np.array([each.in_scope_confidence for each in answers])
    assert (np.diff(confidences[energies.argsort()]) >= -1e-4).all()
    assert confidences.max() > 0.9 > confidences.min() and model.spec.calibration.threshold == 0.5
    stored = commands.read_json_lines(run / "predictions/test.jsonl")
    np.testing.assert_allclose(
        [e["in_scope_confidence"] for e in stored], confidences[:-4], atol=2e-4
    )


def test_a_scores_scale_does_not_move_its_confidences(train):
    source = "def in_scope_score(output, spec, config): return {} * output.intent_logits.max() + 3"
    runs = [train(source.format(scale), f"by{n}") for n, scale in enumerate((0.001, 1000))]
    small, large = (commands.read_json_lines(run / "predictions/test.jsonl") for run in runs)
    np.testing.assert_allclose(
        *([each["in_scope_confidence"] for each in side] for side in (small, large)), atol=2e-3
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def prepare(start, config): return {}", r"must return start\._replace"),
        ("def prepare(start, config): return start._replace(spec=None)", "only to be read"),
        (
            "def prepare(start, config): return start._replace(train=[Utterance('a', 'x')])",
            "lacks: x",
        ),
        ("def prepare(start, config): return start._replace(params={'x': np.ones(2)})", "sets x"),
        ("def metrics(gold, predicted, config, prepared): return {}", "cannot be given `prepared`"),
        (
            "def prepare(start, config): return start._replace(prepared={'a': {1}})\n"
            "def in_scope_score(output, spec, config, prepared): return 0",
            "the model must store that",
        ),
        ("def annotate(examples, rng, config): return examples[1:]", "must return each example"),
        ("def annotate(examples, rng, config): return examples[::-1]", "Keep their order"),
        (
            "def annotate(examples, rng, config):"
            " return [e._replace(soft_tags=np.ones(2)) for e in examples]",
            "soft_tags that are not probabilities",
        ),
        ("def batches(train, model, epoch, rng, config): return [[len(train)]]", "places in"),
        ("def batches(train, model, epoch, rng, config): return [[0], []]", "none empty"),
        (
            "def batches(train, model, epoch, rng, config): return [np.random.permutation(50)]",
            "neither repeated nor resumed",
        ),
        ("def context(utterance, config): return utterance.extra['x']", "give each a default"),
        ("def context(utterance, config): return None", "must return a text"),
        ("def adapt(params, layer, states, batch, config): return states[0]", "in the shape"),
        (
            "def adapt(params, layer, states, batch, config):"
            " return states + 9 * states.mean(1, keepdims=True)",
            "reads neighbours",
        ),
        (
            "def update_state(state, params, step, config):"
            " return {'a': np.ones(2 if state else 1, np.float32)}",
            "same names, shapes and types",
        ),
        ("def scored_params(params, state, config): return {'x': np.ones(1)}", "gives x"),
        ("def in_scope_score(output, spec, config): return output.intents", "one finite number"),
        ("def after_epoch(model, epoch, config): return {'../x': []}", "cannot name a file"),
        ("def after_epoch(model, epoch, config): return {'x': [1]}", "after_epoch failed"),
        ("PART = 'prototype'\ndef get_config(): return {}", "Did you mean prototypes"),
    ],
)
def test_a_mistake_is_named_before_training(shallow_config, tmp_path, source, message):
    (path := tmp_path / "mine.py").write_text(HEADER + source)
    with pytest.raises(UserError, match=rf"mine\.py.*{message}"):
        check(path, shallow_config)
