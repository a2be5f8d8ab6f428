/** @param {string} id */
const byId = (id) => document.getElementById(id) ?? document.body;
const FOCUSABLE = "a, button, summary, input, [tabindex]";
const RETRY_MILLIS = 1000;
// The server answers within 20 s even if nothing has changed.
const PATIENCE_MILLIS = 30000;

/**
 * Replaces a part of the page with markup that the server has escaped, and keeps the reader's place in it.
 * @param {HTMLElement} part
 * @param {string} markup
 */
const replace = (part, markup) => {
  const titleOf = (/** @type {Element} */ fold) => fold.querySelector("summary b")?.textContent;
  const open = all(part, "details[open]", Element).map(titleOf);
  const focused = all(part, FOCUSABLE, Element).findIndex((it) => it === document.activeElement);
  const node = part.querySelector(".current")?.getAttribute("data-node");
  part.innerHTML = markup;
  for (const fold of all(part, "details", HTMLDetailsElement)) fold.open = open.includes(titleOf(fold));
  if (node) part.querySelector(`[data-node="${CSS.escape(node)}"]`)?.classList.add("current");
  all(part, ".explore", HTMLElement).forEach(explore);
  all(part, FOCUSABLE, HTMLElement)[focused]?.focus({ preventScroll: true });
};

/** @param {string} fault */
const warn = (fault) => {
  if (byId("fault").textContent !== fault) byId("fault").textContent = fault;
  document.body.classList.toggle("stale", Boolean(fault));
};

const follow = async () => {
  /** @type {Record<string, string>} */
  let shown = {};
  let version = "";
  for (;;) {
    try {
      const answer = await fetch(`view?after=${version}`, { signal: AbortSignal.timeout(PATIENCE_MILLIS) });
      /** @type {{version: string, fault: string, parts: Record<string, string>}} */
      const view = await answer.json();
      for (const [id, markup] of Object.entries(view.parts)) {
        byId(id).hidden = !markup;
        if (markup !== shown[id]) replace(byId(id), markup);
      }
      ({ version, parts: shown } = view);
      warn(view.fault && `The connection to the cluster is lost, so this is out of date: ${view.fault}`);
    } catch {
      version = "";
      warn("tenon ui does not answer, so this is out of date. Is it still running?");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLIS));
    }
  }
};

/**
 * Makes a function that asks the server and shows the answer, unless it has been called again meanwhile.
 * @param {(text: string, isAnswer: boolean) => void} show
 */
const asker = (show) => {
  let latest = 0;
  return async (/** @type {string} */ path, /** @type {Record<string, string>} */ query) => {
    const own = ++latest;
    const answer = await fetch(`${path}?${new URLSearchParams(query)}`).catch(() => undefined);
    const text = (await answer?.text()) ?? "tenon ui does not answer.";
    if (own === latest) show(text, answer?.ok ?? false);
  };
};
const askMatches = asker((text, isAnswer) => (byId("matches")[isAnswer ? "innerHTML" : "textContent"] = text));
const askWhy = asker((text) => (byId("why").textContent = text));

/** @param {Element | null | undefined} source */
const explain = (source) => {
  const node = source?.getAttribute("data-node");
  const [kind, name] = node ? ["node", node] : ["data-kind", "data-name"].map((it) => source?.getAttribute(it));
  if (!kind || !name) return;
  byId("why").hidden = false;
  byId("why").textContent = "Planning…";
  byId("why").focus();
  askWhy("explain", { kind, name });
};

const [query] = all(document, "#find input", HTMLInputElement);
query.addEventListener("input", () => askMatches("find", { words: query.value }));
document.addEventListener("click", ({ target }) => {
  if (target instanceof Element) explain(target.closest("[data-node], [data-kind]"));
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== query) {
    event.preventDefault();
    query.focus();
  } else if (event.key === "Enter" && event.target instanceof Element) {
    explain(event.target === query ? document.querySelector("#matches button") : event.target.querySelector(".current"));
  }
});
follow();
