"""Several models with the same labels, which answer as one whose network is the mean of theirs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import tee
from operator import or_
from statistics import fmean

import numpy as np

from icsl_jax.confidence.calibration import Calibration
from icsl_jax.data.intents import log_mean
from icsl_jax.data.record import Utterance
from icsl_jax.data.slot_priors import SlotPriors
from icsl_jax.data.words import Splitting
from icsl_jax.errors import UserError, list_names
from icsl_jax.inference.batching import NetworkResult
from icsl_jax.inference.decoding import NetworkOutput
from icsl_jax.inference.inspection import Inspection
from icsl_jax.inference.predictor import Predictor, Text
from icsl_jax.model.spec import ModelSpec


class Ensemble(Predictor):
    """Its members meet at the words, so their encoders, tokenizers and heads may differ."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self.spec = _combined([member.spec for member in members])
        self._members = [_splitting_as(self.spec.aligner.splitting, member) for member in members]
        # Under a softmax head, every transition scores 0.
        scored = [m.transitions.astype(np.float64) for m in members if m.transitions is not None]
        self.transitions = np.sum(scored, axis=0) / len(members) if scored else None

    def __repr__(self) -> str:
        titles = (f"  {repr(member).splitlines()[0]}" for member in self._members)
        return "\n".join([f"Ensemble of {len(self._members)} models", *titles])

    def inspect(self, text: Text) -> Inspection:
        raise UserError("An ensemble has no states of its own. Load one model, and inspect that.")

    def warm_up(self) -> None:
        for member in self._members:
            member.warm_up()

    def run(self, utterances: Iterable[Utterance]) -> Iterator[NetworkResult]:
        copies = zip(self._members, tee(utterances, len(self._members)), strict=True)
        return map(self._averaged, zip(*(each.run(own) for each, own in copies), strict=True))

    @property
    def reads_fields(self) -> bool:
        return any(member.reads_fields for member in self._members)

    def check_fields(self, texts: Sequence[Text]) -> None:
        for member in self._members:
            member.check_fields(texts)

    def run_in_steps(self, texts: Sequence[Text]) -> Iterator[list[NetworkResult] | None]:
        by_member: list[list[NetworkResult]] = []
        for member in self._members:
            if by_member:
                yield None
            for results in member.run_in_steps(texts):
                if results is None:
                    yield None
                else:
                    by_member.append(results)
        yield list(map(self._averaged, zip(*by_member, strict=True)))

    def _averaged(self, results: Sequence[NetworkResult]) -> NetworkResult:
        utterance, votes = results[0][0], [each for _, each in results if each]
        if not votes:
            return utterance, None
        pairs = list(zip((each.spec.calibration for each in self._members), votes, strict=True))
        # The mean is of calibrated scores. The decoder divides it by the temperature again.
        scaled = np.array([np.float64(vote.intents) / fitted.temperature for fitted, vote in pairs])
        intents = self.spec.labels.kind.over_models(scaled, self.spec.calibration.temperature)
        tags = log_mean(np.array([vote.tags for vote in votes]))
        # Each member has its own scale of novelty, so they are averaged as log-odds.
        against = [
            -fitted.scope_slope * vote.novelty - fitted.scope_shift
            for fitted, vote in pairs
            if vote.novelty is not None
        ]
        novelty = fmean(against) if against else None
        return utterance, NetworkOutput(votes[0].words, intents, tags, novelty)


def check_alike(specs: Mapping[str, ModelSpec]) -> None:
    (first, spec), *others = specs.items()
    for name, other in others:
        a, b = spec.labels, other.labels
        if apart := sorted({*a.intents} ^ {*b.intents} | {*a.slots} ^ {*b.slots}):
            cause = f"only one of them has {list_names(apart, 5)}"
        elif a != b:
            cause = "they differ in data.intent_policy, or in how many intents a text may have"
        elif spec.aligner.splitting.unit != other.aligner.splitting.unit:
            cause = "one learnt from words and the other from spans, so they split text differently"
        else:
            continue
        raise UserError(
            f"{first} and {name} cannot be in one ensemble: {cause}. Train both on the same data."
        )


def _splitting_as(splitting: Splitting, member: Predictor) -> Predictor:
    """Samples of one data set may show different rules, and all members must tag the same words."""
    own = member.spec.aligner
    alike = own.replace(splitting=replace(splitting, keeps_spacing=own.splitting.keeps_spacing))
    return member.with_spec(replace(member.spec, aligner=alike))


def _combined(specs: Sequence[ModelSpec]) -> ModelSpec:
    # A threshold on the top probability cannot be averaged with one on the novelty.
    judges = [spec for spec in specs if spec.scope] or specs
    calibration = Calibration(
        temperature=fmean(spec.calibration.temperature for spec in specs),
        slot_slope=fmean(spec.calibration.slot_slope for spec in specs),
        slot_shift=fmean(spec.calibration.slot_shift for spec in specs),
        threshold=fmean(spec.calibration.threshold for spec in judges),
    )
    return replace(
        specs[0],
        calibration=calibration,
        decoder=next((spec.decoder for spec in specs if spec.decoder), None),
        synonyms=reduce(or_, (spec.synonyms for spec in reversed(specs))),
        punctuation_slots=reduce(or_, (spec.punctuation_slots for spec in specs)),
        slot_priors=SlotPriors.combined([spec.slot_priors for spec in specs]),
    )
