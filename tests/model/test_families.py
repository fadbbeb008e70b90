"""What the families that are not BERT under other names need beyond test_parity.py."""

import json

import numpy as np
import pytest
import torch
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position
from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

import icsl_jax
from icsl_jax import UserError
from icsl_jax.export.folder import export
from icsl_jax.model.encoders import deberta, mpnet
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.spec import Architecture
from icsl_jax.storage.model_folder import read_weights
from tests import commands, tiny
from tests.networks import initial_params, model_of, write_family

DISTANCES = np.arange(-600, 601)


def test_every_distance_gets_the_bucket_that_transformers_gives_it():
    theirs = MPNetEncoder.relative_position_bucket(torch.tensor(DISTANCES))
    assert mpnet.buckets(DISTANCES).tolist() == theirs.tolist()
    theirs = make_log_bucket_position(torch.tensor(DISTANCES), 256, 512).long()
    size = Architecture(position_buckets=256, max_relative_positions=512)
    assert deberta.buckets(DISTANCES, size).tolist() == (theirs + 256).clamp(0, 511).tolist()


@pytest.mark.parametrize(
    ("family", "refused_as", "keys"),
    [
        ("mpnet", None, {"train.precision": "bfloat16"}),
        ("electra", None, {"train.frozen_layers": 1}),
        ("deberta-v2", "DeBERTa-v3", {"train.precision": "bfloat16", "train.frozen_layers": 1}),
        ("modernbert", "ModernBERT", {"train.precision": "bfloat16", "train.remat": True}),
    ],
)
def test_each_family_trains_and_is_exported_or_refused_by_name(
    config, tmp_path, family, refused_as, keys
):
    encoder = write_family(tmp_path / "encoder", family, deviation=0.05)
    icsl_jax.train(
        config | keys | {"model.encoder": str(encoder), "train.epochs": 4}, tmp_path / "run"
    )
    losses, model = commands.losses(tmp_path / "run"), tmp_path / "run/model"
    assert np.mean(losses[-12:]) < 0.8 * np.mean(losses[:12])
    assert json.loads((model / "icsl.json").read_text())["format_version"] == 5

    found, after = find_encoder(str(encoder)), read_weights(model)
    before = initial_params(model_of(found.architecture), found, 0)
    inside = {name for name in before if name.startswith("encoder.")}
    unmoved = {name for name in inside if np.array_equal(before[name], after[name])}
    is_frozen = "train.frozen_layers" in keys
    assert unmoved == {name for name in inside if is_frozen and "layer_1." not in name}

    if refused_as:
        with pytest.raises(UserError, match=f"the layers of {refused_as}"):
            export(model, tmp_path / "onnx", False, tiny.utterances(20))
        assert not (tmp_path / "onnx").exists()
    else:
        long = icsl_jax.Utterance("fly to Oslo at noon " * 30)
        agreement = export(model, tmp_path / "onnx", False, [*tiny.utterances(20), long])
        assert agreement.largest_gap < 1e-5
        assert export(model, tmp_path / "int8", True, tiny.utterances(20)).relative_error < 0.1


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("deberta-v2", "conv_kernel_size", 3),
        ("deberta-v2", "share_att_key", False),
        ("deberta-v2", "pos_att_type", "c2p"),
        ("deberta-v2", "position_buckets", -1),
        ("modernbert", "mlp_bias", True),
        ("modernbert", "layer_types", ["sliding_attention", "full_attention"]),
        ("mpnet", "relative_attention_num_buckets", 64),
    ],
)
def test_a_variant_that_computes_something_else_is_refused_by_its_key(tmp_path, family, key, value):
    config = tiny.FAMILIES[family] | {key: value}
    with pytest.raises(UserError, match=f"config.json: {key} is"):
        find_encoder(str(tiny.write_encoder(tmp_path, model_type=family, **config)))
