"use strict";

/**
 * The elements that match and are of the type.
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T[]}
 */
const all = (parent, selector, type) =>
  [...parent.querySelectorAll(selector)].flatMap((found) => (found instanceof type ? [found] : []));

/**
 * Has a picture read out the part under the pointer, or the one that the arrow keys have reached.
 * @param {HTMLElement} picture
 */
const explore = (picture) => {
  const parts = all(picture, "[data-say]", Element);
  const [output] = all(picture, "output", HTMLOutputElement);
  let at = parts.findIndex((part) => part.classList.contains("current"));
  /** @param {number} next */
  const show = (next) => {
    parts[at]?.classList.remove("current");
    at = Math.max(0, Math.min(next, parts.length - 1));
    parts[at]?.classList.add("current");
    output.textContent = parts[at]?.getAttribute("data-say") ?? "";
  };
  picture.addEventListener("pointerover", ({ target }) => {
    const part = target instanceof Element && target.closest("[data-say]");
    if (part) show(parts.indexOf(part));
  });
  picture.addEventListener("focus", () => show(at));
  picture.addEventListener("keydown", (event) => {
    const step = event.shiftKey ? Math.ceil(parts.length / 20) : 1;
    const next = { ArrowLeft: at - step, ArrowRight: at + step, Home: 0, End: parts.length }[event.key];
    if (next === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(next);
  });
  if (at >= 0) show(at);
};
all(document, ".explore", HTMLElement).forEach(explore);

for (const box of all(document, "[data-shows]", HTMLInputElement)) {
  const lines = document.querySelectorAll(`[data-line="${box.dataset.shows}"]`);
  box.addEventListener("change", () => lines.forEach((line) => line.classList.toggle("off", !box.checked)));
}

// The table shows the first of the nodes that have every word of the search.
for (const search of document.querySelectorAll("#nodes .search")) {
  const [input] = all(search, "input", HTMLInputElement);
  const [output] = all(search, "output", HTMLOutputElement);
  const [more] = all(search, "button", HTMLButtonElement);
  const rows = all(document, ".nodes tbody tr", HTMLTableRowElement);
  const first = rows.filter((row) => !row.hidden).length;
  /** @type {string[]} */
  let texts;
  let limit = first;
  const filter = () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) texts ??= rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
    let found = 0;
    rows.forEach((row, at) => {
      const hidden = !(words.every((word) => texts[at].includes(word)) && ++found <= limit);
      if (row.hidden !== hidden) row.hidden = hidden;
    });
    output.textContent = `${Math.min(found, limit).toLocaleString("en")} of ${found.toLocaleString("en")}`;
    if (found <= limit && document.activeElement === more) input.focus();
    more.hidden = found <= limit;
  };
  input.addEventListener("input", () => {
    limit = first;
    filter();
  });
  more.addEventListener("click", () => {
    limit *= 4;
    filter();
  });
  filter();
}
