"""How a sentence-transformers model makes its sentence vector, as its own files say."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from icsl_jax.config.keys import ModelSettings
from icsl_jax.errors import UserError
from icsl_jax.model.encoders.pretrained import Pretrained, read_json
from icsl_jax.model.encoders.weights import read_checkpoint
from icsl_jax.model.spec import MEAN_POOLING, POOLING_MODES, Params, SentenceModules, Step
from icsl_jax.system import hub

logger = logging.getLogger(__name__)
_MODULES = "modules.json"
_TRANSFORMER, _PROMPTS = "sentence_bert_config.json", "config_sentence_transformers.json"
_FLAGS = dict(
    zip(
        (
            *("pooling_mode_cls_token", "pooling_mode_max_tokens", "pooling_mode_mean_tokens"),
            *("pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens"),
            "pooling_mode_lasttoken",
        ),
        POOLING_MODES,
        strict=True,
    )
)
"""How configs name the modes where they have no `pooling_mode`, in the order they are joined."""
_ACTIVATIONS = {"Identity": None, "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu", "SiLU": "silu"}
_ADVICE = "Set model.pooling=mean to train without it."


@dataclass(frozen=True)
class SentenceEncoder:
    modules: SentenceModules = MEAN_POOLING
    files: list[Path] = field(default_factory=list)
    weights: dict[int, Path] = field(default_factory=dict)
    """By the number of the step."""
    pools_prompt: bool = True

    def params(self) -> Params:
        params = {}
        for number, file in self.weights.items():
            step, tensors = self.modules.steps[number], read_checkpoint([file])
            source, leaf = ("linear", "kernel") if step.kind == "dense" else ("norm", "scale")
            if f"{source}.weight" not in tensors:
                raise UserError(f"{file} lacks the tensor {source}.weight. {_ADVICE}")
            weight = tensors[f"{source}.weight"]
            bias = tensors.get(f"{source}.bias", np.zeros(len(weight)))
            for name, array in ((leaf, weight.T), ("bias", bias)):
                params[f"pooler.step_{number}.{name}"] = np.array(array, np.float32, order="C")
        return params


@dataclass(frozen=True)
class Preprocessing:
    """What the makers do to a text before it is tokenized, however it is then pooled."""

    prompt: str = ""
    lowercase: bool = False
    files: tuple[Path, ...] = ()
    """Those that asked for either."""


def preprocessing(name: str, encoder: Pretrained, download: bool = True) -> Preprocessing:
    folder = encoder.folder
    # The default encoder has none, and starts without asking the network.
    if download and not Path(name).is_dir() and name != ModelSettings.encoder:
        try:
            if hub.fetch_file(name, folder, _MODULES).is_file():
                for file in (_TRANSFORMER, _PROMPTS):
                    hub.fetch_file(name, folder, file)
        except hub.UnreachableHubError:
            logger.warning("The Hub cannot be asked whether %s has a default prompt.", name)
    if not (folder / _MODULES).is_file():
        return Preprocessing()
    transformer, prompts = (
        read_json(folder / file) if (folder / file).is_file() else {}
        for file in (_TRANSFORMER, _PROMPTS)
    )
    prompt = dict(prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")) or ""
    asked = {_PROMPTS: str(prompt), _TRANSFORMER: bool(transformer.get("do_lower_case"))}
    files = tuple(folder / file for file in asked if asked[file])
    return Preprocessing(str(prompt), bool(asked[_TRANSFORMER]), files)


def sentence_encoder(
    model: ModelSettings, encoder: Pretrained, download: bool = True
) -> SentenceEncoder:
    """The mean, unless `model.pooling` asks for the encoder's own and it has a modules.json."""
    if model.pooling != "sentence" or model.system != "bert":
        return SentenceEncoder()
    name, folder = model.encoder, encoder.folder
    files: list[Path] = []

    def find(relative: str) -> Path:
        is_local = Path(name).is_dir()
        path = folder / relative if is_local else hub.fetch_file(name, folder, relative, download)
        if not path.is_file() and relative != _MODULES:
            pickled = ", and pickled weights are never read" if "safetensors" in relative else ""
            raise UserError(f"The encoder {name} lacks {relative}{pickled}. {_ADVICE}")
        files.append(path)
        return path

    if not (listing := find(_MODULES)).is_file():
        return SentenceEncoder()
    modes: tuple[str, ...] = ("mean",)
    steps: list[Step] = []
    weights, pools_prompt = {}, True
    try:
        for module in json.loads(listing.read_bytes()):
            kind, path = module["type"].rpartition(".")[2], Path(module["path"]).name
            if kind in ("Dense", "LayerNorm"):
                weights[len(steps)] = find(f"{path}/model.safetensors")
            if kind == "Pooling":
                pooling = json.loads(find(f"{path}/config.json").read_bytes())
                modes, pools_prompt = _modes(pooling), pooling.get("include_prompt", True)
            elif kind == "Dense":
                steps += _dense(json.loads(find(f"{path}/config.json").read_bytes()))
            elif kind in ("LayerNorm", "Normalize"):
                steps.append(Step("layer_norm" if kind == "LayerNorm" else "normalize"))
            elif kind not in ("Transformer", "Dropout"):
                raise KeyError(kind)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"The modules in {listing} cannot be read or are not supported ({error}). {_ADVICE}"
        ) from None
    # A last scaling to length 1 changes no cosine, and would only slow a linear head's learning.
    if steps[-1:] == [Step("normalize")]:
        steps.pop()
    return SentenceEncoder(SentenceModules(modes, tuple(steps)), files, weights, pools_prompt)


def _modes(config: dict[str, Any]) -> tuple[str, ...]:
    named = config.get("pooling_mode") or [m for flag, m in _FLAGS.items() if config.get(flag)]
    modes = (named,) if isinstance(named, str) else tuple(named or ["mean"])
    if not set(modes) <= set(POOLING_MODES):
        raise ValueError(f"the pooling {named}")
    return modes


def _dense(config: dict[str, Any]) -> list[Step]:
    if config.get("use_residual"):
        raise ValueError("use_residual")
    activation = _ACTIVATIONS[config.get("activation_function", "Tanh").rpartition(".")[2]]
    dense = Step("dense", int(config["out_features"]))
    return [dense, Step(activation)] if activation else [dense]
