import json
import shutil
from dataclasses import asdict

import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.data.labels import Labels
from tests import commands
from tests.alike import assert_alike


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained / "model", tmp_path / "copy")


def test_a_copy_gives_the_runs_scores_alone_offline_and_on_four_devices(
    trained, copy, data, tmp_path
):
    alone = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty"), "ICSL_DATA_DIR": ""}
    out, _ = commands.finish(
        commands.start(
            ["evaluate", copy, data / "test.jsonl", "--json", "--batch-size=1"], 4, alone
        )
    )
    stored = json.loads((trained / "metrics.json").read_text())
    assert_alike(json.loads(out), stored["test"], abs=1e-5)


def test_whoever_can_read_the_labels_can_read_the_weights(trained):
    assert len({path.stat().st_mode for path in (trained / "model").iterdir()}) == 1


@pytest.mark.parametrize("name", ["icsl.json", "tokenizer.json", "model.safetensors"])
def test_a_half_written_model_is_refused(copy, name):
    content = (copy / name).read_bytes()
    (copy / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match=f"incomplete or damaged: {name}"):
        icsl_jax.load(copy)
    (copy / name).unlink()
    with pytest.raises(UserError, match=f"incomplete.*{name}"):
        icsl_jax.load(copy)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"labels": asdict(Labels(("a",), ()))}, "no tensor intent_head"),
        ({"system": "lstm"}, "the system 'lstm', which this release does not know"),
        ({"pooling": "max"}, "the pooling 'max'"),
        ({"slot_head": "spans"}, "the slot_head 'spans'"),
        ({"splitting": "bytes"}, "the splitting 'bytes'"),
        ({"pooling": "mean"}, "the tensors pooler.bias, pooler.kernel"),
        (
            {"calibration": {"threshold": "0.7"}},
            r"Expected `float`, got `str` - at `\$.calibration",
        ),
        ({"calibration": {"treshold": 0.7}}, "treshold"),
        ({"max_length": None}, r"at `\$.max_length"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(copy, change, message):
    description = copy / "icsl.json"
    description.write_text(json.dumps(json.loads(description.read_bytes()) | change))
    with pytest.raises(UserError, match=message):
        icsl_jax.load(copy)


def test_zeroed_weights_are_found_by_their_checksum(copy):
    commands.zero_the_middle(copy / "model.safetensors")
    with pytest.raises(UserError, match=r"damaged: model\.safetensors does not match its checksum"):
        icsl_jax.load(copy)


@pytest.mark.parametrize(
    "name", ["nothing", "runs/nothing", "./a/b", "/no/such", "out/model", "a/b/c"]
)
def test_a_missing_path_is_not_looked_for_on_the_hub(name, monkeypatch):
    monkeypatch.delattr("icsl_jax.system.hub.fetch")
    with pytest.raises(UserError, match="does not exist"):
        icsl_jax.load(name)


@pytest.mark.parametrize("kind", ["copy", "exported"])
def test_a_hub_id_loads_from_the_hubs_cache(request, kind, tmp_path, monkeypatch):
    copy = request.getfixturevalue(kind)
    repository = tmp_path / "hub/models--someone--intents"
    shutil.copytree(copy, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert icsl_jax.load("someone/intents").predict("fly to Oslo").intent == "flight"


def test_an_unfinished_run_and_a_bare_encoder_are_not_models(trained, encoder, tmp_path):
    shutil.copy(trained / "config.json", tmp_path)
    with pytest.raises(UserError, match="has not finished"):
        icsl_jax.load(tmp_path)
    with pytest.raises(UserError, match="not a trained model"):
        icsl_jax.load(encoder)
