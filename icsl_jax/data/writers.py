"""Writing utterances in the formats of other tools. `conversion.py` checks what they keep."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

from icsl_jax.data import rasa_sets
from icsl_jax.data.bio import tags_from_slots
from icsl_jax.data.formats import cells, three_file
from icsl_jax.data.formats.conll_layout import UNKNOWN
from icsl_jax.data.record import Slot, Utterance
from icsl_jax.data.words import BETWEEN_SPACES

_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def write_conll(utterances: Sequence[Utterance], path: Path) -> None:
    with path.open("w", encoding="utf-8") as stream:
        for u in utterances:
            text = u.text.replace("\r", " ").replace("\n", " ")
            comments = {"text": text, "intent": u.intent, "split": u.split}
            stream.writelines(f"# {key} = {value}\n" for key, value in comments.items() if value)
            for number, (word, tag) in enumerate(zip(*_tagged(u), strict=True), 1):
                tag = UNKNOWN if u.slots is None else tag
                stream.write(f"{number}\t{word}\t{u.intent or UNKNOWN}\t{tag}\n")
            stream.write("\n")


def write_three_files(utterances: Sequence[Utterance], folder: Path) -> None:
    folder.mkdir()
    rows = [(*map(" ".join, _tagged(u)), u.intent) for u in utterances]
    for name, column in zip(three_file.NAMES, zip(*rows, strict=True), strict=True):
        (folder / name).write_text("".join(f"{line}\n" for line in column), "utf-8")


def write_sheet(utterances: Sequence[Utterance], path: Path, separator: str) -> None:
    width = 3 if any(u.split for u in utterances) else 2
    rows = [
        [cells.guarded(cell or "") for cell in (marked(u), u.intent, u.split)[:width]]
        for u in utterances
    ]
    # Without its mark, Excel takes UTF-8 for the local code page.
    is_ascii = all(cell.isascii() for row in rows for cell in row)
    with path.open("w", encoding="utf-8" if is_ascii else "utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator)
        writer.writerows([["text", "intent", "split"][:width], *rows])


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
    runs = groupby(utterances, lambda u: rasa_sets.as_name(u).intent or "")
    items = [("intent", intent, [marked(u) for u in run]) for intent, run in runs]
    items += [("synonym", canonical, values) for canonical, values in by_canonical.items()]
    items += [("lookup", name, values) for name, values in lookups.items()]
    with path.open("w", encoding="utf-8") as stream:
        stream.write('version: "3.1"\nnlu:\n')
        for kind, title, examples in items:
            stream.write(f"- {kind}: {_yaml_name(title)}\n  examples: |\n")
            stream.writelines(f"    - {example}\n" for example in examples)


def marked(utterance: Utterance) -> str:
    """The text on one line, with its slots in Rasa's markup."""
    text, parts, done = _LINE_BREAK.sub(" ", utterance.text), [], 0
    for slot in utterance.slots or ():
        parts += [text[done : slot.start], f"[{text[slot.start : slot.end]}]{_annotation(slot)}"]
        done = slot.end
    return "".join([*parts, text[done:]]).strip()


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
