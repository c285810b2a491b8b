// The address holds the whole view: the bandit, the period, the section, what is open in it, and a search.

import { store } from "./store.js";
import { html } from "./vendor/preact.js";

export const PERIODS = { 300: "5 minutes", 3600: "1 hour", 86400: "24 hours", 604800: "7 days", 2592000: "30 days" };
const DEFAULTS = { bandit: "default", period: "3600", view: "overview", id: "", search: "" };

function read() {
  const found = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.search)) };
  return Object.hasOwn(PERIODS, found.period) ? found : { ...found, period: DEFAULTS.period };
}

export const serverUrl = new URL(".", location).href.replace(/\/$/, "");
export const address = store(read());
/** Whether a form has changes that leaving would lose. */
export const unsaved = store(false);

function href(changes) {
  const next = { ...address.get(), ...changes };
  const named = Object.keys(DEFAULTS).filter((name) => name === "bandit" || next[name] !== DEFAULTS[name]);
  return `?${new URLSearchParams(named.map((name) => [name, next[name]]))}`;
}

const mayLeave = () => !unsaved.get() || confirm("Leave without saving your changes?");

/** Opens another view. */
export function go(changes) {
  if (!mayLeave()) return address.set({ ...address.get() });
  history.pushState(null, "", href({ id: "", search: "", ...changes }));
  address.set(read());
  scrollTo(0, 0);
}

/** Changes the present view, without a step for the Back button. */
export function adjust(changes) {
  history.replaceState(null, "", href(changes));
  address.set(read());
}

export function Link({ to, children, ...attributes }) {
  function onClick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(to);
  }
  return html`<a href=${href({ id: "", search: "", ...to })} onClick=${onClick} ...${attributes}>${children}</a>`;
}

addEventListener("popstate", () => (mayLeave() ? address.set(read()) : history.pushState(null, "", href({}))));
addEventListener("beforeunload", (event) => unsaved.get() && event.preventDefault());
