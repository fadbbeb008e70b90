import numpy as np
import pytest

import icsl_jax
from icsl_jax import UserError
from icsl_jax.storage import model_folder
from tests import tiny

UNTRAINED = {"model.layers": 1, "train.learning_rate": 0, "train.epochs": 1}


def test_a_model_cut_to_one_layer_has_the_first_and_exports(icsl, config, trained, tmp_path):
    icsl_jax.train(config | UNTRAINED | {"model.start_from": trained}, tmp_path / "cut")
    whole, cut = (model_folder.read_weights(run / "model") for run in (trained, tmp_path / "cut"))
    assert cut.keys() == {name for name in whole if "layer_1" not in name} < whole.keys()
    assert all(np.array_equal(cut[name], whole[name]) for name in cut)
    icsl("export", tmp_path / "cut", tmp_path / "export")


def test_a_pretrained_encoder_keeps_its_first_layers(config, tmp_path):
    for name, layers in ("cut", 1), ("whole", 0):
        icsl_jax.train(config | UNTRAINED | {"model.layers": layers}, tmp_path / name)
    cut, whole = (icsl_jax.load(tmp_path / n).inspect("fly to Oslo") for n in ("cut", "whole"))
    np.testing.assert_allclose(cut.hidden_states, whole.hidden_states[:2], atol=1e-5)


def test_more_layers_than_there_are_is_refused(config, tmp_path):
    with pytest.raises(UserError, match=rf"is 9, but .* has {tiny.SIZES['num_hidden_layers']}"):
        icsl_jax.train(config | {"model.layers": 9}, tmp_path)
