"""The encoder against `transformers` on PyTorch."""

import jax
import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer, BertModel

from icsl_jax import Utterance
from icsl_jax.config.keys import Settings
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.batch import assemble
from icsl_jax.data.examples import Examples
from icsl_jax.data.packing import pack
from icsl_jax.data.padding import pad
from icsl_jax.data.words import Splitting
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.tokenizer import load_tokenizer
from icsl_jax.model.encoders.weights import source_names
from icsl_jax.model.joint import apply
from icsl_jax.training.loss import joint_loss
from tests import tiny
from tests.networks import initial_params, model_of, write_family

LENGTHS = [9, 3, 14, 1, 7]
TEXTS = ["Fly from Boston to San Jose at 5:30pm.", "hi", "Is it going to rain in Köln on Tuesday?"]
compiled_apply = jax.jit(apply, static_argnums=0)


def lay_out(sequences, layout_of):
    ids, lengths = np.concatenate(sequences), [len(sequence) for sequence in sequences]
    tags = np.where(np.arange(len(ids)) % 3, ids % 5, -1)
    examples = Examples(ids, tags, np.array(lengths), np.arange(len(lengths)) % 3)
    layout = layout_of(lengths, max(32, *lengths))
    # Both layouts get one shape, with an empty row, so that they share a compiled program.
    return examples, layout, assemble(examples, range(len(lengths)), layout, len(lengths) + 1, 5)


def random_sequences():
    return [np.random.default_rng(n).integers(0, len(tiny.VOCABULARY), n) for n in LENGTHS]


def assert_layers_agree(encoder, sequences, layout_of):
    model = model_of(encoder.architecture)
    params = initial_params(model, encoder, 0)
    _, layout, batch = lay_out(sequences, layout_of)

    encoded = compiled_apply(model, params, batch).encoded
    ours, pooled = encoded.layers, np.asarray(encoded.pooled)

    oracle = AutoModel.from_pretrained(encoder.folder).eval()
    # A few of the real ModernBERT's pass 10,000, where float32 steps by 0.001.
    has_huge_features = encoder.model_type == "modernbert" and encoder.architecture.hidden_size > 32
    for row, members in enumerate(layout.rows):
        for segment, member in enumerate(members):
            with torch.no_grad():
                theirs = oracle(torch.tensor(sequences[member])[None], output_hidden_states=True)
            for layer, expected in zip(ours, theirs.hidden_states, strict=True):
                np.testing.assert_allclose(
                    np.asarray(layer)[row, batch.segments[row] == segment + 1],
                    expected[0],
                    atol=1e-4 * (expected.abs().max().item() if has_huge_features else 1),
                    rtol=0,
                )
            if encoder.model_type == "bert":  # The others come without a pooler.
                np.testing.assert_allclose(
                    pooled[row, segment], theirs.pooler_output[0], atol=1e-4, rtol=0
                )


@pytest.mark.parametrize(
    ("layout_of", "config"),
    [
        (pad, {}),
        (pack, {}),
        (pack, {"hidden_act": "gelu_new", "layer_norm_eps": 1e-2}),
        (pack, {"hidden_act": "relu"}),
    ],
)
def test_every_layer_of_a_tiny_encoder_agrees(tmp_path, layout_of, config):
    folder = tiny.write_encoder(tmp_path, tiny.encoder_tensors(deviation=0.3), **config)
    assert_layers_agree(find_encoder(str(folder)), random_sequences(), layout_of)


@pytest.mark.parametrize("layout_of", [pad, pack])
@pytest.mark.parametrize("model_type", tiny.FAMILIES)
def test_every_layer_of_the_other_families_agrees(tmp_path, model_type, layout_of):
    write_family(tmp_path, model_type)
    # RoBERTa gives no position to token 1, its padding, which no text is ever turned into.
    sequences = [np.maximum(sequence, 2) for sequence in random_sequences()]
    assert_layers_agree(find_encoder(str(tmp_path)), sequences, layout_of)


LARGE = [
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilbert-base-uncased",
]
LARGE_IN_BOTH_LAYOUTS = ["sentence-transformers/all-mpnet-base-v2", "answerdotai/ModernBERT-base"]


@pytest.mark.parametrize(
    ("name", "layout_of"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", pad),
        ("sentence-transformers/all-MiniLM-L6-v2", pack),
        ("google-bert/bert-base-cased", pack),
        *(pytest.param(name, pack, marks=pytest.mark.large) for name in LARGE),
        *(
            pytest.param(name, layout_of, marks=pytest.mark.large)
            for name in LARGE_IN_BOTH_LAYOUTS
            for layout_of in (pad, pack)
        ),
    ],
)
def test_every_layer_of_a_real_encoder_agrees(from_hub, name, layout_of):
    encoder = from_hub(name)
    tokenizer = load_tokenizer(encoder)
    tokenizer.no_padding()
    plain = "Fly from Boston to Köln on Tuesday"
    (window,) = Aligner(tokenizer, Splitting("spaces"), 64).align(Utterance(plain)).windows
    theirs = AutoTokenizer.from_pretrained(encoder.folder, add_prefix_space=True)
    # ModernBERT's tokenizer ignores that option.
    spaced = f" {plain}" if encoder.model_type == "modernbert" else plain
    assert window.ids == theirs(spaced)["input_ids"]
    # The long one passes MPNet's farthest bucket and ModernBERT's local attention.
    texts = [*TEXTS, TEXTS[0] * 12] if name in LARGE_IN_BOTH_LAYOUTS else TEXTS
    assert_layers_agree(
        encoder, [np.array(tokenizer.encode(text).ids) for text in texts], layout_of
    )


@pytest.mark.parametrize("remat", [False, True])
def test_the_loss_and_every_gradient_agree(tmp_path, remat):
    encoder = find_encoder(str(tiny.write_encoder(tmp_path, tiny.encoder_tensors(deviation=0.3))))
    model = model_of(encoder.architecture, remat=remat)
    params = initial_params(model, encoder, 0)
    sequences = random_sequences()
    examples, _, batch = lay_out(sequences, pack)

    def objective(params):
        terms = joint_loss(apply(model, params, batch), batch, Settings())
        return sum(term.total / term.count for term in terms.values())

    loss, gradients = jax.jit(jax.value_and_grad(objective))(params)

    oracle = BertModel.from_pretrained(tmp_path, pad_token_id=None).eval()
    heads = {
        name: torch.tensor(array, requires_grad=True)
        for name, array in params.items()
        if "head" in name
    }
    outputs = [oracle(torch.tensor(sequence)[None]) for sequence in sequences]
    inputs = {
        "intent": (torch.cat([output.pooler_output for output in outputs]), examples.intents),
        "slot": (torch.cat([output.last_hidden_state[0] for output in outputs]), examples.tags),
    }
    expected = sum(
        torch.nn.functional.cross_entropy(
            x @ heads[f"{head}_head.kernel"] + heads[f"{head}_head.bias"],
            torch.tensor(targets),
            ignore_index=-1,
        )
        for head, (x, targets) in inputs.items()
    )
    expected.backward()

    assert loss == pytest.approx(expected.item(), abs=1e-5)
    theirs = dict(oracle.named_parameters())
    for name, gradient in gradients.items():
        if name in heads:
            wanted = heads[name].grad
        else:
            wanted = torch.cat([theirs.pop(source).grad for source in source_names(name)])
            wanted = wanted.T if name.endswith("kernel") else wanted
        np.testing.assert_allclose(gradient, wanted, atol=1e-6, rtol=1e-3, err_msg=name)
    assert not theirs
