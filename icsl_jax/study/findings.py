"""Which of a study's differences are clear, in words."""

from typing import NamedTuple

from icsl_jax.study.results import Results
from icsl_jax.study.summary import Summary, base_of, by_table


class Finding(NamedTuple):
    title: str
    """The score, and the set that it is on."""
    text: str


def findings(results: Results) -> list[Finding]:
    """One for each of the study's tables in which something is compared."""
    return [
        Finding(title, _in_words(results, compared))
        for title, rows in by_table(results).items()
        if (compared := [each for each in rows if each.p_holm is not None])
    ]


def _in_words(results: Results, rows: list[Summary]) -> str:
    """It says higher and not better, since a method's own score may be an error rate."""
    base = base_of(results, rows[0])
    clear = sorted((row for row in rows if row.is_clear), key=lambda row: -(row.difference or 0))
    sentences = []
    for word, sign in (("higher", 1), ("lower", -1)):
        sizes = ((row.row_name, 100 * sign * (row.difference or 0)) for row in clear)
        if listed := [f"{name} by {size:.2f}" for name, size in sizes if size > 0]:
            sentences.append(f"Clearly {word} than {base}: {'; '.join(listed)}.")
    if len(clear) < len(rows):
        others = "No other variant" if clear else "No variant"
        sentences.append(f"{others} differs clearly from {base}.")
    return " ".join(sentences)
