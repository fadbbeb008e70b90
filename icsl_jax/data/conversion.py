"""Writing utterances as JSON Lines, CoNLL or three files, and finding what a format cannot hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from icsl_jax.data.bio import tags_from_slots
from icsl_jax.data.formats import conll, three_file
from icsl_jax.data.formats.document import Document
from icsl_jax.data.record import Utterance, plain
from icsl_jax.data.words import BETWEEN_SPACES
from icsl_jax.errors import UserError, raise_problems
from icsl_jax.system import atomic

Losses = dict[str, list[str]]
"""What was not kept, with the places that had it."""


def convert(document: Document, out: Path) -> Losses:
    """Write the format that `out` ends in. Nothing is written if a span or intent would be lost."""
    utterances, suffix = document.utterances, out.suffix.lower()
    if len({utterance.split for utterance in utterances}) == 1:
        utterances = [replace(utterance, split=None) for utterance in utterances]
    losses: Losses = defaultdict(list)
    values = {plain(slot.value) for u in utterances for slot in u.slots or ()}
    if unseen := [repr(synonym) for synonym in document.synonyms if synonym not in values]:
        losses["synonyms that no utterance uses"] = unseen
    if out.is_dir() and (suffix or {path.name for path in out.iterdir()} - {*three_file.NAMES}):
        raise UserError(f"{out} is a folder with other files, which would be lost. Choose another.")
    if suffix in (".jsonl", ".ndjson"):
        atomic.write_json_lines(
            out, (u.to_dict() | ({"split": u.split} if u.split else {}) for u in utterances)
        )
        return losses
    if suffix not in (".conll", "") or (out.is_file() and not suffix):
        raise UserError(
            f"{out} does not say which format to write. End it in .jsonl or .conll, or give a "
            "folder with no ending for the three files."
        )
    is_conll = suffix == ".conll"
    raise_problems([problem for u in utterances for problem in _obstacles(u, is_conll)])
    with atomic.replacing(out) as partial:
        (_write_conll if is_conll else _write_three_files)(utterances, partial)
        # LogProbs it back finds every difference, not only those that were foreseen.
        written = Document()
        (conll if is_conll else three_file).read(partial, "utf-8", written)
        raise_problems(written.problems)
        for before, after in zip(utterances, written.utterances, strict=True):
            for loss in _differences(before, after):
                losses[loss].append(before.place)
    return losses


def _obstacles(utterance: Utterance, is_conll: bool) -> Iterator[str]:
    advice = "Mend it, or convert to .jsonl."
    if not utterance.text.strip():
        yield f"{utterance.place}: a blank text has no words to write. {advice}"
    if not utterance.intent and not is_conll:
        yield f"{utterance.place}: the three files need an intent on every line. {advice}"
    for slot in utterance.slots or ():
        if slot.label.split("\t" if is_conll else None) != [slot.label]:
            yield f"{utterance.place}: a tag cannot hold the space in {slot.label!r}. {advice}"


def _differences(before: Utterance, after: Utterance) -> Iterator[str]:
    def labels(utterance: Utterance) -> object:
        spans = [(slot.label, "".join(slot.value.split())) for slot in utterance.slots or ()]
        return utterance.intent, spans

    if labels(before) != labels(after):
        raise UserError(f"{before.place}: this format cannot spell its labels. Convert to .jsonl.")
    if before.text != after.text:
        yield "the text's own spacing"
    if before.slots is None and after.slots is not None:
        yield "that slots are unknown, which now reads as having none"
    if before.split != after.split:
        yield "the split; convert one at a time with --split"
    if before.confidence is not None:
        yield "confidences"
    for key, title in (("role", "roles"), ("group", "groups"), ("canonical", "canonical values")):
        if any(getattr(slot, key) for slot in before.slots or ()):
            yield title


def _tagged(utterance: Utterance) -> tuple[list[str], list[str]]:
    """Words and tags. A word is also cut wherever a slot starts or ends."""
    text, slots = utterance.text, utterance.slots or ()
    edges = {edge for slot in slots for edge in (slot.start, slot.end)}
    edges |= {edge for span in utterance.word_spans() for edge in span}
    spans = [
        match.span()
        for start, end in pairwise(sorted({0, len(text), *edges}))
        for match in BETWEEN_SPACES.finditer(text, start, end)
    ]
    bare = (replace(slot, role=None, group=None) for slot in slots)
    return [text[start:end] for start, end in spans], tags_from_slots(spans, bare)


def _write_conll(utterances: Sequence[Utterance], path: Path) -> None:
    with path.open("w", encoding="utf-8") as stream:
        for u in utterances:
            text = u.text.replace("\r", " ").replace("\n", " ")
            comments = {"text": text, "intent": u.intent, "split": u.split}
            stream.writelines(f"# {key} = {value}\n" for key, value in comments.items() if value)
            for number, (word, tag) in enumerate(zip(*_tagged(u), strict=True), 1):
                tag = conll.UNKNOWN if u.slots is None else tag
                stream.write(f"{number}\t{word}\t{u.intent or conll.UNKNOWN}\t{tag}\n")
            stream.write("\n")


def _write_three_files(utterances: Sequence[Utterance], folder: Path) -> None:
    folder.mkdir()
    rows = [(*map(" ".join, _tagged(u)), u.intent) for u in utterances]
    for name, column in zip(three_file.NAMES, zip(*rows, strict=True), strict=True):
        (folder / name).write_text("".join(f"{line}\n" for line in column), "utf-8")
