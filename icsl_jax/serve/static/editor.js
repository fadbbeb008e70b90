// Draws the utterance, the model's answer and the labels from the state.
"use strict";

function showEditor(state) {
  const example = shown(state), answer = answerOf(state), source = sourceOf(state), { problem, picked } = state;
  redraw($("problem"), problem?.message ?? "");
  if (!problem?.needsToken && $("login").contains(document.activeElement)) $("text").focus();
  $("login").hidden = !problem?.needsToken;
  setValue($("text"), state.box);
  setValue($("label"), state.slotName);
  $("labels").disabled = !example.text;
  $("keep").disabled = !source && !answer;
  $("discard").hidden = !source || isAsKept(state);
  redraw($("state"), statusOf(state));
  const hint = "To add a slot or move its ends, select or tap its words, name it and mark it.";
  redraw($("picked"), picked ? `Selected: ${quoted(valueOf(example, picked))}` : hint);

  // Between a key and its answer the last one stays, out of reach, or the page would flicker as the user types.
  const stale = example.text && !answer ? state.answer : null;
  showAnswer(state, answer ?? stale);
  showIntent(state, example);
  showSlots(state, stale && !source ? { ...example, slots: slotsBeforeEdit(fromRecord(stale), example.text) } : example);
  $("ranking").inert = Boolean(stale);
  $("slots").inert = Boolean(stale && !source);
  for (const button of $("ranking").querySelectorAll("button")) button.disabled = Boolean(stale);
  showNames(state);
}

function slotsBeforeEdit(example, text) {
  const [head] = commonEnds([...example.text], [...text]);
  return example.slots.filter((slot) => slot.end <= head);
}

function statusOf(state) {
  if (!sourceOf(state)) return "";
  if (isAsKept(state)) return "These are the labels that you kept.";
  return draftBehind(state)?.isQueued ? "To be kept when the model has answered." : "Not kept yet.";
}

function showAnswer(state, answer) {
  const verdict = answer?.out_of_scope ? "Out of scope: it fits no known intent well enough." : "In scope.";
  const confidence = answer?.in_scope_confidence == null ? "" : ` In-scope confidence: ${percent(answer.in_scope_confidence)}.`;
  redraw($("scope"), answer ? verdict + confidence : state.isSlow ? "Waiting for the server…" : "");
  $("scope").className = answer?.out_of_scope ? "warn" : "faint";
  const ranking = answer?.ranking ?? [];
  // Room for the rows to come, or they would push a word away just as the user taps it.
  $("ranking").style.setProperty("--rows", answer || !textOf(state) ? 0 : Math.min(3, modelNames(state, "intent").length));
  redraw($("ranking"), ranking, () => ranking.map(({ intent, confidence }) => {
    const parts = [make("span", {}, intent), make("progress", { value: confidence, ariaHidden: "true" }), make("span", {}, percent(confidence))];
    return make("li", {}, make("button", { value: intent, onclick: () => dispatch({ type: "setIntent", intent }) }, ...parts));
  }));
}

function showIntent(state, { intent }) {
  setValue($("intent"), intent);
  const chosen = [intent, ...intent.split("#")].map((part) => part.trim());
  for (const button of $("ranking").querySelectorAll("button")) button.ariaPressed = chosen.includes(button.value);
  $("no-intent").hidden = !state.labels?.may_have_no_intent;
  $("no-intent").ariaPressed = intent.trim() === NO_INTENT;
  $("outside").ariaPressed = meansOutOfScope(intent);
  showRemark(state, $("intent-remark"), $("intent"), "intent", (name) => ({ type: "setIntent", intent: name }));
}

function showSlots(state, example) {
  showLine(example, state.picked);
  const model = answerOf(state) && guessFrom(state, state.answer), differs = model && spansOf(confirmed(model)) !== spansOf(confirmed(example));
  redraw($("predicted"), differs && model, () => (differs ? ["The model found: ", make("bdi", {}, ...highlighted(model))] : []));
  $("left-out").hidden = !example.slots.some((slot) => isLeftOut(example, slot));

  const spans = example.slots.map(({ start, end }) => ({ start, end }));
  redraw($("slots"), [example.text, spans], () => example.slots.map((slot, index) => slotRow(valueOf(example, slot), spans[index], slot.kind)));
  example.slots.forEach(({ kind, canonical, confidence }, index) => {
    const [about, name, remark] = $("slots").children[index].querySelectorAll(".faint, input, .remark");
    redraw(about, [canonical && `= ${canonical}`, confidence && percent(confidence)].filter(Boolean).join(", "));
    setValue(name, kind);
    showRemark(state, remark, name, "slot", (nearest) => ({ type: "renameSlot", span: spans[index], kind: nearest }));
  });
}

/** The text with its slots marked, and an element for each word to tap. */
function showLine(example, picked) {
  const letters = [...example.text], words = wordsOf(example.text);
  const between = (start, end) => {
    const nodes = words.flatMap((word, number) => {
      if (!overlap(word, { start, end })) return [];
      const from = Math.max(start, word.start), gap = letters.slice(start, from).join("");
      start = Math.min(end, word.end);
      const element = make("span", {}, letters.slice(from, start).join(""));
      element.dataset.word = number;
      return [gap, element];
    });
    return [...nodes, letters.slice(start, end).join("")];
  };
  redraw($("drawn"), [example.text, example.slots, meansOutOfScope(example.intent)], () => highlighted(example, between));
  for (const element of $("drawn").querySelectorAll("span")) {
    element.classList.toggle("picked", Boolean(picked) && overlap(words[element.dataset.word], picked));
  }
}

function slotRow(value, span, kind) {
  const name = make("input", { value: kind, ariaLabel: `Slot name of ${value}`, dir: "auto", autocapitalize: "off", spellcheck: false });
  name.setAttribute("list", "kinds");
  name.oninput = () => dispatch({ type: "renameSlot", span, kind: name.value, isTyped: true });
  const onclick = () => {
    dispatch({ type: "removeSlot", span });
    $("mark").focus({ preventScroll: true });
  };
  const words = make("span", {}, make("bdi", {}, value), " ", make("span", { className: "faint" }));
  return make("li", {}, words, name, make("button", { onclick, ariaLabel: `Remove ${value}` }, "Remove"), make("p", { className: "remark" }));
}

/** Fills `element` with a remark on what `field` holds, if the model does not know it. */
function showRemark(state, element, field, what, renaming) {
  const name = field.value.trim(), isRemarked = isNew(state, what, name), nearest = isRemarked && nearestName(state, what, name);
  const onclick = () => {
    dispatch(renaming(nearest));
    field.focus();
  };
  redraw(element, isRemarked && [name, nearest], () => [
    ...(isRemarked ? [`The model has no ${what} ${quoted(name)}, so training will add it. `] : []),
    ...(nearest ? [make("button", { onclick }, `Did you mean ${nearest}?`)] : []),
  ]);
}

function showNames(state) {
  const offered = { intents: [...new Set([...namesInUse(state, "intent"), outOfScopeName(state)])], kinds: namesInUse(state, "slot") };
  for (const [id, names] of Object.entries(offered)) redraw($(id), names, () => names.map((value) => make("option", { value })));
}
