"""Whether an encoder can read some text, judged by how its tokenizer spells the words."""

import unicodedata
from collections.abc import Sequence

import regex

from icsl_jax.data import background
from icsl_jax.data.alignment import Aligner
from icsl_jax.data.record import Utterance, stretches
from icsl_jax.data.splits import Splits
from icsl_jax.data.words import UNSPACED, Splitting, split_words

MOST_UNFAMILIAR = 0.15
"""Under an English tokenizer, English has 2% or less, and Spanish and French about a third."""
_ENOUGH_LINES = 2_000
_FEW_WORDS, _SOME_ENGLISH = 200, 0.3
"""In so few words, `yup` and `nginx` could pass for a language, unless plain English is there."""
_UNSPACED = regex.compile(f"[{UNSPACED}]")


def is_readable(aligner: Aligner, splits: Splits) -> bool:
    if texts := splits.train or splits.unlabelled:
        return unfamiliarity(aligner, texts) <= MOST_UNFAMILIAR
    # Labels' names repeat a prefix, and are full of jargon in any language.
    words = dict.fromkeys(word for each in splits.texts() for word in each.text.split())
    return unfamiliarity(aligner, [Utterance(" ".join(words))]) <= 2 * MOST_UNFAMILIAR


def unfamiliarity(aligner: Aligner, utterances: Sequence[Utterance]) -> float:
    """The share of words that the tokenizer lacks, or can only spell in tiny pieces.

    Slots' values are left out, since names and codes are strange in any language.
    """
    some = utterances[:: 1 + len(utterances) // _ENOUGH_LINES]
    parts = (part for utterance in some for part, slot in stretches(utterance) if not slot)
    text = unicodedata.normalize("NFKC", " ".join(parts))
    spans = split_words(Utterance(text), Splitting("characters"))
    words = [text[start:end] for start, end in spans if text[start].isalpha()]
    if len(words) < _FEW_WORDS and _share_of_english(words) > _SOME_ENGLISH:
        return 0.0
    # An English vocabulary has the commonest Chinese and Japanese characters, and no use for them.
    lacks_script = aligner.is_unknown("请") and aligner.is_unknown("請")

    def is_unfamiliar(word: str) -> bool:
        tokens = aligner.count_tokens(word)
        is_foreign = aligner.is_unknown(word) or (lacks_script and bool(_UNSPACED.match(word)))
        return is_foreign or (tokens > 1 and len(word) < 3 * tokens)

    return sum(map(is_unfamiliar, words)) / max(1, len(words))


def _share_of_english(words: Sequence[str]) -> float:
    known = set(" ".join([*background.unrelated(), *background.short_replies()]).lower().split())
    return sum(word.lower() in known for word in words) / max(1, len(words))
