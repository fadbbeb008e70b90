"""From words to tokens.

Each word is tokenized alone, so it always starts a token of its own, whatever its neighbours are.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tokenizers import Tokenizer

from icsl_jax.data.bio import Span
from icsl_jax.data.record import Utterance
from icsl_jax.data.words import Splitting, split_words


@dataclass(frozen=True, slots=True)
class Window:
    """One sequence for the encoder, with the first tokens of the words that it answers for."""

    ids: list[int]
    first_pieces: list[int]
    spellings: list[bytes] | None = None


@dataclass(frozen=True, slots=True)
class Aligned:
    """An utterance's words. Each has its first token in exactly one of the windows, in order."""

    words: list[Span]
    windows: list[Window]


class Aligner:
    def __init__(
        self, tokenizer: Tokenizer, splitting: Splitting, max_length: int, spells: bool = False
    ) -> None:
        """`spells` is for a tokenizer of whole words, whose model also reads their letters."""
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # Makes a typed "[SEP]" ordinary text. tokenizer.json does not store this switch.
        tokenizer.encode_special_tokens = True
        self.tokenizer, self.splitting, self.max_length = tokenizer, splitting, max_length
        self._spells = spells
        # A SentencePiece model does not say what its unknown token is called.
        names = (getattr(tokenizer.model, "unk_token", None) or "<unk>", "[UNK]")
        self._unknown = next((i for i in map(tokenizer.token_to_id, names) if i is not None), 0)
        probe = tokenizer.encode("a")
        lead = probe.special_tokens_mask.index(0)
        self._prefix = probe.ids[:lead]
        self._suffix = probe.ids[lead + probe.special_tokens_mask.count(0) :]
        self.shortest_window = len(self._prefix) + 1 + len(self._suffix)
        self._tokens = lru_cache(maxsize=2**16)(self._tokenize)

    def align(self, utterance: Utterance) -> Aligned:
        words = split_words(utterance, self.splitting)
        tokens: list[int] = []
        firsts = []
        for start, end in words:
            firsts.append(len(tokens))
            tokens += self._tokens(utterance.text[start:end])
        spellings = None
        if self._spells:
            spellings = [b""] * len(tokens)
            for first, (start, end) in zip(firsts, words, strict=True):
                spellings[first] = utterance.text[start:end].encode()
        return Aligned(words, list(self._windows(tokens, firsts, spellings)))

    def unfamiliarity(self, utterances: Sequence[Utterance]) -> float:
        """The share of words that the tokenizer lacks, or can only spell in tiny word pieces."""
        words = [
            u.text[start:end] for u in utterances for start, end in split_words(u, "characters")
        ]
        words = [word for word in words if word[0].isalpha()]

        def is_unfamiliar(word: str) -> bool:
            tokens = self._tokens(word)
            return self._unknown in tokens or (len(tokens) > 1 and len(word) < 3 * len(tokens))

        return sum(map(is_unfamiliar, words)) / max(1, len(words))

    def _tokenize(self, word: str) -> list[int]:
        # The tokenizer deletes some characters, and a word needs a token to carry its tag.
        return self.tokenizer.encode(word, add_special_tokens=False).ids or [self._unknown]

    def _windows(
        self, tokens: list[int], firsts: Sequence[int], spellings: list[bytes] | None
    ) -> Iterator[Window]:
        """Windows that overlap by half. A word goes to the one that gives it most context."""
        capacity = self.max_length - len(self._prefix) - len(self._suffix)
        start, word = 0, 0
        while tokens:
            is_last = start + capacity >= len(tokens)
            following = min(start + capacity // 2, len(tokens) - capacity)
            handover = len(tokens) if is_last else (following + start + capacity) // 2
            first_word, word = word, bisect_left(firsts, handover, word)
            yield Window(
                [*self._prefix, *tokens[start : start + capacity], *self._suffix],
                [first - start + len(self._prefix) for first in firsts[first_word:word]],
                spellings and spellings[start : start + capacity],
            )
            if is_last:
                return
            start = following
