// Stored keys, and what to paste into a site.

import { serverUrl } from "./address.js";
import { call, change } from "./api.js";
import * as format from "./format.js";
import { useLive } from "./loading.js";
import { Card, Field, Form, Input, Loaded, Select, Table, Title } from "./parts.js";
import { html, useState } from "./vendor/preact.js";

const SCOPES = [
  ["browser", "A site's pages, with the script"],
  ["serve", "A backend: recommend and report"],
  ["items", "A feed: write the catalogue"],
  ["read", "Reports: no users, and no changes"],
  ["admin", "Everything"],
];

const escaped = (text) => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);

function snippet(bandit, key, { name, return_attributes }) {
  const label = return_attributes === true || (return_attributes || []).includes("title") ? "{title}" : "{id}";
  return `<script async src="${serverUrl}/h2n.js" data-key="${key}" data-bandit="${bandit}"></script>
<ul data-h2n="${escaped(name)}">
  <template><li><a href="/products/{id}">${label}</a></li></template>
</ul>`;
}

function NewKey({ bandit, made }) {
  const saved = useLive(() => call("GET", "placements", { bandit }), []).data?.placements;
  const open = saved?.find((each) => each.public);
  return html`<${Card} id="new-key" title="The key “${made.name}”" note="Copy it now. It is shown only this once.">
    <pre>${made.key}</pre>
    ${made.scopes.includes("browser") && saved && html`
      <p>Paste this into a page, and change the link to your own.</p>
      <pre id="snippet">${snippet(bandit, made.key, open ?? { name: "home" })}</pre>
      ${!open && html`<p class="bad">No placement is open to browsers yet. Save “home” with that ticked.</p>`}`}
  <//>`;
}

export function KeysView({ bandit }) {
  const loaded = useLive(() => call("GET", "keys"), []);
  const [form, setForm] = useState({ name: "", scope: "browser", origins: "" });
  const [made, setMade] = useState(null);
  const set = (field) => (value) => setForm((old) => ({ ...old, [field]: value }));

  async function create() {
    const origins = form.scope === "browser" ? form.origins.split(/[\s,]+/).filter(Boolean) : null;
    const body = { name: form.name.trim(), scopes: [form.scope], bandits: [bandit], origins };
    // A key whose answer was lost is of no use, as nobody has seen it.
    const send = async () => setMade(await call("POST", "keys", {}, body));
    if (await change({ send, hasHappened: async () => null, done: `The key "${body.name}" works.` })) set("name")("");
    loaded.reload();
  }
  async function remove({ id, name }) {
    if (!confirm(`Delete the key "${name}"? Whatever uses it stops working at once.`)) return;
    const hasHappened = async () => !(await call("GET", "keys")).keys.some((each) => each.id === id);
    await change({ send: () => call("DELETE", `keys/${id}`), hasHappened, done: `The key "${name}" is deleted.` });
    if (made?.id === id) setMade(null);
    loaded.reload();
  }
  const row = (key) => [
    key.id,
    html`<strong>${key.name}</strong><p class="muted">${key.id}, made ${format.moment(key.created_at)}</p>`,
    html`${key.scopes.join(", ")} of ${key.bandits?.join(", ") ?? "every bandit"}<p class="muted">${key.origins.join(", ")}</p>`,
    html`<button class="small danger" aria-label="Delete ${key.name}" onClick=${() => remove(key)}>Delete</button>`,
  ];
  return html`
    <${Title}>Keys<//>
    <div class="stack">
      <${Card} title="A new key" note="It opens only the bandit “${bandit}”.">
        <${Form} class="fields" onSubmit=${create}>
          <${Field} label="Name"><${Input} required value=${form.name} onInput=${set("name")} /><//>
          <${Field} label="For"><${Select} value=${form.scope} options=${SCOPES} onChange=${set("scope")} /><//>
          ${form.scope === "browser" && html`<${Field} label="The site's addresses">
            <${Input} required placeholder="https://shop.example.com" value=${form.origins} onInput=${set("origins")} />
          <//>`}
          <button class="primary">Make key</button>
        <//>
      <//>
      ${made && html`<${NewKey} bandit=${bandit} made=${made} />`}
      <section id="keys" class="card"><${Loaded} from=${loaded}>${({ keys }) =>
        html`<${Table} headings=${["Key", "Opens", "#"]} rows=${keys.map(row)} whenEmpty="No key is stored." />`}
      <//></section>
    </div>`;
}
