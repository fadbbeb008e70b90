"""The built-in parts of a run. Each uses only what a method file may, so it can be copied."""

from functools import cache
from importlib import import_module
from pathlib import Path

from icsl_jax.config.keys import Settings
from icsl_jax.config.method_file import Method
from icsl_jax.data.splits import Splits
from icsl_jax.part import HOOKS, Part
from icsl_jax.recipe import Recipe


def make_recipe(config: Settings, data: Splits, method: Method | None) -> Recipe:
    """The built-in parts that the keys and the data call for, and then the method's files."""
    model, train = config.model, config.train
    is_on = {
        "prototypes": model.intent_head != "linear" or train.intent_names,
        "zero_shot": data.lacking_intents(),
        "self_training": data.unlabelled and not config.distil.teacher,
        "slot_prototypes": model.adapter,
        "rehearsal": config.rehearsal.lines,
        "slot_augmentation": train.swapped_copies or train.masked_values or data.synonyms.by_slot,
        "slot_priors": model.slot_head == "bigram" or model.slot_prior_penalty,
        "distillation": config.distil.teacher,
        "pretraining": data.label_sets,
    }
    built_in = [_read(name) for name in is_on if is_on[name]]
    return Recipe.of([*built_in, *(method.parts if method else ())], config)


@cache
def _read(name: str) -> Part:
    module = vars(import_module(f"{__name__}.{name}"))
    hooks = {hook: module[hook] for hook in HOOKS if hook in module}
    return Part(Path(module["__file__"]), hooks, module["PART"], is_built_in=True)
