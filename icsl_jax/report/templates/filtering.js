// Each list of errors has a filter. It is kept in the address, so it outlasts Back and a reload.
for (const form of document.querySelectorAll(".filter")) {
  const section = form.closest("details");
  const [list, more] = [".mistakes", ".more"].map((name) => section.querySelector(name));
  const { search, kind, label, order, clear, count } = form.elements;
  const filters = [search, kind, label];
  const fields = [...filters, order];
  const keyOf = (field) => `${section.id}.${field.name}`;
  const saved = () => new URLSearchParams(location.hash.slice(1));
  const items = [...list.children].map((item) => {
    const names = [...item.querySelectorAll("[data-label], b")].map((name) => name.textContent);
    const text = searchable([item.dataset.text, ...names].join(" "));
    return { item, text, tags: JSON.parse(item.dataset.tags) };
  });
  const step = Number(list.dataset.most);
  let most, sorted = items, sortedBy = "";

  // An order is a confidence's key, with a minus for the highest first. Errors that lack it go last.
  function sort() {
    sortedBy = order.value;
    const [key, sign] = sortedBy.startsWith("-") ? [sortedBy.slice(1), -1] : [sortedBy, 1];
    const rank = ({ item }) => (key in item.dataset ? sign * item.dataset[key] : Number.MAX_VALUE);
    sorted = [...items].sort((a, b) => rank(a) - rank(b));
    for (const { item } of sorted) list.append(item);
  }

  function show(limit = step) {
    most = limit;
    if (order.value !== sortedBy) sort();
    const terms = searchable(search.value).split(/\s+/);
    const wanted = [kind.value, label.value].filter(Boolean);
    let found = 0;
    for (const { item, text, tags } of sorted) {
      const fits = wanted.every((tag) => tags.includes(tag)) && terms.every((term) => text.includes(term));
      item.hidden = !fits || ++found > most;
    }
    count.value = found > most ? `The first ${most} of ${found} shown` : `${found} shown`;
    more.hidden = found <= most;
    clear.disabled = !filters.some((field) => field.value);
  }

  function apply() {
    show();
    list.scrollTop = 0;
    const state = saved();
    for (const field of fields) {
      if (field.value) state.set(keyOf(field), field.value);
      else state.delete(keyOf(field));
    }
    history.replaceState(null, "", `#${state}`);
  }

  // A step in the history, so that Back returns to the filter and the table that came before.
  function choose(value) {
    history.pushState(null, "");
    for (const field of filters) field.value = "";
    label.value = value;
    apply();
    list.focus({ preventScroll: true });
  }

  function restore() {
    for (const field of fields) {
      field.value = saved().get(keyOf(field)) ?? "";
      // An address from another run may name a label that this one lacks.
      if (field.selectedIndex < 0) field.value = "";
      section.open ||= Boolean(field.value);
    }
    show();
  }

  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  clear.addEventListener("click", () => choose(""));
  more.addEventListener("click", () => show(most + step));
  section.addEventListener("click", (event) => {
    const value = event.target.closest("[data-label]")?.dataset.label;
    if (!value) return;
    choose(value);
    form.scrollIntoView();
  });
  addEventListener("popstate", restore);
  restore();
}
