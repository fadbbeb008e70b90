"""What a run starts from: a pretrained encoder, one of our models, or nothing."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, normalizers

from icsl_jax import provenance
from icsl_jax.architecture import TRANSITIONS, Architecture
from icsl_jax.data.words import choose_splitting, split_words
from icsl_jax.errors import UserError
from icsl_jax.inference import saved_model
from icsl_jax.inference.loading import find_model
from icsl_jax.inference.saved_model import ModelSpec
from icsl_jax.labels import Labels
from icsl_jax.model.joint import HEADS, Params, fresh_param, make_model, param_shapes
from icsl_jax.model.pretrained import find_encoder
from icsl_jax.model.weights import initial_params
from icsl_jax.schema import Utterance
from icsl_jax.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    architecture: Architecture
    tokenizer: Tokenizer
    sha256: str
    params: Callable[[ModelSpec], Params]
    """The first parameters for a model of this description."""
    earlier: ModelSpec | None = None


def find_origin(settings: Settings, train: Sequence[Utterance]) -> Origin:
    if settings.model.start_from:
        return _from_our_model(settings, train)
    if settings.model.system == "intent_gating":
        return _from_nothing(settings.seed, train)
    encoder = find_encoder(settings.model.encoder)
    return Origin(
        encoder.architecture,
        encoder.tokenizer(settings.data.lowercase, settings.data.special_tokens),
        encoder.sha256(),
        lambda spec: initial_params(make_model(spec), encoder, settings.seed),
    )


def _from_nothing(seed: int, train: Sequence[Utterance]) -> Origin:
    """A vocabulary of whole words. Those seen once are left out, so the unknown word is learnt."""
    splitting = choose_splitting(train)
    counts = Counter(u.text[a:b].lower() for u in train for a, b in split_words(u, splitting))
    words = dict.fromkeys(["[UNK]", *sorted(word for word, count in counts.items() if count > 1)])
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    size = Architecture(len(words), hidden_size=64, num_hidden_layers=1, num_attention_heads=4)
    return Origin(size, tokenizer, "", partial(_fresh, seed=seed, by_fan_in=True))


def _fresh(spec: ModelSpec, seed: int, by_fan_in: bool = False) -> Params:
    random = np.random.default_rng(seed)
    shapes = sorted(param_shapes(make_model(spec)).items())
    return {name: fresh_param(name, shape, random, by_fan_in) for name, shape in shapes}


def _from_our_model(settings: Settings, train: Sequence[Utterance]) -> Origin:
    folder = find_model(settings.model.start_from)
    earlier = saved_model.read_spec(folder)
    if earlier.system != settings.model.system:
        raise UserError(f"{folder} needs model.system={earlier.system}, which it was trained as.")
    present = Labels.from_data(train, earlier.labels.intent_policy)
    absent = {*earlier.labels.intents, *earlier.labels.slots} - {*present.intents, *present.slots}
    if absent:
        logger.warning(
            "The data has no example of %d of the model's labels, such as %s. They are kept, but "
            "training makes the model forget them. Add their examples to the data.",
            len(absent),
            min(absent),
        )
    return Origin(
        earlier.architecture,
        earlier.aligner.tokenizer,
        provenance.files_sha256(saved_model.files(folder)),
        partial(_carried_over, folder=folder, earlier=earlier, seed=settings.seed),
        earlier,
    )


def _carried_over(spec: ModelSpec, folder: Path, earlier: ModelSpec, seed: int) -> Params:
    """The earlier weights. In the heads, each earlier label's go to that label's new place."""
    stored = saved_model.read_params(folder, param_shapes(make_model(earlier)))
    params = _fresh(spec, seed)
    for name in params.keys() & stored.keys():
        if not name.startswith(HEADS):
            params[name] = stored[name]
            continue
        # A CRF's last row and column, the edge, have no name.
        old, new = (
            labels.intent_outputs
            if name.startswith("intent")
            else (*labels.tags, *[""] * (name == TRANSITIONS))
            for labels in (earlier.labels, spec.labels)
        )
        places = {label: place for place, label in enumerate(new)}
        sources = [place for place, label in enumerate(old) if label in places]
        targets = [places[old[place]] for place in sources]
        if name == TRANSITIONS:
            params[name][np.ix_(targets, targets)] = stored[name][np.ix_(sources, sources)]
        else:
            params[name][..., targets] = stored[name][..., sources]
    return params
