"""Slot priors: the decoder is told what train shows of its slots, where too few examples teach it.

That is which tag follows which, which slot types each intent has, and which never come twice.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int

from icsl_jax.method import NO_LABEL, Settings, SlotPriors, Start

PART = "slot_priors"


def prepare(start: Start, config: Settings) -> Start:
    labels, keys, train = start.spec.labels, config.slot_priors, start.data.train
    if start.spec.slot_head == "bigram":
        paths = (path for path in map(start.tags, train) if NO_LABEL not in path)
        scores = transition_scores(paths, start.spec.num_tags, keys.smoothing)
        start = start._replace(params=start.params | {"transitions": scores})
    if not (labels.slots and (penalty := config.model.slot_prior_penalty)):
        return start

    seen: dict[str, set[str]] = defaultdict(set)
    repeated = set[str]()
    for utterance in (each for each in train if each.slots is not None):
        kinds = Counter(slot.kind for slot in utterance.slots or ())
        repeated.update(kind for kind, count in kinds.items() if count > 1)
        if not labels.is_multi and (ids := labels.intent_ids(utterance)):
            seen[labels.intents[ids[0]]].update(kinds)
    by_intent = {name: sorted(seen[name]) for name in sorted(seen)}
    single = [kind for kind in labels.slots if kind not in repeated]
    priors = SlotPriors(labels, penalty, by_intent, single, keys.longest_request)
    return start._replace(slot_priors=priors)


def transition_scores(
    paths: Iterable[Sequence[int]], tags: int, smoothing: float
) -> Float[np.ndarray, "tags+1 tags+1"]:
    """Which tag follows which in train, as scores for the decoder.

    A CRF learns these by gradient, but on a few hundred examples it has no need of them and so
    never does. A score is the log of how much commoner the pair is than if tags were independent.
    A rare pair leans on all pairs of its kind, such as `B-` to the `B-` of another type. The last
    row and column are the utterance's edge.
    """
    pairs = [pair for path in paths for pair in pairwise([tags, *path, tags])]
    seen = np.zeros((tags + 1, tags + 1))
    np.add.at(seen, tuple(np.array(pairs, int).reshape(-1, 2).T), 1)
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / max(1, seen.sum())
    kinds = _pair_kinds(tags)
    by_kind = [np.bincount(kinds.ravel(), each.ravel()) + smoothing for each in (seen, expected)]
    usual = (by_kind[0] / by_kind[1])[kinds]
    ratios = (seen + smoothing) / (expected + smoothing / usual)
    return np.log(ratios).astype(np.float32)


def _pair_kinds(tags: int) -> Int[np.ndarray, "tags+1 tags+1"]:
    """A number for each pair's two prefixes, and for whether its types are the same."""
    ids = np.append(np.arange(tags), 0)  # The edge counts as `O`.
    prefixes, types = np.where(ids > 0, 2 - ids % 2, 0), (ids + 1) // 2
    kinds: np.ndarray = 6 * prefixes[:, None] + 2 * prefixes + (types[:, None] == types)
    return kinds
