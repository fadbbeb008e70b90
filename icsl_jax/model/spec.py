"""What a model is, apart from its weights. Nothing here imports JAX."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from icsl_jax.confidence.calibration import Calibration
from icsl_jax.config.keys import ModelSettings
from icsl_jax.data.alignment import Aligner, SpecialIds
from icsl_jax.data.labels import Labels
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.data.synonyms import Synonyms
from icsl_jax.rejection.scope import Detector

Params = dict[str, Any]
"""Arrays under paths such as `encoder.layer_0.qkv.kernel`, as model.safetensors holds them."""
Shapes = Mapping[str, tuple[int, ...]]

WORD_EMBEDDINGS = "encoder.words.embedding"
TRANSITIONS = "transitions"
"""The name of the scores for pairs of tags."""
INTENT_VECTORS = "intent_head.directions"
"""The name of the cosine heads' parameter."""
INTENT_OFFSETS, SIZE_LAYER = "intent_head.offsets", "intent_head.sizes"
SLOT_KERNEL, SLOT_BIAS = "slot_head.kernel", "slot_head.bias"
ADAPTER_FILE = "adapter.safetensors"
BACKBONE_MODULES = ("encoder", "pooler", "recurrent")
ACTIVATION_NAMES = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish")
FAMILIES = {"bert": "BERT", "mpnet": "MPNet", "deberta": "DeBERTa-v3", "modernbert": "ModernBERT"}
"""The kinds of transformer that compute differently, with their titles."""
BERT_SIZES = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"),
    *("max_position_embeddings", "type_vocab_size", "layer_norm_eps", "hidden_act"),
)


@dataclass(frozen=True)
class Architecture:
    """Fields are named as in a `transformers` config, and default to BERT-base."""

    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    hidden_act: str = "gelu"
    family: str = "bert"
    """One of `FAMILIES`. A checkpoint that is BERT under other names is `bert`."""
    embedding_size: int = 0
    """ELECTRA's, where its embeddings are narrower than its layers."""
    position_buckets: int = 0
    """MPNet's and DeBERTa's, for the distance between two tokens."""
    max_relative_positions: int = 0
    local_attention: int = 0
    """This and the rest are ModernBERT's."""
    global_attn_every_n_layers: int = 0
    global_rope_theta: float = 0.0
    local_rope_theta: float = 0.0

    @property
    def word_size(self) -> int:
        return self.embedding_size or self.hidden_size

    @property
    def is_wide(self) -> bool:
        """As BERT-base is, which takes eight times as long over a text as MiniLM does."""
        return self.hidden_size > 512

    @property
    def is_multilingual(self) -> bool:
        """By its vocabulary. DeBERTa-v3's is English, and has 128,100 tokens."""
        return self.vocab_size > (150_000 if self.family == "deberta" else 100_000)

    def to_dict(self) -> dict[str, Any]:
        """Without the fields that only other families use."""
        return {
            k: v
            for k, v in asdict(self).items()
            if k in BERT_SIZES or v != getattr(Architecture, k)
        }


POOLING_MODES = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
STEP_KINDS = ("dense", "layer_norm", "normalize", "tanh", "relu", "gelu", "silu")
SENTENCE_NORM_EPSILON = 1e-5


class Step(NamedTuple):
    kind: str
    size: int = 0
    """Of a dense layer's output."""


@dataclass(frozen=True)
class SentenceModules:
    """How an encoder's makers pool its tokens, and what they then do to that vector."""

    modes: tuple[str, ...]
    steps: tuple[Step, ...] = ()
    skipped: int = 0
    """How many of the first tokens are not pooled, where the makers leave their prompt out."""


MEAN_POOLING = SentenceModules(("mean",))


class HeadScales(NamedTuple):
    """The keys of `model` that the cosine heads read."""

    cosine_scale: float
    token_scale: float
    token_sharpness: float
    token_threshold: float
    size_damping: float

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "HeadScales":
        return cls(*(float(keys[name]) for name in cls._fields))


DEFAULT_SCALES = HeadScales.of(asdict(ModelSettings()))


@dataclass(frozen=True)
class NetworkSpec:
    """What decides the shape of a network. It is the `spec` that a method's hooks are given."""

    architecture: Architecture
    labels: Labels
    slot_head: str = "softmax"
    pooling: str = "first"
    system: str = "bert"
    intent_head: str = "linear"
    sentence: SentenceModules = MEAN_POOLING
    """It differs from the mean only where `pooling` is `sentence`."""
    scope_on_last_layer: bool = False
    """Lower layers tell more of a text's language or form, which misleads if train has but one."""
    special_ids: SpecialIds = field(default_factory=SpecialIds)
    scales: HeadScales = DEFAULT_SCALES

    @property
    def num_intents(self) -> int:
        """Data with no intents still gets a head of one class, which nothing trains or reads."""
        return max(1, len(self.labels.intent_outputs))

    @property
    def num_tags(self) -> int:
        return len(self.labels.tags)

    @property
    def has_transitions(self) -> bool:
        """Whether the decoder scores pairs of tags: a CRF's, or those counted in train."""
        return self.slot_head in ("crf", "bigram")

    @property
    def num_layers(self) -> int:
        return self.architecture.num_hidden_layers

    @property
    def scope_layers(self) -> int:
        """How many of the top layers are averaged into the features that `Scope` reads.

        The last alone has learnt to ignore all that does not tell the intents apart. Only
        ModernBERT's last is normalised, so its others would drown it.
        """
        if self.scope_on_last_layer or self.architecture.family == "modernbert":
            return 1
        return (self.num_layers + 1) // 2


PREDICTING_HOOKS = ("context", "adapt", "make_heads", "decode", "in_scope_score")
"""A model that was trained with any of them cannot predict without its method."""
MODEL_HOOKS = (*PREDICTING_HOOKS, "features", "make_texts")
"""All that such a model calls."""


@dataclass(frozen=True)
class CustomCode:
    """The method that a model predicts with."""

    sha256: str
    hooks: tuple[str, ...]
    """Those of `PREDICTING_HOOKS` that it has."""
    shapes: dict[str, tuple[int, ...]]
    """Of the parameters that `adapt` reads."""

    def __str__(self) -> str:
        titles = ("context", "adapters", "heads", "decoder", "out-of-scope score")
        return " and ".join(titles[PREDICTING_HOOKS.index(name)] for name in self.hooks)


@dataclass(frozen=True)
class ModelSpec:
    network: NetworkSpec
    aligner: Aligner
    calibration: Calibration = field(default_factory=Calibration)
    synonyms: Synonyms = field(default_factory=Synonyms)
    custom: CustomCode | None = None
    scope: Detector | None = None
    """Without one, the top probability says what is in scope."""
    punctuation_slots: frozenset[str] = frozenset()
    """The slot types that had punctuation alone as a value in train."""
    decoder: Callable[..., tuple[Any, Any]] | None = None
    """A method's `decode`, once its file has been run."""
    slot_priors: SlotPriors | None = None
    task: str = "joint"
    """`model.task`. The model is scored on this alone."""
    sample_seed: int = 0
    """The seed that drew its sample of train, which a student draws again."""

    @property
    def custom_heads(self) -> str | None:
        """The SHA-256 of the method that makes the heads, if they are not the built-in ones."""
        return self.custom.sha256 if self.custom and "make_heads" in self.custom.hooks else None

    @property
    def labels(self) -> Labels:
        return self.network.labels


def is_head(name: str) -> bool:
    """Whether the heads or a method made this parameter. Neither may use the backbone's names."""
    return name.partition(".")[0] not in BACKBONE_MODULES


_ORDER = (
    *("words", "positions", "types", "norm", "project", "relative", "relative_norm"),
    *("qkv", "attention_out", "attention_norm", "expand", "contract", "output_norm"),
)
"""Of the encoder's parts, as the data flows."""


def outline(spec: NetworkSpec, shapes: Shapes | None) -> str:
    """An export has no `shapes`."""
    size, labels = spec.architecture, spec.labels
    encoder = (
        f"{FAMILIES[size.family]} with {size.num_hidden_layers} layers, {size.hidden_size} wide"
    )
    system = {"bert": encoder, "frozen_blstm": f"a BLSTM over {encoder}"}.get(
        spec.system, spec.system
    )
    title = (
        f"Model: {system}; {len(labels.intents)} intents, {len(labels.slots)} slot types, "
        f"{spec.slot_head} slot head"
    )
    if shapes is None:
        return f"{title}; exported to ONNX"
    counts: dict[str, int] = defaultdict(int)
    largest: dict[str, tuple[int, ...]] = {}
    for name, shape in shapes.items():
        module = name.rpartition(".")[0] or name
        part = re.sub(r"^encoder\.layer_\d+", f"encoder.layer_0-{spec.num_layers - 1}", module)
        counts[part] += math.prod(shape)
        largest[part] = max(largest.get(part, ()), shape, key=math.prod)
    rows = [
        (part, " x ".join(map(str, largest[part])), f"{counts[part]:,}")
        for part in sorted(counts, key=_rank)
    ]
    rows = [("part", "shape", "parameters"), *rows, ("all", "", f"{sum(counts.values()):,}")]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (f"  {a:{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}" for a, b, c in rows)
    return "\n".join([title, *lines])


def _rank(part: str) -> tuple[bool, bool, int, str]:
    last = part.rpartition(".")[2]
    within = _ORDER.index(last) if last in _ORDER else len(_ORDER)
    return (
        not part.startswith("encoder."),
        not part.startswith(("pooler", "recurrent")),
        within,
        part,
    )
