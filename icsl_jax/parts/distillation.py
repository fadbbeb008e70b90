"""Distillation (Hinton et al. 2015): a trained model's probabilities are the targets."""

import logging

import numpy as np
from scipy.special import softmax

from icsl_jax.method import NO_LABEL, Example, Predictor, Settings, Start

PART = "distillation"
logger = logging.getLogger("icsl_jax.parts")


def labels_from(config: Settings) -> str:
    return config.distil.teacher


def prepare(start: Start, config: Settings) -> Start:
    if not config.distil.teacher:
        return start
    teacher = start.load(config.distil.teacher)
    return start._replace(train=[*start.train, *start.data.unlabelled], prepared=teacher)


def annotate(
    examples: list[Example], rng: np.random.Generator, config: Settings, prepared: Predictor | None
) -> list[Example]:
    """A target mixes the teacher's probabilities with the true label, or else with its choice."""
    if not (teacher := prepared):
        return examples
    labels, keys, annotated = teacher.spec.labels, config.distil, []
    logger.info("The teacher is reading %d utterances.", len(examples))

    def mixed(soft: np.ndarray, hard: np.ndarray) -> np.ndarray:
        return (keys.teacher_weight * soft + (1 - keys.teacher_weight) * hard).astype(np.float16)

    results = teacher.forward(each.utterance for each in examples)
    for example, (utterance, scores) in zip(examples, results, strict=True):
        assert scores, "train has no blank text"
        if config.model.task != "slots" and labels.intents:
            intents = example.intents or labels.intent_ids(teacher.decode(utterance, scores))
            soft = labels.kind.probabilities(scores.intents / keys.temperature)
            hard = np.bincount(intents, minlength=len(soft)) > 0
            example = example._replace(intents=intents, soft_intents=mixed(soft, hard))
        if config.model.task != "intent":
            tags = np.where(np.equal(example.tags, NO_LABEL), scores.path, example.tags)
            soft = softmax(scores.tags / keys.temperature, axis=1)
            hard = tags[:, None] == np.arange(len(labels.tags))
            example = example._replace(tags=tags.tolist(), soft_tags=mixed(soft, hard))
        annotated.append(example)
    return annotated
