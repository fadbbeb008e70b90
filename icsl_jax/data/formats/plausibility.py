"""Judging a file by what was read of it, since a lenient reader makes data of nearly anything."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, takewhile

from icsl_jax.data.bio import OUTSIDE
from icsl_jax.data.formats.columns import ADVICE
from icsl_jax.data.formats.document import BadLinesError, Document
from icsl_jax.data.formats.fields import is_tag, means_outside
from icsl_jax.data.record import Utterance, slots_in
from icsl_jax.data.words import is_inside_word
from icsl_jax.errors import UserError

SAMPLE = 2000
MOST_BARE_TYPES_WITHOUT_O = 10
FEWEST_OUTVOTING = 10
"""So many bad lines show a misreading, if they outnumber the good ones."""


@contextmanager
def judging(source: object, into: Document) -> Iterator[None]:
    """Judge as a whole what is read inside. `into` must have no utterances yet."""
    before = len(into.problems)
    into.slot_problems, into.tags, into.is_exact = 0, set(), False
    yield
    _settle_bare_tags(into)
    bad = into.problems[before:]
    if _is_misread(len(bad), into):
        why = f"So much of {source} cannot be read that its lines are not skipped one by one."
        raise BadLinesError(bad, why if into.skips_bad_lines else "")
    if (not bad or into.skips_bad_lines) and not into.is_exact:
        _check_plausible(into)


def _settle_bare_tags(into: Document) -> None:
    """`OTHER` is O where there is none. Among B- and I- tags, an unknown bare one is a slip."""
    bare = {tag for tag in into.tags if not is_tag(tag)}
    if OUTSIDE not in into.tags and (outside := set(filter(means_outside, bare))):
        into.tags = {OUTSIDE, *into.tags} - outside
        bare -= outside
        into.utterances = [
            replace(u, slots=u.slots and tuple(s for s in u.slots if s.label not in outside))
            for u in into.utterances
        ]
    stray = bare - {tag[2:] for tag in into.tags - bare - {OUTSIDE}}
    are_stray = [slot.label in stray for slot in slots_in(into.utterances)] if stray else []
    if not stray or 2 * sum(are_stray) > len(are_stray):
        return
    kept = []
    for u in into.utterances:
        if tag := next((slot.label for slot in u.slots or () if slot.label in stray), None):
            into.reject(
                f"{u.place}: the tag {tag} has no B- or I-, where the others have one. Write it as "
                f"B-{tag}, or as O."
            )
        else:
            kept.append(u)
    into.utterances = kept


def _is_misread(problems: int, into: Document) -> bool:
    """Whether a file's bad lines are the rule, so that those which could be read are no sample."""
    with_slots = sum(bool(u.slots) for u in into.utterances)
    return (
        (problems > 0 and not into.utterances)
        or problems >= max(FEWEST_OUTVOTING, len(into.utterances) + 1)
        or into.slot_problems >= max(FEWEST_OUTVOTING, with_slots + 1)
        or (into.slot_problems > 1 and into.tags == {OUTSIDE})
    )


def _check_plausible(into: Document) -> None:
    """Refuse one file's utterances if they cannot be what the file meant."""
    sample = into.utterances[:SAMPLE]
    if sample and (sign := next(_signs(sample, into), None)):
        raise UserError(f"{sample[0].place}: {sign}.")
    if into.wants_labels and all(u.slots is None for u in into.utterances):
        values = [(u, v) for u in sample if (v := _slot_in_fields(u)) is not None]
        if 2 * len(found := [each for each in values if each[1]]) > len(values):
            raise UserError(
                f"{found[0][0].place}: the slot {found[0][1][:60]!r} is spread over columns, which "
                "are not read. Give each text one row, and mark its slots in it as [value](slot). "
                "To do without slots, delete those columns."
            )


def _slot_in_fields(u: Utterance) -> str | None:
    """The words that its other fields point to. None if no field has a title for that."""

    def under(titles: str) -> list[str]:
        return [str(u.extra[title]) for title in u.extra if re.search(titles, title.lower())]

    starts, ends = (
        [int(float(cell)) for cell in under(titles) if re.fullmatch(r"\d{1,6}(\.0)?", cell)]
        for titles in ("start|begin", "end")
    )
    values = under("entit|slot|span") and under("entit|slot|span|value")
    for start, end in zip(starts, ends, strict=False):
        ends_inside = is_inside_word(u.text, end) and is_inside_word(u.text, end + 1)
        is_cut = is_inside_word(u.text, start) or ends_inside  # The end may be inclusive.
        values.insert(0, "" if is_cut or end > len(u.text) else u.text[start:end])
    return next((v for v in values if v and v in u.text), "") if values else None


def check_offsets(utterances: Sequence[Utterance]) -> None:
    """Other tools may count words, or include the end."""
    marked = islice((u for u in utterances if u.slots), SAMPLE)
    spans = [(u, slot) for u in marked for slot in u.slots or ()]
    cut = [(u, slot) for u, slot in spans if is_inside_word(u.text, slot.end)]
    count_words = 2 * len(cut) > len(spans) and all(s.end <= len(u.text.split()) for u, s in spans)
    if not count_words:
        # Chinese has no spaces, but its values too stand last, or before a full stop, at times.
        cut = [(u, slot) for u, slot in spans if _letters_left(u.text, slot.end) == 1]
    whole = sum(_letters_left(u.text, slot.end) == 0 for u, slot in spans)
    if len(cut) > 1 and (count_words or len(cut) > max(5 * whole, len(spans) / 10)):
        u, slot = cut[0]
        raise UserError(
            f"{u.place}: most spans end inside a word, as {slot.value!r} does in {u.text[:60]!r}. "
            "Offsets must count characters from 0, and the end is exclusive."
        )


def check_one_example_each(utterances: Sequence[Utterance], title: str) -> None:
    """A sheet may have a row for each intent, with all its examples in one cell."""
    intents, is_plural = {(u.intent, u.split) for u in utterances if u.intent}, title.endswith("s")
    has_few_rows = 2 * len(intents) > len(utterances)
    if not intents or not (is_plural or (has_few_rows and len(intents) > 1)):
        return
    # Real texts hold commas and line breaks, so those need more signs than a bar does.
    between = r"\|" + has_few_rows * r"|[;\n]" + (has_few_rows and is_plural) * r"|,.*,"
    listed = [u for u in utterances if not u.words and re.search(between, u.text.strip())]
    if len(listed) == len(utterances) or len(listed) > max(1, len(utterances) / 3):
        raise UserError(
            f"{listed[0].place}: {listed[0].text[:60]!r} seems to be several examples in one. Give "
            "each example a row of its own, with its intent. If it is one text, write the data as "
            'JSON records with "text", "intent" and "slots".'
        )


def _letters_left(text: str, end: int) -> int:
    """How many follow a span at once, up to two."""
    return len(list(takewhile(str.isalnum, text[end : end + 2])))


def _signs(utterances: Sequence[Utterance], into: Document) -> Iterator[str]:
    first, tags = utterances[0], into.tags
    bare = sorted(tag for tag in tags if not is_tag(tag))
    intents = list(dict.fromkeys(u.intent for u in utterances if u.intent))
    words = [word for u in utterances for word in u.text.split()]
    if _are_tags(words):
        yield (
            f"the texts are made of tags, as in {first.text[:60]!r}. Put the words where the tags "
            "are, and the tags where the words are"
        )
    are_labelled = intents or any(u.slots for u in utterances)
    are_numbers = len(utterances) > 2 and all(u.text.isdecimal() for u in utterances)
    if are_labelled and are_numbers and not isinstance(into.columns.named.get("text"), str):
        yield f"the texts are all numbers: {_some(words)}. Name the columns with {ADVICE}"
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
