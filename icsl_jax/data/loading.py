"""From a config's data keys, or from data in memory, to the splits that a run trains on."""

import logging
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from icsl_jax.config.keys import DataSettings, Settings
from icsl_jax.config.settings import TESTS, check_test_name
from icsl_jax.data import benchmarks, sources, templates
from icsl_jax.data.descriptions import Descriptions
from icsl_jax.data.formats import label_file, rasa
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.fields import SPLIT_NAMES
from icsl_jax.data.formats.recognition import BY_SUFFIX
from icsl_jax.data.label_sets import LabelSet
from icsl_jax.data.lookups import match_lookups
from icsl_jax.data.record import Utterance, plain
from icsl_jax.data.sources import Source
from icsl_jax.data.splits import (
    SPLITS,
    Splits,
    by_split,
    fold,
    hold_out,
    name_files,
    one_split,
    sample,
)
from icsl_jax.errors import UserError, list_names, list_problems, raise_problems, suggest

logger = logging.getLogger(__name__)
QUIET = logging.Logger("quiet", logging.CRITICAL)
"""For a draw that is only looked at, and not trained on."""
Data = Source | Mapping[str, Any]
"""One source, or one for each split, with any further test sets by name under `tests`."""
_DEV_WARNING_RATIO = 1.5
"""To `data.dev_share`. Rounding holds out that much more where intents have few examples."""


def load_splits(settings: DataSettings, seed: int = 0, data: Data | None = None) -> Splits:
    return draw_splits(read_splits(settings, data), settings, seed)


def read_splits(settings: DataSettings, data: Data | None = None) -> Splits:
    """The splits as they are given. Data with only one is all train, whatever its name."""
    given, named = _given_sources(data)
    if "train" not in given and not (settings.path or settings.name or settings.labels):
        raise UserError(
            "The config names no data. Set data.name to a benchmark, or data.path to your own data."
        )
    title = 'data["train"]' if isinstance(data, Mapping) else "data"
    source = given.get("train", settings.path)
    document, labels = _read_main(source, "train" in given, title, settings)
    descriptions = label_file.read(Path(labels), settings.encoding) if labels else Descriptions()
    parts, tests = by_split(document.utterances), document.test_sets
    if isinstance(data, Mapping) and "train" in given:
        parts, tests = {"train": _part_of(source, document, "train")}, {}
    elif len(parts) == 1:
        parts = {"train": document.utterances}
    for name, part in parts.items():
        is_replaced = name != "train" and (name in given or getattr(settings, f"{name}_path"))
        if not is_replaced and not (descriptions and name == "train"):
            whole = sources.title_of(source, title) or settings.name
            document.require_labels(
                part, f"the {name} split of {whole}" if parts.keys() - {name} else whole
            )
    rasa_intents, root = document.rasa_intents, Path(sources.title_of(source))

    def read_apart(other: Source, split: str, title: str) -> Document:
        title = sources.title_of(other, title)
        apart = _read_apart(other, root, settings, title)
        rasa_intents.update(apart.rasa_intents)
        apart.utterances = benchmarks.in_fold(sources.name_of(other), apart.utterances, settings)
        part = _part_of(other, apart, split)
        apart.require_labels(part, title)
        return replace(apart, utterances=part)

    for name, path in (("dev", settings.dev_path), ("test", settings.test_path)):
        if name in given or path:
            other, title = given.get(name, path), f'data["{name}"]'
            if name in parts:
                replaced = name_files(parts[name], root)
                logger.info("%s replaces %s as %s.", sources.title_of(other, title), replaced, name)
            apart = read_apart(other, name, title)
            parts[name] = apart.utterances
            tests = apart.test_sets if name == "test" else tests
    for name, other in (settings.tests | named).items():
        tests[name] = read_apart(other, "test", f'data["tests"]["{name}"]').utterances
    train, dev, test = (parts.get(name, []) for name in SPLITS)
    lookups, unmatched = match_lookups(document.lookups, train)
    if unmatched:
        logger.warning(
            "These lookup tables are not used, since train marks no slot of their name: %s.",
            list_names(unmatched, 10),
        )
    splits = Splits(train, dev, test, document.listed_synonyms, tests, lookups)
    splits = replace(splits, label_sets=read_label_sets(settings.label_sets, settings.encoding))
    splits = under_policy(replace(splits, rasa_intents=frozenset(rasa_intents)), settings)
    return _with_descriptions(splits, descriptions) if descriptions else splits


def read_label_sets(listed: str, encoding: str = "utf-8") -> list[LabelSet]:
    """`listed` is `data.label_sets`. Of a data set, only train is taken."""
    found, files = list[LabelSet](), list[Path]()
    for name in filter(None, map(str.strip, listed.split(","))):
        if own := templates.find_files(Path(name)):
            files += own
            continue
        splits = read_splits(DataSettings(path=name, encoding=encoding))
        found.append(LabelSet.of(name, splits.train, splits.descriptions))
    found += templates.read_templates(list(dict.fromkeys(files)), encoding)
    raise_problems(
        [
            f"data.label_sets: {each.name} has no line with an intent or a slot. Leave it out."
            for each in found
            if not any(line.intent or line.slots for line in each.lines)
        ]
    )
    if listed and not found:
        raise UserError(f"data.label_sets: {listed} holds no label set.")
    return found


def _read_main(
    source: Source, is_given: bool, title: str, settings: DataSettings
) -> tuple[Document, str]:
    """The data that holds train, and the file of its labels: the user's, or a benchmark's own."""
    reading, labels = (settings.encoding, settings.format, settings.columns), settings.labels
    if is_given or settings.path:
        document = sources.read_source(source, *reading, title, takes_plain_text=bool(labels))
        name = sources.name_of(source)
    else:
        name = settings.name
        document = benchmarks.read(name, *reading) if name else Document()
    document.utterances = benchmarks.in_fold(name, document.utterances, settings)
    return document, labels or benchmarks.label_file(name)


def under_policy(splits: Splits, settings: DataSettings) -> Splits:
    """Under `multi`, Rasa's `a+b` is a set."""
    if settings.intent_policy != "multi":
        return splits
    as_sets = partial(rasa.with_sets, names=splits.rasa_intents)
    train, dev, test = map(as_sets, splits.parts.values())
    tests = {name: as_sets(part) for name, part in splits.tests.items()}
    return replace(splits, train=train, dev=dev, test=test, tests=tests)


def _with_descriptions(splits: Splits, descriptions: Descriptions) -> Splits:
    # A sheet's row with no intent and no markup reads as having no slots, though nobody looked.
    of_slots_alone = any(u.slots for u in splits.train) and not any(u.intent for u in splits.train)
    train, unlabelled = [], []
    for u in splits.train:
        if u.intent is not None or u.slots or (of_slots_alone and u.is_labelled):
            train.append(u)
        elif u.text.strip():
            unlabelled.append(u)
    descriptions.check_are_unlabelled(unlabelled)
    raise_problems(descriptions.unlisted_in([*train, *splits.dev]))
    if problems := descriptions.unlisted_in(splits.test):
        logger.warning("%s", list_problems(problems))
    own = descriptions.in_domain_of(train)
    if others := len(descriptions.intents) - len(own.intents):
        logger.info("%d listed intents are left out, since no example is of their domain.", others)
    if examples := own.intent_examples():
        known = {(plain(u.text), u.intent) for u in (*train, *splits.dev)}
        train += [u for u in examples if (plain(u.text), u.intent) not in known]
    lookups = dict(splits.lookups)
    for label, values in match_lookups(own.slot_examples(), train)[0].items():
        lookups[label] = list(dict.fromkeys([*lookups.get(label, ()), *values]))
    return replace(splits, train=train, unlabelled=unlabelled, descriptions=own, lookups=lookups)


def keys_for(data: Data | None) -> dict[str, str]:
    """The config keys that `data` replaces, so that a run names no file that it did not read."""
    given, named = _given_sources(data)
    keys = {"train": "data.path", "dev": "data.dev_path", "test": "data.test_path"}
    replaced = {keys[split]: source for split, source in given.items()}
    replaced |= {f"{TESTS}.{name}": source for name, source in named.items()}
    paths = {key: sources.title_of(source, "") for key, source in replaced.items()}
    return paths | {"data.name": ""} if "train" in given else paths


def splits_in_memory(data: Data | None) -> tuple[str, ...]:
    given = _given_sources(data)[0]
    return tuple(split for split in given if not sources.title_of(given[split], ""))


def _given_sources(data: Data | None) -> tuple[dict[str, Source], dict[str, Source]]:
    """The sources by split, and the further test sets by name."""
    if not isinstance(data, Mapping):
        return {} if data is None else {"train": data}, {}
    given: dict[str, Source] = {}
    for key, source in data.items():
        if key == "tests" or source is None:
            continue
        if (split := SPLIT_NAMES.get(str(key).lower())) is None:
            hint = suggest(str(key), [*SPLITS, "tests"])
            raise UserError(f"data has no split {str(key)[:50]!r}. {hint}")
        if split in given:
            raise UserError(f"data has two keys that mean {split}. Give one of them.")
        given[split] = source
    if not isinstance(named := data.get("tests", {}), Mapping):
        raise UserError('data["tests"] needs a name for each set, as in {"de": records}.')
    for name in named:
        check_test_name(name)
    return given, dict(named)


def _part_of(source: Source, document: Document, split: str) -> list[Utterance]:
    """Files may hold other splits too. Records were picked for this one, wherever they were."""
    if isinstance(source, str | os.PathLike):
        return one_split(document.utterances, split, os.fspath(source))
    return document.utterances


def _read_apart(source: Source, train: Path, settings: DataSettings, title: str) -> Document:
    """A dev or test set that was named apart from train, and so may be laid out otherwise."""
    if not isinstance(source, str | os.PathLike):  # A generator can be read only once.
        return sources.read_source(source, columns=settings.columns, title=title)
    # A lenient reader can make nonsense of another format, so an ending such as .yml goes first.
    suffix = Path(source).suffix.lower()
    has_own = suffix != train.suffix.lower() and suffix in BY_SUFFIX
    order = ("auto", settings.format) if has_own else (settings.format, "auto")
    errors = []
    for columns, format in dict.fromkeys(product((settings.columns, ""), order)):
        try:
            return sources.read_source(source, settings.encoding, format, columns)
        except UserError as error:
            errors.append(error)
    raise errors[0]


def draw_splits(
    splits: Splits, settings: DataSettings, seed: int, logger: logging.Logger = logger
) -> Splits:
    """With a fold as test, a held-out dev, and a sample as train, where these are called for."""
    if not splits.train and splits.descriptions:
        if settings.folds or settings.is_sampled:
            raise UserError(f"{settings.title} has no examples to draw a fold or a sample from.")
        return splits
    if not splits.train:
        raise UserError(
            f"{settings.title} has dev and test, but no train. To train on one of its files, give "
            f"that: icsl train {splits.dev[0].file} --test {splits.test[0].file}"
        )
    raise_problems(
        [f"{u.place}: the text is blank. Remove it." for u in splits.train if not u.text.strip()]
    )
    if settings.folds:
        splits = fold(splits, settings.fold, settings.folds)
    # Dev goes first, so that it is the same for every seed and takes nothing from the sample.
    if not splits.dev and settings.dev_share:
        expected = settings.dev_share * len(splits.train)
        splits = hold_out(splits, settings.shots, settings.dev_share)
        message = f"The data has no dev set, so {len(splits.dev)} utterances of train are held out."
        if splits.learnt_before and not splits.dev:
            message = "The data has no dev set, and too few of its lines are new to hold one out."
        elif splits.learnt_before:
            message += " Predictions, and lines that an earlier stage may know, stay in train."
        is_large = len(splits.dev) > _DEV_WARNING_RATIO * expected
        if is_large and not settings.is_sampled:
            logger.warning("%s To train on all of them, set data.dev_share=0.", message)
        else:
            logger.info("%s", message)
    if settings.is_sampled:
        seed = seed if splits.sample_seed is None else splits.sample_seed
        train = sample(splits.train, settings.shots, settings.fraction, seed)
        logger.info("Seed %d draws %d of train's %d lines.", seed, len(train), len(splits.train))
        counts = Counter(frozenset(u.intents) for u in train).values()
        if short := sum(count < settings.shots for count in counts):
            logger.warning(
                "%d of the %d intents have fewer than %d lines, and give all that they have.",
                short,
                len(counts),
                settings.shots,
            )
        splits = replace(splits, train=train)
    return splits


def read_unlabelled(settings: Settings) -> list[Utterance]:
    """The further text that a teacher is to label."""
    if not (path := settings.distil.unlabelled_path):
        return []
    texts = sources.stream_texts(path, settings.data.encoding, None)
    return [Utterance(u.text, words=u.words, extra=u.extra) for u in texts if u.text.strip()]
