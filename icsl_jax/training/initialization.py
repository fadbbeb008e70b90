"""The first parameters: a pretrained encoder's or one of our models'."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, normalizers

from icsl_jax.config.keys import Settings
from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance
from icsl_jax.data.words import Splitting, split_words
from icsl_jax.errors import UserError
from icsl_jax.model.adapter.files import find_adapter, read_adapter
from icsl_jax.model.adapter.weights import adapted_kernels
from icsl_jax.model.encoders.pretrained import find_encoder
from icsl_jax.model.encoders.sentence import Preprocessing, preprocessing, sentence_encoder
from icsl_jax.model.encoders.tokenizer import add_prompt, load_tokenizer, read_tokenizer
from icsl_jax.model.encoders.weights import last_encoder
from icsl_jax.model.joint import JointModel, param_shapes, with_new_params
from icsl_jax.model.spec import (
    INTENT_OFFSETS,
    INTENT_VECTORS,
    MEAN_POOLING,
    SIZE_LAYER,
    TRANSITIONS,
    Architecture,
    ModelSpec,
    Params,
    SentenceModules,
    is_head,
)
from icsl_jax.storage import migrations, model_folder
from icsl_jax.storage.identity import model_sha256
from icsl_jax.storage.origin import Origin
from icsl_jax.storage.run_folder import find_model

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Initial:
    architecture: Architecture
    tokenizer: Tokenizer
    sha256: str
    params: Callable[[JointModel, ModelSpec], Params]
    """The first parameters for a model of this description."""
    warm_start: ModelSpec | None = None
    """The model that `model.start_from` names."""
    sentence: SentenceModules = MEAN_POOLING
    folder: Path | None = None
    """That of `warm_start`."""
    adapter: Params = field(default_factory=dict)
    """The one that `model.adapter` names. `params` already has its updates."""

    @property
    def custom_params(self) -> Params:
        """Those of `warm_start`'s parameters that its method's `adapt` read."""
        if not (self.folder and self.warm_start and (custom := self.warm_start.custom)):
            return {}
        stored = model_folder.read_weights(self.folder)
        return {name: stored[name] for name in custom.shapes}


def find_initial(
    settings: Settings, splitting: Splitting, train: Sequence[Utterance], origin: Origin
) -> Initial:
    if settings.model.start_from:
        return _from_our_model(settings)
    if settings.model.system == "intent_gating":
        return _from_nothing(settings.seed, splitting, train)
    encoder = find_encoder(settings.model.encoder)
    sentence, data = sentence_encoder(settings.model, encoder), settings.data
    version = origin["format_version"]
    stored = migrations.stored_preprocessing(version)
    before = Preprocessing(**stored) if stored else preprocessing(settings.model.encoder, encoder)
    lowercase, modules = data.lowercase or before.lowercase, sentence.modules
    given = migrations.stored_tokenizer(version, encoder.folder, partial(read_tokenizer, encoder))
    tokenizer = load_tokenizer(encoder, lowercase, data.special_tokens, given)
    if before.prompt:
        length = add_prompt(tokenizer, encoder, before.prompt, lowercase)
        modules = replace(modules, skipped=0 if sentence.pools_prompt else length)
    name = settings.model.adapter
    adapter, adapter_files = (
        (read_adapter(name, encoder), [find_adapter(name)]) if name else ({}, [])
    )

    def params(model: JointModel, _: ModelSpec) -> Params:
        shapes, pooler = param_shapes(model), sentence.params()
        if any(shapes[name] != array.shape for name, array in pooler.items()):
            raise UserError(f"The modules in {encoder.folder} do not fit each other in size.")
        own = last_encoder.read(encoder, shapes)
        return with_new_params(model, own | adapted_kernels(own | adapter) | pooler, settings.seed)

    sha256 = encoder.sha256([*sentence.files, *before.files, *adapter_files])
    size = _first_layers(encoder.architecture, settings)
    return Initial(size, tokenizer, sha256, params, sentence=modules, adapter=adapter)


def _first_layers(size: Architecture, settings: Settings) -> Architecture:
    layers, has = settings.model.layers, size.num_hidden_layers
    if layers > has:
        raise UserError(f"model.layers is {layers}, but {settings.model.starting_point} has {has}.")
    return replace(size, num_hidden_layers=layers or has)


def _from_nothing(seed: int, splitting: Splitting, train: Sequence[Utterance]) -> Initial:
    """A vocabulary of whole words. Those seen once are left out, so the unknown word is learnt."""
    counts = Counter(u.text[a:b].lower() for u in train for a, b in split_words(u, splitting))
    words = dict.fromkeys(["[UNK]", *sorted(word for word, count in counts.items() if count > 1)])
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    size = Architecture(len(words), hidden_size=64, num_hidden_layers=1, num_attention_heads=4)
    return Initial(
        size, tokenizer, "", lambda model, _: with_new_params(model, {}, seed, from_nothing=True)
    )


def _from_our_model(settings: Settings) -> Initial:
    folder = find_model(settings.model.start_from)
    source = model_folder.read_spec(folder)
    if source.network.system != settings.model.system:
        raise UserError(
            f"{folder} needs model.system={source.network.system}, which it was trained as."
        )
    if source.network.pooling == "sentence" != settings.model.pooling:
        raise UserError(f"{folder} needs model.pooling=sentence, which its intent head reads.")
    return Initial(
        _first_layers(source.network.architecture, settings),
        source.aligner.tokenizer,
        model_sha256(folder),
        partial(_warm_start, folder=folder, source=source, seed=settings.seed),
        source,
        source.network.sentence if settings.model.pooling == "sentence" else MEAN_POOLING,
        folder,
    )


def _warm_start(
    model: JointModel, spec: ModelSpec, folder: Path, source: ModelSpec, seed: int
) -> Params:
    """In the heads, each of the source's labels has its weights put in its new place."""
    if source.custom:  # Some of its shapes are known only to its code.
        weights = model_folder.read_weights(folder)
        stored = {name: a for name, a in weights.items() if name not in source.custom.shapes}
    else:
        stored = model_folder.read_params(folder, param_shapes(JointModel(source.network)))
    params = with_new_params(model, {}, seed)
    shared = params.keys() & stored.keys()
    params |= {name: stored[name] for name in shared if not is_head(name)}
    if spec.custom_heads and not model.custom.heads:
        return params  # Only the encoder is wanted as yet.
    if spec.custom_heads or source.custom_heads:
        # Nothing says which axis of a method's weights is the labels'.
        is_same = (spec.custom_heads, spec.labels) == (source.custom_heads, source.labels)
        shapes = [{name: a.shape for name, a in each.items()} for each in (params, stored)]
        if is_same and shapes[0] == shapes[1]:
            return stored
        logger.warning("The heads start anew, since they or their labels differ from %s's.", folder)
        return params
    for name in filter(is_head, shared):
        old, new = (_last_axis(name, labels) for labels in (source.labels, spec.labels))
        places = {label: place for place, label in enumerate(new)}
        sources = [place for place, label in enumerate(old) if label in places]
        targets = [places[old[place]] for place in sources]
        if name == TRANSITIONS:
            params[name][np.ix_(targets, targets)] = stored[name][np.ix_(sources, sources)]
        else:
            params[name][..., targets] = stored[name][..., sources]
    return params


def _last_axis(name: str, labels: Labels) -> Sequence[str]:
    """The labels along a head's parameter. A CRF's last row and column, the edge, have no name."""
    if name.startswith(SIZE_LAYER):
        return labels.intent_outputs[len(labels.intents) :]
    if name in (INTENT_VECTORS, INTENT_OFFSETS):
        return labels.intents
    if name.startswith("intent"):
        return labels.intent_outputs
    return (*labels.tags, "") if name == TRANSITIONS else labels.tags
