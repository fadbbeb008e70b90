"""The schema of icsl.json: all of a model but its arrays and its tokenizer."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, get_args

import msgspec
from tokenizers import Tokenizer

from icsl_jax.confidence.calibration import Calibration
from icsl_jax.config.settings import choices_of
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.labels import Labels
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.data.synonyms import ANY_SLOT, Synonyms
from icsl_jax.data.words import JOINS, SINGLES, Splitting, Unit
from icsl_jax.model.spec import (
    ACTIVATION_NAMES,
    FAMILIES,
    POOLING_MODES,
    STEP_KINDS,
    Architecture,
    CustomCode,
    HeadScales,
    ModelSpec,
    NetworkSpec,
    Params,
    SentenceModules,
)
from icsl_jax.rejection.scope import CustomScope, Detector, Scope
from icsl_jax.storage import migrations


class Description(msgspec.Struct, omit_defaults=True):
    """A dataclass would let a misspelt field pass, so those that people may edit are dicts."""

    labels: Labels
    architecture: dict[str, int | float | str]
    intent_head: str
    slot_head: str
    pooling: str
    sentence: SentenceModules
    scope_on_last_layer: bool
    system: str
    splitting: str
    word_rules: dict[str, bool | tuple[str, ...]]
    symbol_names: dict[str, str] | None
    max_length: int
    calibration: dict[str, float]
    synonyms: dict[str, str]
    sample_seed: int
    settings: dict[str, Any]
    punctuation_slots: list[str]
    slot_synonyms: dict[str, dict[str, str]] | None = None
    custom: CustomCode | None = None
    slot_priors: dict[str, Any] | None = None
    scope: bool = False

    @classmethod
    def of(cls, spec: ModelSpec, settings: dict[str, Any]) -> "Description":
        network, aligner, by_slot = spec.network, spec.aligner, spec.synonyms.by_slot
        word_rules, priors = asdict(aligner.splitting), spec.slot_priors
        fields: Any = vars(network) | {
            "architecture": network.architecture.to_dict(),
            "splitting": word_rules.pop("unit"),
            "word_rules": word_rules,
            "symbol_names": aligner.symbol_names,
            "max_length": aligner.max_length,
            "calibration": asdict(spec.calibration),
            "synonyms": spec.synonyms.without_types(),
            "sample_seed": spec.sample_seed,
            "settings": settings,
            "punctuation_slots": sorted(spec.punctuation_slots),
            "slot_synonyms": by_slot if by_slot.keys() - {ANY_SLOT} else None,
            "custom": spec.custom,
            "slot_priors": priors and {k: v for k, v in asdict(priors).items() if k != "labels"},
            "scope": bool(spec.scope),
        }
        return cls(**{name: fields[name] for name in cls.__struct_fields__})

    def to_spec(self, tokenizer: Tokenizer, scope: Params | None) -> ModelSpec:
        model, spells = self.settings["model"], self.system == "intent_gating"
        splitting = Splitting(self.splitting, **self.word_rules)  # type: ignore[arg-type]
        aligner = Aligner(tokenizer, splitting, self.max_length, spells, self.symbol_names)
        network = NetworkSpec(
            Architecture(**self.architecture),  # type: ignore[arg-type]
            *(self.labels, self.slot_head, self.pooling, self.system, self.intent_head),
            *(self.sentence, self.scope_on_last_layer, aligner.special_ids, HeadScales.of(model)),
        )
        kind: Callable[..., Detector] = migrations.stored_scope(scope or {}) or Scope
        if self.custom and "in_scope_score" in self.custom.hooks:
            kind = CustomScope
        return ModelSpec(
            network,
            aligner,
            Calibration(**self.calibration),
            Synonyms(self.slot_synonyms or ({ANY_SLOT: self.synonyms} if self.synonyms else {})),
            self.custom,
            kind(**scope) if scope else None,
            frozenset(self.punctuation_slots),
            slot_priors=SlotPriors(self.labels, **self.slot_priors) if self.slot_priors else None,
            task=model["task"],
            sample_seed=self.sample_seed,
        )

    def unknown_choice(self) -> str | None:
        """One that this release lacks, and would otherwise run as its default."""
        rules: Any = {"joins": (), "singles": ()} | self.word_rules
        sizes = asdict(Architecture()) | self.architecture
        choices: list[tuple[str, object, Sequence[str]]] = [
            *(
                (name, getattr(self, name), choices_of(f"model.{name}"))
                for name in ("system", "pooling", "intent_head", "slot_head")
            ),
            ("intent_policy", self.labels.intent_policy, choices_of("data.intent_policy")),
            ("hidden_act", sizes["hidden_act"], ACTIVATION_NAMES),
            ("family", sizes["family"], list(FAMILIES)),
            ("splitting", self.splitting, get_args(Unit)),
            *(
                ("word rule", each, [*JOINS, *SINGLES])
                for each in rules["joins"] + rules["singles"]
            ),
            *(("pooling mode", mode, POOLING_MODES) for mode in self.sentence.modes),
            *(("module", step.kind, STEP_KINDS) for step in self.sentence.steps),
        ]
        return next(
            (f"the {n} {value!r}" for n, value, known in choices if value not in known), None
        )
