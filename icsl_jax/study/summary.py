"""A study's results as means over seeds, for each set of utterances that was scored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean, stdev

from icsl_jax.errors import printable
from icsl_jax.metrics.paired import margin_over_seeds
from icsl_jax.metrics.scores import HEADLINE, TITLES
from icsl_jax.storage.identity import all_sources, mixes_sources
from icsl_jax.storage.run_folder import scores_on
from icsl_jax.study.results import Results

MIXED, OTHER_THAN_BASE = "†", "‡"
NOTES = {
    MIXED: "This row mixes sources: more than one version of the code trained its runs.",
    OTHER_THAN_BASE: "This row and the base were trained by different versions of the code.",
}


@dataclass(frozen=True)
class Summary:
    """One score of one variant: a row of table.csv. The deviation and interval are over seeds."""

    variant: str
    score: str
    seeds: int
    mean: float
    deviation: float | None
    low: float | None
    high: float | None
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    p: float | None
    p_holm: float | None
    train_seconds: float
    mixed_sources: bool
    other_source_than_base: bool
    system: str
    data: str
    size: str
    split: str
    """`dev`, `test`, or the name of a further test set."""

    @property
    def place(self) -> tuple[str, str, str]:
        """Summaries of one place and score can be compared."""
        return self.data, self.size, self.split

    @property
    def marks(self) -> str:
        mixed = MIXED if self.mixed_sources else ""
        return mixed + OTHER_THAN_BASE if self.other_source_than_base else mixed

    @property
    def row_name(self) -> str:
        return " ".join([printable(self.system), *self.marks])


def summarise(results: Results, scores: Iterable[str] = TITLES) -> list[Summary]:
    """By place, then in the order of `scores`, then by variant."""
    places = [
        (variant["data"], variant["size"], split)
        for variant in results["variants"].values()
        for split in _comparisons(results, variant)
    ]
    found = [each for score in scores for each in _summaries(results, score)]
    order = {place: rank for rank, place in enumerate(dict.fromkeys(places))}
    return sorted(found, key=lambda each: order[each.place])


def shown(results: Results) -> list[Summary]:
    """Those of the study's `scores` or, if its data gives none of them, of the usual ones."""
    return summarise(results, results["scores"]) or summarise(results, HEADLINE)


def seed_scores(variant: Results, split: str, score: str) -> list[float]:
    """Each seed's score, or none where the variant has no such score to compare."""
    if score == "sentence_accuracy" and variant["config"]["model"]["task"] != "joint":
        return []
    scored = [scores_on(run, split) for run in variant["runs"]]
    values = [scores[score] if scores else None for scores in scored]
    return [] if None in values else values  # type: ignore[return-value]


def place_titles(summaries: list[Summary]) -> dict[tuple[str, str, str], str]:
    """Each place by what sets it apart from the others. A lone place has no title."""
    places = list(dict.fromkeys(each.place for each in summaries))
    varies = [len(set(part)) > 1 for part in zip(*places, strict=True)]
    titles = {}
    for place in places:
        parts = [part for part, differs in zip(place, varies, strict=True) if part and differs]
        if len(parts) > 1 and parts[-1] == "test":
            parts.pop()
        titles[place] = printable(", ".join(parts))
    return titles


def footnotes(results: Results) -> list[str]:
    marks = "".join(each.marks for each in summarise(results))
    return [f"{mark} {note}" for mark, note in NOTES.items() if mark in marks]


def winners(results: Results, score: str) -> dict[str, str]:
    """For each base, the variant with the highest mean. Of equals, the first wins."""
    best: dict[str, Summary] = {}
    for each in _summaries(results, score):
        base = results["variants"][each.variant]["base"]
        if base not in best or each.mean > best[base].mean + 1e-12:
            best[base] = each
    return {base: each.variant for base, each in best.items()}


def _comparisons(results: Results, variant: Results) -> dict[str, Results]:
    return {results["split"]: variant["against_base"], **variant["against_base_on_tests"]}


def _summaries(results: Results, score: str) -> Iterator[Summary]:
    for name, variant in results["variants"].items():
        runs, base = variant["runs"], results["variants"][variant["base"]]
        has_other_source = all_sources(runs) != all_sources(base["runs"])
        for split, against in _comparisons(results, variant).items():
            if not (values := seed_scores(variant, split, score)):
                continue
            mean, deviation, low, high = fmean(values), None, None, None
            if len(values) > 1:
                deviation, margin = stdev(values), margin_over_seeds(values)
                # With few seeds the margin can reach past what a score can be.
                low, high = max(mean - margin, 0.0), min(mean + margin, 1.0)
            test = against.get(score, {})  # A base is compared with nothing.
            yield Summary(
                *(name, score, len(values), mean, deviation, low, high),
                difference=test.get("difference"),
                difference_low=test.get("low"),
                difference_high=test.get("high"),
                p=test.get("p"),
                p_holm=test.get("p_holm"),
                train_seconds=fmean(run["train"]["seconds"] for run in runs),
                mixed_sources=mixes_sources(runs),
                other_source_than_base=bool(against) and has_other_source,
                system=variant["system"],
                data=variant["data"],
                size=variant["size"],
                split=split,
            )
