"""Upgrading what earlier formats stored, in memory. No other module knows that there were any.

Every value here is a literal of the release that it describes. None may follow a present default.
"""

import json
import re
import struct
from bisect import bisect
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from tokenizers import Tokenizer, normalizers

from icsl_jax.data.benchmarks import names
from icsl_jax.data.record import NO_INTENT, Utterance, composed, plain
from icsl_jax.data.splits import Splits
from icsl_jax.data.word_rules import choose_unit
from icsl_jax.data.words import Splitting
from icsl_jax.errors import UserError
from icsl_jax.storage.distance_scope import DistanceScope
from icsl_jax.storage.manifest import Entries
from icsl_jax.system.checksums import DamagedFileError, read_metadata

Json = dict[str, Any]
# fmt: off
_DEFAULTS: dict[str, Json] = {
    "data": {
        "name": "", "path": "", "dev_path": "", "test_path": "", "tests": {}, "format": "auto",
        "encoding": "utf-8", "columns": "", "folds": 0, "fold": 1, "shots": 0, "fraction": 1.0,
        "dev_share": 0.1, "intent_policy": "joined", "out_of_scope_share": 0.1, "max_length": 128,
        "lowercase": False, "special_tokens": True, "labels": "", "most_intents": 5,
        "label_sets": "",
    },
    "model": {
        "encoder": "sentence-transformers/all-MiniLM-L6-v2", "start_from": "", "system": "bert",
        "pooling": "first", "intent_head": "linear", "slot_head": "softmax", "task": "joint",
        "dropout": 0.1, "slot_prior_penalty": 0.0, "cosine_scale": 15.0, "token_scale": 20.0,
        "token_sharpness": 30.0, "token_threshold": 0.4, "size_damping": 0.1, "size_weight": 0.5,
        "intent_bonus": 1.0, "layers": 0, "adapter": "",
    },
    "train": {
        "epochs": 10, "max_steps": 0, "batch_size": 32, "swapped_copies": 0, "intent_names": False,
        "learning_rate": 2e-4, "head_rate_factor": 20.0, "slot_loss_weight": 1.0,
        "share_tag_parts": False, "warmup_ratio": 0.1, "schedule": "linear", "clip_norm": 0.0,
        "patience": 0, "frozen_layers": 0, "weight_decay": 0.01, "adam_epsilon": 1e-8,
        "adam_bias_correction": True, "keep": "best", "batching": "pack", "precision": "auto",
        "accumulation": 1, "remat": False, "deterministic": False, "checkpoint_every": 0,
        "profile": False, "tensorboard": False, "score_test": True, "masked_values": 0.0,
        "tag_parts_rate": 0.5, "sampling_rounds": 5,
    },
    "prototypes": {
        "shots": 50, "length": 5.0, "name_rank": 0.25, "temperature": 0.71,
        "multi_label_temperature": 1.15,
    },
    "zero_shot": {"logit_penalty": 4.0, "temperature": 0.8},
    "self_training": {
        "most_texts": 20_000, "near_from": 3.3, "softness": 0.6, "most_imbalance": 0.65,
        "rounds": 5, "prototype_weight": 0.5, "least_share": 0.5, "least_nearness": 0.1,
        "pseudo_labels": 20, "temperature": 1.4,
    },
    "slot_prototypes": {"inside_bonus": 1.0, "temperature": 4.0},
    "rehearsal": {"lines": 0, "least_confidence": 0.9},
    "pretraining": {
        "rank": 80, "sets_per_step": 2, "most_labels": 20, "described": 0.45, "with_values": 0.35,
        "plain_words": 0.5, "omitted": 0.1, "intent_weight": 0.15, "anchor_weight": 1.5,
        "wrapped": 0.15,
    },
    "slot_augmentation": {"swapped_share": 0.7, "lookup_share": 0.5, "synonym_sentences": 4},
    "slot_priors": {"smoothing": 2.0, "longest_request": 40},
    "distil": {"teacher": "", "unlabelled_path": "", "temperature": 2.0, "teacher_weight": 0.5},
    "method": {"path": ""},
}
"""Those of format 3. A run that lacks a key trained as if it had this value."""
# fmt: on
_BANKING77_10SHOT = {
    "c045e40ae2cae51c44ee8b0552e5b34fc40d8a68ce4bf830c6a5af4c0dbc52cd",
    "c1fc3baf31d35ad9d534176f3f84fd290dd3d69a75d0cffcf9d63d6d0291dca7",
}
"""The hashes of its train and dev. The name `banking77` once stood for them."""


def upgrade_settings(settings: Mapping[str, Any]) -> Json:
    groups = {name: keys | settings.get(name, {}) for name, keys in _DEFAULTS.items()}
    groups["zero_shot"].pop("request_weight", None)  # It only set the first prototypes.
    return {**settings, **groups}


def upgrade_model(description: Mapping[str, Any]) -> Json:
    """An icsl.json."""
    missing = {
        "intent_head": "linear",
        "sample_seed": description["settings"]["seed"],
        "scope_on_last_layer": False,
        "word_rules": {},
        "symbol_names": None,
        "slot_priors": None,
        **({"method_files": None} if "own_heads" in description else {}),
        "punctuation_slots": description["labels"]["slots"],  # Any slot could be punctuation.
        **({"graph_crc32": None} if "export" in description else {}),
    }
    own = {"make_heads": description.get("own_heads"), "decode": description.get("own_decoder")}
    hooks = [name for name in own if own[name]]
    missing["custom"] = {"sha256": own[hooks[0]], "hooks": hooks, "shapes": {}} if hooks else None
    calibration = {"scope_slope": -1.0, "scope_shift": 0.0} | description["calibration"]
    settings = upgrade_settings(description["settings"])
    labels = {"fewest_intents": 1, "weighs_intents": False} | description["labels"]
    if labels["weighs_intents"]:
        labels = {"intent_bonus": 1.0, "size_weight": 0.5} | labels
    upgraded = {**description, "calibration": calibration, "settings": settings, "labels": labels}
    upgraded |= {key: value for key, value in missing.items() if key not in description}
    sentence = {"modes": ["mean"], "steps": [], "skipped": 0} | description.get("sentence", {})
    upgraded["sentence"], priors = sentence, upgraded["slot_priors"]
    if priors and description["format_version"] < 5 and description["slot_head"] == "softmax":
        upgraded["slot_priors"] = priors | {"single": []}  # That head ignored them.
    if priors:
        upgraded["slot_priors"] = {"longest_request": 40} | upgraded["slot_priors"]
    return _with_composed_labels(upgraded)


def _with_composed_labels(model: Json) -> Json:
    """Labels were once stored in the Unicode form that the data had."""
    labels = {kind: list(map(composed, model["labels"][kind])) for kind in ("intents", "slots")}
    typed = model.get("slot_synonyms") or {}
    return model | {
        "labels": model["labels"] | labels,
        "punctuation_slots": list(map(composed, model["punctuation_slots"])),
        **({"slot_synonyms": {composed(slot): typed[slot] for slot in typed}} if typed else {}),
    }


def without_local_names(card: str, settings: Json) -> tuple[str, Json]:
    """A model's card once named local folders, and so tells a local encoder from the Hub's."""
    model, data = dict(settings["model"]), PurePath(settings["data"]["path"])
    if data.name and not data.suffix and str(data) not in names():
        card = re.sub(rf"\b(for|of) `{re.escape(data.name)}`", r"\1 local data", card)
    for key in ("encoder", "start_from"):
        name, own = model[key], f"trained from `{PurePath(model[key]).name}`"
        if own in card and ("/" in name or Path(name).exists()):
            card, model[key] = card.replace(own, "trained from a local model"), "<local>"
    card = re.sub(r"(soft labels of) `[^`/]*`(, `[^`/]*`)*\.", r"\1 local models.", card)
    return card, settings | {"model": model}


def upgrade_run(config: Mapping[str, Any]) -> Json:
    """A config.json. Its `format_version` stays, since the functions below go by it."""
    missing: Json = {
        "sources": [f"commit {config.get('commit')}"],
        **dict.fromkeys(("directory", "given", "sample_seed")),
        **dict.fromkeys(("learnt_before", "earlier_stage", "groups"), ""),
    }
    upgraded = upgrade_settings(config) | {k: v for k, v in missing.items() if k not in config}
    # A fold once read its data as the first fold had, and listed that format's rules.
    for rule, version in (("reads_prompt", 4), ("reads_as_typed", 3), ("uses_lookups", 2)):
        if config.get(rule) is False:
            upgraded["format_version"] = min(version, config["format_version"])
    if _BANKING77_10SHOT.intersection(config.get("hashes", {}).values()):
        renamed = [key for key in ("name", "path") if upgraded["data"][key] == "banking77"]
        upgraded["data"] |= dict.fromkeys(renamed, "banking77_10shot")
    return upgraded


def upgrade_splits(splits: Splits, version: int) -> Splits:
    """Before format 4 an empty list was an unknown intent, and before 3 lookups were not read."""
    if version < 4:
        splits = splits.mapped(lambda u: replace(u, intent=None) if u.intent == NO_INTENT else u)
    return splits if version >= 3 else replace(splits, lookups={})


# These give a stored run's rules as data, or else `None` where the present rule is that run's.


def stored_groups(config: Mapping[str, Any], train: Sequence[Utterance]) -> str | None:
    """Before format 4 a draw kept only exact copies together, as did their students' draws."""
    if config.get("groups_near_copies", config["format_version"] >= 4):
        return None
    numbers: dict[str, int] = {}
    return " ".join(str(numbers.setdefault(plain(u.text), len(numbers))) for u in train)


def stored_scope(arrays: Mapping[str, np.ndarray]) -> type[DistanceScope] | None:
    return None if "weights" in arrays else DistanceScope


def stored_splitting(version: int, train: Sequence[Utterance]) -> Splitting | None:
    return Splitting(choose_unit(train)) if version < 4 else None


def stored_preprocessing(version: int) -> Json | None:
    return {"prompt": "", "lowercase": False} if version < 5 else None


def stored_tokenizer(
    version: int, encoder: Path, read: Callable[[Path | None], Tokenizer]
) -> Tokenizer | None:
    """Before format 4 `transformers` built it, unless there was a tokenizer.json alone."""
    file, options = encoder / "tokenizer.json", encoder / "tokenizer_config.json"
    if version >= 4 or (file.is_file() and not options.is_file()):
        return None
    tokenizer = read(None)
    is_bert = isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
    if is_bert and file.is_file() and "do_lower_case" not in _read_json(options):
        tokenizer.normalizer = read(file).normalizer
    return tokenizer


def stored_ids(
    rows: Float[np.ndarray, "trained hidden"], table: Float[np.ndarray, "tokens hidden"], run: Path
) -> Int[np.ndarray, " trained"]:
    """The rows of the pretrained `table` that `rows` began as, which checkpoints once left out.

    They are in increasing order. So those that have moved least are matched first, and each of the
    others is sought only between its matched neighbours.
    """
    from scipy.cluster.vq import vq

    if len(rows) == len(table):
        return np.arange(len(rows))
    parts = (vq(part, table) for part in np.array_split(rows, 1 + len(rows) // 256))
    nearest, distances = map(np.concatenate, zip(*parts, strict=True))
    ids, matched = np.append(nearest, [len(table), -1]), [-1, len(rows)]
    for row in np.argsort(distances).tolist():
        matched.insert(place := bisect(matched, row), row)
        first, last = (ids[each] + row - each for each in (matched[place - 1], matched[place + 1]))
        ids[row] = first + np.square(table[first : last + 1] - rows[row]).sum(1).argmin()
    # Order settles a few rows that have strayed. Among many, it would only guess.
    if np.mean(ids[:-2] != nearest) > 0.05:
        raise UserError(
            f"The checkpoints in {run} do not say which tokens they have trained, and their "
            "embeddings have moved too far to tell. Repeat the command with the version of "
            "icsl-jax that its config.json names, or train again in another --workdir."
        )
    return ids[:-2]


def upgrade_study_results(results: Mapping[str, Any]) -> Json:
    """A study's results.json."""
    variants = {}
    for name, variant in results["variants"].items():
        missing: Json = {"system": name, "data": "", "size": "", "base": "base"}
        variants[name] = {**missing, "against_base_on_tests": {}, **variant} | {
            "config": upgrade_settings(variant["config"]),
            "runs": list(map(_upgrade_study_run, variant["runs"])),
        }
        variants[name].setdefault("not_in_train", _not_in_train(variant["runs"]))
    scores = ["intent_accuracy", "slot_f1", "sentence_accuracy"]
    missing = {"scores": scores, "source": None}
    return {
        **results,
        **{k: v for k, v in missing.items() if k not in results},
        "variants": variants,
    }


def _not_in_train(runs: list[Json]) -> Json:
    """Each run had its own scores on the rest of test, and nothing was compared on them."""
    rest = [run.get("test_not_in_train") for run in runs]
    has_overlap = all(rest) and any(r["test_not_in_train"]["n"] < r["test"]["n"] for r in runs)
    return {"test": {"runs": rest, "against_base": {}}} if has_overlap else {}


def _upgrade_study_run(run: Json) -> Json:
    later = dict.fromkeys(("intent_f1", "intent_f1_micro", "slot_f1_overlap"))
    scores = {split: later | run[split] for split in ("dev", "test") if run.get(split)}
    return {"sources": [f"commit {run['commit']}"], **run, **scores}


def upgrade_checkpoint(arrays: Json, step: int, state: Collection[str], run: Path) -> Json:
    """At first a checkpoint had no checksum, log, best epoch or count for the schedule."""
    if "checksum" in arrays:
        return arrays
    log, records, steps = run / "log.jsonl", [], 0
    with suppress(OSError, ValueError, KeyError, TypeError):
        for line in log.read_bytes().splitlines(keepends=True):
            record = json.loads(line)
            if record.get("step", steps + 1) != steps + 1 or record.get("step", 0) > step:
                break
            records.append((line, record))
            steps += "step" in record
    if steps < step:
        raise UserError(
            f"{log} is missing or damaged, and this run's checkpoint has no copy of it. Restore "
            f"it, or delete {run} to train from the start."
        )
    epochs = [record for _, record in records if "last_step" in record]
    try:
        best = json.loads(read_metadata(run / "checkpoints/best.safetensors")["best"])["epoch"]
    except (DamagedFileError, KeyError, ValueError):
        keeps_last = _read_json(run / "config.json")["train"]["keep"] == "last"
        best = len(epochs) if epochs and epochs[-1]["dev"] and not keeps_last else 0
    return {
        **{name: np.array(step, np.int32) for name in state if name.endswith(".count")},
        **arrays,
        "checksum": None,
        "log": np.frombuffer(b"".join(line for line, _ in records), np.uint8),
        "best_epoch": best if best <= len(epochs) else 0,  # Its weights may be from later steps.
    }


def unmarked_events(tensorboard: Path, log: Path) -> list[Path]:
    """At first our event files had no suffix. They hold the first loss of the run's log."""
    with suppress(OSError, ValueError, KeyError, TypeError), log.open("rb") as lines:
        # A scalar's tag, the key of its value's field in the protocol buffer, and that value.
        first = b"train/loss\x15" + struct.pack("<f", json.loads(lines.readline())["loss"])
        return [path for path in tensorboard.glob("events.out.*") if first in path.read_bytes()]
    return []


# Before format 4 there were no manifests. These give the entries that a folder's would have had.


def run_files(run: Path) -> Entries:
    config, metrics = _read_json(run / "config.json"), _read_json(run / "metrics.json")
    if "hashes" not in config:
        return {}
    splits = ["dev", "test", *(f"test.{name}" for name in config.get("test_sets", []))]
    splits += [f"test.{name}" for name in metrics.get("tests", {})]
    names = [f"{folder}/{split}.jsonl" for folder in ("gold", "predictions") for split in splits]
    entries: Entries = dict.fromkeys(names, "any")
    if not metrics or "test_not_in_train" in metrics:
        entries["metrics.json"] = "any"
    if (run / "model/icsl.json").is_file() or "test_not_in_train" in metrics:
        weights = ("model.safetensors", "scope.safetensors", "tokenizer.json", "method.py")
        entries |= {f"model/{name}": "any" for name in weights}
        entries |= dict.fromkeys(
            ("report.html", "model/README.md", "model/icsl.json"), "unverified"
        )
    # A write that was killed could leave a hidden file beside its target.
    return entries | {p.relative_to(run).as_posix(): "any" for p in run.glob("*/.*.partial")}


def folds_files(folder: Path) -> Entries:
    metrics = _read_json(folder / "metrics.json")
    is_ours = "folds" in metrics and (folder / "fold-1/config.json").is_file()
    return {"metrics.json": "any"} if is_ours else {}


def export_files(folder: Path) -> Entries:
    # Other tools' exports have the same names, all but the description.
    if "export" not in _read_json(folder / "icsl.json") or not (folder / "model.onnx").is_file():
        return {}
    entries: Entries = dict.fromkeys(("model.onnx", "scope.safetensors", "tokenizer.json"), "any")
    return entries | dict.fromkeys(("icsl.json", "README.md"), "unverified")


def study_files(folder: Path) -> Entries:
    if not {"format_version", "study", "variants"} <= _read_json(folder / "results.json").keys():
        return {}
    tables = ("table.md", "table.tex", "table.csv", "paper_table.md", "paper_table.tex")
    return dict.fromkeys(("results.json", *tables, "plot.png", "curve.png"), "unverified")


def study_workdir_files(workdir: Path) -> Entries:
    cells = [*workdir.glob("*/seed-*/config.json"), *workdir.glob("*/*/seed-*/config.json")]
    return {"report.html": "unverified"} if cells else {}


def _read_json(path: Path) -> Json:
    """Empty where there is no such object."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}
