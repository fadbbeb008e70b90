"""The ways in which data spells an intent, or a set of them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from icsl_jax.data.formats.document import Document
from icsl_jax.data.formats.fields import clean_intent
from icsl_jax.data.formats.trees import as_text, quoted
from icsl_jax.data.record import INTENT_SEPARATOR, NO_INTENT, Utterance
from icsl_jax.errors import UserError

_FLAG = re.compile(r"[01](\.0*)?|true|false", re.IGNORECASE)
_BETWEEN_FLAGS = re.compile(r"[\s,;|]+|#(?=.#)|(?<=#.)#")
"""`0#1` alone is a set of two ids."""
_WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0*)?")
_BARE_LIST = re.compile(r"\[[^\[\],]+,.*\]", re.DOTALL)
_JOINED_WORDS = re.compile(r"\w[_./-]\w|[a-z][A-Z]|^\d+$")


def name(value: Any, key: str, are_ids: bool = False) -> str | None:
    """From a name, a list of names, Rasa's object, Label Studio's choices or spaCy's flags."""
    if isinstance(value, dict):
        value = _in_object(value, key)
    if value is None:
        return None
    if value == []:
        return NO_INTENT
    if isinstance(value, list):
        if any(isinstance(item, float) and not item.is_integer() for item in value):
            raise _not_names(value, key)
        return clean_intent(INTENT_SEPARATOR.join(_one(item, key, are_ids) for item in value))
    if _BARE_LIST.fullmatch(spelt := _one(value, key, are_ids)):
        raise ValueError(f"the intent {spelt[:60]!r} is a list with no quotes. Write it as a#b")
    return clean_intent(spelt)


def _one(value: Any, key: str, are_ids: bool) -> str:
    spelt = as_text(value, key).strip()
    # One empty cell turns a data frame's 7 into 7.0.
    whole = (are_ids or isinstance(value, float)) and _WHOLE_NUMBER.fullmatch(spelt)
    return whole[1] if whole else spelt


def _in_object(value: dict[str, Any], key: str) -> Any:
    if isinstance(value.get("name", ()), str | None):
        return value["name"]
    if isinstance(value.get("choices"), list):
        return value["choices"]
    if not all(flag is None or is_flag(flag) for flag in value.values()):
        raise _not_names(value, key)
    return [each for each, flag in value.items() if is_true(flag)]


def _not_names(value: Any, key: str) -> ValueError:
    return ValueError(f'"{key}" must be the name of an intent, or several, not {quoted(value)}')


def retrieved(intent: str, reply: Mapping[str, Any]) -> str:
    """Rasa's reply has only the `faq` of `faq/hours` as its intent, and the whole name apart."""
    selectors = reply.get("response_selector")
    for name in (intent, "default") if isinstance(selectors, dict) else ():
        match reply["response_selector"].get(name):
            case {"response": {"intent_response_key": str(whole)}} if whole.startswith(
                f"{intent}/"
            ):
                return clean_intent(whole) or intent
    return intent


def is_object(value: dict[str, Any]) -> bool:
    """Whether it speaks of intents, where it could also hold slots by their names."""
    has_name = isinstance(value.get("name", ()), str | None)
    are_numbers = all(isinstance(each, int | float | None) for each in value.values())
    return has_name or are_numbers or "choices" in value


def is_flag(value: Any) -> bool:
    return isinstance(value, str | int | float) and bool(_FLAG.fullmatch(str(value)))


def is_true(flag: Any) -> bool:
    return str(flag).lower().startswith(("1", "true"))


def are_ids(values: Sequence[Any]) -> bool:
    return bool(values) and all(
        isinstance(item, str | int | float) and _WHOLE_NUMBER.fullmatch(str(item))
        for value in values
        for item in (value if isinstance(value, list) else [value])
    )


def are_one_hot(values: Sequence[Any]) -> bool:
    spelt = {value for value in values if isinstance(value, str)}
    are_bits = len(set(map(len, spelt))) == 1 and all(re.fullmatch("0*10*", each) for each in spelt)
    if are_bits and len(spelt) > 1:
        return True
    # `[0, 1]` beside `[2]` is a set of ids.
    lists = [list(map(str, value)) for value in values if isinstance(value, list)]
    are_sets = len(set(map(len, lists))) > 1 and all(len(set(v)) == len(v) for v in lists)
    return not are_sets and 2 * sum(map(_is_vector, values)) > len(values)


def _is_vector(value: Any) -> bool:
    items = _BETWEEN_FLAGS.split(value) if isinstance(value, str) else value
    if isinstance(items, list) and len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    if not isinstance(items, list) or len(items) < 2:
        return False
    # A `Dataset` can have given its 0 and 1 the names of two classes.
    has_two_names = isinstance(value, list) and len(set(map(str, items))) == 2 < len(items)
    return has_two_names or all(map(is_flag, items))


def part_listed_sets(document: Document) -> None:
    """Make sets of intents such as `do_music do_lights` or `music,lights`."""
    utterances, names = document.utterances, document.rasa_intents | document.exact_intents
    first = {u.intent: u for u in reversed(utterances) if u.intent and u.intent not in names}
    sets = _sets(first, r"[,;|]")
    sets |= _sets({intent: u for intent, u in first.items() if intent not in sets}, r"[\s,;|]")
    for index, u in enumerate(utterances):
        if u.intent in sets:
            utterances[index] = replace(u, intent=sets[u.intent])


def _sets(first: Mapping[str, Utterance], separator: str) -> dict[str | None, str | None]:
    """A separator parts sets if it mostly stands between names that are known to be intents.

    A name is known if it also stands alone, or is in several sets.
    """
    split = {i: [part.strip() for part in re.split(separator, i) if part.strip()] for i in first}
    listed = {intent: parts for intent, parts in split.items() if len(parts) > 1}
    by_spaces = bool(re.match(separator, " "))
    known = {*first, *(part for part in _recurring(listed) if "_" in part or not by_spaces)}
    sure = [intent for intent, parts in listed.items() if known.issuperset(parts)]
    likely = {*sure, *(i for i, parts in listed.items() if all("_" in part for part in parts))}
    if not sure or 2 * len(likely) < len(listed):
        return {}
    if not by_spaces:
        found = [i for i, parts in listed.items() if not known.isdisjoint(parts)]
    elif any(_JOINED_WORDS.search(part) for intent in sure for part in listed[intent]):
        found = sure + [i for i, parts in listed.items() if any(map(_JOINED_WORDS.search, parts))]
    elif len(sure) > 1:  # Plain words could be either.
        raise UserError(
            f"{first[sure[0]].place}: the intent {sure[0]!r} is made of other intents. Join "
            "a set with #, and the words of one name with _."
        )
    else:
        return {}
    return {intent: clean_intent(INTENT_SEPARATOR.join(listed[intent])) for intent in found}


def _recurring(listed: Mapping[str, list[str]]) -> list[str]:
    """Where every part keeps its place, as in `billing|refund`, they are levels of one name."""
    openings = {parts[0] for parts in listed.values()}
    if all(openings.isdisjoint(parts[1:]) for parts in listed.values()):
        return []
    counts = Counter(part for parts in listed.values() for part in parts)
    return [part for part, count in counts.items() if count > 1]
