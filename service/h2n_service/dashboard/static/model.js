// The model's versions, pinning one, and trying a context.

import { call, change, isAdmin } from "./api.js";
import * as format from "./format.js";
import { useLive } from "./loading.js";
import { Badge, Card, Field, ForAdmins, Form, Input, Loaded, Notice, Table } from "./parts.js";
import { Slate, withCards } from "./slate.js";
import { html, useRef, useState } from "./vendor/preact.js";

const MOVES = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

/** A `version` of null unpins. */
async function pin(bandit, version) {
  const served = version == null ? "the newest version" : `version ${version}`;
  if (!confirm(`Serve ${served} on every replica of the bandit "${bandit}"?`)) return false;
  return change({
    send: () =>
      version == null ? call("DELETE", "models/pin", { bandit }) : call("PUT", "models/pin", { bandit }, { version }),
    hasHappened: async () => (await call("GET", "models", { bandit })).pinned_version === version,
    done: version == null ? `"${bandit}" is no longer pinned.` : `Version ${version} of "${bandit}" is pinned.`,
  });
}

/** Its button is about to go, and would take the focus with it. */
async function unpin(bandit) {
  if (await pin(bandit, null)) document.querySelector("main").focus({ preventScroll: true });
}

export const PinnedNotice = ({ bandit, version, onChange }) =>
  version != null &&
  html`<${Notice}>
    <span>Version ${version} is pinned, so what is learned is not served.</span>
    <${ForAdmins}><button onClick=${() => unpin(bandit).then(onChange)}>Unpin</button><//>
  <//>`;

function Versions({ bandit, models, pinned_version, serving_version, onChange }) {
  // New versions arrive every second or so. While the user aims at one, the same ones stay listed.
  const [listed, box] = [useRef(models), useRef()];
  const [, redraw] = useState();
  const isHeld = listed.current.length > 0 && box.current?.matches(":hover, :focus-within");
  if (!isHeld) listed.current = models;
  const kept = new Set(models.map(({ version }) => version));
  const newer = (models[0]?.version ?? 0) - (listed.current[0]?.version ?? 0);

  // The list is one stop for the Tab key, and the arrow keys move within it.
  const [focused, setFocused] = useState(null);
  const stop = listed.current.some(({ version }) => version === focused) ? focused : listed.current[0]?.version;
  function onKeyDown(event) {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    const buttons = [...box.current.querySelectorAll("button")];
    buttons[Math.max(0, Math.min(buttons.length - 1, buttons.indexOf(event.target) + MOVES[event.key]))].focus();
  }

  const rows = listed.current.map(({ version, created_at, learned, rebuilt }) => {
    const isPinned = version === pinned_version;
    const action = isPinned ? "Unpin" : "Pin";
    const name = html`${version}
      ${version === serving_version && html`<${Badge} kind="bandit">serving<//>`}
      ${isPinned && html`<${Badge} kind="explored">pinned<//>`}
      ${rebuilt && html`<${Badge} kind="holdout">rebuilt<//>`}
      ${!kept.has(version) && html`<${Badge} kind="off">no longer kept<//>`}`;
    const button = html`<button class="small" aria-label="${action} version ${version}"
      aria-disabled=${!kept.has(version)}
      tabindex=${version === stop ? 0 : -1} onFocus=${() => setFocused(version)}
      onClick=${() => kept.has(version) && pin(bandit, isPinned ? null : version).then(onChange)}>${action}</button>`;
    return [version, name, format.recent(created_at), format.count(learned), isAdmin.get() && button];
  });
  const release = () => setTimeout(redraw, 0, {});
  return html`
    <p id="serving">
      Serving version ${serving_version}.
      <span class="muted">${newer > 0 && ` ${format.count(newer)} newer, listed when you move away.`}</span>
    </p>
    <div id="versions" ref=${box} onKeyDown=${onKeyDown} onpointerleave=${release} onfocusout=${release}>
      <${Table} headings=${["Version", "#Published", "#Labels learned", "#"]} rows=${rows}
        whenEmpty="No model has been trained yet." />
    </div>`;
}

function TryContext({ bandit }) {
  const [form, setForm] = useState({ context: "", user: "", count: "5" });
  const [tried, setTried] = useState(null);
  const latest = useRef();
  const set = (name) => (value) => setForm((old) => ({ ...old, [name]: value }));

  async function ask() {
    const context = form.context.trim() || "null";
    JSON.parse(context);
    const rest = JSON.stringify({ preview: true, explain: true, k: Number(form.count), user_id: form.user || null });
    // The context goes as typed, so that the server's own checks see it.
    return withCards(bandit, await call("POST", "recommend", { bandit }, `{"context":${context},${rest.slice(1)}`));
  }
  async function onSubmit() {
    const mine = (latest.current = ask());
    const inWords = (error) =>
      error instanceof SyntaxError ? Error(`The context is not JSON. ${error.message}`) : error;
    const result = await mine.then(
      (data) => ({ data }),
      (error) => ({ error: inWords(error) }),
    );
    if (latest.current === mine) setTried(result);
  }
  return html`<${Card} size="half" title="Try a context" note="Opens no round, and teaches nothing.">
    <${Form} class="fields" onSubmit=${onSubmit}>
      <${Field} label="Context, as JSON" wide>
        <textarea rows="2" spellcheck=${false} placeholder='{"device": "phone"}' value=${form.context}
          onInput=${(event) => set("context")(event.target.value)} />
      <//>
      <${Field} label="User id"><${Input} placeholder="optional" value=${form.user} onInput=${set("user")} /><//>
      <${Field} label="Items"><${Input} type="number" min="1" required value=${form.count}
        onInput=${set("count")} /><//>
      <button class="primary">Recommend</button>
    <//>
    <div id="tried" aria-live="polite">
      ${tried && html`<${Loaded} from=${tried}>${(slate) => html`<${Slate} slate=${slate} />`}<//>`}
    </div>
  <//>`;
}

export function ModelView({ bandit }) {
  const loaded = useLive(async () => {
    const { serving_version } = await call("GET", "stats", { bandit, window_seconds: 1 });
    return { serving_version, ...(await call("GET", "models", { bandit })) };
  }, []);
  return html`<${Loaded} from=${loaded}>${(data) => html`<div class="grid">
    <${Card} id="models" size="half" title="Model versions"
      note="A pinned version is served by every replica while training goes on.">
      <div id="pin-state">
        ${
          data.pinned_version == null
            ? html`<${Notice} tone="good">No version is pinned, so the newest is served.<//>`
            : html`<${PinnedNotice} bandit=${bandit} version=${data.pinned_version} onChange=${loaded.reload} />`
        }
      </div>
      <${Versions} bandit=${bandit} ...${data} onChange=${loaded.reload} />
    <//>
    <${ForAdmins}><${TryContext} bandit=${bandit} /><//>
  </div>`}<//>`;
}
