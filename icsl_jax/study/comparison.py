"""Comparing finished runs on the utterances that they were all scored on."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from icsl_jax.config.method_inputs import IMPORTED
from icsl_jax.config.settings import PATH_KEYS, SOURCE_KEYS
from icsl_jax.data.formats import ColumnNames
from icsl_jax.data.sources import Source, read
from icsl_jax.errors import UserError, list_names
from icsl_jax.metrics.changes import changes
from icsl_jax.metrics.paired import paired_difference
from icsl_jax.metrics.scores import TITLES, Tallier, Tally, is_custom, tallies
from icsl_jax.storage import identity, provenance
from icsl_jax.storage.run_folder import RunFolder
from icsl_jax.storage.run_metrics import (
    scored_splits,
    scores_not_in_train,
    scores_on,
    was_interrupted,
)
from icsl_jax.study.gate import Differences, compare_models
from icsl_jax.study.workdir import dropped_runs

logger = logging.getLogger(__name__)
Group = str | os.PathLike[str] | Collection[str | os.PathLike[str]]
_INPUTS = {"pool": "the data that train is drawn from", "method": "the method file"}


@dataclass(frozen=True)
class ScoredRun:
    folder: RunFolder
    split: str
    data_hash: str
    tallies: dict[str, Tally]
    config: dict[str, Any]
    metrics: dict[str, Any]

    @property
    def stored_scores(self) -> dict[str, Any]:
        return scores_on(self.metrics, self.split) or {}


Side = Sequence[ScoredRun]


def compare(
    a: Group,
    b: Group,
    data: Source | None = None,
    *,
    split: str | None = None,
    reuse: bool = False,
    encoding: str = "utf-8",
    format: str | None = None,
    columns: ColumnNames = None,
    trust_code: bool = False,
) -> Differences:
    """For each score: the means `a` and `b`, their `difference` B - A, `low`, `high` and `p`.

    Each side is a run folder, a folder of runs, or a list of either. `split` is dev, the name of
    a test set, or test, which is the default unless a study on dev has left it unscored. `reuse`
    lets a side hold runs that different versions of this package trained.
    With `data`, which may be unlabelled, each side is a model that is run on it.
    """
    if data is not None:
        return compare_models(a, b, data, split or "test", encoding, format, columns, trust_code)
    return compare_sides(*read_sides(a, b, split, reuse))


def _is_held_back(run: RunFolder) -> bool:
    has_test = (run.read_metrics() or {}).get("test")
    return not has_test and not run.read_config()["train"]["score_test"]


def read_sides(a: Group, b: Group, split: str | None, reuse: bool) -> tuple[Side, Side]:
    for group in (a, b):
        if isinstance(group, str | os.PathLike) and (dropped := dropped_runs(Path(group))):
            logger.info("Not read from %s, as its study dropped it: %s.", group, ", ".join(dropped))
    folders = find_runs(a), find_runs(b)
    if not split and any(_is_held_back(run) for side in folders for run in side):
        logger.warning("A study on dev has left test unscored, so this compares dev.")
        split = "dev"
    first, second = ([read_scored(run, split or "test") for run in side] for side in folders)
    for side, runs in zip("AB", (first, second), strict=True):
        check_one_recipe(side, runs, reuse)
    if len(first) == len(second) == 1:
        logger.warning(
            "With one run on each side this compares two models, not two recipes. Give several "
            "seeds of each for that."
        )
    sources = [provenance.all_sources([run.config for run in side]) for side in (first, second)]
    if sources[0] != sources[1]:
        logger.warning("A and B were trained by different sources of icsl_jax.")
    return first, second


def check_one_recipe(side: str, runs: Side, reuse: bool) -> None:
    """The runs of a side are averaged, so they must differ in their seeds and in nothing else."""
    # Runs that all start from one model are of one recipe, whichever seed trained that.
    by_stage = all(run.config["earlier_stage"] for run in runs)
    first, recipe = runs[0], identity.seedless_recipe(runs[0].config, by_stage)
    for run in runs[1:]:
        other = identity.seedless_recipe(run.config, by_stage)
        # A file is known by its content, however its path was typed.
        same_inputs = (
            recipe["hashes"] == other["hashes"] and {"train", "pool"} & recipe["hashes"].keys()
        )
        ignored = ("seed", "hashes", *((*PATH_KEYS, *SOURCE_KEYS) if same_inputs else ()))
        found = [
            f"{key}: {recipe.get(key)!r} and {other.get(key)!r}"
            for key in recipe | other
            if recipe.get(key) != other.get(key) and key not in ignored
        ]
        # A hash that only one run has may be one that the other's version did not take.
        is_one_code = first.config["sources"] == run.config["sources"]
        both = recipe["hashes"].keys() & other["hashes"].keys() | {"method"}
        found += [
            f"the content of {_INPUTS.get(name, name.removeprefix(IMPORTED))}"
            for name in recipe["hashes"] | other["hashes"]
            if recipe["hashes"].get(name) != other["hashes"].get(name)
            and (is_one_code or name in both)
        ]
        advice = "Give runs that differ only in their seed."
        if not is_one_code and not reuse:
            advice = advice if found else "Train them with one source, or give --reuse."
            found.append("the source of icsl_jax")
        if listed := "".join(f"  {each}\n" for each in found):
            raise UserError(
                f"{side} holds runs that are not seeds of one recipe. {first.folder.path} and "
                f"{run.folder.path} differ in:\n{listed}{advice}"
            )
    seed, count = Counter(run.config["seed"] for run in runs).most_common(1)[0]
    if count > 1:
        same = [str(run.folder.path) for run in runs if run.config["seed"] == seed]
        raise UserError(
            f"{side} has seed {seed} in {list_names(same, 3)}. The same run twice is no evidence, "
            "so give one of them."
        )


def find_runs(group: Group) -> list[RunFolder]:
    """The runs in a run folder, a folder of run folders, or several of these."""
    if isinstance(group, str | os.PathLike):
        group = [group] if Path(group).exists() else os.fspath(group).split(",")
    runs = []
    for folder in map(Path, group):
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give a run folder, or a folder of runs.")
        dropped = dropped_runs(folder)
        inside = [path for path in sorted(folder.iterdir()) if path.name not in dropped]
        paths = [folder] if RunFolder(folder).exists() else inside
        if not (found := [run for run in map(RunFolder, paths) if run.exists()]):
            raise UserError(
                f"{folder} holds no runs. Give a run folder or a folder of runs, or else two "
                "models and DATA."
            )
        runs += found
    if not runs:
        raise UserError("One side has no runs. Give a run folder, or a folder of runs.")
    return list({run.path.resolve(): run for run in runs}.values())


def read_scored(
    run: RunFolder, split: str, without: Collection[int] = (), own: Tallier = lambda *_: {}
) -> ScoredRun:
    """`without` are the numbers of lines to leave out, and `own` tallies a method's scores."""
    metrics = run.read_metrics()
    if metrics is None:
        raise UserError(f"The run in {run.path} has not finished. Repeat its train command first.")
    config = run.read_config()
    if not scores_on(metrics, split):
        held = scored_splits(metrics)
        if split == "test" and _is_held_back(run):
            raise UserError(
                f"The run in {run.path} has not been scored on test, as a study on dev leaves it. "
                "Give --split dev, or score test with the study's `choose` or `split`."
            )
        advice = f"Choose another with --split: {', '.join(held)}." if held else "Give DATA too."
        raise UserError(f"The run in {run.path} has no {split} set. {advice}")
    data_hash = (config["hashes"] if split in ("dev", "test") else metrics["test_hashes"])[split]
    gold, predicted = (
        [each for number, each in enumerate(read(path), 1) if number not in without]
        for path in run.records(split)
    )
    found = tallies(gold, predicted) | own(gold, predicted)
    return ScoredRun(run, split, data_hash, found, config, metrics)


def differences(a: Side, b: Side) -> Differences:
    """B - A for each score."""
    for run in (*a, *b):
        if run.data_hash != a[0].data_hash:
            raise UserError(
                f"{a[0].folder.path} and {run.folder.path} were scored on different data, so they "
                "cannot be compared. Give DATA to run both on."
            )
    seeds = [run.config["seed"] for run in a], [run.config["seed"] for run in b]
    found = {
        name: paired_difference([r.tallies[name] for r in a], [r.tallies[name] for r in b], seeds)
        for name in a[0].tallies
        if all(name in run.tallies for run in (*a, *b))
    }
    # A single task's sentence accuracy asks less than a joint model's does.
    if len({run.config["model"]["task"] for run in (*a, *b)}) > 1:
        found["sentence_accuracy"] = None
    return {name: asdict(each) if each else None for name, each in found.items()}


def compare_sides(a: Side, b: Side) -> Differences:
    """With what a reader of each difference must know: lines in train, stops and changes."""
    found, rest = differences(a, b), _not_in_train(a, b)
    stopped = [str(run.folder.path) for run in (*a, *b) if was_interrupted(run.metrics)]
    # A paired test of a method's scores would have to run its code, so they get only their means.
    stored = [[run.stored_scores for run in side] for side in (a, b)]
    for name in filter(is_custom, a[0].stored_scores):
        if means := _means(stored, name):
            found[name] = means
    answers = ([read(run.folder.records(run.split)[1]) for run in side] for side in (a, b))
    listed = changes(read(a[0].folder.records(a[0].split)[0]), *answers)
    for name, each in found.items():
        if each:
            each |= listed.get(name, {})
        if each and name in rest:
            each["not_in_train"] = rest[name]
        if each and stopped:
            each["stopped_early"] = stopped
    return found


def _means(sides: Sequence[Sequence[Mapping[str, Any]]], name: str) -> dict[str, Any]:
    if any(each.get(name) is None for side in sides for each in side):
        return {}
    first, second = (fmean(each[name] for each in side) for side in sides)
    return {"a": first, "b": second, "difference": second - first}


def _not_in_train(a: Side, b: Side) -> Differences:
    """On the lines that no run of either side has trained on, if those are not all."""
    split, seen, is_unlisted = a[0].split, set[int](), False
    for run in (*a, *b):
        lines = run.folder.read_lines_in_train().get(split)
        seen.update(lines or ())
        if lines is None and scores_not_in_train(run.metrics, split):
            is_unlisted = True
        elif lines is None and split not in ("dev", "test"):
            logger.warning(
                "%s has not been checked for lines of %s that are in train. To check, run: "
                "icsl train --workdir %s",
                *(run.folder.path, split, run.folder.path),
            )
    if is_unlisted:  # Such a run still has its scores on the rest, but no paired test.
        stored = [
            [scores_not_in_train(run.metrics, split) or run.stored_scores for run in side]
            for side in (a, b)
        ]
        count = {"n": min(each["n"] for side in stored for each in side)}
        return {name: count | _means(stored, name) for name in TITLES}
    if not seen:
        return {}
    rest = [[read_scored(run.folder, split, seen) for run in side] for side in (a, b)]
    count = {"n": len(rest[0][0].tallies["intent_accuracy"])}
    return {name: count | (each or {}) for name, each in differences(*rest).items()}
