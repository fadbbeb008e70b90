"""The export's folder: a model folder with model.onnx in place of the weights."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from icsl_jax import atomic
from icsl_jax.architecture import TRANSITIONS
from icsl_jax.errors import UserError
from icsl_jax.export.agreement import Agreement, compare
from icsl_jax.export.graph import make_graph
from icsl_jax.inference import saved_model
from icsl_jax.inference.loading import load
from icsl_jax.inference.saved_model import CARD, DESCRIPTION, GRAPH, TOKENIZER
from icsl_jax.model.joint import make_model, param_shapes
from icsl_jax.schema import Utterance

LARGEST_FLOAT_GAP = 1e-3
_LARGEST_GRAPH = 2**31 - 2**24
"""Protocol Buffers hold under 2 GiB."""


def export(source: Path, out: Path, int8: bool, checked_on: Sequence[Utterance]) -> Agreement:
    """Write the model in `source` to `out`, which appears only once it has been checked."""
    spec = saved_model.read_spec(source)
    if spec.system != "bert":
        raise UserError(
            f"{source} is the recurrent baseline {spec.system}, which cannot be exported. Use it "
            "as it is, or `icsl distil` it into a transformer."
        )
    _check_can_replace(out)
    params = saved_model.read_params(source, param_shapes(make_model(spec)))
    if sum(array.size for array in params.values()) * (1 if int8 else 4) > _LARGEST_GRAPH:
        raise UserError(f"{source} is over ONNX's limit of 2 GiB for one file. Try --int8.")
    description = saved_model.read_description(source) | {"export": "int8" if int8 else "float32"}
    if TRANSITIONS in params:
        description[TRANSITIONS] = params[TRANSITIONS].tolist()

    with atomic.replacing(out) as partial:
        atomic.write_json(partial / DESCRIPTION, description)
        shutil.copyfile(source / TOKENIZER, partial / TOKENIZER)
        (partial / GRAPH).write_bytes(make_graph(spec, params, int8).SerializeToString())
        del params
        agreement = compare(load(source), load(partial), checked_on)
        if not agreement.largest_gap <= (1 if int8 else LARGEST_FLOAT_GAP):
            raise UserError(
                f"The export's probabilities differ from the model's by {agreement.largest_gap:.2g}"
                ", so nothing was written. Upgrade onnxruntime, or report this as a fault."
            )
        if (source / CARD).is_file():
            card = (source / CARD).read_text("utf-8")
            atomic.write_text(partial / CARD, card + _note(description["export"], agreement))
    return agreement


def _check_can_replace(out: Path) -> None:
    held = {path.name for path in out.iterdir()} if out.is_dir() else set()
    is_export = saved_model.is_export(out) and held <= {DESCRIPTION, TOKENIZER, GRAPH, CARD}
    if out.is_file() or (held and not is_export) or out.resolve() == Path.cwd():
        raise UserError(f"{out} is in use, and would be replaced. Give a new folder.")
    if out.suffix == ".onnx":
        raise UserError(f"An export is a folder of several files. Give {out.with_suffix('')}.")


def _note(precision: str, agreement: Agreement) -> str:
    return (
        f"\n## This export\n\nIt is ONNX, in {precision}. The scores above are its source "
        f"model's. The two gave the same intent and slots for {agreement.same:,} of "
        f"{agreement.utterances:,} utterances.\n"
    )
