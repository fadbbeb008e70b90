"""What each example must show, and the hooks that no example uses."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from safetensors.numpy import load_file

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.serve.routes import make_app
from tests import commands, tiny
from tests.alike import as_evaluated

METHODS = commands.ROOT / "experiments/methods"
TABLE = "encoder.words.embedding"


@pytest.fixture(scope="module")
def base(config, one_layer):
    return config | {"model.encoder": one_layer, "model.dropout": 0.0, "train.keep": "last"}


def weights(run):
    return load_file(run / "model/model.safetensors")


@pytest.fixture(scope="module")
def untrained(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    icsl_jax.train(base | {"train.learning_rate": 0, "train.max_steps": 1}, folder)
    return folder


def test_lora_scores_saves_and_exports_what_it_trained(icsl, base, data, untrained, tmp_path):
    run, config = tmp_path / "run", {"method.path": METHODS / "lora.py", "method.rank": 2}
    metrics = icsl_jax.train(base | config | {"train.epochs": 20}, run)
    before, after = weights(untrained), weights(run)
    assert after.keys() == before.keys() and not (run / "model/method.py").exists()
    for name in filter(lambda name: name.startswith("encoder."), after):
        rank = np.linalg.matrix_rank(np.atleast_2d(after[name] - before[name]), tol=1e-4)
        assert rank == (2 if "layer_" in name and name.endswith("kernel") else 0), name

    # The rate has all but reached 0, so the last epoch's loss is that of the final weights.
    last = commands.read_json_lines(run / "log.jsonl")[-1]
    on_train = icsl_jax.evaluate(run, data, split="train")
    assert on_train["slot_loss"] == pytest.approx(last["train"]["slot_loss"], rel=0.1)
    icsl("export", run, tmp_path / "export")
    exported = icsl_jax.evaluate(tmp_path / "export", data)
    assert exported["slot_loss"] == pytest.approx(metrics["test"]["slot_loss"], rel=1e-3)


def test_noise_is_new_in_each_epoch_spares_dev_and_resumes(base, untrained, tmp_path):
    config = base | {"method.path": METHODS / "asr_noise.py", "method.rate": 0.5}
    config |= {"train.epochs": 3, "train.checkpoint_every": 5, "train.swapped_copies": 1}
    run, resumed = tmp_path / "run", tmp_path / "resumed"
    assert icsl_jax.train(config, run)["train"]["steps"] == 36
    for name in ("gold/dev.jsonl", "gold/test.jsonl"):
        assert (run / name).read_bytes() == (untrained / name).read_bytes()
    steps = [line for line in commands.read_json_lines(run / "log.jsonl") if "step" in line]
    assert len({sum(s["pieces"] for s in steps if s["epoch"] == n) for n in (1, 2, 3)}) == 3
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, resumed, on_progress=commands.stop_after(18))
    icsl_jax.train(config, resumed)
    assert commands.results(resumed) == commands.results(run)


def test_a_hook_that_changes_nothing_gets_train_alone_and_trains_as_none_does(
    shallow_config, shallow_run, data, tmp_path
):
    (tmp_path / "mine.py").write_text(
        "def augment(utterances, epoch, rng, config):\n"
        f"    assert {{u.file for u in utterances}} == {{{str(data / 'train.jsonl')!r}}}\n"
        "    return utterances\n"
    )
    icsl_jax.train(shallow_config | {"method.path": tmp_path / "mine.py"}, tmp_path / "run")
    commands.assert_same_training(tmp_path / "run", shallow_run)


def answer(number, slot, **more):
    """Only the field tells which slot the number is."""
    fields = {"context": {"requestedSlots": [slot]}, **more}
    return replace(tiny.marked(f"[{number}]({slot})", "inform"), extra=fields)


@pytest.fixture(scope="module")
def with_context(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("context")
    for split, repeats in (("train", 3), ("dev", 1), ("test", 1)):
        answers = [answer(n, s, id=n) for n in range(10) for s in ("people", "time")] * repeats
        tiny.write_records(folder / f"{split}.jsonl", answers)
    config = base | {"data.path": str(folder), "method.path": METHODS / "context.py"}
    config |= {"train.epochs": 15, "train.keep": "answer_accuracy"}
    icsl_jax.train(config, folder / "run")
    return config, folder


def test_a_field_reaches_the_heads_in_training_evaluate_and_predict(icsl, with_context, tmp_path):
    folder = with_context[1]
    metrics = json.loads((folder / "run/metrics.json").read_text())
    assert metrics["dev"]["slot_f1"] == metrics["test"]["answer_accuracy"] == 1
    report = (folder / "run/report.html").read_text("utf-8")
    assert "Scores by context.requestedSlots" in report and "answer_accuracy on dev" in report

    model = shutil.copytree(folder / "run/model", tmp_path / "model")
    flags = ("--trust-code", "--json")
    by = ("--by", "context.requestedSlots")
    scores = json.loads(icsl("evaluate", model, folder / "test.jsonl", *by, *flags)[0])
    assert [each["answer_accuracy"] for each in scores.pop("by").values()] == [1, 1]
    assert scores == as_evaluated(metrics)
    requests = [{"text": "7", **answer(7, slot, id=slot).extra} for slot in ("time", "people")]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(each) + "\n" for each in requests))
    out = icsl("predict", model, "--input", tmp_path / "in.jsonl", *flags)[0]
    replies = list(map(json.loads, out.splitlines()))
    assert [(r["id"], r["slots"][0]["label"]) for r in replies] == [("time",) * 2, ("people",) * 2]
    assert [u.to_dict() for u in icsl_jax.load(model, trust_code=True).predict(requests)] == replies


def test_a_field_reaches_the_server_and_a_bad_one_is_refused(with_context):
    app = make_app(icsl_jax.load(with_context[1] / "run", trust_code=True))
    items = [{"text": "7", "extra": answer(7, slot).extra} for slot in ("time", "people")]
    with TestClient(app, base_url="http://localhost") as client:
        assert client.post("/predict", json=items[0]).json()["slots"][0]["label"] == "time"
        *replies, plain = client.post("/predict", json={"texts": [*items, "7"]}).json()
        assert [reply["slots"][0]["label"] for reply in replies] == ["time", "people"]
        assert replies[1]["context"] == items[1]["extra"]["context"] and "context" not in plain
        for extra, cause in (({"context": 1}, "in method.py, failed"), ({"slots": 1}, "called")):
            reply = client.post("/predict", json={"text": "7", "extra": extra})
            assert reply.status_code == 422 and cause in reply.text and "/" not in reply.text


def test_other_fields_make_another_run_and_keep_must_name_a_score(with_context, tmp_path):
    config, folder = with_context
    with pytest.raises(UserError, match="Did you mean answer_accuracy"):
        icsl_jax.train(config | {"train.keep": "answer_acuracy"}, tmp_path / "run")
    with pytest.raises(UserError, match="Choose from: best, best_slots, last"):
        icsl_jax.train(config | {"method.path": ""}, tmp_path / "run")
    train = folder / "train.jsonl"
    original = train.read_text()
    train.write_text(original.replace('["time"]', "[]", 1))
    try:
        with pytest.raises(UserError, match="train's fields has changed"):
            icsl_jax.train(config, folder / "run")
    finally:
        train.write_text(original)


def test_a_methods_score_chooses_the_epoch(base, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def metrics(gold, predicted, config):\n"
        "    return {'doubt': -sum(p.confidence for p in predicted) / len(gold)}\n"
    )
    config = base | {"method.path": tmp_path / "mine.py", "train.keep": "doubt"}
    assert icsl_jax.train(config, tmp_path / "run")["train"]["best_epoch"] == 1


def test_spans_are_decoded_for_dev_test_and_any_prediction(icsl, base, data, tmp_path):
    config = {"method.path": METHODS / "spans.py", "method.longest": 5, "method.hidden": 32}
    run = tmp_path / "run"
    metrics = icsl_jax.train(base | config | {"train.epochs": 40, "model.slot_head": "bigram"}, run)
    assert min(metrics[split]["slot_f1"] for split in ("dev", "test")) > 0.9
    logged = commands.read_json_lines(run / "log.jsonl")[-1]["dev"]
    assert (logged["slot_f1"], logged["slot_loss"]) == (metrics["dev"]["slot_f1"], None)
    model = icsl_jax.load(run, trust_code=True)
    assert icsl_jax.evaluate(model, data) == as_evaluated(metrics)
    assert [slot.value for slot in model.predict("fly to San Jose").slots] == ["San Jose"]
    assert model.predict(["", "x" * 90 + "7" * 99, "fly to Oslo " * 90])[2].slots
    together = icsl_jax.evaluate(icsl_jax.load([run, run], trust_code=True), data)
    assert together["slot_f1"] == metrics["test"]["slot_f1"]


def test_a_decoder_alone_goes_with_the_model_and_can_build_on_the_usual_one(
    icsl, shallow_config, data, trained, tmp_path
):
    (tmp_path / "mine.py").write_text(
        "from icsl_jax.method import default_decode\n"
        "def decode(output, words, spec, config):\n"
        "    intents, spans = default_decode(output, words, spec, config)\n"
        "    return intents, [span for span in spans if words[span[0]] != 'Oslo']\n"
    )
    config = {key: shallow_config[key] for key in ("data.path", "train.precision")}
    config |= {"model.start_from": trained, "train.learning_rate": 0, "train.max_steps": 1}
    icsl_jax.train(config | {"method.path": tmp_path / "mine.py"}, run := tmp_path / "run")
    assert "own decoder" in icsl("predict", run, "hello", status=2)[1]
    assert "own decoder" in icsl("export", run, tmp_path / "export", status=2)[1]
    texts = icsl_jax.read(data / "test.jsonl")
    own, usual = (
        [(s.start, s.value, s.label) for u in model.predict(texts) for s in u.slots]
        for model in (icsl_jax.load(run, trust_code=True), icsl_jax.load(trained))
    )
    assert own == [span for span in usual if not span[1].startswith("Oslo")] != usual


def test_a_tied_decoder_gets_the_tokenizers_rows_and_the_last_epoch_is_kept(
    base, untrained, data, tmp_path, caplog
):
    (tmp_path / "mine.py").write_text(
        "from icsl_jax.method import Term\n"
        "def loss(forward, params, batch, key, config):\n"
        f"    table, real = params[{TABLE!r}], batch.segments > 0\n"
        "    mask = table[forward.spec.special_ids.mask].sum()\n"
        "    rows = Term((real * table[batch.ids].sum(-1)).sum(), real.sum())\n"
        "    return {'rows': rows, 'mask': Term(mask, 1), 'done': Term(batch.progress, 1)}\n"
    )
    config = base | {"method.path": tmp_path / "mine.py", "train.batch_size": 90}
    metrics = icsl_jax.train(config | {"train.keep": "best_slots"}, tmp_path / "run")
    assert metrics["train"]["best_epoch"] == 2 and "teaches none of the heads" in caplog.text
    first, _, second, _ = commands.read_json_lines(tmp_path / "run/log.jsonl")
    aligner, table = icsl_jax.load(untrained).spec.aligner, weights(untrained)[TABLE]
    ids = [i for u in icsl_jax.read(data / "train.jsonl") for i in aligner.align(u).windows[0].ids]
    assert first["rows_loss"] == pytest.approx(table[ids].sum(-1).mean(), rel=1e-4)
    assert first["mask_loss"] == pytest.approx(table[tiny.VOCABULARY.index("[MASK]")].sum(), 1e-4)
    assert (first["done_loss"], second["done_loss"]) == (0, 0.5)


EVERY_INPUT = """
import flax.linen as nn, jax.numpy as jnp
from icsl_jax.method import NO_LABEL, PerWord, Term, edit, joint_loss

def augment(utterances, epoch, rng, config):
    return [edit(u, [(0, 0, "now " * rng.integers(2))]) for u in utterances]

def features(utterance, spec, config):
    assert utterance.intent is None and utterance.slots is None
    listed = utterance.extra.get("list", ["Oslo"])
    return {"listed": PerWord([[float(word in listed)] for word in utterance.words])}

def make_texts(spec, config):
    return list(spec.labels.intents)

class Heads(nn.Module):
    tags: int
    @nn.compact
    def __call__(self, encoded, batch):
        to = jnp.eye(self.tags)[-2][None, None]
        tags = nn.Dense(self.tags, name="slot_head")(encoded.states)
        return encoded.pooled @ encoded.texts.T, tags + 50 * batch.extra["listed"] * to

def make_heads(spec, config):
    return Heads(spec.num_tags)

def loss(forward, params, batch, key, config):
    output = forward(params, batch, key)
    pooled, intents = forward.gather((output.encoded.pooled, batch.intents))
    total = (pooled * (intents != NO_LABEL)[..., None]).sum((0, 1))
    return joint_loss(output, batch, config) | {"mean": Term((total**2).mean(), 1, 0.01)}
"""


@pytest.fixture(scope="module")
def with_every_input(shallow_config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "mine.py").write_text(EVERY_INPUT)
    config = shallow_config | {"method.path": folder / "mine.py", "data.max_length": 16}
    icsl_jax.train(config, folder / "run")
    return config, folder / "run"


def test_heads_get_a_feature_for_each_word_and_the_vectors_of_their_own_texts(with_every_input):
    model = icsl_jax.load(with_every_input[1], trust_code=True)
    long = Utterance("hello " * 30 + "salem", extra={"list": ["salem"]})
    assert ("salem", "to") in [(s.value, s.label) for s in model.predict(long).slots]

    def pooled(text):
        arrays, first = weights(with_every_input[1]), model.inspect(text).hidden_states[-1, 0]
        return np.tanh(first @ arrays["pooler.kernel"] + arrays["pooler.bias"])

    found = model.inspect("hello")
    expected = [pooled("hello") @ pooled(str(name)) for name in found.intent_labels]
    np.testing.assert_allclose(found.intent_logits, expected, atol=1e-4)


@pytest.mark.slow
def test_those_hooks_give_the_same_updates_on_two_hosts(with_every_input, start_hosts, tmp_path):
    config, one = with_every_input
    for host in start_hosts(*[commands.train_arguments(config, tmp_path)] * 2):
        commands.finish(host)
    commands.assert_same_training(tmp_path, one)
