"""Distilling: a trained model's soft labels as a run's targets."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from icsl_jax.config.settings import Settings
from icsl_jax.data.examples import Examples, labelled_examples
from icsl_jax.data.labels import NO_LABEL
from icsl_jax.data.loading import read_unlabelled
from icsl_jax.data.record import Utterance
from icsl_jax.errors import UserError
from icsl_jax.inference.decoding import decode
from icsl_jax.inference.loading import load
from icsl_jax.model.spec import ModelSpec

logger = logging.getLogger(__name__)
SOFTENING = 2.0
"""A teacher is nearly certain of its training data. This temperature shows its second choices."""
TEACHER_WEIGHT = 0.5
"""In a target. The rest is the true label or, where that is unknown, the teacher's choice."""


class Teacher:
    def __init__(
        self, settings: Settings, trust_code: bool = False, traffic: Sequence[Utterance] = ()
    ) -> None:
        """`traffic` is the unlabelled text that came with train."""
        self._settings = settings
        self._predictor = load(
            settings.distil.teacher, precision=settings.train.precision, trust_code=trust_code
        )
        self.spec, self.unlabelled = self._predictor.spec, [*traffic, *read_unlabelled(settings)]

    def with_unlabelled(self, train: Sequence[Utterance]) -> list[Utterance]:
        """Train, which comes with its swapped copies, and the unlabelled text."""
        settings = self._settings
        if unknown := self.spec.labels.unknown(train):
            task = self.spec.task
            raise UserError(
                f"The teacher {settings.distil.teacher} lacks labels that the data has: "
                f"{', '.join(unknown[:10])}. Distil on the data that it was trained on"
                f"{'' if task == 'joint' else f', with model.task={task}'}."
            )
        logger.info(
            "The teacher is reading %d utterances of train and its copies, and %d unlabelled.",
            len(train),
            len(self.unlabelled),
        )
        return [*train, *self.unlabelled]

    def examples(
        self, utterances: Sequence[Utterance], student: ModelSpec, warns: bool = True
    ) -> Examples:
        """With the soft targets of the tasks that the student learns."""
        labels, task, filled, intents, tags = (
            self.spec.labels,
            self._settings.model.task,
            [],
            [],
            [],
        )
        for utterance, log_probs in self._predictor.forward(utterances):
            assert log_probs is not None, "blank texts are refused or left out before this"
            guess = decode(utterance, log_probs, labels, splitting=None)
            slots = guess.slots if utterance.slots is None else utterance.slots
            intent = guess.intent if utterance.intent is None else utterance.intent
            guess = replace(utterance, intent=intent, slots=slots)
            filled.append(guess.for_task(task))
            soft = (expit if labels.is_multi else softmax)(log_probs.intents / SOFTENING)
            intents += [soft.astype(np.float16)] * len(student.aligner.align(utterance).windows)
            tags.append(softmax(log_probs.tags / SOFTENING, axis=1).astype(np.float16))
        examples = labelled_examples(filled, student.aligner, student.labels, warns)

        if task != "intent":
            soft_tags = np.zeros((len(examples.tags), len(labels.tags)), np.float16)
            soft_tags[examples.tags != NO_LABEL] = np.concatenate(tags)
            examples = replace(examples, soft_tags=_mixed(soft_tags, examples.tags))
        if task == "slots":
            return examples
        if (sets := examples.soft_intents) is None:
            return replace(examples, soft_intents=_mixed(np.array(intents), examples.intents))
        mixed = TEACHER_WEIGHT * np.array(intents) + (1 - TEACHER_WEIGHT) * sets
        return replace(examples, soft_intents=mixed)


def _mixed(soft: np.ndarray, hard: np.ndarray) -> np.ndarray:
    known = hard != NO_LABEL
    soft *= TEACHER_WEIGHT * known[:, None]
    soft[known, hard[known]] += 1 - TEACHER_WEIGHT
    return soft
