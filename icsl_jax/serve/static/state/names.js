// The names of intents and slots: which to offer, and which may be mistyped.
"use strict";

const NAMES_IN = { intent: (example) => [example.intent], slot: (example) => example.slots.map((slot) => slot.kind) };

const modelNames = (state, what) => state.labels?.[`${what}s`] ?? [];

/** The model's names, and then the user's own. */
const namesInUse = (state, what) => [...new Set([...modelNames(state, what), ...keptIn(state.entries).flatMap(NAMES_IN[what])])].filter(Boolean);

const outOfScopeName = (state) => namesInUse(state, "intent").find(meansOutOfScope) ?? "out_of_scope";

function isNew(state, what, name) {
  const names = modelNames(state, what);
  if (!name || !state.labels || names.includes(name)) return false;
  if (what === "slot") return true;
  const known = [NO_INTENT, outOfScopeName(state), ...names.flatMap((intent) => intent.split("#"))];
  return name.split("#").some((part) => !known.includes(part.trim()));
}

function nearestName(state, what, name) {
  if (what === "intent" && meansOutOfScope(name)) return outOfScopeName(state);
  const letters = (text) => [...text.toLowerCase()];
  const scored = namesInUse(state, what).map((other) => [other, align(letters(name), letters(other)).likeness]);
  return scored.filter(([other, likeness]) => other !== name && likeness >= 0.7).sort((a, b) => b[1] - a[1])[0]?.[0];
}

/** A sentence on each name in these examples that the model does not know. */
function newNamesIn(state, examples) {
  return Object.entries(NAMES_IN).flatMap(([what, namesIn]) => {
    const names = [...new Set(examples.flatMap(namesIn))].filter((name) => isNew(state, what, name));
    return names.map((name) => `The ${what} ${quoted(name)} is new.`);
  });
}
