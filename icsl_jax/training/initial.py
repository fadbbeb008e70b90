"""What a run starts from: a pretrained encoder, one of our models, or nothing."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, normalizers

from icsl_jax.config.settings import Settings
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance
from icsl_jax.data.words import choose_splitting, split_words
from icsl_jax.errors import UserError
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.tokenizer import load_tokenizer
from icsl_jax.model.encoders.weights import pretrained_params
from icsl_jax.model.joint import JointModel, param_shapes, with_new_params
from icsl_jax.model.spec import TRANSITIONS, Architecture, ModelSpec, Params, is_head
from icsl_jax.storage import model_folder
from icsl_jax.storage.identity import model_sha256
from icsl_jax.storage.run_folder import find_model

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Initial:
    architecture: Architecture
    tokenizer: Tokenizer
    sha256: str
    params: Callable[[JointModel, ModelSpec], Params]
    """The first parameters for a model of this description."""
    earlier: ModelSpec | None = None


def find_initial(settings: Settings, train: Sequence[Utterance]) -> Initial:
    if settings.model.start_from:
        return _from_our_model(settings, train)
    if settings.model.system == "intent_gating":
        return _from_nothing(settings.seed, train)
    encoder = find_encoder(settings.model.encoder)
    return Initial(
        encoder.architecture,
        load_tokenizer(encoder, settings.data.lowercase, settings.data.special_tokens),
        encoder.sha256(),
        lambda model, _: with_new_params(
            model, pretrained_params(encoder, param_shapes(model)), settings.seed
        ),
    )


def _from_nothing(seed: int, train: Sequence[Utterance]) -> Initial:
    """A vocabulary of whole words. Those seen once are left out, so the unknown word is learnt."""
    splitting = choose_splitting(train)
    counts = Counter(u.text[a:b].lower() for u in train for a, b in split_words(u, splitting))
    words = dict.fromkeys(["[UNK]", *sorted(word for word, count in counts.items() if count > 1)])
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    size = Architecture(len(words), hidden_size=64, num_hidden_layers=1, num_attention_heads=4)
    return Initial(
        size, tokenizer, "", lambda model, _: with_new_params(model, {}, seed, from_nothing=True)
    )


def _from_our_model(settings: Settings, train: Sequence[Utterance]) -> Initial:
    folder = find_model(settings.model.start_from)
    earlier = model_folder.read_spec(folder)
    if earlier.network.system != settings.model.system:
        raise UserError(
            f"{folder} needs model.system={earlier.network.system}, which it was trained as."
        )
    present = Labels.from_data(train, earlier.labels.intent_policy)
    absent = {*earlier.labels.intents, *earlier.labels.slots} - {*present.intents, *present.slots}
    if absent:
        logger.warning(
            "The data has no example of %d of the model's labels, such as %s. They are kept, but "
            "training makes the model forget them. Add their examples to the data.",
            len(absent),
            min(absent),
        )
    return Initial(
        earlier.network.architecture,
        earlier.aligner.tokenizer,
        model_sha256(folder),
        partial(_carried_over, folder=folder, earlier=earlier, seed=settings.seed),
        earlier,
    )


def _carried_over(
    model: JointModel, spec: ModelSpec, folder: Path, earlier: ModelSpec, seed: int
) -> Params:
    """A warm start. In the heads, each earlier label's weights go to that label's new place."""
    if earlier.own_heads:
        stored = model_folder.read_weights(folder)  # Their shapes are known only to its code.
    else:
        stored = model_folder.read_params(folder, param_shapes(JointModel(earlier.network)))
    params = with_new_params(model, {}, seed)
    shared = params.keys() & stored.keys()
    params |= {name: stored[name] for name in shared if not is_head(name)}
    if spec.own_heads or earlier.own_heads:
        # Nothing says which axis of a method's weights is the labels'.
        is_same = (spec.own_heads, spec.labels) == (earlier.own_heads, earlier.labels)
        shapes = [{name: a.shape for name, a in each.items()} for each in (params, stored)]
        if is_same and shapes[0] == shapes[1]:
            return stored
        logger.warning("The heads start anew, since they or their labels differ from %s's.", folder)
        return params
    for name in filter(is_head, shared):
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
