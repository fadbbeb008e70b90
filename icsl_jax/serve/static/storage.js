// The user's examples, in the browser's storage. An entry is an example with `isKept` and `time`;
// one that is not kept is a draft. Each has a key of its own, so tabs never write over each other's.
"use strict";

class Store {
  static #PREFIX = "icsl-jax:example:";
  #entries = new Map();
  /** The changes that the browser has refused so far. `undefined` is a removal. */
  #unsaved = new Map();

  constructor(onChange) {
    const refresh = () => { this.#load(); onChange(); };
    addEventListener("storage", refresh);
    addEventListener("pageshow", refresh); // A page that Back restores has missed other tabs' events.
    this.#load();
  }

  get kept() { return this.#sorted().filter((entry) => entry.isKept); }
  get drafts() { return this.#sorted().filter((entry) => !entry.isKept); }
  get isSaved() { return ![...this.#unsaved.values()].some(Boolean); }

  /** Gives a function that takes the change back, or gives false if later work is in its way. */
  change({ remove = [], add = [] }) {
    const after = new Map([...remove.map((entry) => [Store.#key(entry)]), ...add.map((entry) => [Store.#key(entry), entry])]);
    const before = new Map([...after.keys()].map((key) => [key, this.#entries.get(key)]));
    this.#write(after);
    return () => {
      const isIntact = [...after].every(([key, entry]) => JSON.stringify(this.#entries.get(key)) === JSON.stringify(entry));
      if (isIntact) this.#write(before);
      return isIntact;
    };
  }

  static #key({ text, isKept }) { return `${Store.#PREFIX}${isKept ? "kept" : "draft"}:${text}`; }

  #sorted() { return [...this.#entries.values()].filter(Boolean).sort((a, b) => a.time - b.time); }

  #load() {
    const keys = (attempt(() => Object.keys(localStorage)) ?? []).filter((key) => key.startsWith(Store.#PREFIX));
    const saved = keys.map((key) => [key, attempt(() => JSON.parse(localStorage.getItem(key)))]);
    this.#entries = new Map([...saved, ...this.#unsaved]);
  }

  #write(changes) {
    for (const [key, entry] of changes) {
      this.#entries.set(key, entry);
      this.#unsaved.set(key, entry);
    }
    // Removals go first, since they make room.
    for (const [key, entry] of [...this.#unsaved].sort(([, a], [, b]) => Boolean(a) - Boolean(b))) {
      attempt(() => {
        if (entry) localStorage.setItem(key, JSON.stringify(entry));
        else localStorage.removeItem(key);
        this.#unsaved.delete(key);
      });
    }
  }
}

/** What this tab was showing, for after a reload. */
const place = {
  load: () => attempt(() => JSON.parse(sessionStorage.getItem("icsl-jax:place"))),
  save: (state) => attempt(() => sessionStorage.setItem("icsl-jax:place", JSON.stringify(state))),
};

/** Storage throws when it is full, and at a mere mention when it is blocked. */
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}
