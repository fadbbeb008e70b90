"""Telling texts that are nearly the same, as generated and augmented data has many of."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import regex
from jaxtyping import Int, UInt64

from icsl_jax.data.record import Utterance, plain
from icsl_jax.data.words import UNSPACED

FEWEST_WORDS = 5
"""In a shorter text, one other word makes another request."""
_MOST_VARIANTS = 12
"""Of one sentence. More are a template's, and no dev set could take a fifth of an intent."""
_WORD = regex.compile(rf"(?V1)[{UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+|\p{{S}}")


def bare_words(text: str) -> list[str]:
    """Without case, width or punctuation, unless that is all it has."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(folded) or [plain(text)]


def near_copy_groups(utterances: Sequence[Utterance]) -> Int[np.ndarray, " utterances"]:
    """A number for each, which it shares with its copies and near copies.

    Copies have the same bare words. Near copies have one intent, and differ in one word or in
    their order. Where those chain over much of an intent, they are its usual wording, and only
    copies count.
    """
    texts: dict[str, int] = {}
    intents: dict[frozenset[str], int] = {}
    of_line, intent_of = [], list[int]()
    for utterance in utterances:
        of_line.append(texts.setdefault(" ".join(bare_words(utterance.text)), len(texts)))
        if len(texts) > len(intent_of):
            intent_of.append(intents.setdefault(frozenset(utterance.intents), len(intents)))
    if not texts:
        return np.zeros(0, int)
    chains, sizes = _chains(list(texts), intent_of), Counter(intent_of)
    lengths = np.bincount(chains)[chains]
    shares = lengths / np.array([sizes[each] for each in intent_of])
    is_usual = shares > np.where(lengths > _MOST_VARIANTS, 0.2, 0.5)
    groups = np.where(is_usual, len(texts) + np.arange(len(texts)), chains)
    return np.unique(groups, return_inverse=True)[1][of_line]


def _chains(texts: Sequence[str], intents: Sequence[int]) -> Int[np.ndarray, " texts"]:
    """A text's key is the sum of its words' hashes, so taking one away gives its neighbours'."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    lengths = np.array([text.count(" ") + 1 for text in texts])
    words = np.fromiter((_hash(word) for text in texts for word in text.split(" ")), np.uint64)
    owners = np.repeat(np.arange(len(texts), dtype=np.int32), lengths)
    salts: UInt64[np.ndarray, " texts"] = np.array([_hash(f" {i}") for i in intents], np.uint64)
    sums = np.add.reduceat(words, np.cumsum(lengths) - lengths) + salts
    is_long = lengths[owners] >= FEWEST_WORDS
    keys = np.concatenate([sums, (sums[owners] - words)[is_long]])
    order = np.argsort(keys)
    members = np.concatenate([np.arange(len(texts), dtype=np.int32), owners[is_long]])[order]
    equal = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    links = coo_array(
        (np.ones(len(equal)), (members[equal], members[equal + 1])), (len(texts),) * 2
    )
    return np.asarray(connected_components(links, directed=False)[1])


@lru_cache(maxsize=2**16)
def _hash(word: str) -> int:
    digest = hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest)


def text_hash(text: str) -> int:
    """The same for copies, on any machine."""
    return _hash.__wrapped__(" ".join(bare_words(text)))
