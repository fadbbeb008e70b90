"""Scoring any system's output: `icsl score`, and `icsl_jax.score`."""

from icsl_jax.data import rasa_sets
from icsl_jax.data.formats import ColumnNames
from icsl_jax.data.sources import Source, read_source, title_of
from icsl_jax.data.splits import one_split
from icsl_jax.metrics import scores


def score(
    gold: Source,
    predicted: Source,
    *,
    split: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    columns: ColumnNames = None,
) -> scores.Scores:
    """The scores of predictions for the same texts, in order. Each side is a path or records.

    `split`, `format` and `columns` are those of `gold`.
    """
    true = read_source(gold, encoding, format, columns, "gold").with_canonicals()
    if split:
        true = one_split(true, split, title_of(gold, "gold"))
    guessed = read_source(predicted, encoding, title="predicted").with_canonicals()
    given = {frozenset(utterance.intents) for utterance in guessed}
    true = rasa_sets.respelt(true, lambda utterance: frozenset(utterance.intents) in given)
    return scores.score(true, guessed)
