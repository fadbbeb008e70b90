"""Drawing parts of train: a dev set, a fold, or a sample. Each is stratified by intent."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from icsl_jax.config.settings import DataSettings
from icsl_jax.data.record import Utterance, plain
from icsl_jax.errors import UserError


def hold_out(
    utterances: Sequence[Utterance], shots: int = 0, share: float = DataSettings.dev_share
) -> tuple[list[Utterance], list[Utterance]]:
    """Train and dev. Copies of a text stay together, and each intent keeps `shots` texts."""
    held = set()
    for texts in _shuffled_by_intent(utterances, salt=b""):
        spare = len(texts) - max(1, min(shots, len(texts)))
        held |= set(texts[: min(int(len(texts) * share + 0.5), spare)])
    return _part(utterances, held)


def fold(
    utterances: Sequence[Utterance], number: int, folds: int
) -> tuple[list[Utterance], list[Utterance]]:
    """The rest, and fold `number` of `folds`, counted from 1. They are dealt as dev is held out."""
    texts = [text for texts in _shuffled_by_intent(utterances, salt=b"fold") for text in texts]
    if not 1 <= number <= folds or not 2 <= folds <= len(texts):
        raise UserError(
            f"There is no fold {number} of {folds} in {len(texts)} different texts. Give from 2 to "
            f"{len(texts)} folds, and count them from 1."
        )
    return _part(utterances, set(texts[number - 1 :: folds]))


def sample(
    utterances: Sequence[Utterance], shots: int, fraction: float, seed: int
) -> list[Utterance]:
    """`shots` lines of each intent, or else this share of them all, in the data's order.

    Under one seed, a larger sample holds every smaller one.
    """
    strata = [frozenset(utterance.intents) for utterance in utterances]
    sizes, seen, ranks = Counter(strata), Counter[frozenset[str]](), {}
    for line in sorted(range(len(strata)), key=lambda line: _digest(f"{seed} {line}".encode())):
        ranks[line] = seen[strata[line]]
        seen[strata[line]] += 1
    if shots:
        chosen = [line for line, rank in ranks.items() if rank < shots]
    else:
        # Every intent's first line comes before any intent's second.
        order = sorted(ranks, key=lambda line: ranks[line] / sizes[strata[line]])
        chosen = order[: max(1, round(fraction * len(order)))]
    return [utterances[line] for line in sorted(chosen)]


def _digest(content: bytes) -> bytes:
    """An order that no version of Python or NumPy can change."""
    return hashlib.sha256(content).digest()


def _shuffled_by_intent(utterances: Sequence[Utterance], salt: bytes) -> list[list[str]]:
    """The different texts of each intent. A text under two intents goes with its first."""
    strata: dict[frozenset[str], list[str]] = defaultdict(list)
    seen = set()
    for utterance in utterances:
        if (text := plain(utterance.text)) not in seen:
            seen.add(text)
            strata[frozenset(utterance.intents)].append(text)
    return [
        sorted(texts, key=lambda text: _digest(salt + text.encode())) for texts in strata.values()
    ]


def _part(
    utterances: Sequence[Utterance], held: set[str]
) -> tuple[list[Utterance], list[Utterance]]:
    return (
        [u for u in utterances if plain(u.text) not in held],
        [u for u in utterances if plain(u.text) in held],
    )
