"""A model with the hooks of its method that act in prediction too."""

from dataclasses import replace
from functools import partial

from icsl_jax.config.method_file import MethodFile
from icsl_jax.config.settings import Settings
from icsl_jax.data.batch import Batch, assemble
from icsl_jax.data.examples import unlabelled_examples
from icsl_jax.data.features import FeatureReader
from icsl_jax.data.padding import pad
from icsl_jax.data.record import Utterance
from icsl_jax.inference.own_decoder import OwnDecoder
from icsl_jax.model.joint import JointModel, OwnParts, head_shapes
from icsl_jax.model.spec import ModelSpec

_SIZES = ((61, 3), (67, 5))
"""Two widths, each with its utterances in a row. An output's axes are told by following them."""


def make_model(
    spec: ModelSpec, method: MethodFile | None, settings: Settings
) -> tuple[ModelSpec, JointModel]:
    """The model as it predicts, and `spec` with the method's features."""
    network, hooks = spec.network, method.hooks if method else {}
    if not method or not hooks.keys() & {"make_heads", "features", "make_texts", "decode"}:
        return spec, JointModel(network)
    texts = _texts(spec, method, settings) if "make_texts" in hooks else None
    reader = None
    if "features" in hooks:
        reader = FeatureReader(method, lambda each: hooks["features"](each, network, settings))
        spec = replace(spec, aligner=spec.aligner.with_features(reader))
    heads = partial(hooks["make_heads"], network, settings) if "make_heads" in hooks else None
    own = OwnParts(heads, reader.blank if reader else None, texts, "decode" in hooks)
    return spec, JointModel(network, own=own)


def with_decoder(
    spec: ModelSpec, model: JointModel, method: MethodFile | None, settings: Settings
) -> ModelSpec:
    if not method or "decode" not in method.hooks:
        return spec
    with method.running("make_heads"):
        narrow, wide = (head_shapes(model, *size)[2] for size in _SIZES)
    axes = {}
    for name in narrow:
        sizes = list(zip(narrow[name].shape, wide[name].shape, strict=True))
        widths, places = zip(*_SIZES, strict=True)
        axes[name] = count = sizes.count(widths)
        if sizes[1 : 1 + max(count, 1)] != ([widths] * count or [places]):
            raise method.mistake(
                f"decode cannot be given one utterance's part of the heads' output {name}. Its "
                "first axes must be rows and then per_row, or rows and then width once or more."
            )
    return replace(spec, decoder=OwnDecoder(method, spec.network, settings, axes))


def _texts(spec: ModelSpec, method: MethodFile, settings: Settings) -> Batch:
    """A row for each."""
    with method.running("make_texts"):
        texts = method.hooks["make_texts"](spec.network, settings)
    if not (texts and isinstance(texts, list | tuple) and all(isinstance(t, str) for t in texts)):
        raise method.mistake(f"make_texts must return a list of texts, not {texts!r:.60}.")
    windows = []
    for text in texts:
        if len(found := spec.aligner.align(Utterance(text)).windows) != 1:
            raise method.mistake(
                f"make_texts gave {text[:60]!r}, which is blank or longer than data.max_length."
            )
        windows += found
    examples = unlabelled_examples(windows)
    layout = pad(examples.lengths.tolist(), int(examples.lengths.max()))
    return assemble(examples, range(len(texts)), layout, len(texts), 1)
