from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icsl_jax import Utterance
from icsl_jax.data.labels import Labels
from icsl_jax.data.word_rules import choose_splitting
from icsl_jax.data.words import Splitting, split_words
from icsl_jax.inference.decoding import LogProbs, decode
from icsl_jax.inference.viterbi import Viterbi, best_valid_path
from tests.tiny import marked

LABELS = Labels(("flight",), ("city", "time"))


def is_valid(path):
    tags = ["O", *(LABELS.tags[tag] for tag in path)]
    return all(tag[0] != "I" or before[2:] == tag[2:] for before, tag in pairwise(tags))


@given(st.integers(1, 4), st.integers(0, 1000))
def test_the_path_is_the_best_valid_one_by_brute_force(words, seed):
    scores = np.random.default_rng(seed).normal(size=(words, len(LABELS.tags)))
    paths = filter(is_valid, product(range(len(LABELS.tags)), repeat=words))
    assert tuple(best_valid_path(scores)) == max(
        paths, key=lambda path: scores[range(words), path].sum()
    )


@given(st.integers(1, 4), st.integers(0, 1000), st.sampled_from([0.1, 1, 10]))
def test_a_crf_with_few_tags_agrees_with_brute_force(words, seed, sureness):
    rng, edge = np.random.default_rng(seed), len(LABELS.tags)
    scores, moves = (
        sureness * rng.normal(size=(words, edge)),
        rng.normal(size=(edge + 1,) * 2),
    )
    paths = filter(is_valid, product(range(edge), repeat=words))
    assert tuple(Viterbi(moves).best_valid_path(scores)) == max(
        paths,
        key=lambda path: (
            scores[range(words), path].sum() + moves[[edge, *path], [*path, edge]].sum()
        ),
    )


@given(st.integers(1, 6), st.integers(0, 1000), *[st.sampled_from([0.1, 1, 10])] * 2)
def test_a_large_crf_agrees_with_the_plain_recurrences(words, seed, sureness, spread):
    rng, tags = np.random.default_rng(seed), np.arange(211)
    scores = sureness * rng.normal(size=(words, len(tags)))
    moves = spread * rng.normal(size=(len(tags) + 1,) * 2)
    first, between, last = moves[-1, :-1], moves[:-1, :-1], moves[:-1, -1]
    is_inside = (tags > 0) & (tags % 2 == 0)
    valid = np.where(is_inside & ~np.isin(tags - tags[:, None], (0, 1)), -np.inf, between)

    best, paths = np.where(is_inside, -np.inf, first) + scores[0], [[tag] for tag in tags]
    ahead, behind = [first + scores[0]], [last]
    for word in range(1, words):
        arriving = best[:, None] + valid
        paths = [[*paths[before], tag] for tag, before in enumerate(arriving.argmax(0))]
        best = arriving.max(0) + scores[word]
        ahead.append(np.logaddexp.reduce(ahead[-1][:, None] + between) + scores[word])
        behind.insert(0, np.logaddexp.reduce(between + scores[-word] + behind[0], axis=1))
    marginals = np.add(ahead, behind) - np.logaddexp.reduce(ahead[-1] + last)

    assert Viterbi(moves).best_valid_path(scores).tolist() == paths[(best + last).argmax()]
    np.testing.assert_allclose(Viterbi(moves).log_marginals(scores), marginals, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "tags", "values"),
    [
        ("to Winston-Salem at 5:30pm.", "O B-city O B-time", ["Winston-Salem", "5:30pm"]),
        ("San  Jose Oslo ?", "B-city I-city B-city B-city", ["San  Jose", "Oslo"]),
    ],
)
def test_values_are_slices_of_the_text(text, tags, values):
    scores = np.log(0.01 + 0.95 * np.eye(len(LABELS.tags))[LABELS.tag_ids(tags.split())])
    log_probs = LogProbs.of(
        split_words(Utterance(text), Splitting("spaces")), np.zeros(1), scores, None
    )
    slots = decode(Utterance(text), log_probs, LABELS, Splitting("spaces")).slots
    assert (
        [slot.value for slot in slots] == [text[slot.start : slot.end] for slot in slots] == values
    )
    assert {slot.confidence for slot in slots} == {0.96}


@pytest.mark.parametrize(
    ("train", "text", "tags", "values"),
    [
        ("[Oslo](city)'s", "to O'Brien's", "O B-city O B-city O O", ["O'Brien"]),
        ("[Oslo](city)", "100k 12.5 A4", "B-time O O O B-time O B-city", ["100k", "12.5", "A4"]),
        (
            "[Oslo](city)",
            "Rio-Lima 5:30pm",
            "B-city O B-city B-time O B-time O",
            ["Rio", "Lima", "5:30pm"],
        ),
        (
            "[Oslo](city)",
            "3lemons １２．５",
            "B-time B-city B-time O O",
            ["3", "lemons", "１２．５"],
        ),
        ("at [6](time)am", "100k 1,200", "B-time O B-time O O", ["100", "1,200"]),
        ("d'[Agen](city)", "d'Avignon O'Hara", "O O B-city O O B-city", ["Avignon", "O'Hara"]),
    ],
)
def test_a_value_is_cut_inside_a_word_only_where_train_cuts_one(train, text, tags, values):
    splitting = choose_splitting([marked(train)])
    scores = np.log(0.01 + 0.95 * np.eye(len(LABELS.tags))[LABELS.tag_ids(tags.split())])
    log_probs = LogProbs.of(split_words(Utterance(text), splitting), np.zeros(1), scores, None)
    assert [s.value for s in decode(Utterance(text), log_probs, LABELS, splitting).slots] == values


@pytest.mark.parametrize("unit", ["spaces", "characters"])
def test_a_value_loses_the_direction_marks_at_its_ends(unit):
    given, splitting = Utterance("to \u200fOslo\u200e, now"), Splitting(unit)
    words = split_words(given, splitting)
    tags = ["B-city" if "Oslo" in given.text[start:end] else "O" for start, end in words]
    scores = np.log(0.01 + 0.95 * np.eye(len(LABELS.tags))[LABELS.tag_ids(tags)])
    found = decode(given, LogProbs.of(words, np.zeros(1), scores, None), LABELS, splitting)
    assert [slot.value for slot in found.slots] == ["Oslo"]
