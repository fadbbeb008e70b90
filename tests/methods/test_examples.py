"""The method files in experiments/methods, and what any method gets without asking."""

import ast
import json
import re
import shutil
from functools import cache

import numpy as np
import pytest
from safetensors.numpy import load_file

import icsl_jax
import icsl_jax.method
from icsl_jax import UserError
from tests import commands
from tests.alike import as_evaluated

METHODS = commands.ROOT / "experiments/methods"
NAMES = sorted(path.stem for path in METHODS.glob("*.py"))
SHORTEST = (
    *("adapters", "balanced_batches", "data_map", "energy", "last_turn", "logit_adjustment"),
    "mean_teacher",
)
# Without dropout R-Drop's two passes agree, and the tiny data has no last turns.
WITH_THE_USUAL_UPDATES = ("rdrop", "last_turn", "data_map", "energy")


@pytest.fixture(scope="module")
def base(config, one_layer):
    return config | {"model.encoder": one_layer}


@pytest.mark.parametrize("name", NAMES)
def test_an_example_is_short_and_uses_only_public_names(name):
    source = (METHODS / f"{name}.py").read_text()
    assert len(source.splitlines()) < (60 if name in SHORTEST else 80)
    ours = [n for n in ast.walk(ast.parse(source)) if getattr(n, "module", "").startswith("icsl")]
    assert {node.module for node in ours} <= {"icsl_jax.method"} and "import icsl" not in source
    assert {alias.name for node in ours for alias in node.names} <= set(icsl_jax.method.__all__)


@pytest.fixture(scope="module")
def on_one_device(shallow_config, tmp_path_factory):
    """Gives an example's config and its run, which is trained when it is first asked for."""

    @cache
    def train(name):
        config = shallow_config | {"method.path": METHODS / f"{name}.py"}
        if name == "hard_examples":  # So short a run learns no example well enough for the cap.
            config["method.cap"] = 9.0
        config["train.share_tag_parts"] = name != "spans"  # It has no layer of tags.
        folder = tmp_path_factory.mktemp(name)
        icsl_jax.train(config, folder)
        return config, folder

    return train


@pytest.mark.parametrize("name", NAMES)
def test_an_example_trains_and_changes_the_updates(on_one_device, shallow_run, name):
    losses = commands.losses(on_one_device(name)[1])
    assert losses[-1] < losses[0]
    is_usual = np.allclose(losses, commands.losses(shallow_run), rtol=1e-4)
    assert is_usual == (name in WITH_THE_USUAL_UPDATES)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name == "contrastive" else pytest.mark.slow)
        for name in NAMES
        if name != "mlm"  # Each device draws its own masks, as it does its dropout.
    ],
)
def test_an_example_gives_the_same_updates_on_one_and_three_devices(on_one_device, tmp_path, name):
    config, one = on_one_device(name)
    commands.finish(commands.start(commands.train_arguments(config, tmp_path), 3))
    assert json.loads((tmp_path / "metrics.json").read_text())["train"]["devices"] == 3
    commands.assert_same_training(tmp_path, one)


@pytest.mark.parametrize("name", ["lora", "mlm"])
def test_a_methods_own_parameters_resume_even_in_a_gpus_stacks(
    on_one_device, tmp_path, monkeypatch, name
):
    config, whole = on_one_device(name)
    config = config | {"train.checkpoint_every": 5}
    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, tmp_path, on_progress=commands.stop_after(8))
    monkeypatch.setattr("icsl_jax.training.parallel.on_accelerator", lambda: name == "lora")
    icsl_jax.train(config, tmp_path)
    commands.assert_same_training(tmp_path, whole)


def test_a_term_is_logged_drawn_and_resumed_and_the_model_is_ordinary(icsl, base, tmp_path):
    path = shutil.copy(METHODS / "rdrop.py", tmp_path / "mine.py")
    config = base | {"method.path": path, "method.alpha": "2", "train.checkpoint_every": 5}
    run, resumed = tmp_path / "run", tmp_path / "resumed"
    icsl(*commands.train_arguments(config, run))
    assert json.loads((run / "config.json").read_text())["method"]["alpha"] == 2.0
    log = commands.read_json_lines(run / "log.jsonl")
    assert all(line.get("train", line)["rdrop_loss"] > 0 for line in log)
    assert "The term rdrop by epoch" in (run / "report.html").read_text("utf-8")
    assert (run / "method.py").read_bytes() == path.read_bytes()

    with pytest.raises(KeyboardInterrupt):
        icsl_jax.train(config, resumed, on_progress=commands.stop_after(8))
    path.write_text(path.read_text().replace("0.5 *", "0.6 *"))
    for folder in (run, resumed):
        with pytest.raises(
            UserError, match=r"content of the method file \S+mine\.py .*has changed"
        ):
            icsl_jax.train(config, folder)
    icsl_jax.train(config | {"method.path": resumed / "method.py"}, resumed)
    assert commands.results(resumed) == commands.results(run)

    plain = {key: value for key, value in config.items() if not key.startswith("method.")}
    with pytest.raises(UserError, match=r"method\.path: '\S+mine\.py' there, '' now"):
        icsl_jax.train(plain, run)
    path.unlink()
    icsl("export", run, tmp_path / "export")


@pytest.fixture(scope="module")
def gated(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    changes = {"method.path": METHODS / "slot_gated.py", "model.slot_head": "crf"}
    icsl_jax.train(base | changes | {"train.epochs": 25}, folder)
    return folder


def test_a_model_with_its_own_heads_needs_trust_and_is_not_exported(icsl, gated, data, tmp_path):
    copy = shutil.copytree(gated / "model", tmp_path / "copy")
    for verb in (["predict", copy, "hello"], ["evaluate", copy, data], ["serve", copy, "--port=0"]):
        assert "--trust-code" in icsl(*verb, status=2)[1]
    scores = json.loads(icsl("evaluate", copy, data, "--trust-code", "--json")[0])
    assert scores == as_evaluated(json.loads((gated / "metrics.json").read_text()))
    assert scores["slot_f1"] > 0.9
    assert np.abs(load_file(copy / "model.safetensors")["gate.kernel"]).max() > 0.01
    assert "slot_gated.py" in icsl("export", copy, tmp_path / "out", status=2)[1]
    # A reader that knows nothing of a method's heads must refuse it, and not use stock heads.
    assert json.loads((copy / "icsl.json").read_text())["format_version"] == 5

    (copy / "method.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for trust_code in (False, True):
        with pytest.raises(UserError, match="not the file that it was trained with"):
            icsl_jax.load(copy, trust_code=trust_code)
    assert not (tmp_path / "ran").exists()


def test_a_model_with_its_own_heads_teaches_an_ordinary_one(base, gated, tmp_path):
    config = base | {"distil.teacher": gated, "train.swapped_copies": 0, "train.max_steps": 1}
    with pytest.raises(UserError, match="trust_code"):
        icsl_jax.train(config, tmp_path)
    icsl_jax.train(config, tmp_path, trust_code=True)
    assert icsl_jax.load(tmp_path).predict("hello").intent


def test_a_warm_start_keeps_own_heads_only_under_the_same_file(base, gated, tmp_path, caplog):
    config = base | {"model.start_from": gated, "train.learning_rate": 0, "train.max_steps": 1}
    del config["model.slot_head"]  # It is inherited.
    icsl_jax.train(config | {"method.path": gated / "method.py"}, tmp_path / "same")
    assert "start anew" not in caplog.text
    icsl_jax.train(config, tmp_path / "plain")
    assert "start anew" in caplog.text
    earlier, same, plain = (
        load_file(run / "model/model.safetensors")
        for run in (gated, tmp_path / "same", tmp_path / "plain")
    )
    np.testing.assert_equal(same, earlier)
    kept = {name.partition(".")[0] for name in plain if (plain[name] == earlier[name]).all()}
    assert kept == {"encoder", "pooler"}


def test_a_schedule_and_an_optimiser_with_a_state_of_its_own_are_used(base, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import jax, optax\n"
        "def make_schedule(config, steps):\n"
        "    return optax.linear_schedule(0.5, 0.0, steps)\n"
        "def make_optimizer(schedule, spec, config):\n"
        "    def update(gradients, state, params):\n"
        "        step = lambda p: 0 * p + state['size'] * schedule(state['count'])\n"
        "        return jax.tree.map(step, params), state | {'count': state['count'] + 1}\n"
        "    start = {'size': jax.numpy.float32(0.25), 'count': jax.numpy.int32(0)}\n"
        "    return optax.GradientTransformation(lambda params: start, update)\n"
    )
    icsl_jax.train(
        base | {"method.path": tmp_path / "mine.py", "train.max_steps": 2}, tmp_path / "a"
    )
    log = commands.read_json_lines(tmp_path / "a/log.jsonl")
    assert [line["learning_rate"] for line in log[:2]] == [0.5, 0.25]
    bias = load_file(tmp_path / "a/model/model.safetensors")["slot_head.bias"]
    np.testing.assert_allclose(bias, 0.25 * (0.5 + 0.25))


def test_the_page_on_extending_lists_every_public_name_and_its_method_works(base, tmp_path):
    page = (commands.ROOT / "docs/extending.md").read_text("utf-8")
    assert [name for name in icsl_jax.method.__all__ if f"`{name}" not in page] == []
    (tmp_path / "mine.py").write_text(re.findall(r"(?s)```python\n(.*?)```", page)[0])
    icsl_jax.method.check(tmp_path / "mine.py", base)
