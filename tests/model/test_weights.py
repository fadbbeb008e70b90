import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from icsl_jax import UserError
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.tokenizer import load_tokenizer
from tests import tiny
from tests.networks import initial_params, model_of

QUERY = "encoder.layer.1.attention.self.query.weight"


def load(folder, seed=0):
    encoder = find_encoder(str(folder))
    return initial_params(model_of(encoder.architecture), encoder, seed)


def differing(params, others, tolerance=0.0):
    return {name for name in params if np.abs(params[name] - others[name]).max() > tolerance}


def test_old_names_a_prefix_and_other_heads_load_alike(tmp_path, encoder):
    tensors = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in tiny.encoder_tensors().items()
    }
    tensors["cls.predictions.bias"] = np.ones(3, np.float32)
    assert not differing(load(tiny.write_encoder(tmp_path, tensors)), load(encoder))


def test_shards_load_alike(tmp_path, encoder):
    (tiny.write_encoder(tmp_path) / "model.safetensors").unlink()
    tensors = list(tiny.encoder_tensors().items())
    for shard in (0, 1):
        save_file(dict(tensors[shard::2]), tmp_path / f"model-0000{shard + 1}-of-00002.safetensors")
    assert not differing(load(tmp_path), load(encoder))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_becomes_float32(tmp_path, encoder, dtype):
    params = load(
        tiny.write_encoder(
            tmp_path, {name: a.astype(dtype) for name, a in tiny.encoder_tensors().items()}
        )
    )
    assert {array.dtype.name for array in params.values()} == {"float32"}
    assert not differing(params, load(encoder), tolerance=0.01)


def test_only_the_heads_and_a_missing_pooler_follow_the_seed(tmp_path, encoder):
    heads = {"intent_head.kernel", "slot_head.kernel"}
    assert differing(load(encoder), load(encoder, seed=1)) == heads
    tiny.write_encoder(
        tmp_path, {name: a for name, a in tiny.encoder_tensors().items() if "pooler" not in name}
    )
    assert differing(load(tmp_path), load(tmp_path, seed=1)) == heads | {"pooler.kernel"}


@pytest.mark.parametrize("name", [QUERY, "embeddings.LayerNorm.bias", "pooler.dense.bias"])
def test_a_missing_tensor_is_named(tmp_path, name):
    tensors = tiny.encoder_tensors()
    del tensors[name]
    with pytest.raises(UserError, match=f"lacks the tensor {name}"):
        load(tiny.write_encoder(tmp_path, tensors))


def test_a_misshapen_tensor_is_named(tmp_path):
    tensors = tiny.encoder_tensors() | {QUERY: np.ones((32, 1), np.float32)}
    with pytest.raises(UserError, match=rf"{QUERY} has shape \(32, 1\)"):
        load(tiny.write_encoder(tmp_path, tensors))


def test_half_written_weights_are_refused(tmp_path):
    weights = tiny.write_encoder(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UserError, match="half-written"):
        load(tmp_path)


def test_pickled_weights_are_not_read(tmp_path):
    (tiny.write_encoder(tmp_path) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="save_pretrained"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("key", "value"), [("model_type", "gpt2"), ("position_embedding_type", "relative_key")]
)
def test_another_architecture_is_refused_by_name(tmp_path, key, value):
    with pytest.raises(UserError, match=f"{key} is {value}"):
        load(tiny.write_encoder(tmp_path, **{key: value}))


def test_an_early_checkpoint_that_names_no_model_type_is_bert(tmp_path):
    (tiny.write_encoder(tmp_path) / "config.json").write_text(json.dumps(tiny.SIZES))
    assert load_tokenizer(find_encoder(str(tmp_path))).encode("Fly").tokens == [
        "[CLS]",
        "fly",
        "[SEP]",
    ]


def test_only_an_unreachable_hub_makes_a_test_skip(from_hub, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="not supported"):
        from_hub(str(tiny.write_encoder(tmp_path, model_type="gpt2")))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(pytest.skip.Exception):
        from_hub("someone/not-in-the-cache")
