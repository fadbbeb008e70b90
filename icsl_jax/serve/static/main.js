// Holds the state, turns the controls' events into actions, and starts the page.
"use strict";

const NOTICE_MS = 10_000;
const store = new Store();
const client = new Client(dispatch);
const selection = new TextSelection($("text"), $("drawn"), dispatch);
let state = { ...INITIAL_STATE, entries: store.load() };
let noticeTimer;

function dispatch(action) {
  const before = state;
  state = reduce(state, { ...action, now: Date.now() });
  if (state === before) return;
  store.save(action.entries ?? before.entries, state.entries);
  store.place = placeOf(state);
  client.follow(questionsOf(state));
  showEditor(state);
  showCorrections(state, store.isSaved);
  showNotice(state);
  if (state.notice === before.notice) return;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(dispatch, NOTICE_MS, { type: "dismissNotice" });
}

function onSubmit(id, handle) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    handle();
  };
}

function keep() {
  dispatch({ type: "keepShown" });
  if (state.picked || !(isAsKept(state) || sourceOf(state)?.isQueued)) return;
  // On a phone, the focus would scroll the page and raise the keyboard over the notice.
  if (isTouch()) document.activeElement.blur();
  else selection.readyToRetype();
}

function download() {
  const lines = keptIn(state.entries).map((entry) => `${JSON.stringify(toRecord(entry))}\n`);
  make("a", { href: URL.createObjectURL(new Blob(lines, { type: "application/jsonl" })), download: "corrections.jsonl" }).click();
  dispatch({ type: "noteDownload" });
}

onSubmit("login", () => {
  client.token = $("token").value.trim();
  dispatch({ type: "logIn" });
  client.askAgain();
});

$("text").addEventListener("beforeinput", (event) => {
  // Not keydown: a phone's keyboard may send no key, and an input method picks a word with Enter.
  if (!["insertLineBreak", "insertParagraph"].includes(event.inputType)) return;
  event.preventDefault();
  client.ask(textOf(state));
  if (isTouch()) $("text").blur();
});
$("editor").onkeydown = (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) keep();
};
$("editor").addEventListener("focusin", () => dispatch({ type: "closeStep" }));

$("intent").oninput = () => dispatch({ type: "setIntent", intent: $("intent").value, isTyped: true });
$("no-intent").onclick = () => dispatch({ type: "setIntent", intent: NO_INTENT });
$("outside").onclick = () => dispatch({ type: "setIntent", intent: outOfScopeName(state) });
$("label").oninput = () => dispatch({ type: "nameSlot", name: $("label").value });
onSubmit("naming", keep);
onSubmit("marking", () => {
  dispatch({ type: "markSlot" });
  if (state.picked) $("label").focus();
  else if ($("drawn").contains(getSelection().anchorNode)) getSelection().removeAllRanges();
});
$("keep").onclick = keep;
$("discard").onclick = () => {
  dispatch({ type: "discardDraft", text: textOf(state) });
  $("keeping").focus({ preventScroll: true }); // Not Keep, which a second Enter would press.
};

$("download").onclick = () => (unkept(state).length ? $("unkept").showModal() : download());
$("undo").onclick = () => dispatch({ type: "undo" });
$("clear").onclick = () => {
  if (confirm(`Remove ${counted(Object.keys(state.entries).length, "example")} from this browser?`)) dispatch({ type: "removeAll" });
};
$("unkept").onclick = ({ target }) => {
  if (!target.matches("button")) return;
  $("unkept").close();
  if (target === $("without")) download();
  if (target !== $("with")) return;
  dispatch({ type: "keepUnkept" });
  if (unkept(state).length) goToEditor();
  else download();
};
$("action").onclick = () => dispatch(state.notice.offer.action);

ignoreDoubleClicks($("undo"));
for (const type of ["mousedown", "touchmove"]) {
  addEventListener(type, ({ target }) => target === $("action") || dispatch({ type: "dismissNotice" }));
}
// A page that Back restores, or that slept in the background, has missed other tabs' events.
for (const type of ["storage", "pageshow", "focus"]) addEventListener(type, () => dispatch({ type: "syncEntries", entries: store.load() }));
document.addEventListener("visibilitychange", () => document.hidden && dispatch({ type: "hidePage" }));
addEventListener("pagehide", () => dispatch({ type: "hidePage" }));
addEventListener("beforeunload", (event) => {
  if (!store.isSaved) event.preventDefault();
});

dispatch({ type: "restorePlace", text: "", ...store.place });
