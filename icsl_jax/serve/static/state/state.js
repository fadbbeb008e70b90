// All that the page knows, and what follows from it. Only `reduce` makes a new state, and nothing
// in this folder touches the DOM, the network, storage or the clock.
"use strict";

const INITIAL_STATE = {
  entries: {},
  /** What the utterance's box holds, with any space at its ends. */
  box: "",
  /**
   * The user's labels for the box, or null where the model's apply. `source` is the entry that they
   * come from, which editing leaves as it is. `example` has them on the present text, and is null
   * while too little of the source's text is left. They are `isBorrowed` if the user came upon the
   * source by typing, and so may be on the way to another utterance.
   */
  correction: null,
  /** The keys typed in a row at one place, as one edit of the `box` and `example` before them. */
  run: null,
  /** The words that Mark will mark, and the name that it will give them. */
  picked: null,
  slotName: "",
  /** Whether the user's last action was on those two, which no step of `history` holds. */
  isPicking: false,
  /** The model's intents and slots, and its last answer, which may be for an earlier text. */
  labels: null,
  answer: null,
  isSlow: false,
  problem: null,
  notice: null,
  history: [],
};

const textOf = (state) => state.box.trim();
const answerOf = (state) => (state.answer?.text === textOf(state) ? state.answer : null);
const blank = (text) => ({ text, intent: "", slots: [], pending: { judged: "" } });

/** An answer as an example to correct. */
function guessFrom(state, answer) {
  const example = fromRecord(answer), isRejected = answer.out_of_scope && example.intent && !meansOutOfScope(example.intent);
  return isRejected ? { ...example, intent: outOfScopeName(state) } : example;
}

/** The example on show. The user's labels come before the model's. */
function shown(state) {
  const text = textOf(state), answer = answerOf(state), source = sourceOf(state);
  let example = state.correction?.example ?? blank(text);
  // The user has not looked at words typed on past a borrowed text, so the model labels those.
  if (source && state.correction.isBorrowed && !hasWords(source.text, text)) example = openBeyond(source, example);
  return example.pending && answer ? completed(example, guessFrom(state, answer)) : example;
}

/** The entry that the labels on show come from, if they are the user's. */
const sourceOf = ({ correction }) => (correction?.example ? correction.source : undefined);
const isEdited = (state) => Boolean(sourceOf(state)) && plain(sourceOf(state).text) !== plain(textOf(state));
const isAsKept = (state) => Boolean(sourceOf(state)?.isKept) && !isEdited(state);

/** The draft that the example on show stands for, and will replace. */
function draftBehind(state) {
  const source = sourceOf(state);
  if (!source || source.isKept) return undefined;
  if (source.isQueued) return isEdited(state) ? undefined : source;
  return state.correction.isBorrowed && wording(source.text) !== wording(textOf(state)) ? undefined : source;
}

/** The corrections that are not kept, with the one on show as it reads at this moment. */
function unkept(state) {
  const behind = draftBehind(state), others = draftsIn(state.entries).filter((draft) => draft !== behind);
  return sourceOf(state) && !isAsKept(state) ? [...others, shown(state)] : others;
}

/** The texts that the server must be asked about. */
const questionsOf = (state) => [textOf(state), ...Object.values(state.entries).filter((entry) => entry.pending).map((entry) => entry.text)];

const correctionFrom = (source, text, isBorrowed) => ({ source, isBorrowed, example: carry(source, text) });

/** Finds the labels for the box again, after entries have changed beneath it. */
function reattached(state) {
  const text = textOf(state), { correction, entries } = state, old = sourceOf(state);
  const source = text ? entryFor(entries, text) ?? (old && (entries[keyOf(old)] ?? entryFor(entries, old.text))) : undefined;
  if (source && isEqual(source, old)) return { ...state, correction: { ...correction, source } };
  if (!source && !old) return correction && entries[keyOf(correction.source)] !== correction.source ? { ...state, correction: null } : state;
  const isBorrowed = Boolean(source && old?.text === source.text ? correction.isBorrowed : true);
  return { ...state, run: null, correction: source ? correctionFrom(source, text, isBorrowed) : null };
}

/** Stores `example` as the draft of the text on show. One that is just as it was kept needs none. */
function drafted(state, example, now) {
  const rest = without(state.entries, draftBehind(state)), kept = keptOf(rest, example.text);
  const isNoChange = kept && !example.pending && sameLabels(kept, example);
  const source = isNoChange ? kept : { ...example, isKept: false, time: nextTime(state.entries, now) };
  return { ...state, entries: withEntry(rest, source), correction: correctionFrom(source, example.text, false) };
}

/** Stores an edit of a corrected text, which must be done before the box moves on from it. */
function settled(state, now) {
  const source = sourceOf(state), isUnstored = source && !state.correction.isBorrowed && source.text !== textOf(state);
  return isUnstored && !isAsKept(state) ? drafted(state, shown(state), now) : state;
}

/** A selection and a name that were meant for one text must not reach the next. */
const withBox = (state, box) => ({ ...state, box, picked: null, slotName: "", isSlow: state.isSlow && box.trim() === textOf(state) });

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Short, and isolated so that right-to-left text does not reorder the sentence around it. */
const quoted = (text) => `“\u2068${points(text) > 40 ? `${[...text].slice(0, 39).join("")}…` : text}\u2069”`;

/** An `offer` is a button's `name` and the `action` that it takes. */
const said = (state, message, offer) => ({ ...state, notice: { message, offer } });
