"""Refusing a key that another would switch off, since an ablation of it would measure nothing."""

from icsl_jax.config.keys import Settings, TrainSettings
from icsl_jax.config.method_file import Method
from icsl_jax.data import benchmarks
from icsl_jax.errors import UserError
from icsl_jax.storage import model_folder
from icsl_jax.storage.run_folder import find_model


def check_keys_act(settings: Settings, method: Method | None) -> None:
    data, model, distil = settings.data, settings.model, settings.distil
    if data.fold > 1 and not (data.folds or benchmarks.has_folds(data.title)):
        raise UserError(
            f"data.fold is {data.fold}, but {data.title} does not come in folds. Set data.folds "
            "too, or leave it 1."
        )
    if distil.unlabelled_path and not distil.teacher:
        raise UserError(
            "distil.unlabelled_path is for a teacher to label. Set distil.teacher too, or leave "
            "it out."
        )
    if model.slot_prior_penalty and method and "decode" in method.hooks:
        raise method.mistake(
            "its decode replaces the decoder that model.slot_prior_penalty acts in. Set that to 0."
        )
    rounds, is_drawn = settings.train.sampling_rounds, method and "sample_weights" in method.hooks
    if rounds != TrainSettings.sampling_rounds and not is_drawn:
        raise UserError("train.sampling_rounds is for a method with sample_weights. Leave it out.")
    if model.layers and model.system == "intent_gating":
        raise UserError("model.layers is for an encoder, which intent_gating lacks. Leave it out.")
    for key, is_set in ("model.adapter", model.adapter), ("data.label_sets", data.label_sets):
        if is_set and (model.start_from or model.system == "intent_gating"):
            raise UserError(f"{key} is for model.encoder, which this run lacks. Leave it out.")
    if data.label_sets and model.adapter:
        raise UserError("data.label_sets makes a new adapter. Leave model.adapter out.")
    if model.start_from:
        earlier = model_folder.read_description(find_model(model.start_from))["settings"]["data"]
        for key in ("lowercase", "special_tokens"):
            if getattr(data, key) != earlier[key]:
                raise UserError(
                    f"data.{key} is built into the tokenizer of {model.start_from}, and cannot "
                    f"change. Set it to {str(earlier[key]).lower()}."
                )
