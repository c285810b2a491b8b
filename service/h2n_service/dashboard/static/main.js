// The frame around every view: the key, the bandit, the sections, and whether what is on screen is fresh.

import { address, adjust, go, Link, PERIODS } from "./address.js";
import { call, isAdmin, key, outcome, signIn } from "./api.js";
import { ExperimentsView } from "./experiments.js";
import * as format from "./format.js";
import { ItemView } from "./item.js";
import { ItemsView } from "./items.js";
import { KeysView } from "./keys.js";
import { freshness, useLive, useLoaded } from "./loading.js";
import { ModelView } from "./model.js";
import { Overview } from "./overview.js";
import { Field, Form, Input, Loaded, Select } from "./parts.js";
import { PlacementView } from "./placement.js";
import { PlacementsView } from "./placements.js";
import { UsersView, UserView } from "./users.js";
import { html, render, useEffect, useLayoutEffect, useRef, useState } from "./vendor/preact.js";

// Each section's name, its view, and the view of one thing in it.
const SECTIONS = new Map([
  ["overview", ["Overview", Overview]],
  ["users", ["Users", UsersView, UserView]],
  ["items", ["Items", ItemsView, ItemView]],
  ["placements", ["Placements", PlacementsView, PlacementView]],
  ["experiments", ["Experiments", ExperimentsView]],
  ["model", ["Model", ModelView]],
  ["keys", ["Keys", KeysView]],
]);
const FOR_ADMINS = ["users", "keys"];
const GOOD_NEWS_MS = 8000;

const Logo = () => html`<h1><img src="dashboard/icon.svg" alt="" width="26" height="26" />H2N</h1>`;

function SignIn({ problem }) {
  const [typed, setTyped] = useState("");
  useEffect(() => document.getElementById("key").focus(), []);
  return html`<${Form} id="sign-in" class="card" onSubmit=${() => key.set(typed.trim())}>
    <${Logo} />
    <p class="muted">This server asks for H2N_ADMIN_KEY, or a key with the scope admin or read. It is kept in this tab
      until you close it.</p>
    <${Field} label="Key"><${Input} id="key" type="password" required value=${typed} onInput=${setTyped} /><//>
    <button class="primary">Open the dashboard</button>
    <p id="key-problem" class="bad" role="alert">${problem}</p>
  <//>`;
}

/** It stays in sight, as do the dimmed figures, wherever the page is scrolled. */
function Freshness() {
  const [{ loadedAt, problem }, setFreshness] = useState(freshness);
  useEffect(() => {
    const timer = setInterval(() => setFreshness(freshness()), 500);
    return () => clearInterval(timer);
  }, []);
  useEffect(() => void document.body.classList.toggle("stale", problem != null), [problem]);
  const since = loadedAt && format.recent(loadedAt / 1000);
  return problem && html`<p id="stale" role="alert">${problem} These figures are from ${since}. Trying again.</p>`;
}

function Outcome() {
  const said = outcome.use();
  useEffect(() => {
    const timer = said?.tone === "good" && setTimeout(outcome.set, GOOD_NEWS_MS, null);
    return () => clearTimeout(timer);
  }, [said]);
  return html`<div id="outcome" role="status">
    ${
      said &&
      html`<div class="notice ${said.tone}">
      <span>${said.text}</span><button onClick=${() => outcome.set(null)}>Close</button>
    </div>`
    }
  </div>`;
}

function Console() {
  const { bandit, period, view, id, search } = address.use();
  const listed = useLive(() => call("GET", "bandits"), []);
  const sections = new Map([...SECTIONS].filter(([each]) => isAdmin.get() || !FOR_ADMINS.includes(each)));
  const section = sections.has(view) ? view : "overview";
  const [name, Whole, One] = SECTIONS.get(section);
  const View = (id && One) || Whole;
  const bandits = listed.data?.bandits ?? [];
  const names = [...new Set([...bandits.map((each) => each.name), bandit])];
  const settings = bandits.find((each) => each.name === bandit);

  // A key may open only some bandits.
  useEffect(() => {
    if (!settings && bandits.length > 0 && !location.search.includes("bandit=")) adjust({ bandit: bandits[0].name });
  }, [bandits.length]);

  // The server builds its index at the first search, so that starts before anything is typed.
  useEffect(() => void call("GET", "items", { bandit, search: "a", limit: 1 }).catch(() => {}), [bandit]);

  const [main, opened] = [useRef(), JSON.stringify([section, id])];
  useLayoutEffect(() => void (document.title = [id, name, bandit, "H2N"].filter(Boolean).join(" · ")));
  // The link that led here is gone, and the keyboard would start again from the top.
  const isFirst = useRef(true);
  useEffect(() => {
    if (!isFirst.current && document.activeElement === document.body) main.current.focus({ preventScroll: true });
    isFirst.current = false;
  }, [opened]);

  // The key makes each view start afresh, so nothing of one bandit can appear under another's name.
  const props = { bandit, period, id, search, settings };
  return html`
    <header>
      <${Logo} />
      <nav aria-label="Sections">
        ${[...sections].map(
          ([each, [text]]) =>
            html`<${Link} to=${{ view: each }} aria-current=${each === section ? "page" : undefined}>${text}<//>`,
        )}
      </nav>
      <div id="controls" class="row">
        <${Select} id="bandit" aria-label="Bandit" value=${bandit} options=${names.map((each) => [each, each])}
          onChange=${(chosen) => go({ bandit: chosen })} />
        <${Select} id="period" aria-label="Period" value=${period} options=${Object.entries(PERIODS)}
          onChange=${(chosen) => adjust({ period: chosen })} />
        <a href="docs">API</a>
        ${key.get() && html`<button onClick=${() => key.forget()}>Forget key</button>`}
      </div>
    </header>
    <${Freshness} />
    <main ref=${main} tabindex="-1">
      <${Loaded} from=${listed}>${() => html`<${View} key=${bandit + opened} ...${props} />`}<//>
    </main>
    <${Outcome} />`;
}

function WithKey() {
  const caller = useLoaded(async () => (isAdmin.set((await call("GET", "console/caller")).is_admin), true), []);
  return html`<${Loaded} from=${caller}>${() => html`<${Console} />`}<//>`;
}

function App() {
  const problem = signIn.use();
  return problem == null ? html`<${WithKey} />` : html`<${SignIn} problem=${problem} />`;
}

render(html`<${App} />`, document.getElementById("app"));
