"""From what a user calls a model to something that predicts."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from icsl_jax.config.settings import check_value
from icsl_jax.errors import UserError, require_extra
from icsl_jax.inference.decoding import check_threshold
from icsl_jax.inference.ensemble import Ensemble, check_alike
from icsl_jax.inference.predictor import Predictor
from icsl_jax.model.spec import ModelSpec
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import Models, find_models


def load(
    model: Models,
    *,
    precision: str = "float32",
    batch_size: int | None = None,
    trust_code: bool = False,
    threshold: float | None = None,
) -> Predictor:
    """Load a run folder, its `model/` folder, an export, or a model on the Hugging Face Hub.

    Several, as a list or joined by commas, make an ensemble.
    `precision` is that of the encoder's products and activations: `float32`, `bfloat16` or
    `auto`. An export has its own. `batch_size` is how many packed rows each device takes in
    a call.
    `trust_code` lets a model that has its own heads or decoder run the method file in its folder.
    `threshold` replaces the least `in_scope_confidence` at which the model accepts a text.
    """
    check_value("train.precision", precision)
    check_threshold(threshold)
    if batch_size is not None and batch_size < 1:
        raise UserError(f"The batch size must be at least 1, not {batch_size}.")
    folders = find_models(model)
    specs = [model_folder.read_spec(folder) for folder in folders]
    check_alike(dict(zip(map(str, folders), specs, strict=True)))
    members = [
        _load_one(folder, spec, precision, batch_size, trust_code)
        for folder, spec in zip(folders, specs, strict=True)
    ]
    predictor = Ensemble(members) if members[1:] else members[0]
    predictor.folders = [folder.absolute() for folder in folders]
    if threshold is None:
        return predictor
    calibration = replace(predictor.spec.calibration, threshold=threshold)
    return predictor.with_spec(replace(predictor.spec, calibration=calibration))


def _load_one(
    folder: Path, spec: ModelSpec, precision: str, batch_size: int | None, trust_code: bool
) -> Predictor:
    if model_folder.is_export(folder):
        require_extra("export", "onnxruntime")
        from icsl_jax.inference.onnx_runner import OnnxRunner

        return Predictor(spec, OnnxRunner(folder, spec, batch_size))
    if find_spec("jax") is None:
        raise UserError(f"{folder} needs JAX, which is not installed. Give an export of it.")
    from icsl_jax.inference.jax_runner import load_jax

    return load_jax(folder, spec, precision, batch_size, trust_code)
