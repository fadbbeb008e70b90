"""From words to tokens.

Each word is tokenized alone, so it always starts a token of its own, whatever its neighbours are.
"""

import logging
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import regex
from tokenizers import Tokenizer

from icsl_jax.data.bio import Span
from icsl_jax.data.features import Features
from icsl_jax.data.record import Utterance
from icsl_jax.data.words import PUNCTUATION_RUN, Splitting, split_words

logger = logging.getLogger(__name__)
_SPACE_MARKS = ("Ġ", "▁")
"""How byte-level and SentencePiece tokens spell the space before a word."""
_SYMBOL = regex.compile(r"[\p{S}\p{P}\p{Extended_Pictographic}\p{Me}]")
_PART_OF_EMOJI = regex.compile(r"[\p{Emoji_Modifier}\p{Variation_Selector}\u200d]")


@dataclass(frozen=True, slots=True)
class Window:
    """One sequence for the encoder, with the first tokens of the words that it answers for."""

    ids: list[int]
    first_pieces: list[int]
    spellings: list[bytes] | None = None
    features: Features | None = None
    end_of_words: int = 0
    """The place after the last token of the last of those words."""
    context: int | None = None
    """How many of the last tokens are a second segment, if the model reads one."""


@dataclass(frozen=True, slots=True)
class Aligned:
    """An utterance's words. Each has its first token in exactly one of the windows, in order."""

    words: list[Span]
    windows: list[Window]

    def words_by_window(self, text: str) -> list[list[str]]:
        words = (text[start:end] for start, end in self.words)
        return [list(islice(words, len(window.first_pieces))) for window in self.windows]


class SpecialIds(NamedTuple):
    """The tokenizer's. It may lack some."""

    mask: int | None = None
    unknown: int | None = None
    start: int | None = None
    end: int | None = None
    padding: int | None = None


def special_ids_around(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """Those that it puts before a text, and after it."""
    probe = tokenizer.encode("a")
    lead = probe.special_tokens_mask.index(0)
    return probe.ids[:lead], probe.ids[lead + probe.special_tokens_mask.count(0) :]


class Aligner:
    def __init__(
        self,
        tokenizer: Tokenizer,
        splitting: Splitting,
        max_length: int,
        spells: bool = False,
        symbol_names: Mapping[str, str] | None = None,
    ) -> None:
        """`spells` is for a tokenizer of whole words, whose model also reads their letters.

        With `symbol_names`, even none, a word that the tokenizer lacks is tried again in plain
        characters, and with these symbols' names in their place.
        """
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # Makes a typed "[SEP]" ordinary text. tokenizer.json does not store this switch.
        tokenizer.encode_special_tokens = True
        self.tokenizer, self.splitting, self.max_length = tokenizer, splitting, max_length
        self._spells, self.symbol_names = spells, symbol_names
        # A SentencePiece model does not say what its unknown token is called.
        names = (getattr(tokenizer.model, "unk_token", None) or "<unk>", "[UNK]")
        self._unknown = self._id_of(*names) or 0
        self._prefix, self._suffix = special_ids_around(tokenizer)
        self.shortest_window = len(self._prefix) + 1 + len(self._suffix)
        self._tokens = lru_cache(maxsize=2**16)(self._tokenize)
        self.features: Callable[[Utterance, Sequence[Span]], Features] | None = None
        self.context: Callable[[Utterance, Sequence[Span]], str] | None = None
        self._has_cut_context = False

    @property
    def special_ids(self) -> SpecialIds:
        start, end = (next(iter(ids), None) for ids in (self._prefix, self._suffix))
        mask, padding = self._id_of("[MASK]", "<mask>"), self._id_of("[PAD]", "<pad>")
        return SpecialIds(mask, self._unknown, start, end, padding)

    def _id_of(self, *names: str) -> int | None:
        """Of the first of these that the tokenizer has."""
        return next((i for i in map(self.tokenizer.token_to_id, names) if i is not None), None)

    def replace(self, **changes: Any) -> "Aligner":
        changed = copy(self)
        vars(changed).update(changes)
        return changed

    def align(self, utterance: Utterance) -> Aligned:
        words, tokens, firsts = self._split(utterance)
        spellings = None
        if self._spells:
            spellings = [b""] * len(tokens)
            for first, (start, end) in zip(firsts, words, strict=True):
                spellings[first] = utterance.text[start:end].encode()
        features = self.features(utterance, words) if self.features and words else None
        context = self._segment(self.context(utterance, words)) if self.context and words else None
        return Aligned(words, list(self._windows(tokens, firsts, spellings, features, context)))

    def _split(self, utterance: Utterance) -> tuple[list[Span], list[int], list[int]]:
        """Its words, their tokens, and the place of each word's first."""
        words = split_words(utterance, self.splitting)
        tokens: list[int] = []
        firsts = []
        shortens = self.splitting.shortens_punctuation and utterance.words is None
        keeps_spacing, last_end = self.splitting.keeps_spacing, -1
        for start, end in words:
            firsts.append(len(tokens))
            word = utterance.text[start:end]
            if shortens and not word.isalpha():
                word = PUNCTUATION_RUN.sub(r"\1", word)
            tokens += self._tokens(word, keeps_spacing and start == last_end)
            last_end = end
        return words, tokens, firsts

    def _segment(self, context: str) -> list[int]:
        """It may fill half of a window. Its end is kept, as the latest of a dialogue."""
        tokens = self._split(Utterance(context))[1]
        segment = [*tokens, *self._suffix] if tokens else []
        excess = len(segment) - (self.max_length - self.shortest_window) // 2
        if excess > 0 and not self._has_cut_context:
            self._has_cut_context = True
            logger.warning(
                "A context is longer than half of data.max_length, so only its end is read: %r",
                context[:60],
            )
        return segment[max(0, excess) :]

    def is_unknown(self, word: str) -> bool:
        return self._unknown in self._tokens(word, False)

    def count_tokens(self, word: str) -> int:
        return len(self._tokens(word, False))

    def name_unknown_symbols(self, texts: Iterable[str]) -> dict[str, str]:
        """Unicode's name for each emoji or other symbol of these texts that the tokenizer lacks."""
        characters = {each for text in texts if not text.isascii() for each in text}
        return {
            each: unicodedata.name(each, f"symbol {ord(each)}").lower()
            for each in sorted(filter(_SYMBOL.match, characters))
            if not _PART_OF_EMOJI.match(each) and self.is_unknown(each)
        }

    def _tokenize(self, word: str, is_attached: bool) -> list[int]:
        ids = self._encode(word, is_attached)
        if self.symbol_names is not None and (not ids or self._unknown in ids):
            names, plain = self.symbol_names, _PART_OF_EMOJI.sub("", word)
            named = "".join(f" {names[each]} " if each in names else each for each in plain)
            ids = self._encode(" ".join(unicodedata.normalize("NFKC", named).split()), is_attached)
        # The tokenizer deletes some characters, and a word needs a token to carry its tag.
        return ids or [self._unknown]

    def _encode(self, word: str, is_attached: bool) -> list[int]:
        tokenizer = self.tokenizer
        encoded = tokenizer.encode(word, add_special_tokens=False)
        if not (is_attached and "".join(encoded.tokens).startswith(_SPACE_MARKS)):
            return list(encoded.ids)
        # The tokenizer has put a space before it, and has no way to leave that out of one call.
        text = tokenizer.normalizer.normalize_str(word) if tokenizer.normalizer else word
        splitter = tokenizer.pre_tokenizer
        first, *rest = [part for part, _ in splitter.pre_tokenize_str(text)] if splitter else [text]
        parts = filter(None, [first[1:], *rest])
        return [token.id for part in parts for token in tokenizer.model.tokenize(part)]

    def _windows(
        self,
        tokens: list[int],
        firsts: Sequence[int],
        spellings: list[bytes] | None,
        features: Features | None,
        context: list[int] | None,
    ) -> Iterator[Window]:
        """Windows that overlap by half. A word goes to the one that gives it most context."""
        after = [*self._suffix, *(context or ())]
        capacity = self.max_length - len(self._prefix) - len(after)
        start, word = 0, 0
        while tokens:
            is_last = start + capacity >= len(tokens)
            following = min(start + capacity // 2, len(tokens) - capacity)
            handover = len(tokens) if is_last else (following + start + capacity) // 2
            first_word, word = word, bisect_left(firsts, handover, word)
            end = firsts[word] if word < len(firsts) else len(tokens)
            yield Window(
                [*self._prefix, *tokens[start : start + capacity], *after],
                [first - start + len(self._prefix) for first in firsts[first_word:word]],
                spellings and spellings[start : start + capacity],
                features and features.between(first_word, word),
                len(self._prefix) + min(end - start, capacity),
                None if context is None else len(context),
            )
            if is_last:
                return
            start = following
