"""A sentence-transformers model's own pooling and layers, against PyTorch."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from transformers import BertModel

import icsl_jax
from icsl_jax import UserError, Utterance
from icsl_jax.data.splits import Splits
from icsl_jax.export.folder import export
from icsl_jax.inference.embedding import Embedder
from icsl_jax.inference.jax_runner import load_jax
from icsl_jax.model.spec import POOLING_MODES
from icsl_jax.storage.model_folder import read_spec
from icsl_jax.training import auto_settings
from tests import tiny


def write_modules(folder, *modules):
    """Each module is a kind, its config and its PyTorch layers by name."""
    tiny.write_tokenizer(tiny.write_encoder(folder, num_hidden_layers=1))
    listing = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for number, (kind, config, layers) in enumerate(modules, 1):
        (path := folder / f"{number}_{kind}").mkdir()
        listing.append({"path": path.name, "type": f"sentence_transformers.models.{kind}"})
        (path / "config.json").write_text(json.dumps(config))
        if layers:
            save_file(torch.nn.ModuleDict(layers).state_dict(), path / "model.safetensors")
    (folder / "modules.json").write_text(json.dumps(listing))
    return str(folder)


def embedded(texts, model):
    predictor = load_jax(model, read_spec(model))
    embedder = Embedder(predictor.spec, lambda: predictor._runner)
    return embedder.encode(list(map(Utterance, texts))).states, embedder.pooled(texts)


def test_the_sentence_vector_is_the_makers_in_a_model_and_its_export(config, tmp_path):
    torch.manual_seed(0)
    linear, norm = torch.nn.Linear(6 * 32, 16), torch.nn.LayerNorm(16)
    torch.nn.init.normal_(norm.weight)
    activation = {"out_features": 16, "activation_function": "torch.nn.modules.activation.Tanh"}
    encoder = write_modules(
        tmp_path / "encoder",
        ("Pooling", {"pooling_mode": POOLING_MODES}, None),
        ("Normalize", {}, None),
        ("Dense", activation, {"linear": linear}),
        ("LayerNorm", {}, {"norm": norm}),
    )
    still = {"train.learning_rate": 0, "train.max_steps": 1, "model.pooling": None}
    keys = {k: v for k, v in (config | still).items() if v is not None} | {"model.encoder": encoder}
    icsl_jax.train(keys, tmp_path / "run")
    spec, texts = read_spec(model := tmp_path / "run/model"), ["fly to oslo now", "hello"]
    ours = embedded(texts, model)

    for text, features, pooled in zip(texts, *ours, strict=True):
        with torch.no_grad():
            ids = torch.tensor([spec.aligner.tokenizer.encode(text).ids])
            x = BertModel.from_pretrained(encoder).eval()(ids).last_hidden_state[0]
            places = torch.arange(1.0, len(x) + 1)
            modes = x[0], x.amax(0), x.mean(0), x.sum(0) / len(x) ** 0.5
            joined = torch.cat([*modes, places @ x / places.sum(), x[-1]])
            expected = norm(linear(joined / joined.norm()).tanh())
        np.testing.assert_allclose(pooled, expected, atol=1e-4)
        np.testing.assert_allclose(features, x[0], atol=1e-4)
    assert export(model, tmp_path / "out", False, tiny.utterances(10)).largest_gap < 1e-4

    (tmp_path / "encoder/1_Pooling/config.json").write_text('{"pooling_mode": "max"}')
    with pytest.raises(UserError, match=r"the encoder .* has changed"):
        icsl_jax.train(keys, tmp_path / "run")


def chosen_pooling(encoder):
    splits = Splits(tiny.utterances(20), [], [])
    return auto_settings.choose({"model.encoder": encoder}, splits)["model.pooling"]


@pytest.mark.parametrize(("flag", "pooling"), [("mean_tokens", "mean"), ("cls_token", "sentence")])
def test_the_encoders_own_pooling_is_chosen(tmp_path, flag, pooling):
    modules = ("Pooling", {f"pooling_mode_{flag}": True}, None), ("Normalize", {}, None)
    assert chosen_pooling(write_modules(tmp_path, *modules)) == pooling


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (("LSTM", {}, None), "LSTM"),
        (("Pooling", {"pooling_mode": "median"}, None), "median"),
        (("Dense", {"out_features": 4}, None), "lacks 1_Dense/model.safetensors"),
    ],
)
def test_a_module_that_cannot_be_honoured_is_named(tmp_path, module, cause):
    with pytest.raises(UserError, match=f"{cause}.* Set model.pooling=mean"):
        chosen_pooling(write_modules(tmp_path, module))


@pytest.mark.parametrize("include_prompt", [True, False])
def test_a_default_prompt_and_lower_casing_come_before_the_text(config, tmp_path, include_prompt):
    pooling = {"pooling_mode": POOLING_MODES, "include_prompt": include_prompt}
    encoder = write_modules(folder := tmp_path / "encoder", ("Pooling", pooling, None))
    tiny.write_tokenizer(folder, lowercase=False)
    tiny.write_prompt(folder, "Wake me: ")
    (folder / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    still = {"train.learning_rate": 0, "train.max_steps": 1, "model.pooling": "sentence"}
    icsl_jax.train(keys := config | still | {"model.encoder": encoder}, tmp_path / "run")
    model, texts = tmp_path / "run/model", ["Fly to OSLO now", "hello"]
    ours = embedded(texts, model)

    plain, skipped = Tokenizer.from_file(f"{encoder}/tokenizer.json"), 0 if include_prompt else 4
    for text, pooled in zip(texts, ours[1], strict=True):
        with torch.no_grad():
            ids = torch.tensor([plain.encode(f"wake me: {text.lower()}").ids])
            x = BertModel.from_pretrained(encoder).eval()(ids).last_hidden_state[0, skipped:]
        places = skipped + torch.arange(1.0, len(x) + 1)
        modes = x[0], x.amax(0), x.mean(0), x.sum(0) / len(x) ** 0.5
        expected = torch.cat([*modes, places @ x / places.sum(), x[-1]])
        np.testing.assert_allclose(pooled, expected, atol=1e-4)
    assert export(model, tmp_path / "out", False, tiny.utterances(10)).largest_gap < 1e-4
    assert icsl_jax.load(model).inspect("hello").first_pieces.tolist() == [4]

    with pytest.raises(UserError, match="prompt would fill"):
        icsl_jax.train(keys | {"data.max_length": 6}, tmp_path / "short")
    tiny.write_prompt(folder, "now ")
    with pytest.raises(UserError, match=r"the encoder .* has changed"):
        icsl_jax.train(keys, tmp_path / "run")
