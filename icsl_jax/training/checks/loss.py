"""A method's loss must be finite, the same in any layout, and of the model that is scored."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from icsl_jax.data.batch import Batch, Layout, assemble
from icsl_jax.data.examples import Examples
from icsl_jax.data.plan import Plan, Shape
from icsl_jax.model.spec import Params
from icsl_jax.training.checks.trial import DRAWS, PERTURBATION, Trial, shaken, without_labels
from icsl_jax.training.loss import Term

logger = logging.getLogger(__name__)
_FEWEST, _MOST = 8, 32
"""Sequences in a batch. Between these, it has as many as a device takes at once."""
_ROUNDING = 5e-3
"""A change to a weight that is smaller than this, as bfloat16's is, does not count."""
Draw = Callable[[int], dict[str, Term]]


@dataclass(frozen=True)
class _Case:
    """Some sequences at one point of training, which can be laid out in several ways."""

    examples: Examples
    chosen: list[int]
    progress: float
    packed_shape: Shape
    longest: int

    def packed(self, order: Sequence[int] | None = None) -> Batch:
        order = self.chosen if order is None else order
        rows = _in_rows(self.examples.lengths[list(order)].tolist(), self.packed_shape.width)
        return self._batch(order, rows, self.packed_shape)

    def apart(self, order: Sequence[int], rows: int) -> Batch:
        return self._batch(order, [[i] for i in range(len(order))], Shape(rows, self.longest, 1))

    def parts(self) -> list[Batch]:
        """Uneven, since a mean of two equal parts' means would pass for the whole one."""
        first, second = self.chosen[::3], [each for i, each in enumerate(self.chosen) if i % 3]
        return [self.apart(each, max(len(first), len(second))) for each in (first, second)]

    def _batch(self, order: Sequence[int], rows: list[list[int]], shape: Shape) -> Batch:
        layout = Layout(rows, shape.width)
        batch = assemble(self.examples, order, layout, shape.rows, shape.per_row)
        return batch._replace(row_progress=np.full(shape.rows, self.progress, np.float32))


def check_loss(trial: Trial, params: Params, examples: Examples, plan: Plan) -> list[_Case]:
    """Gives the batches that it was tried on."""
    settings = trial.fns.config
    shards = jax.device_count() * settings.train.accumulation
    cases = _cases(examples, plan, settings.seed, shards)
    with trial.recipe.running("loss"):
        params = jax.device_put(params)
        _check_finite(trial, params, cases[0])
        params = jax.device_put(shaken(params))
        check_weights(trial, params, cases)
        for case in cases:
            if not _is_same_when_split(trial, params, case, shards):
                break
    return cases


def _cases(examples: Examples, plan: Plan, seed: int, shards: int) -> list[_Case]:
    """The run's first batch, and then one whose intents come in pairs, as by chance few do."""
    order = plan.epoch(seed, 1)
    size = min(_MOST, max(_FEWEST, math.ceil(len(order[0]) / shards)))
    first = np.concatenate(order)[: len(order[0]) if len(order[0]) > 2 else size]
    first = np.random.default_rng(0).permutation(first)[:size].tolist()
    by_intent: dict[int, list[int]] = {}
    for sequence in np.concatenate(order).tolist():
        by_intent.setdefault(examples.intents[sequence], []).append(sequence)
    commonest = sorted(by_intent.values(), key=len, reverse=True)
    pairs = [each for n in range(0, size, 2) for own in commonest[:4] for each in own[n : n + 2]]
    pairs = [*pairs, *first][: len(first)]

    lengths = examples.lengths[[*first, *pairs]]
    longest = int(lengths.max())
    width = longest + 2 * int(np.median(lengths)) + 1
    orders = [examples.lengths[o].tolist() for each in (first, pairs) for o in (each, each[::-1])]
    layouts = [_in_rows(each, width) for each in orders]
    shape = Shape(max(map(len, layouts)) + 1, width, max(len(r) for rows in layouts for r in rows))
    points = ((first, 0.0), (pairs, 0.5), (pairs, 0.0), (pairs, 1.0))
    return [_Case(examples, chosen, progress, shape, longest) for chosen, progress in points]


def _in_rows(lengths: Sequence[int], width: int) -> list[list[int]]:
    rows: list[list[int]] = []
    for index, length in enumerate(lengths):
        if not rows or sum(lengths[each] for each in rows[-1]) + length > width:
            rows.append([])
        rows[-1].append(index)
    return rows


def _check_finite(trial: Trial, params: Params, case: _Case) -> None:
    batches = {
        "with padding": case.packed(),
        "that is all padding, as one device's may be": case.packed([]),
    }
    for where, batch in batches.items():
        if not trial.whole(params, batch).is_finite:
            raise trial.recipe.mistake(
                "loss",
                f"the loss or its gradient is NaN or infinite on a batch {where}. Look for a "
                "division, root or logarithm of zero.",
            )


def check_weights(trial: Trial, params: Params, cases: Sequence[_Case]) -> None:
    """Some call that teaches must run the scored model, give or take noise.

    Changes are taken on real texts without their labels, as prediction has them. One that follows
    from the labels, as an attack does, is nothing there, while one that is learnt stays.
    """
    for case in (case for case in cases if case.progress):
        with trial.recipe.running("loss"):
            outcome = trial.whole(params, case.packed())
            if not outcome.teaches or not outcome.changes.keys() >= set(outcome.teaches):
                continue
            batch = without_labels(case.packed())
            draws = [trial.whole(params, batch, seed).changes for seed in range(DRAWS)]
        names = [_steady_changes([d[call] for d in draws if call in d]) for call in outcome.teaches]
        if all(names):
            what = f"it changes {names[0][0]}"
            if names[0] == [PERTURBATION]:
                what = "it adds to the word embeddings what prediction lacks"
            raise trial.recipe.mistake(
                "loss",
                f"the loss trains another model than the one that is scored and saved, since "
                f"{what} before it calls forward. Make that change in effective_params, which "
                "serves both, with any new parameters from make_params.",
            )


def _steady_changes(draws: Sequence[dict[str, tuple[np.ndarray, np.ndarray]]]) -> list[str]:
    """The parameters whose change is much the same under every key."""
    names = []
    for name in draws[0] if len(draws) == DRAWS else ():
        sketches, sizes = (np.array([draw[name][part] for draw in draws]) for part in range(2))
        if sizes.mean() > _ROUNDING and (sketches.mean(0) ** 2).sum() > 4 * sketches.var(0).sum():
            names.append(name)
    return names


def _is_same_when_split(trial: Trial, params: Params, case: _Case, shards: int) -> bool:
    """One comparison changes both the rows and the devices. The others only find the cause."""

    def whole(batch: Batch) -> Draw:
        return lambda seed: trial.whole(params, batch, seed).terms

    packed = whole(case.packed())
    if not (names := _differing(packed, lambda seed: trial.split(params, case.parts(), seed))):
        return True
    # With more padding too, on which a mean depends.
    rows = max(len(case.chosen), case.packed().ids.size // case.longest) + 2
    if by_rows := _differing(packed, whole(case.apart(case.chosen, rows))):
        if by_rows[0] in _differing(packed, whole(case.packed(case.chosen[::-1]))):
            raise trial.recipe.mistake(
                "loss",
                f"the term {by_rows[0]} changes when the same utterances are packed into other "
                "rows, so it reads neighbours. Sum it with sum_by_utterance, or over labelled "
                "tokens.",
            )
        raise trial.recipe.mistake(
            "loss",
            f"the term {by_rows[0]} changes with the padding or the shape of the rows. Give a sum "
            "and its count, not a mean, and leave out what is not in an utterance.",
        )
    cause = (
        "compares or pools utterances, and a device sees only its own. Give it those of the whole "
        "update with forward.gather, which needs train.accumulation=1"
    )
    if whole(case.packed([]))(0)[names[0]].count:
        cause = "counts something even on an empty batch. Give a sum and its count, not a mean"
    problem = trial.recipe.mistake(
        "loss",
        f"the term {names[0]} changes when an update is split over devices or by "
        f"train.accumulation. It {cause}.",
    )
    if shards > 1:
        raise problem
    logger.warning("%s As it is, it needs one device and no accumulation.", problem)
    return False


def _differing(first: Draw, second: Draw) -> list[str]:
    """The terms whose values lie further apart than they spread over keys."""
    draws, names = list[list[dict[str, np.ndarray]]](), list[str]()
    for seed in range(DRAWS):
        draws.append([{n: _means(t) for n, t in side(seed).items()} for side in (first, second)])
        names = [name for name in (names if seed else draws[0][0]) if _lie_apart(draws, name)]
        if not names:
            break
    return names


def _means(term: Term) -> np.ndarray:
    """As the step takes it, with its weight and without."""
    total, count, weight = (np.asarray(part, np.float64) for part in term)
    return np.array([(weight * total).sum(), total.sum()]) / (count.sum() or 1)


def _lie_apart(draws: Sequence[Sequence[dict[str, np.ndarray]]], name: str) -> bool:
    a, b = (np.array([draw[side][name] for draw in draws]) for side in range(2))
    gap = np.maximum(a.min(0) - b.max(0), b.min(0) - a.max(0))
    return bool((gap > np.ptp(a, 0) + np.ptp(b, 0) + 1e-3 * np.abs(a).max(0) + 1e-5).any())
