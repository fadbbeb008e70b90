"""Writing data in another format, and finding what that format cannot hold.

The written file is read back and compared, which finds every loss and not only those foreseen.
"""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

from icsl_jax.data.bio import tags_from_slots
from icsl_jax.data.formats import cells, conll, extra, intents, markup, rasa
from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.recognition import BY_SUFFIX, READERS
from icsl_jax.data.formats.tagged_lines import THREE_FILES, WORDS
from icsl_jax.data.record import NO_INTENT, Slot, Utterance, slots_in, stretches
from icsl_jax.data.splits import by_split
from icsl_jax.data.synonyms import ANY_SLOT, match_form
from icsl_jax.data.words import BETWEEN_SPACES
from icsl_jax.errors import UserError, raise_problems
from icsl_jax.system import atomic
from icsl_jax.system.atomic import contents

Losses = dict[str, list[str]]
"""What was not kept, with the places that had it."""
_ENDINGS = (".jsonl", ".ndjson", ".csv", ".tsv", ".yml", ".yaml", ".conll", "")
"""Of what can be written. A folder of three files has none."""
MOST_COLUMNS = 1_000
_WITHOUT_SPLITS = ("rasa-yaml", "three-file")
_ADVICE = "Mend it, or convert to .jsonl."
_NOT_IN_YAML = re.compile("[\0-\x08\x0e-\x1b\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_COMMENT_NAME = re.compile(r"[\w-]+")
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def check_target(out: Path, force: bool) -> None:
    _format_of(out)
    if not force and (out.is_file() or contents(out)):
        raise UserError(f"{out} is already there. To replace it, give --force.")


def convert(document: Document, out: Path) -> Losses:
    """Write the format that `out` ends in. Nothing is written if a span or intent would be lost."""
    format = _format_of(out)
    utterances = rasa.with_sets(document.with_canonicals(), document.rasa_intents)
    if len({utterance.split for utterance in utterances}) == 1:
        utterances = [replace(utterance, split=None) for utterance in utterances]
    elif format in _WITHOUT_SPLITS and len(splits := by_split(utterances)) > 1:
        raise UserError(
            f"{out} cannot keep {' and '.join(splits)} apart. Convert one at a time with --split, "
            "or convert to .jsonl."
        )
    losses: Losses = defaultdict(list)
    listed = document.listed_synonyms
    untyped = listed.by_slot.get(ANY_SLOT, {})
    kept = {match_form(slot.value) for slot in slots_in(utterances)}
    kept.update(map(match_form, untyped) if format == "rasa-yaml" else ())
    if unseen := [repr(value) for value in listed.without_types() if match_form(value) not in kept]:
        losses["synonyms that no utterance uses"] = unseen
    if document.lookups and format != "rasa-yaml":
        losses["lookup tables"] = list(document.lookups)
    if format == "jsonl":
        atomic.write_json_lines(
            out, (u.to_dict() | ({"split": u.split} if u.split else {}) for u in utterances)
        )
        return losses
    has_slots = any(u.slots for u in utterances)
    raise_problems(
        [
            f"{u.place}: {why}. {_ADVICE}"
            for u in utterances
            for why in _obstacles(u, format, has_slots)
        ]
    )
    with atomic.replacing(out, last=WORDS) as partial:
        if format == "csv":
            _write_sheet(utterances, partial, "," if out.suffix.lower() == ".csv" else "\t")
        elif format == "rasa-yaml":
            write_rasa_yaml(utterances, partial, untyped, document.lookups)
        elif format == "conll":
            _write_conll(utterances, partial)
        else:
            _write_three_files(utterances, partial)
        for before, after in zip(utterances, _read_back(partial, format, utterances), strict=True):
            for loss in _differences(before, after):
                losses[loss].append(before.place)
    return losses


def _format_of(out: Path) -> str:
    suffix = out.suffix.lower()
    if out.is_dir() and (suffix or contents(out) - {*THREE_FILES}):
        raise UserError(f"{out} is a folder with other files, which would be lost. Choose another.")
    if suffix not in _ENDINGS or (out.is_file() and not suffix):
        raise UserError(
            f"{out} does not say which format to write. End it in .jsonl, .csv, .tsv, .yml or "
            ".conll, or give a folder with no ending for the three files."
        )
    return BY_SUFFIX.get(suffix, "three-file")


def _obstacles(utterance: Utterance, format: str, has_slots: bool) -> Iterator[str]:
    """Why the format cannot hold this utterance at all."""
    if not utterance.text.strip():
        yield "a blank text has no words to write"
    if not utterance.intent and format in ("three-file", "rasa-yaml"):
        needs = "the three files need" if format == "three-file" else "Rasa's YAML needs"
        yield f"{needs} an intent on every line"
    if utterance.intent == NO_INTENT and format == "conll":
        yield "CoNLL cannot say that a text has no intent"
    if utterance.slots is None and has_slots and format != "conll":
        yield "its slots are unknown, and beside lines with slots it would teach that it has none"
    if format == "conll" and "\t" in (utterance.intent or ""):
        yield "a column cannot hold the tab in its intent"
    if format in ("conll", "three-file"):
        for slot in utterance.slots or ():
            if slot.label.split("\t" if format == "conll" else None) != [slot.label]:
                yield f"a tag cannot hold the space in {slot.label!r}"
        return
    text = _with_markup(utterance)
    if format == "rasa-yaml" and _NOT_IN_YAML.search(text + (utterance.intent or "")):
        yield "YAML cannot hold a control character"
    try:
        parse = markup.parse_either if format == "csv" else markup.parse
        text, slots = parse(text, Document())
    except ValueError:
        text, slots = "", ()
    if _content(replace(utterance, text=text, slots=slots)) != _content(utterance):
        yield "its own brackets would be taken for the markup of slots"


def _read_back(path: Path, format: str, utterances: Sequence[Utterance]) -> list[Utterance]:
    """What a reader makes of the written file."""
    written = Document()
    try:
        READERS[format].read(path, "utf-8", written)
    except UserError:  # It would name a temporary file, and advise on one that we wrote.
        written = Document()
    if written.problems or len(written.utterances) != len(utterances):
        raise UserError(
            f"This format cannot tell some of the utterances from its own syntax. {_ADVICE}"
        )
    try:
        intents.part_listed_sets(written)
    except UserError:
        raise UserError(f"This format cannot tell some intents from sets. {_ADVICE}") from None
    return written.utterances


def _differences(before: Utterance, after: Utterance) -> Iterator[str]:
    if _content(before) != _content(after):
        raise UserError(f"{before.place}: this format cannot spell it. Convert to .jsonl.")
    if before.text != after.text:
        yield "the text's own spacing"
    if before.words and not after.words:
        yield "the split into words"
    if before.slots is None and after.slots is not None:
        yield "that slots are unknown, which now reads as having none"
    if before.slots is not None and after.slots is None:
        yield "that there are no slots, which now reads as their being unknown"
    if before.confidence is not None:
        yield "confidences"
    if before.out_of_scope:
        yield "that a prediction is out of scope, so its intent would be learnt unless you mend it"
    for name, value in before.extra.items():
        if name not in after.extra or extra.as_cell(after.extra[name]) != extra.as_cell(value):
            yield f'the field "{name}"'
    pairs = list(zip(before.slots or (), after.slots or (), strict=True))
    for key, title in (("role", "roles"), ("group", "groups"), ("opens_inside", "an opening I-")):
        if any(getattr(old, key) != getattr(new, key) for old, new in pairs):
            yield title
    if any(old.canonical not in (None, old.value, new.canonical) for old, new in pairs):
        yield "canonical values"


def _content(utterance: Utterance) -> object:
    """What no conversion may change: the text, intent and spans, apart from spacing."""
    spans = [(slot.label, "".join(slot.value.split())) for slot in utterance.slots or ()]
    return "".join(utterance.text.split()), rasa.as_name(utterance).intent, spans


def _write_sheet(utterances: Sequence[Utterance], path: Path, separator: str) -> None:
    width = 3 if any(u.split for u in utterances) else 2
    names = list(dict.fromkeys(name for u in utterances for name in u.extra))
    if len(names) > MOST_COLUMNS:
        raise UserError(f"The records have over {MOST_COLUMNS:,} different fields. {_ADVICE}")
    rows = [[*["text", "intent", "split"][:width], *names]]
    for u in utterances:
        fields = (extra.as_cell(u.extra.get(name, "")) for name in names)
        intent = "[]" if u.intent == NO_INTENT else u.intent or ""
        rows.append([*[_with_markup(u), intent, u.split or ""][:width], *fields])
    # Without its mark, Excel takes UTF-8 for the local code page.
    is_ascii = all(cell.isascii() for row in rows for cell in row)
    with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator)
        writer.writerows(map(cells.guarded, row) for row in rows)


def write_rasa_yaml(
    utterances: Sequence[Utterance],
    path: Path,
    synonyms: Mapping[str, str],
    lookups: Mapping[str, list[str]],
) -> None:
    """An intent gets an item for each run of its utterances, so that their order is kept."""
    by_canonical = defaultdict(list)
    for value, canonical in synonyms.items():
        by_canonical[canonical].append(value)
    runs = groupby(utterances, lambda u: rasa.as_name(u).intent or "")
    items = [("intent", intent, [_with_markup(u) for u in run]) for intent, run in runs]
    items += [("synonym", canonical, values) for canonical, values in by_canonical.items()]
    items += [("lookup", name, values) for name, values in lookups.items()]
    with path.open("w", encoding="utf-8") as stream:
        stream.write('version: "3.1"\nnlu:\n')
        for kind, title, examples in items:
            stream.write(f"- {kind}: {_yaml_name(title)}\n  examples: |\n")
            stream.writelines(f"    - {example}\n" for example in examples)


def _write_conll(utterances: Sequence[Utterance], path: Path) -> None:
    with path.open("w", encoding="utf-8") as stream:
        for u in utterances:
            text = u.text.replace("\r", " ").replace("\n", " ")
            comments = {"text": text, "intent": u.intent, "split": u.split}
            for name in filter(_COMMENT_NAME.fullmatch, u.extra):
                comments[name] = " ".join(extra.as_cell(u.extra[name]).split())
            stream.writelines(f"# {key} = {value}\n" for key, value in comments.items() if value)
            for number, (word, tag) in enumerate(zip(*_words_and_tags(u), strict=True), 1):
                tag = conll.UNKNOWN if u.slots is None else tag
                stream.write(f"{number}\t{word}\t{u.intent or conll.UNKNOWN}\t{tag}\n")
            stream.write("\n")


def _write_three_files(utterances: Sequence[Utterance], folder: Path) -> None:
    folder.mkdir()
    rows = [(*map(" ".join, _words_and_tags(u)), u.intent) for u in utterances]
    for name, column in zip(THREE_FILES, zip(*rows, strict=True), strict=True):
        (folder / name).write_text("".join(f"{line}\n" for line in column), "utf-8")


def _with_markup(utterance: Utterance) -> str:
    """The text on one line, with its slots in Rasa's markup."""
    parts = ((_LINE_BREAK.sub(" ", text), slot) for text, slot in stretches(utterance))
    return "".join(f"[{text}]{_annotation(slot)}" if slot else text for text, slot in parts).strip()


def _annotation(slot: Slot) -> str:
    more = {"role": slot.role, "group": slot.group, "value": slot.canonical}
    if re.fullmatch(r"\w[\w./ -]*", slot.label) and not any(more.values()):
        return f"({slot.label})"
    entity = {"entity": slot.label} | {key: value for key, value in more.items() if value}
    return json.dumps(entity, ensure_ascii=False)


def _yaml_name(name: str) -> str:
    """In quotes, unless every YAML reader takes it for text. JSON's strings are YAML's too."""
    is_plain = re.fullmatch(r"[^\W\d][\w./+-]*", name) and not re.fullmatch(
        "y|n|yes|no|on|off|true|false|null", name, re.IGNORECASE
    )
    return name if is_plain else json.dumps(name, ensure_ascii=False)


def _words_and_tags(utterance: Utterance) -> tuple[list[str], list[str]]:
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
