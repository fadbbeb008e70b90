"""Self-training: prototypes move towards unlabelled text, and its surest lines are trained on.

Sharing the texts out evenly corrects names that draw too many or too few. It does harm where the
texts really are skewed, so they are used only if the prototypes draw them evenly enough.
"""

import logging
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, softmax

from icsl_jax.method import Settings, Start, Vectors, match_form, sample, unit, unrelated_requests

PART = "self_training"
logger = logging.getLogger("icsl_jax.parts")
Shares = Float[np.ndarray, "texts intents"]


def prepare(start: Start, config: Settings) -> Start:
    labels, keys, prototypes = start.spec.labels, config.self_training, start.prototypes
    if not (texts := list({match_form(u.text): u for u in start.data.unlabelled}.values())):
        return start
    if labels.is_multi or prototypes is None or len(labels.intents) < 2:
        logger.warning(
            "The %d unlabelled texts are not used. That takes a cosine head, and one intent of "
            "several to a text. `icsl distil --unlabelled` can learn from them afterwards.",
            len(start.data.unlabelled),
        )
        return start
    if len(texts) > keys.most_texts:
        logger.info(
            "%d of the %d different unlabelled texts are read.", keys.most_texts, len(texts)
        )
        texts = sample(texts, keys.most_texts, 1.0, seed=0)
    found = share_out(prototypes, start.embed(texts), start.embed(unrelated_requests()), config)
    if found is None:
        logger.info(
            "The %d different unlabelled texts are too few or too uneven to use.", len(texts)
        )
        return start

    prototypes, intents = found
    pairs = zip(texts, intents, strict=True)
    sure = [replace(text, intent=labels.intents[index]) for text, index in pairs if index >= 0]
    chosen = sample(sure, keys.pseudo_labels, 1.0, seed=0) if keys.pseudo_labels else []
    logger.info("%d of %d different unlabelled texts are trained on.", len(chosen), len(texts))
    is_taught = np.isin(labels.intents, [each.intent or "" for each in chosen])
    return start.with_prototypes(prototypes, config.prototypes.length)._replace(
        train=[*start.train, *chosen],
        copies=1 if chosen else start.copies,
        logit_offsets=np.where(is_taught, 0, start.logit_offsets),
        temperature=keys.temperature if chosen and not start.data.train else start.temperature,
    )


def share_out(
    first: Vectors, texts: Vectors, unrelated: Vectors, config: Settings
) -> tuple[Vectors, Int[np.ndarray, " texts"]] | None:
    """The moved prototypes, and the intent to learn each text as, or -1."""
    keys, chance = config.self_training, unrelated @ first.T
    deviation = max(float(chance.std()), 1e-6)  # As the unit, it suits any encoder.
    nearness = (texts @ first.T - np.median(chance)) / deviation
    is_near = expit((nearness - keys.near_from) / keys.softness)

    def shares(prototypes: Vectors) -> Shares:
        return softmax(texts @ prototypes.T / (deviation * keys.softness), axis=1)

    counts = (shares(first) * is_near).sum(0)
    # The 1 is what chance alone would give, so that a few texts never pass for even ones.
    if counts.var() + 1 > keys.most_imbalance * counts.mean() ** 2:
        return None
    prototypes = first
    for _ in range(keys.rounds):
        weights = _balanced(shares(prototypes)) * is_near
        means = weights.T @ texts / (weights.sum(0)[:, None] + 1)
        prototypes = unit(keys.prototype_weight * first + means)
    final = shares(prototypes) * (is_near > keys.least_nearness)
    return prototypes, np.where(final.max(1) > keys.least_share, final.argmax(1), -1)


def _balanced(shares: Shares) -> Shares:
    """Sinkhorn's scaling towards equal totals for the intents."""
    factors = np.ones(shares.shape[1])
    for _ in range(20):
        factors = 1 / ((1 / (shares @ factors)) @ shares + 1e-20)
        factors /= factors.mean()
    return shares * factors / (shares @ factors)[:, None]
