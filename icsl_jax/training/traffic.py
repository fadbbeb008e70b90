"""Moving the intents' vectors towards unlabelled text, as far as that text can be trusted to.

Sharing the texts out evenly corrects names that draw too many or too few, and does harm where the
traffic really is skewed. So how unevenly the names draw them says how much is done at all.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, softmax

from icsl_jax.data.labels import Labels
from icsl_jax.data.record import Utterance, plain
from icsl_jax.data.splits import sample
from icsl_jax.training import hosts
from icsl_jax.training.intent_vectors import unit

logger = logging.getLogger(__name__)
MOST_TEXTS, MOST_PSEUDO_LABELS = 20_000, 20
"""Those that are read, and those of each intent that are trained on."""
Vectors = Float[np.ndarray, "intents pooled"]
Texts = Float[np.ndarray, "texts pooled"]
TEMPERATURE, FITS_FROM, FIT_WIDTH, LARGEST_CORRECTION = 0.6, 3.3, 0.45, 1.5
"""In deviations of the cosines between intents and unrelated requests, to suit any encoder."""
EVEN_UP_TO, IGNORED_FROM = 0.55, 0.8
"""Squared coefficients of variation of the intents' shares. Even traffic shows 0.2 to 0.5."""
OWN_WEIGHT = 0.5
"""Of an intent's first vector, against its texts' mean."""
_ROUNDS, _BALANCING_ROUNDS = 5, 20


class Shared(NamedTuple):
    vectors: Vectors
    intents: Int[np.ndarray, " texts"]
    """The intent to learn each text as, or -1."""
    fitting: int
    """How many texts are near to some intent."""
    trust: float


def usable_traffic(
    unlabelled: Sequence[Utterance], labels: Labels, has_vectors: bool
) -> list[Utterance]:
    if unlabelled and (labels.is_multi or not has_vectors or len(labels.intents) < 2):
        logger.warning(
            "The %d unlabelled texts are not used. That takes a cosine head, and one intent of "
            "several to a text. `icsl distil --unlabelled` can learn from them afterwards.",
            len(unlabelled),
        )
        return []
    different = list({plain(each.text): each for each in unlabelled}.values())
    if len(different) > MOST_TEXTS:
        logger.info("%d of the %d different unlabelled texts are read.", MOST_TEXTS, len(different))
    return sample(different, MOST_TEXTS, 1.0, seed=0)


def learn_from(
    traffic: Sequence[Utterance], texts: Texts, start: Vectors, labels: Labels
) -> tuple[Vectors, list[Utterance]]:
    """The moved vectors, and the texts to train on. Unrelated requests come last in `texts`."""
    shared = share_out(unit(start), *np.split(texts, [len(traffic)]))
    vectors, intents = hosts.from_lead((shared.vectors, shared.intents))
    pairs = zip(traffic, intents, strict=True)
    sure = [replace(text, intent=labels.intents[index]) for text, index in pairs if index >= 0]
    chosen = sample(sure, MOST_PSEUDO_LABELS, 1.0, seed=0)
    use = "They are too few or too uneven to " + ("train on" if shared.trust else "use")
    logger.info(
        "%d of %d different unlabelled texts are near an intent. %s.",
        *(shared.fitting, len(traffic), f"{len(chosen)} are trained on" if chosen else use),
    )
    return vectors, chosen


def share_out(start: Vectors, texts: Texts, unrelated: Texts) -> Shared:
    """All three have rows of length 1."""
    chance = unrelated @ start.T
    deviation = max(float(chance.std()), 1e-6)
    fits = expit(((texts @ start.T - np.median(chance)) / deviation - FITS_FROM) / FIT_WIDTH)

    def shares(vectors: Vectors) -> Float[np.ndarray, "texts intents"]:
        return softmax(texts @ vectors.T / (deviation * TEMPERATURE), axis=1)

    counts = (shares(start) * fits).sum(0) + 1e-9
    # Few texts are uneven by chance, and so are trusted little too.
    unevenness = (counts.var() + 1) / counts.mean() ** 2
    trust = float(np.interp(unevenness, (EVEN_UP_TO, IGNORED_FROM), (1, 0))) ** 2
    vectors = start
    for _ in range(_ROUNDS if trust else 0):
        weights = _balanced(shares(vectors), trust) * fits
        moved = OWN_WEIGHT * start + trust * weights.T @ texts / (weights.sum(0)[:, None] + 1)
        vectors = unit(moved)
    final = shares(vectors)
    best, rows = final.argmax(1), np.arange(len(texts))
    is_sure = (final[rows, best] > 0.5) & (fits[rows, best] > 0.1) & (trust == 1)
    return Shared(vectors, np.where(is_sure, best, -1), int((fits.max(1) > 0.5).sum()), trust)


def _balanced(
    shares: Float[np.ndarray, "texts intents"], strength: float
) -> Float[np.ndarray, "texts intents"]:
    """Sinkhorn's scaling towards equal totals, which may overturn only near ties."""
    factors, limit = np.ones(shares.shape[1], shares.dtype), LARGEST_CORRECTION / TEMPERATURE
    for _ in range(_BALANCING_ROUNDS):
        logs = -strength * np.log((1 / (shares @ factors)) @ shares + 1e-20)
        factors = np.exp((logs - logs.mean()).clip(-limit, limit))
    return shares * factors / (shares @ factors)[:, None]
