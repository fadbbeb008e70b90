"""From what a user calls a model to something that predicts."""

import os
from importlib.util import find_spec
from pathlib import Path

from icsl_jax import hub
from icsl_jax.errors import UserError, require_extra
from icsl_jax.inference import saved_model
from icsl_jax.inference.predictor import Predictor
from icsl_jax.run_folder import RunFolder
from icsl_jax.settings import check_value


def load(
    model: str | os.PathLike[str], *, precision: str = "float32", batch_size: int | None = None
) -> Predictor:
    """Load a run folder, its `model/` folder, an export, or a model on the Hugging Face Hub.

    `precision` is that of the dense layers' products: `float32`, `bfloat16` or `auto`. An
    export has its own. `batch_size` is how many packed rows each device takes in one call.
    """
    check_value("train.precision", precision)
    if batch_size is not None and batch_size < 1:
        raise UserError(f"The batch size must be at least 1, not {batch_size}.")
    folder = find_model(model)
    spec = saved_model.read_spec(folder)
    if saved_model.is_export(folder):
        require_extra("export", "onnxruntime")
        from icsl_jax.inference.onnx_runner import OnnxRunner

        return Predictor(spec, OnnxRunner(folder, spec, batch_size))
    if find_spec("jax") is None:
        raise UserError(f"{model} needs JAX, which is not installed. Give an export of it.")

    from icsl_jax.inference.runner import JaxRunner
    from icsl_jax.model.dense import uses_bfloat16
    from icsl_jax.model.joint import make_model, param_shapes

    network = make_model(spec, bfloat16=uses_bfloat16(precision))
    params = saved_model.read_params(folder, param_shapes(network))
    return Predictor(spec, JaxRunner(network, params, batch_size))


def find_model(model: str | os.PathLike[str]) -> Path:
    path = Path(model)
    if not path.exists():
        # One of our models on the Hub always has an owner, so a bare name is a mistyped folder.
        if (
            not (isinstance(model, str) and "/" in model and hub.is_hub_id(model))
            or model.startswith("runs/")
            or model.endswith("/model")
        ):
            raise UserError(
                f"The model {model} does not exist. Give a run folder, its model/ folder, an "
                "export or a Hub id."
            )
        path = hub.fetch(
            model,
            [*(file.name for file in saved_model.files(path)), saved_model.GRAPH, saved_model.CARD],
            lambda cached: all(file.exists() for file in saved_model.files(cached)),
        )
    run = RunFolder(path)
    if run.model.is_dir():
        return run.model
    if (path / saved_model.DESCRIPTION).exists():
        return path
    if run.exists():
        raise UserError(
            f"The run in {model} has not finished, so it has no model yet. Repeat its train "
            "command to finish it."
        )
    raise UserError(
        f"{model} is not a trained model, or is an incomplete one: it has no "
        f"{saved_model.DESCRIPTION}. Give the folder that `icsl train` wrote."
    )
