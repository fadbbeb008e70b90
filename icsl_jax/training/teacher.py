"""Distilling: a trained model's soft labels as a run's targets."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from icsl_jax import provenance
from icsl_jax.batch import NO_LABEL
from icsl_jax.data import formats
from icsl_jax.data.examples import Examples, labelled_examples
from icsl_jax.data.splits import content_hash
from icsl_jax.errors import UserError
from icsl_jax.inference import saved_model
from icsl_jax.inference.decoding import decode
from icsl_jax.inference.loading import find_model, load
from icsl_jax.inference.saved_model import ModelSpec
from icsl_jax.schema import Utterance
from icsl_jax.settings import Settings

logger = logging.getLogger(__name__)
SOFTENING = 2.0
"""A teacher is nearly certain of its training data. This temperature shows its second choices."""
TEACHER_SHARE = 0.5
"""Of a target. The rest is the true label or, where that is unknown, the teacher's choice."""


class Teacher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._predictor = load(settings.distil.teacher, precision=settings.train.precision)
        self.spec = self._predictor.spec

    def lessons(self, train: Sequence[Utterance]) -> list[Utterance]:
        """Train, which comes with its swapped copies, and the unlabelled text."""
        settings = self._settings
        if unknown := self.spec.labels.unknown(train):
            raise UserError(
                f"The teacher {settings.distil.teacher} lacks labels that the data has: "
                f"{', '.join(unknown[:10])}. Distil on the data that it was trained on."
            )
        unlabelled = _unlabelled(settings)
        logger.info(
            "The teacher is reading %d utterances of train and its copies, and %d unlabelled.",
            len(train),
            len(unlabelled),
        )
        return [*train, *unlabelled]

    def examples(self, lessons: Sequence[Utterance], student: ModelSpec) -> Examples:
        labels, filled, intents, tags = student.labels, [], [], []
        for utterance, reading in self._predictor.read(lessons):
            assert reading is not None, "blank texts are refused or left out before this"
            guess = decode(utterance, reading, labels, trim=False)
            slots = guess.slots if utterance.slots is None else utterance.slots
            filled.append(replace(utterance, intent=utterance.intent or guess.intent, slots=slots))
            soft = (expit if labels.is_multi else softmax)(reading.intents / SOFTENING)
            intents += [soft.astype(np.float16)] * len(student.aligner.align(utterance).windows)
            tags.append(softmax(reading.tags / SOFTENING, axis=1).astype(np.float16))
        hard = labelled_examples(filled, student.aligner, labels)

        tag_shares = np.zeros((len(hard.tags), len(labels.tags)), np.float16)
        tag_shares[hard.tags != NO_LABEL] = np.concatenate(tags)
        intent_shares = _mixed(np.array(intents), hard.intents)
        if hard.intent_shares is not None:
            intent_shares = (
                TEACHER_SHARE * np.array(intents) + (1 - TEACHER_SHARE) * hard.intent_shares
            )
        return replace(hard, tag_shares=_mixed(tag_shares, hard.tags), intent_shares=intent_shares)


def teaching_hashes(settings: Settings) -> dict[str, str]:
    if not settings.distil.teacher:
        return {}
    files = saved_model.files(find_model(settings.distil.teacher))
    return {
        "teacher": provenance.files_sha256(files),
        "unlabelled": content_hash(_unlabelled(settings)),
    }


def _mixed(soft: np.ndarray, hard: np.ndarray) -> np.ndarray:
    known = hard != NO_LABEL
    soft *= TEACHER_SHARE * known[:, None]
    soft[known, hard[known]] += 1 - TEACHER_SHARE
    return soft


def _unlabelled(settings: Settings) -> list[Utterance]:
    if not (path := settings.distil.unlabelled_path):
        return []
    texts = formats.stream_texts(Path(path), settings.data.encoding, None)
    return [Utterance(u.text, words=u.words) for u in texts if u.text.strip()]
