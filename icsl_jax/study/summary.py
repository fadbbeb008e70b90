"""A study's results as means over seeds, for each set of utterances that was scored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from statistics import fmean, stdev
from typing import Any

from icsl_jax.errors import printable
from icsl_jax.metrics.paired import margin_over_seeds
from icsl_jax.metrics.scores import HEADLINE, SERVED, TITLES, merit, title_of_score
from icsl_jax.storage.provenance import all_sources, mixes_sources
from icsl_jax.storage.run_metrics import scores_on, was_interrupted
from icsl_jax.study.results import Results

SIGNIFICANT_BELOW = 0.05
OTHER_CODE, OTHER_THAN_BASE, STOPPED = "†", "‡", "§"
NOTES = {
    OTHER_CODE: "This row has runs that another version of the code trained.",
    OTHER_THAN_BASE: "This row and the base were trained by different versions of the code.",
    STOPPED: "This row has runs that on_log stopped early.",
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
    other_source: bool
    """Whether other code than that which made the table has trained any of its runs."""
    stopped_early: bool
    not_in_train_n: int | None = None
    """The lines that are left without those whose text is in train, if there are any of those."""
    not_in_train_mean: float | None = None
    not_in_train_deviation: float | None = None
    not_in_train_difference: float | None = None
    not_in_train_difference_low: float | None = None
    not_in_train_difference_high: float | None = None
    not_in_train_p_holm: float | None = None

    @property
    def place(self) -> tuple[str, str, str]:
        """Summaries of one place and score can be compared."""
        return self.data, self.size, self.split

    @property
    def is_clear(self) -> bool:
        """Whether its difference from the base is."""
        return self.p_holm is not None and self.p_holm < SIGNIFICANT_BELOW

    @property
    def marks(self) -> str:
        applies = (self.other_source, self.other_source_than_base, self.stopped_early)
        return "".join(compress((OTHER_CODE, OTHER_THAN_BASE, STOPPED), applies))

    @property
    def row_name(self) -> str:
        return " ".join([printable(self.system), *self.marks])


def summarise(results: Results, scores: Iterable[str] = ()) -> list[Summary]:
    """By place, then in the order of `scores`, then by variant. By default it has them all."""
    scores = scores or dict.fromkeys([*TITLES, *results["scores"]])
    places = [
        (variant["data"], variant["size"], split)
        for variant in results["variants"].values()
        for split in _comparisons(results, variant)
    ]
    found = [each for score in scores for each in _summaries(results, score)]
    order = {place: rank for rank, place in enumerate(dict.fromkeys(places))}
    return sorted(found, key=lambda each: order[each.place])


def shown(results: Results) -> list[Summary]:
    """Those of the study's `scores` or, if its data gives none of them, of the usual ones.

    Served accuracy leads them where the data has lines out of scope.
    """
    found = summarise(results, results["scores"]) or summarise(results, HEADLINE)
    if SERVED in results["scores"]:
        return found
    mixed = {each.place for each in summarise(results, ["out_of_scope_recall"])}
    every = summarise(results, [SERVED, *dict.fromkeys(each.score for each in found)])
    return [each for each in every if each.score != SERVED or each.place in mixed]


def seed_scores(variant: Results, split: str, score: str) -> list[float]:
    """Each seed's score, or none where the variant has no such score to compare."""
    if score == "sentence_accuracy" and variant["config"]["model"]["task"] != "joint":
        return []
    scored = [scores_on(run, split) for run in variant["runs"]]
    values = [scores.get(score) if scores else None for scores in scored]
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


def by_table(results: Results) -> dict[str, list[Summary]]:
    """Those that are shown, under the titles of their tables."""
    summaries, tables = shown(results), defaultdict(list)
    places = place_titles(summaries)
    for each in summaries:
        place = "" if places[each.place] in ("", "test") else f", {places[each.place]}"
        tables[f"{title_of_score(each.score)} on {results['split']}{place}"].append(each)
    return tables


def base_of(results: Results, summary: Summary) -> str:
    """What the tables call the row that it is compared with."""
    variants = results["variants"]
    return printable(variants[variants[summary.variant]["base"]]["system"])


def footnotes(results: Results) -> list[str]:
    marks = "".join(each.marks for each in summarise(results))
    return [f"{mark} {note}" for mark, note in NOTES.items() if mark in marks]


def winners(results: Results, score: str) -> dict[str, str]:
    """For each base, the variant with the best mean. Of equals, the first wins."""
    best: dict[str, Summary] = {}
    for each in _summaries(results, score):
        base = results["variants"][each.variant]["base"]
        if base not in best or merit(score, each.mean - best[base].mean) > 1e-12:
            best[base] = each
    return {base: each.variant for base, each in best.items()}


def _comparisons(results: Results, variant: Results) -> dict[str, Results]:
    return {results["split"]: variant["against_base"], **variant["against_base_on_tests"]}


def _summaries(results: Results, score: str) -> Iterator[Summary]:
    for name, variant in results["variants"].items():
        runs, base = variant["runs"], results["variants"][variant["base"]]
        has_other_source = all_sources(runs) != all_sources(base["runs"])
        is_foreign = results["source"] and all_sources(runs) != {results["source"]}
        for split, against in _comparisons(results, variant).items():
            if not (values := seed_scores(variant, split, score)):
                continue
            mean, deviation, low, high = fmean(values), None, None, None
            if len(values) > 1:
                deviation, margin = stdev(values), margin_over_seeds(values)
                low, high = mean - margin, mean + margin
                if score in TITLES:  # With few seeds the margin can reach past what it can be.
                    low, high = max(low, 0.0), min(high, 1.0)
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
                other_source=bool(is_foreign) or mixes_sources(runs),
                stopped_early=any(map(was_interrupted, runs)),
                **_not_in_train(variant["not_in_train"].get(split), score),
            )


def _not_in_train(rest: Results | None, score: str) -> dict[str, Any]:
    if not rest:
        return {}
    values, test = [run.get(score) for run in rest["runs"]], rest["against_base"].get(score, {})
    found = {
        "n": min(run["n"] for run in rest["runs"]),
        "mean": None if None in values else fmean(values),
        "deviation": None if None in values or len(values) < 2 else stdev(values),
        "difference": test.get("difference"),
        "difference_low": test.get("low"),
        "difference_high": test.get("high"),
        "p_holm": test.get("p_holm"),
    }
    return {f"not_in_train_{name}": value for name, value in found.items()}
