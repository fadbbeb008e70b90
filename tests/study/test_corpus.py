"""The pretraining corpus is whole, and owes nothing to the benchmarks."""

import re
from dataclasses import replace
from random import Random

import pytest

import icsl_jax
from icsl_jax.config.keys import PretrainingSettings
from icsl_jax.data.augmentation import find_fault
from icsl_jax.data.label_sets import Label
from icsl_jax.data.labels import spelt_out
from icsl_jax.data.loading import read_label_sets
from icsl_jax.data.record import slots_in
from tests.commands import ROOT

BENCHMARKS = (
    *("atis", "snips", "hwu64", "clinc150", "banking77", "mit_restaurant", "nlupp"),
    "restaurants8k",
)
# Anyone may write "what time is it", or call a slot `first_name`.
LONG_LINE, LONG_RUN, MOST_NAMES = 7, 9, 3


@pytest.fixture(scope="module")
def corpus():
    return read_label_sets(str(ROOT / "experiments/corpus"))


def test_it_has_the_domains_that_its_page_says_and_all_can_be_filled(corpus):
    assert len({each.name for each in corpus}) == len(corpus) >= 500
    assert f"{len(corpus)} assistants" in (ROOT / "experiments/corpus/README.md").read_text("utf-8")
    rng = Random(0)
    assert not any(
        find_fault(each.filled(line, rng, PretrainingSettings()))
        for each in corpus
        for line in each.lines
    )


def passages(lines):
    """Whole long lines, and long runs of words."""
    found = set()
    for line in lines:
        words = tuple(re.findall(r"{\w*}|[^\W_]+", re.sub("['’]", "", line.text.lower())))
        found.update(words[i : i + LONG_RUN] for i in range(len(words) - LONG_RUN + 1))
        found.update([words] if len(words) >= LONG_LINE else [])
    return found


def borrowers(corpus, lines):
    """The domains that have many of these lines' labels, by names of several words."""
    names = {i for line in lines for i in line.intents} | {slot.label for slot in slots_in(lines)}
    theirs = {text for text in map(spelt_out, names) if " " in text}
    for each in corpus:
        labels = (*each.intents.values(), *each.slots.values())
        if sum(not theirs.isdisjoint(map(spelt_out, own.names)) for own in labels) > MOST_NAMES:
            yield each.name


@pytest.fixture(scope="module")
def own_passages(corpus):
    return passages(line for each in corpus for line in each.lines)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_it_has_no_line_or_list_of_labels_from(name, corpus, own_passages, public_data):
    lines = icsl_jax.read(name)
    assert not own_passages & passages(lines)
    assert not list(borrowers(corpus, lines))


def test_a_borrowed_line_or_list_would_be_found(corpus, public_data):
    lines = icsl_jax.read("banking77_5shot")
    longest = max(lines, key=lambda line: len(line.text))
    assert passages([replace(longest, text=f"Hello! {longest.text.upper()}")]) & passages(lines)
    intents = {u.intent: Label([u.intent.title()], "") for u in lines[:50]}
    assert list(borrowers([replace(corpus[0], intents=intents)], lines)) == [corpus[0].name]
