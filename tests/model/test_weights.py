import json
import shlex
import string

import ml_dtypes
import numpy as np
import pytest
import sentencepiece
import torch
from safetensors.numpy import save_file
from safetensors.torch import load_file as load_torch
from transformers import BertModel

from icsl_jax import UserError, Utterance
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.words import Splitting
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.tokenizer import load_tokenizer, read_tokenizer
from icsl_jax.model.encoders.weights import LastEncoder
from icsl_jax.storage import migrations
from tests import tiny
from tests.networks import initial_params, model_of, write_family

QUERY = "encoder.layer.1.attention.self.query.weight"


def load(folder, seed=0):
    encoder = find_encoder(str(folder))
    return initial_params(model_of(encoder.architecture), encoder, seed)


def tokens(folder, text):
    return load_tokenizer(find_encoder(str(folder))).encode(text).tokens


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


def test_the_way_forward_from_pickled_weights_works(tmp_path, monkeypatch):
    """The checkpoint is laid out as DeBERTa-v3's is on the Hub: a pickle, and spm.model alone."""
    monkeypatch.chdir(tmp_path)
    folder = write_family(tmp_path / "my $model", "deberta-v2")
    expected = load(folder)
    torch.save(load_torch(folder / "model.safetensors"), folder / "pytorch_model.bin")
    for name in ("model.safetensors", "tokenizer.json"):
        (folder / name).unlink()
    with (folder / "spm.model").open("wb") as stream:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(u.text for u in tiny.utterances(50)),
            model_writer=stream,
            vocab_size=70,
            hard_vocab_limit=False,
            minloglevel=2,
            **{"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3},
            **{"pad_piece": "[PAD]", "unk_piece": "[UNK]"},
            **{"bos_piece": "[CLS]", "eos_piece": "[SEP]"},
        )
    with pytest.raises(UserError, match="never read") as refusal:
        load(folder)
    python, flag, code, *arguments = shlex.split(str(refusal.value).splitlines()[-1])
    assert (python, flag) == ("python", "-c")
    # In this process, which has imported PyTorch and `transformers` already.
    monkeypatch.setattr("sys.argv", [flag, *arguments])
    exec(code, {})
    converted = tmp_path / "my $model-safetensors"
    assert f"give ./{converted.name} as" in str(refusal.value)
    assert not differing(load(converted), expected)

    aligner = Aligner(load_tokenizer(find_encoder(str(converted))), Splitting("spaces"), 64)
    (window,) = aligner.align(Utterance("fly to Oslo")).windows
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "spm.model"))
    assert window.ids == [1, *pieces.encode("fly to Oslo"), 2]


def test_weights_are_chosen_as_transformers_chooses(tmp_path, encoder):
    tensors, stale = tiny.encoder_tensors(), tiny.encoder_tensors(deviation=1)
    save_file(stale, tiny.write_encoder(tmp_path) / "model-00009-of-00009.safetensors")
    assert not differing(load(tmp_path), load(encoder))

    (tmp_path / "model.safetensors").rename(tmp_path / "model-00001-of-00001.safetensors")
    index = {
        "metadata": {},
        "weight_map": dict.fromkeys(tensors, "model-00001-of-00001.safetensors"),
    }
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert not differing(load(tmp_path), load(encoder))
    theirs = BertModel.from_pretrained(tmp_path).state_dict()[QUERY]
    assert np.array_equal(theirs, tensors[QUERY])

    (tmp_path / "model-00001-of-00001.safetensors").unlink()
    with pytest.raises(UserError, match="lacks model-00001-of-00001"):
        load(tmp_path)


CASED = [*tiny.VOCABULARY[:-20], "Oslo", *string.ascii_uppercase[:19]]


@pytest.mark.parametrize("options", [None, {"model_max_length": 96}, {"do_lower_case": True}])
def test_a_tokenizer_keeps_its_own_case(tmp_path, options):
    tiny.write_tokenizer(tiny.write_encoder(tmp_path), CASED, lowercase=False)
    if options:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(options))
    assert tokens(tmp_path, "Oslo") == ["[CLS]", "Oslo", "[SEP]"]


def test_a_bare_cased_vocabulary_keeps_its_case(tmp_path, encoder):
    assert tokens(encoder, "Oslo") == tokens(encoder, "oslo")
    (tiny.write_encoder(tmp_path) / "vocab.txt").write_text("\n".join(CASED), "utf-8")
    assert tokens(tmp_path, "Oslo") == ["[CLS]", "Oslo", "[SEP]"]
    cased = find_encoder(str(tmp_path))
    stored = migrations.stored_tokenizer(3, tmp_path, lambda file: read_tokenizer(cased, file))
    as_earlier_runs_began = load_tokenizer(cased, given=stored)
    assert as_earlier_runs_began.encode("Oslo").tokens[1] == "oslo"


@pytest.mark.parametrize(
    ("key", "value"), [("model_type", "gpt2"), ("position_embedding_type", "relative_key")]
)
def test_another_architecture_is_refused_by_name(tmp_path, key, value):
    with pytest.raises(UserError, match=f"{key} is {value}"):
        load(tiny.write_encoder(tmp_path, **{key: value}))


def test_an_early_checkpoint_that_names_no_model_type_is_bert(tmp_path):
    (tiny.write_encoder(tmp_path) / "config.json").write_text(json.dumps(tiny.SIZES))
    assert tokens(tmp_path, "Fly") == ["[CLS]", "fly", "[SEP]"]


def test_only_an_unreachable_hub_makes_a_test_skip(from_hub, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="not supported"):
        from_hub(str(tiny.write_encoder(tmp_path, model_type="gpt2")))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(pytest.skip.Exception):
        from_hub("someone/not-in-the-cache")


def test_a_kept_encoder_is_read_again_only_if_it_or_its_use_changes(tmp_path):
    kept, folder = LastEncoder(), tiny.write_encoder(tmp_path)
    kept.is_kept, name = True, "encoder.norm.bias"
    shapes = {name: (tiny.SIZES["hidden_size"],)}
    first = kept.read(find_encoder(str(folder)), shapes)[name]
    assert kept.read(find_encoder(str(folder)), shapes | {"slot_head.bias": (3,)})[name] is first
    tensors = {key: array + 1 for key, array in tiny.encoder_tensors().items()}
    save_file(tensors, folder / "model.safetensors")
    np.testing.assert_array_equal(kept.read(find_encoder(str(folder)), shapes)[name], first + 1)
    assert (
        len(kept.read(find_encoder(str(folder)), shapes | {"encoder.norm.scale": shapes[name]}))
        == 2
    )
