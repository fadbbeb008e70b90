import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import packages_distributions, requires

import numpy as np
import onnx
import onnxruntime
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import icsl_jax
from icsl_jax import UserError
from icsl_jax.data.batch import Batch
from icsl_jax.data.labels import Labels
from icsl_jax.export import agreement
from icsl_jax.export import folder as export_folder
from icsl_jax.export.graph import make_graph
from icsl_jax.export.quantization import Int8Builder
from icsl_jax.metrics.scores import HEADLINE
from icsl_jax.model.encoders.layer import ACTIVATIONS
from icsl_jax.model.joint import JointModel, apply, param_shapes
from icsl_jax.model.spec import Architecture, NetworkSpec
from icsl_jax.storage.manifest import MANIFEST
from icsl_jax.system import hardware
from tests import commands, tiny
from tests.kills import copies_at_each_step

TEXTS = [u.text for u in tiny.utterances(20)] + ["", "hello " * 200 + "to Oslo"]


@pytest.mark.parametrize(("index", "activation"), list(enumerate(ACTIVATIONS)))
def test_the_graph_agrees_with_the_network_in_each_variation(index, activation):
    size = Architecture(**tiny.SIZES, hidden_act=activation, type_vocab_size=index % 3)
    size = replace(size, num_hidden_layers=1, layer_norm_eps=1e-2)
    spec = NetworkSpec(
        size, Labels(("a", "b"), ("c",)), "softmax", ["first", "mean"][index % 2], "bert"
    )
    if index >= 3:
        sets = Labels(("a", "b"), ("c",), "multi", 2, 0, weighs_intents=True)
        spec = replace(spec, intent_head="token_cosine", labels=sets if index % 2 else spec.labels)
    rng, model = np.random.default_rng(0), JointModel(spec)
    params = {n: rng.normal(0, 0.4, s).astype(np.float32) for n, s in param_shapes(model).items()}
    segments = np.array([[1, 1, 2, 2, 2, 0], [1, 2, 2, 2, 2, 2]], np.int32)
    ids, starts = rng.integers(0, 50, (2, 6), np.int32), np.array([[0, 2], [0, 1]], np.int32)
    expected = apply(model, params, Batch(ids, segments, ids, starts, starts))
    texts = [rng.integers(0, 50, (50, length), np.int32) for length in (1, 3, 5)]
    for calibration, tolerance in (((), 1e-4), (texts, 0.15)):
        graph = make_graph(spec, params, calibration)
        onnx.checker.check_model(graph, full_check=True)
        session = onnxruntime.InferenceSession(graph.SerializeToString())
        intents, tags = session.run(None, {"ids": ids, "segments": segments, "starts": starts})
        scale = 1 if spec.intent_head == "linear" else 10  # Cosines are scaled up.
        np.testing.assert_allclose(intents, expected.intents, atol=scale * tolerance)
        np.testing.assert_allclose(tags[segments > 0], expected.tags[segments > 0], atol=tolerance)


def answers(model):
    return [
        (u.intent, u.out_of_scope, [replace(slot, confidence=None) for slot in u.slots])
        for u in icsl_jax.load(model).predict(TEXTS)
    ]


@pytest.mark.parametrize("run", ["trained", "trained_on_sets"])
def test_a_float_export_gives_the_models_records(request, icsl, tmp_path, run):
    run = request.getfixturevalue(run)
    out, _ = icsl("export", run, tmp_path / "out")
    assert re.search(r"(?s)size.*latency.*for (\d+) of \1 utterances", out)
    assert answers(tmp_path / "out") == answers(run)
    assert "## This export" in (tmp_path / "out/README.md").read_text()


def test_an_int8_answer_does_not_depend_on_its_neighbours(exported):
    model = icsl_jax.load(exported)
    together = [u.confidence for u in model.predict(TEXTS)]
    assert together == pytest.approx([model.predict(text).confidence for text in TEXTS], abs=2e-4)


@pytest.mark.parametrize(
    ("int8", "name", "factor"),
    [
        (False, "slot_head.bias", 9),
        (True, "slot_head.kernel", 1),
        (True, "intent_head.kernel", 1),
        (True, "encoder.words.embedding", 1),
    ],
)
def test_an_export_that_disagrees_is_not_written(
    trained, tmp_path, monkeypatch, int8, name, factor
):
    def spoilt(spec, params, texts, features):
        return make_graph(spec, params | {name: params[name][::-1] * factor}, texts, features)

    monkeypatch.setattr(export_folder, "make_graph", spoilt)
    with pytest.raises(UserError, match="nothing was written"):
        export_folder.export(trained / "model", tmp_path / "out", int8, tiny.utterances(10))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("size", "lost", "gained", "is_lowered"),
    [(100, 6, 0, True), (10, 1, 0, False), (100, 12, 8, False), (1000, 8, 0, False)],
)
def test_a_score_counts_as_lowered_past_a_point_and_past_chance(size, lost, gained, is_lowered):
    right = tiny.marked("fly to [Oslo](to)", "flight")
    wrong = tiny.marked("[fly](from) to [Oslo](to)", "alarm")
    ours = [wrong] * gained + [right] * (size - gained)
    theirs = [right] * (size - lost) + [wrong] * lost
    lowered = agreement.lowered_scores([right] * size, ours, theirs)
    assert lowered == (list(HEADLINE) if is_lowered else [])


def test_an_int8_export_that_scores_lower_is_not_written(icsl, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(agreement, "lowered_scores", lambda *_: ["slot_f1"])
    _, err = icsl("export", trained, tmp_path / "out", "--int8", status=2)
    assert re.search(r"lowers the slot F1 from [\d.]+ to [\d.]+.*without --int8", err)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "extra", "named"),
    [
        ({}, {"gate.kernel": np.ones(2)}, "gate.kernel"),
        ({}, {"transitions": np.ones(2)}, "transitions"),
        ({"pooling": "max"}, {}, "pooling max"),
        ({"slot_head": "spans"}, {}, "slot head spans"),
        ({"architecture": Architecture(**tiny.SIZES, hidden_act="mish")}, {}, "activation mish"),
    ],
)
def test_the_writer_refuses_what_it_does_not_consume(change, extra, named):
    spec = NetworkSpec(Architecture(**tiny.SIZES), Labels(("a",), ()))
    params = {n: np.ones(shape, np.float32) for n, shape in param_shapes(JointModel(spec)).items()}
    with pytest.raises(UserError, match=named):
        make_graph(replace(spec, **change), params | extra)


def test_an_export_with_zeroed_weights_is_damaged(exported, tmp_path):
    copy = shutil.copytree(exported, tmp_path / "copy")
    commands.zero_the_middle(copy / "model.onnx", 64)
    with pytest.raises(UserError, match=r"damaged: model\.onnx does not match its checksum"):
        icsl_jax.load(copy)


def test_export_replaces_only_an_export(icsl, trained, exported, tmp_path):
    copy = shutil.copytree(exported, tmp_path / "copy")
    assert "is an export" in icsl("export", copy, tmp_path / "again", status=2)[1]
    icsl("export", trained, copy)
    (copy / "notes.txt").touch()
    for used in (copy, trained, trained / "model"):
        assert "in use" in icsl("export", trained, used, status=2)[1]
    (copy / "model.onnx").write_bytes(b"half")
    assert "damaged: model.onnx" in icsl("predict", copy, "hello", status=2)[1]


@pytest.mark.parametrize("has_manifest", [True, False])
def test_an_export_that_is_cut_off_is_refused_and_then_repaired(
    trained, exported, tmp_path, has_manifest
):
    def export(out):
        export_folder.export(trained / "model", out, False, tiny.utterances(3))

    def files(folder):
        return frozenset((p.name, p.read_bytes()) for p in folder.iterdir() if p.is_file())

    out = shutil.copytree(exported, tmp_path / "out")
    if not has_manifest:  # Such an export has no list of the lines that it trained on either.
        for name in (MANIFEST, "trained_lines.safetensors"):
            (out / name).unlink()
    with copies_at_each_step(out, tmp_path) as copies:
        export(out)
    cut_off = {files(copy): copy for copy in copies if not (copy / "icsl.json").exists()}
    assert len(cut_off) > 2
    for copy in cut_off.values():
        with pytest.raises(UserError, match="incomplete"):
            icsl_jax.load(copy)
        export(copy)
        assert files(copy) == files(out)


def test_export_leaves_another_tools_export_alone(icsl, trained, tmp_path):
    for name in ("model.onnx", "tokenizer.json", "README.md"):
        (tmp_path / name).write_text("mine")
    assert "in use" in icsl("export", trained, tmp_path, status=2)[1]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"] * 3


def test_a_file_that_arrives_during_an_export_is_not_lost(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(export_folder, "_check_agrees", lambda *_: (tmp_path / "notes").touch())
    with pytest.raises(UserError, match="in use"):
        export_folder.export(trained / "model", tmp_path, False, tiny.utterances(3))
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_exporting_again_goes_through_a_link(icsl, trained, exported, tmp_path):
    real, link = shutil.copytree(exported, tmp_path / "real"), tmp_path / "link\x1b[2J"
    link.symlink_to(real)
    assert f"Wrote {tmp_path}/link\\x1b[2J, " in icsl("export", trained, link)[0]
    assert link.is_symlink()
    assert json.loads((real / "icsl.json").read_text())["export"] == "float32"


def hidden_from_the_runtime():
    """Every installed module that requirements-runtime.txt would not install."""
    text = (commands.ROOT / "requirements-runtime.txt").read_text()
    waiting, wanted = re.findall(r"^[\w-]+", text, re.M), {"icsl-jax"}
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in wanted:
            wanted.add(name)
            needs = map(Requirement, requires(name) or ())
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return [
        module
        for module, owners in packages_distributions().items()
        if not wanted & set(map(canonicalize_name, owners))
    ]


def test_an_export_runs_on_the_runtime_requirements_alone(exported, trained, data):
    hidden = hidden_from_the_runtime()
    assert {"jax", "transformers", "ml_collections"} <= set(hidden)
    env = {"ALSO_HIDDEN": " ".join(hidden)}
    out, _ = commands.finish(commands.start(["predict", exported, "fly to Oslo"], env=env))
    assert "[Oslo](to)" in out
    out, _ = commands.finish(commands.start(["evaluate", exported, data, "--json"], env=env))
    assert json.loads(out)["sentence_accuracy"] > 0.9
    with commands.serving(exported, env=env) as (_, client):
        assert client.post("/predict", json={"text": "hello"}).json()["intent"] == "greet"
    assert "needs JAX" in commands.finish(commands.start(["predict", trained, "a"], env=env), 2)[1]


def test_the_card_has_the_scores_and_no_path(trained, data):
    from huggingface_hub import ModelCard

    card = ModelCard.load(trained / "model/README.md")
    f1 = json.loads((trained / "metrics.json").read_text())["test"]["slot_f1"]
    assert card.data.library_name == "icsl-jax"
    assert re.search(rf"\| slot F1 \| \S+ \| {100 * f1:.2f} \|", card.text)
    assert str(data.parent) not in card.content


def test_batches_side_by_side_come_back_in_order(exported, monkeypatch):
    monkeypatch.setattr(hardware, "usable_cores", lambda: 3)
    model = icsl_jax.load(exported, batch_size=1)
    alone = [agreement.answer(model.predict(text)) for text in TEXTS]
    assert list(map(agreement.answer, model.predict(TEXTS * 30))) == alone * 30


OUTLIVING = """
import os, sys, threading, icsl_jax
model = icsl_jax.load(sys.argv[1])
def answer():
    print(len(model.predict(["fly to Oslo"] * 500)), flush=True)
answer()
if not os.fork():
    answer()
    os._exit(0)
os.wait()
threading.Thread(target=lambda: (threading.main_thread().join(), answer())).start()
"""


def test_an_export_answers_after_a_fork_and_after_the_main_thread_ends(exported):
    command = [sys.executable, "-c", OUTLIVING, exported]
    assert subprocess.check_output(command, timeout=60).split() == [b"500"] * 3


def test_int8_keeps_its_precision_beside_an_input_that_dwarfs_the_rest():
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(1, 200, 64)), rng.normal(size=(64, 8))
    x[..., 0], kernel[0] = 100 * x[..., 0], kernel[0] / 100
    params = {"layer.kernel": np.float32(kernel), "layer.bias": np.zeros(8, np.float32)}
    build = Int8Builder(params, {"layer": np.float32([x[0].min(0), x[0].max(0)])})
    ends = "x", build.dense("x", "layer")
    graph = build.model(*([onnx.helper.make_tensor_value_info(end, 1, None)] for end in ends))
    (found,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(
        None, {"x": np.float32(x)}
    )
    # One scale for all the inputs would be off by half.
    assert np.std(found - x @ kernel) < 0.1 * np.std(x @ kernel)
