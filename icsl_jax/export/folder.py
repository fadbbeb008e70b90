"""The export's folder: a model folder with model.onnx in place of the weights."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from icsl_jax.config.method_file import listed_paths
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.export.agreement import Agreement, compare
from icsl_jax.export.graph import make_graph
from icsl_jax.export.quantization import calibration_texts
from icsl_jax.inference.loading import load
from icsl_jax.metrics.scores import TITLES, percent
from icsl_jax.model.joint import JointModel, param_shapes
from icsl_jax.model.spec import TRANSITIONS
from icsl_jax.storage import migrations, model_folder
from icsl_jax.storage.manifest import MANIFEST, Manifest
from icsl_jax.storage.model_folder import CARD, DESCRIPTION, GRAPH, SCOPE, TOKENIZER, TRAINED_LINES
from icsl_jax.storage.sharing import without_paths
from icsl_jax.system import atomic
from icsl_jax.system.atomic import contents
from icsl_jax.system.checksums import file_crc32

LARGEST_FLOAT_GAP = 1e-3
LARGEST_INT8_ERROR = 0.5
"""A trained MiniLM has 0.03, BERT-base under untrained heads 0.2, and unrelated logits over 1."""
MOST_OVERTURNED = 0.02
_LARGEST_GRAPH = 2**31 - 2**24
"""Protocol Buffers hold under 2 GiB."""


def export(source: Path, out: Path, int8: bool, checked_on: Sequence[Utterance]) -> Agreement:
    """Write the model in `source` to `out`, which appears only once it has been checked."""
    spec, description = model_folder.read_spec(source), model_folder.read_description(source)
    if spec.custom:
        paths = listed_paths(description["settings"]["method"]["path"])
        name = " or ".join(path.name for path in paths)
        raise UserError(
            f"{source} has its own {spec.custom}, from the method file {name}, which cannot be "
            "exported. Use it as it is, or `icsl distil --trust-code` it into an ordinary model."
        )
    if spec.network.system != "bert":
        raise UserError(
            f"{source} is the recurrent baseline {spec.network.system}, which cannot be exported. "
            "Use it as it is, or `icsl distil` it into a transformer."
        )
    card = (source / CARD).read_text("utf-8") if (source / CARD).is_file() else ""
    card, settings = migrations.without_local_names(card, description["settings"])
    description["settings"] = asdict(without_paths(settings))
    _check_can_replace(out, description)
    params = model_folder.read_params(source, param_shapes(JointModel(spec.network)))
    if sum(array.size for array in params.values()) * (1 if int8 else 4) > _LARGEST_GRAPH:
        raise UserError(f"{source} is over ONNX's limit of 2 GiB for one file. Try --int8.")
    exported = description | {"export": "int8" if int8 else "float32"}
    if TRANSITIONS in params:
        exported[TRANSITIONS] = params[TRANSITIONS].tolist()

    with atomic.replacing(out, last=DESCRIPTION) as partial:
        partial.mkdir()
        shutil.copyfile(source / TOKENIZER, partial / TOKENIZER)
        if spec.scope:
            shutil.copyfile(source / SCOPE, partial / SCOPE)
        if (source / TRAINED_LINES).is_file():
            shutil.copyfile(source / TRAINED_LINES, partial / TRAINED_LINES)
        graph = make_graph(
            spec.network, params, calibration_texts(spec) if int8 else (), features=bool(spec.scope)
        )
        (partial / GRAPH).write_bytes(graph.SerializeToString())
        del params, graph
        exported["graph_crc32"] = file_crc32(partial / GRAPH)
        atomic.write_json(partial / DESCRIPTION, exported)
        agreement = compare(load(source), load(partial), checked_on)
        _check_agrees(agreement, int8)
        if card:
            atomic.write_text(partial / CARD, card + _note(exported["export"], agreement))
        written = {path: path.read_bytes() for path in partial.iterdir() if path.name != GRAPH}
        Manifest(partial).record({**written, partial / GRAPH: None})
        _check_can_replace(out, description)  # A large model takes minutes.
        changed = [
            out / name
            for name in contents(out) & {DESCRIPTION, CARD}
            if (out / name).read_bytes() != written.get(partial / name)
        ]
        manifest = Manifest(out, migrations.export_files)
        manifest.back_up(changed, into=Path(f"{out.absolute()}.replaced"))
        if contents(out):
            manifest.record({})  # Without one, only the description shows that the files are ours.
    return agreement


def _check_agrees(agreement: Agreement, int8: bool) -> None:
    # Rounding to 8 bits can move one near tie a long way, so int8 is judged on the whole.
    error, overturned = agreement.relative_error, agreement.overturned
    if int8 and not (error <= LARGEST_INT8_ERROR and overturned <= MOST_OVERTURNED):
        raise UserError(
            f"The export overturns {overturned:.0%} of the model's sure answers, and its logits "
            f"are off by {error:.0%} of their spread. Rounding does not explain that, so nothing "
            "was written. Export without --int8, upgrade onnxruntime, or report this as a fault."
        )
    if not int8 and not agreement.largest_gap <= LARGEST_FLOAT_GAP:
        raise UserError(
            f"The export's probabilities differ from the model's by {agreement.largest_gap:.2g}, "
            "so nothing was written. Upgrade onnxruntime, or report this as a fault."
        )
    if int8 and agreement.lowered:
        name = agreement.lowered[0]
        before, after = (percent(scores[name]) for scores in agreement.scores)
        raise UserError(
            f"Rounding to 8 bits lowers the {TITLES[name]} from {before} to {after}, so nothing "
            "was written. Export without --int8."
        )


def _check_can_replace(out: Path, description: Mapping[str, Any]) -> None:
    manifest = Manifest(out, migrations.export_files)
    held = [out / name for name in contents(out) - {MANIFEST}]
    is_export = manifest.lists(out / GRAPH) and all(map(manifest.lists, held))
    if out.is_file() or (held and not is_export) or out.resolve() == Path.cwd():
        raise UserError(f"{out} is in use, and would be replaced. Give a new folder.")
    if (path := out / DESCRIPTION) in held and not manifest.is_unedited(path):
        with suppress(ValueError, KeyError, TypeError):  # Its checksum then speaks for it.
            old = migrations.upgrade_model(json.loads(path.read_bytes()))
            there, here = (each["calibration"]["threshold"] for each in (old, description))
            if there != here:
                raise UserError(
                    f"Exporting would reset the threshold in {path} from {there} to {here}. To "
                    f"keep it, set calibration.threshold in the model's own {DESCRIPTION}. Or give "
                    "a new folder, or delete this one."
                )
            old["settings"] = asdict(without_paths(old["settings"]))
            if description.items() <= old.items():
                held.remove(path)  # The model has the same edits.
    manifest.check(held, "give a new folder")
    if out.suffix == ".onnx":
        raise UserError(f"An export is a folder of several files. Give {out.with_suffix('')}.")


def _note(precision: str, agreement: Agreement) -> str:
    return (
        f"\n## This export\n\nIt is ONNX, in {precision}. The scores above are its source "
        f"model's. The two gave the same intent and slots for {agreement.same:,} of "
        f"{agreement.utterances:,} utterances.\n"
    )
