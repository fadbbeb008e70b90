"""Finding out how training data was split into words, so that typed text can be split alike."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import regex

from icsl_jax.data.punctuation import TERMINAL
from icsl_jax.data.record import Utterance
from icsl_jax.data.words import (
    ANY_PREFIX,
    ANY_SUFFIX,
    JOINS,
    SINGLES,
    UNSPACED,
    WITH_APOSTROPHE,
    Splitting,
    Unit,
)

_RARE = 0.1
"""Against the cuts at some place, a share of words that stay whole there and change no rule."""
_FEWEST_PAIRS = 3
_CURLY = "\u2019"
_UNSPACED_PAIR = regex.compile(rf"[{UNSPACED}]{{2}}")
# English has `girls'` and `workin'`, which are whole words.
_CLITIC = regex.compile(r"(?!.+(?:s|in)')\p{L}{1,7}'|'\p{L}{1,7}|n't")
_SIGN = regex.compile(rf"(?V1)[[\p{{P}}\p{{S}}]--{TERMINAL}--[\p{{Quotation_Mark}}--']]")


def choose_unit(train: Sequence[Utterance]) -> Unit:
    """`spaces` if all of train came as words that spaces alone would give again."""
    if any(u.words is None or list(u.words) != u.text.split() for u in train):
        return "characters"
    vocabulary = {word for utterance in train for word in utterance.words or ()}
    unspaced = sum(bool(_UNSPACED_PAIR.search(word)) for word in vocabulary)
    return "characters" if unspaced > 0.01 * len(vocabulary) else "spaces"


def choose_splitting(train: Sequence[Utterance]) -> Splitting:
    words = Counter(word for utterance in train for word in utterance.words or ())
    singles = tuple(name for name in SINGLES if _comes_singly(name, words, train))
    make = partial(Splitting, shortens_punctuation=True)
    if choose_unit(train) == "spaces":
        return make("spaces", _clitics_among(words), _signs(words), singles)
    joins, clitics = _at_edges_of_values(train)
    typed = sum(utterance.words is None for utterance in train)
    if 2 * typed > len(train):
        return make("characters", clitics, joins=joins, keeps_spacing=True)
    return make("characters", clitics, singles=singles, joins=() if singles else joins)


def _comes_singly(name: str, words: Counter[str], train: Sequence[Utterance]) -> bool:
    """Whether train spells out `w e c h a t`, or `9 4 9`."""
    one = rf"(?![{UNSPACED}]){SINGLES[name]}"
    single, several = regex.compile(one), regex.compile(f"(?:{one}){{2}}")
    alone = set(filter(single.fullmatch, words))
    whole = sum(count for word, count in words.items() if several.search(word))
    if whole > _RARE * sum(words[word] for word in alone):
        return False
    pairs = sum(a in alone and b in alone for u in train for a, b in pairwise(u.words or ()))
    return pairs >= _FEWEST_PAIRS and whole <= _RARE * pairs


def _signs(words: Counter[str]) -> tuple[str, ...]:
    within = Counter[str]()
    for word, count in words.items():
        if len(word) > 1:
            within.update(dict.fromkeys(_SIGN.findall(word), count))
    alone = filter(_SIGN.fullmatch, words)
    signs = sorted(sign for sign in alone if within[sign] <= _RARE * words[sign])
    return (*signs, _CURLY) if "'" in signs else tuple(signs)


def _clitics_among(words: Counter[str]) -> tuple[str, ...]:
    apart, attached = Counter[str](), Counter[str]()
    for word, count in words.items():
        if _CLITIC.fullmatch(form := word.lower().replace(_CURLY, "'")):
            apart[form] += count
        elif match := WITH_APOSTROPHE.search(form):
            ending = "n't" if form.endswith("n't") else f"'{match[2]}"
            attached.update(dict.fromkeys((f"{match[1]}'", ending), count))
    whole = sum(count for form, count in attached.items() if form.endswith("'"))
    return _with_wildcards({form: n for form, n in apart.items() if n > attached[form]}, whole)


def _at_edges_of_values(train: Sequence[Utterance]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The joins that no value cuts, and the clitics that values leave out."""
    cut, apart, whole = set[str](), Counter[str](), 0
    for utterance in train:
        text, slots = utterance.text, utterance.slots or ()
        edges = {edge for slot in slots for edge in (slot.start, slot.end)}
        inner = [at for at in edges if 0 < at < len(text) and " " not in text[at - 1 : at + 1]]
        cut.update(name for at in inner for name, join in JOINS.items() if join.match(text, at))
        for match in WITH_APOSTROPHE.finditer(text) if "'" in text or _CURLY in text else ():
            if match.end(1) in edges:
                apart[f"'{match[2].lower()}"] += 1
            elif match.end() in edges:
                apart[f"{match[1].lower()}'"] += 1
            else:
                whole += any(slot.start < match.end() < slot.end for slot in slots)
    # Which apostrophes are cut is for the clitics to say.
    joins = tuple(name for name in JOINS if name not in cut or name == "a'a")
    return joins, _with_wildcards({f: n for f, n in apart.items() if _CLITIC.fullmatch(f)}, whole)


def _with_wildcards(apart: dict[str, int], whole: int) -> tuple[str, ...]:
    """Where most apostrophes are cut, so are those of clitics that train happens to lack."""
    prefixes = sum(count for form, count in apart.items() if form.endswith("'"))
    suffixes = sum(count for form, count in apart.items() if form[0] == "'" and form != "'s")
    counts = {ANY_PREFIX: prefixes, ANY_SUFFIX: suffixes}
    return tuple(sorted([*apart, *(wildcard for wildcard in counts if counts[wildcard] > whole)]))
