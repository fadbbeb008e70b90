// The utterance in the box, and the corrections made to it. Each correction is stored at once as a
// draft, and the user's labels always come before the model's.
"use strict";

const editing = {
  text: "",
  /** The text last corrected or opened, whose labels follow while it is being edited. */
  anchor: null,
};

function entryFor(entries, text) {
  const same = plain(text);
  return entries.find((entry) => entry.text === text) ?? entries.find((entry) => plain(entry.text) === same);
}

/** The model's answer as an example to correct, with a blank one in its place until it comes. */
function predicted() {
  const { answer } = client;
  if (!answer) return { text: editing.text, intent: "", slots: [] };
  const example = fromRecord(answer), isRejected = answer.out_of_scope && answer.intent && !meansOutOfScope(answer.intent);
  return isRejected ? { ...example, intent: outOfScopeName() } : example;
}

/** The example on show. If its labels are the user's, `source` is the entry that they come from. */
function current() {
  const { text, anchor } = editing, { drafts, kept } = store;
  const stored = (key) => entryFor(drafts, key) ?? entryFor(kept, key);
  const source = text && (stored(text) ?? (anchor && stored(anchor))), carried = source && carry(source, text);
  return carried ? { ...carried, source } : predicted();
}

const isAsKept = ({ text, source }) => Boolean(source?.isKept) && plain(source.text) === plain(text);
const draftBehind = ({ source }) => (source && !source.isKept ? [source] : []);

function setText(text, anchor) {
  Object.assign(editing, { text, anchor });
  place.save(editing);
  selection.text = text;
  client.ask(text);
}

function openText(text, anchor) {
  $("text").value = text;
  setText(text, anchor);
}

/** Typing over the whole text starts another utterance, and so does changing most of it. */
function onTyping(isRetyped) {
  // An utterance is one line. A space in each break's place leaves the caret where it was.
  const box = $("text"), caret = box.selectionEnd, line = box.value.replace(/[\p{Cc}\p{Cs}\u2028\u2029]/gu, " ");
  if (line !== box.value) Object.assign(box, { value: line, selectionStart: caret, selectionEnd: caret });

  const text = line.trim(), { source } = current();
  const isAnother = editing.anchor && (isRetyped || !carry({ text: editing.anchor, slots: [] }, text));
  const isLeft = isAnother && source && !source.isKept && plain(source.text) !== plain(text);
  if (isLeft) notify(`Your correction of ${quoted(source.text)} waits under “Not kept yet”.`);
  setText(text, isAnother ? null : editing.anchor);
}

function correct(changes) {
  const example = current(), { text, intent, slots } = { ...example, ...changes };
  const draft = { text, intent, slots, isKept: false, time: Date.now() }, kept = entryFor(store.kept, text);
  const isNoChange = kept?.text === text && sameLabels(kept, draft);
  store.change({ remove: draftBehind(example), add: isNoChange ? [] : [draft] });
  editing.anchor = text;
  place.save(editing);
  render();
}

/** Puts `slots` in the place of any that `span` overlaps. */
function replaceSlots(span, ...slots) {
  const apart = current().slots.filter((slot) => !overlap(slot, span));
  correct({ slots: [...apart, ...slots].sort((a, b) => a.start - b.start) });
}

function markSelection() {
  const { span } = selection, kind = $("label").value.trim(), example = current();
  if (!span) return notify("First select or tap the slot's words.");
  if (!splitKind(kind).label) {
    $("label").focus();
    return notify("Give the slot a name.");
  }
  const replaced = example.slots.filter((slot) => overlap(slot, span)).map((slot) => quoted(slot.kind));
  selection.clear();
  $("label").value = "";
  replaceSlots(span, { ...span, kind });
  notify(`Marked ${quoted(valueOf(example, span))} as ${quoted(kind)}${replaced.length ? `, in place of ${replaced.join(", ")}` : ""}.`);
}

function showEditor() {
  const example = current(), { answer, state, problem } = client, { source } = example;
  redraw($("problem"), problem);
  if (!client.needsToken && $("login").contains(document.activeElement)) $("text").focus();
  $("login").hidden = !client.needsToken;
  $("labels").disabled = !example.text;
  $("keep").disabled = !source && !answer;
  $("discard").hidden = !source || isAsKept(example);
  redraw($("state"), !source ? "" : isAsKept(example) ? "These are the labels that you kept." : "Not kept yet.");
  const { span } = selection;
  redraw($("picked"), span ? `Selected: ${quoted(valueOf(example, span))}` : "To add a slot or move its ends, select or tap its words, name it and mark it.");
  // Between a key and its answer the last one stays, or the page would flicker as the user types.
  const isBetween = state === "asking" && example.text && !answer;
  if (!isBetween) showAnswer(answer, state === "slow");
  const isStale = isBetween && !source;
  $("drawn").inert = $("slots").inert = isStale;
  if (isStale) return;
  showIntent(example);
  showSlots(example);
}

function showAnswer(answer, isSlow) {
  const verdict = answer?.out_of_scope ? "Out of scope: it fits no known intent well enough." : "In scope.";
  const confidence = answer?.in_scope_confidence == null ? "" : ` In-scope confidence: ${percent(answer.in_scope_confidence)}.`;
  redraw($("scope"), answer ? verdict + confidence : isSlow ? "Waiting for the server…" : "");
  $("scope").className = answer?.out_of_scope ? "warn" : "faint";
  const ranking = answer?.ranking ?? [];
  redraw($("ranking"), ranking, () => ranking.map(({ intent, confidence }) => {
    const parts = [make("span", {}, intent), make("progress", { value: confidence, ariaHidden: "true" }), make("span", {}, percent(confidence))];
    return make("li", {}, make("button", { value: intent, onclick: () => correct({ intent }) }, ...parts));
  }));
}

function showIntent({ intent }) {
  setValue($("intent"), intent);
  const chosen = [intent, ...intent.split("#")].map((part) => part.trim());
  for (const button of $("ranking").querySelectorAll("button")) button.ariaPressed = chosen.includes(button.value);
  $("outside").ariaPressed = meansOutOfScope(intent);
  showRemark($("intent-remark"), $("intent"), "intent");
}

function showSlots(example) {
  selection.draw(example);
  const model = client.answer && predicted(), differs = model && spansOf(confirmed(model)) !== spansOf(confirmed(example));
  redraw($("predicted"), differs && model, () => (differs ? ["The model found: ", make("bdi", {}, ...highlighted(model))] : []));
  $("left-out").hidden = !example.slots.some((slot) => isLeftOut(example, slot));

  const spans = example.slots.map(({ start, end }) => ({ start, end }));
  redraw($("slots"), [example.text, spans], () => spans.map((span) => slotRow(valueOf(example, span), span)));
  example.slots.forEach(({ kind, canonical, confidence }, index) => {
    const [about, name, remark] = $("slots").children[index].querySelectorAll(".faint, input, .remark");
    redraw(about, [canonical && `= ${canonical}`, confidence && percent(confidence)].filter(Boolean).join(", "));
    setValue(name, kind);
    showRemark(remark, name, "slot");
  });
}

function slotRow(value, span) {
  const name = make("input", { ariaLabel: `Slot name of ${value}`, dir: "auto", autocapitalize: "off", spellcheck: false });
  name.setAttribute("list", "kinds");
  name.oninput = () => replaceSlots(span, { ...span, kind: name.value });
  const onclick = () => {
    replaceSlots(span);
    $("mark").focus({ preventScroll: true });
  };
  const words = make("span", {}, make("bdi", {}, value), " ", make("span", { className: "faint" }));
  return make("li", {}, words, name, make("button", { onclick, ariaLabel: `Remove ${value}` }, "Remove"), make("p", { className: "remark" }));
}
