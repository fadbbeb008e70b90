"""A part of a run: a module with some of the hooks. docs/extending.md describes each."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from icsl_jax.errors import UserError, describe_failure

HOOKS = {
    "get_config": (),
    "labels_from": ("config",),
    "prepare": ("start", "config"),
    "augment": ("utterances", "epoch", "rng", "config"),
    "annotate": ("examples", "rng", "config"),
    "batches": ("train", "model", "epoch", "rng", "config"),
    "sample_weights": ("errors", "config"),
    "context": ("utterance", "config"),
    "features": ("utterance", "spec", "config"),
    "make_texts": ("spec", "config"),
    "adapt": ("params", "layer", "states", "batch", "config"),
    "make_heads": ("spec", "config"),
    "make_params": ("params", "spec", "key", "config"),
    "effective_params": ("params", "config"),
    "is_frozen": ("name", "config"),
    "loss": ("forward", "params", "batch", "key", "config"),
    "make_schedule": ("config", "steps"),
    "make_optimizer": ("schedule", "spec", "config"),
    "update_state": ("state", "params", "step", "config"),
    "scored_params": ("params", "state", "config"),
    "after_epoch": ("model", "epoch", "config"),
    "decode": ("output", "words", "spec", "config"),
    "in_scope_score": ("output", "spec", "config"),
    "metrics": ("gold", "predicted", "config"),
}
"""The arguments of each. A hook may also ask, by name, for `prepared`, and a loss for `state`."""
BEFORE_THE_STEPS = {"get_config", "labels_from", "prepare", "augment", "annotate"}
BUILT_IN = (
    *("prototypes", "zero_shot", "self_training", "slot_prototypes", "rehearsal"),
    *("slot_augmentation", "slot_priors", "distillation", "pretraining"),
)
"""The modules of parts/, in the order in which they act."""


@dataclass(frozen=True, eq=False)
class Part:
    path: Path
    hooks: Mapping[str, Callable[..., Any]]
    name: str = ""
    """The module's `PART`. A method file that has a built-in part's takes that one's place."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Its keys that another method file declares too, with the names that the config has."""
    is_built_in: bool = False
    prepared: Any = None
    """What its `prepare` has kept for its other hooks."""

    def mistake(self, message: str) -> UserError:
        return UserError(f"{self.path}: {message}")

    @contextmanager
    def running(self, hook: str) -> Iterator[None]:
        """Report what goes wrong inside as a mistake in this file."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            if self.is_built_in:
                raise
            cause = describe_failure(error, self.path.absolute())
            raise self.mistake(f"{hook} failed: {cause}") from error
