// The elements that the page is drawn from. Users' text only ever becomes text nodes and properties.
"use strict";

const $ = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Short, and isolated so that right-to-left text does not reorder the sentence around it. */
function quoted(text) {
  return `“\u2068${points(text) > 40 ? `${[...text].slice(0, 39).join("")}…` : text}\u2069”`;
}

const drawnFrom = new WeakMap();

/** Draws only if `content` has changed, since drawing loses the focus and the selection inside. */
function redraw(element, content, children = () => [content]) {
  const key = JSON.stringify(content);
  if (drawnFrom.get(element) === key) return;
  drawnFrom.set(element, key);
  element.replaceChildren(...children());
}

/** Leaves the caret alone in a field that holds the value already. */
function setValue(field, value) {
  if (field.value !== value) field.value = value;
}

/** The text with its slots marked. `between` gives the nodes for a stretch of the text. */
function highlighted(example, between = (start, end) => [valueOf(example, { start, end })]) {
  let done = 0;
  const parts = example.slots.flatMap((slot) => {
    const before = between(done, slot.start);
    const mark = make("mark", { className: isLeftOut(example, slot) ? "left-out" : "" }, ...between(slot.start, slot.end));
    mark.dataset.label = slot.kind;
    done = slot.end;
    return [...before, mark];
  });
  return [...parts, ...between(done, points(example.text))];
}

let noticeTimer;

/** Says something at the foot of the screen, wherever the page is scrolled to. */
function notify(message, action) {
  $("notice").textContent = message;
  Object.assign($("action"), { hidden: !action, textContent: action?.name ?? "", onclick: action?.run });
  clearTimeout(noticeTimer);
  if (message) noticeTimer = setTimeout(notify, 10_000, "");
}
