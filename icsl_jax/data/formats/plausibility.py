"""Whether what a reader made of a file could be data. A misreading shows only in the whole."""

from collections.abc import Iterator, Sequence

from icsl_jax.data.bio import OUTSIDE
from icsl_jax.data.formats.columns import ADVICE
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.fields import is_tag
from icsl_jax.data.record import Utterance

SAMPLE = 2000
MOST_BARE_TYPES_WITHOUT_O = 10


def check(utterances: Sequence[Utterance], into: Document) -> None:
    """Reject one file's utterances if they cannot be what the file meant."""
    if not utterances:
        return
    bare = sorted(tag for tag in into.tags if not is_tag(tag))
    if sign := next(_signs(utterances[:SAMPLE], list(into.tags), bare), None):
        into.reject(f"{utterances[0].place}: {sign}.")
    if len(bare) < len(into.tags.keys() - {OUTSIDE}):
        for tag in bare:
            what = "a tag with no B- or I-, where others have one, is read as a slot type"
            into.warn(what, f"{into.tags[tag]} ({tag})")


def _signs(
    utterances: Sequence[Utterance], tags: Sequence[str], bare: Sequence[str]
) -> Iterator[str]:
    first = utterances[0]
    intents = list(dict.fromkeys(u.intent for u in utterances if u.intent))
    words = [word for u in utterances for word in u.text.split()]
    if _are_tags(words):
        yield (
            f"the texts are made of tags, as in {first.text[:60]!r}. Put the words where the tags "
            "are, and the tags where the words are"
        )
    if _are_tags([word for intent in intents for word in intent.split()]):
        yield (
            f"the intents are spelt as tags: {_some(intents)}. If they are a text's tags, name "
            "their column, as in --columns tags=2"
        )
    if len(utterances) > 2 and all(u.words and len(u.words) == 1 for u in utterances):
        opens_inside = any(slot.opens_inside for u in utterances for slot in u.slots or ())
        if opens_inside or (tags and not intents):
            yield (
                f"every utterance would be one word: {_some(words)}. For a word on each row, save "
                "the file with tabs, leave a blank row only between utterances, and give "
                "--format conll"
            )
    listed = [word for u in utterances for word in u.words or ()]
    if tags and 2 * sum(word.count(" ") > 1 for word in listed) > len(listed):
        yield f"whole texts stand in the place of words: {_some(listed)}. Give each its own record"
    if len(bare) > MOST_BARE_TYPES_WITHOUT_O and OUTSIDE not in tags:
        yield (
            f"no tag is O, and {len(bare)} have no B- or I-: {_some(bare)}. These are not slots' "
            "tags. Give each word O, or a tag such as B-city"
        )
    if len(intents) >= 20 and len(intents) > 2 * len({u.text for u in utterances}):
        yield (
            f"a few texts have {len(intents)} intents, as {first.text[:40]!r} has "
            f"{intents[0][:60]!r}. The two seem to be swapped. Name them with {ADVICE}"
        )


def _are_tags(words: Sequence[str]) -> bool:
    """A name such as `B-52` or `O` can be spelt as a tag by chance, but hardly both and most."""
    tags = [word for word in words if is_tag(word)]
    return 2 * len(tags) > len(words) and OUTSIDE in tags and len(set(tags)) > 1


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:30]) for name in names[:4])
    return f"{shown} and more" if len(names) > 4 else shown
