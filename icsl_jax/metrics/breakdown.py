"""Scores for each value of a record's field, such as `domain` or `context.requestedSlots`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from icsl_jax.data.formats.extra import as_cell
from icsl_jax.data.record import Utterance, composed
from icsl_jax.errors import UserError, suggest
from icsl_jax.metrics.scores import (
    HEADLINE,
    SERVED,
    Scores,
    compute_scores,
    is_custom,
    titles_scored,
)

NONE = "(none)"
MOST_VALUES, MOST_FIELDS = 60, 8
"""In a report, which chooses its fields by itself."""
Breakdown = dict[str, Scores]
Scorer = Callable[[Sequence[Utterance], Sequence[Utterance]], Scores]


def find_field(name: str, gold: Sequence[Utterance]) -> str:
    """Its name as the data spells it."""
    names = list(_groups(gold))
    if found := [n for n in names if n == name] or [n for n in names if n.lower() == name.lower()]:
        return found[0]
    hint = suggest(name, names[:100]) if names else "They have none but their text and labels."
    raise UserError(f"The records have no field {name}. {hint}")


def break_down(
    gold: Sequence[Utterance],
    predicted: Sequence[Utterance],
    field: str,
    score: Scorer = compute_scores,
) -> Breakdown:
    """The largest group first. An utterance whose field is a list counts under each item."""
    return _score_groups(gold, predicted, _groups(gold)[field], score)


def usual_breakdowns(
    gold: Sequence[Utterance], predicted: Sequence[Utterance], score: Scorer
) -> dict[str, Breakdown]:
    """By the fields that part the data into a few groups, unlike an id or a note."""
    found = {}
    for name, groups in _groups(gold).items():
        sizes = list(map(len, groups.values()))
        is_constant = sizes == [len(gold)]
        if not is_constant and len(sizes) <= min(MOST_VALUES, sum(sizes) / 2):
            found[name] = _score_groups(gold, predicted, groups, score)
        if len(found) == MOST_FIELDS:
            break
    return found


def _score_groups(
    gold: Sequence[Utterance],
    predicted: Sequence[Utterance],
    groups: dict[str, list[int]],
    score: Scorer,
) -> Breakdown:
    if lacking := sorted(set(range(len(gold))).difference(*groups.values())):
        groups[NONE] += lacking
    return {
        value: score([gold[line] for line in lines], [predicted[line] for line in lines])
        for value, lines in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    }


def headline_titles(groups: Breakdown) -> dict[str, str]:
    """Of the scores that a table of groups shows: the usual ones, and a method's own."""
    titles = titles_scored(groups.values())
    return {name: titles[name] for name in titles if name in (SERVED, *HEADLINE) or is_custom(name)}


def _groups(gold: Sequence[Utterance]) -> dict[str, dict[str, list[int]]]:
    """The lines that have each value of each field."""
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for line, utterance in enumerate(gold):
        for name, value in dict.fromkeys(_leaves(utterance.extra)):
            groups[name][value].append(line)
    return groups


def _leaves(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            items = value if isinstance(value, list) else [value]
            spelt = (composed(as_cell(item).strip()) for item in items if item is not None)
            yield from ((prefix + name, each) for each in spelt if each)
