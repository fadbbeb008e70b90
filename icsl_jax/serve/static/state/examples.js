// An example is `{ text, intent, slots }`, and a slot is `{ start, end, kind }`. A slot that is
// still the model's guess also has its `confidence`. An example with `pending` lacks the model's
// part of its labels; `pending.judged` is a text whose words the user has labelled already.
"use strict";

/** As `means_out_of_scope` in data/record.py. */
const meansOutOfScope = (intent) => /^(oos|out[ _-]?of[ _-]?scope|nlu_fallback)$/i.test(intent.trim());

/** What is typed for a text that has no intent. An empty box means that none is chosen yet. */
const NO_INTENT = "[]";

const valueOf = ({ text }, { start, end }) => [...text].slice(start, end).join("");
const spansOf = ({ slots }) => JSON.stringify(slots.map(({ start, end, kind }) => [start, end, kind]));
const inOrder = (slots) => [...slots].sort((a, b) => a.start - b.start);
const sameLabels = (a, b) => a.intent === b.intent && spansOf(a) === spansOf(b);

/** What the model finds in a text that it was not made for would teach it noise. */
const isLeftOut = (example, slot) => slot.confidence !== undefined && meansOutOfScope(example.intent);

function splitKind(kind) {
  const [, label, role, group] = kind.trim().match(/^(.*?)(?:\|role=(.*?))?(?:\|group=(.*))?$/s);
  return { label, role, group };
}

function fromRecord({ text, intent, slots }) {
  const fromSlot = ({ start, end, label, role, group, confidence, canonical }) => {
    const kind = label + (role ? `|role=${role}` : "") + (group ? `|group=${group}` : "");
    return { start, end, kind, confidence, canonical };
  };
  return { text, intent: Array.isArray(intent) ? NO_INTENT : intent ?? "", slots: slots.map(fromSlot) };
}

function toRecord(example) {
  const toSlot = (slot) => ({ start: slot.start, end: slot.end, ...splitKind(slot.kind), value: valueOf(example, slot) });
  return { text: example.text, intent: example.intent === NO_INTENT ? [] : example.intent || null, slots: example.slots.map(toSlot) };
}

/** The example as it is kept: all of it is then the user's word, and no longer a guess. */
function confirmed(example) {
  const slots = example.slots.filter((slot) => !isLeftOut(example, slot));
  return {
    text: example.text,
    intent: example.intent.trim(),
    slots: slots.map(({ start, end, kind }) => ({ start, end, kind: kind.trim() })),
  };
}

/** Leaves to the model the words that `source`, which the user has labelled, does not have. */
const openBeyond = (source, example) => ({ ...example, pending: example.pending ?? { judged: source.text } });

/** The example with the model's `guess` for whatever the user has left open. */
function completed({ pending, ...example }, guess) {
  const isOpen = (slot) => !example.slots.some((own) => overlap(own, slot)) && !hasWords(pending.judged, valueOf(guess, slot));
  return { ...example, intent: example.intent || guess.intent, slots: inOrder([...example.slots, ...guess.slots.filter(isOpen)]) };
}

/** Whether `text` has every word of `other`, signs aside. */
function hasWords(text, other) {
  const known = new Set(wordsOf(plain(text)).map((word) => word.text));
  return text !== "" && wordsOf(plain(other)).filter(isAlphanumeric).every((word) => known.has(word.text));
}
