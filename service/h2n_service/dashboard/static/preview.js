// What a request would get from a placement, as saved and with the draft's changes.

import { call, fromJson, isAdmin, Refusal, toJson } from "./api.js";
import { Item, loadCards } from "./cards.js";
import { inFormWords } from "./draft.js";
import { ItemPicker, List } from "./editors.js";
import { useLoaded } from "./loading.js";
import { Card, Field, ForAdmins, Input, Loaded, Notice, Select } from "./parts.js";
import { loadSlate, Slate } from "./slate.js";
import { html, useState } from "./vendor/preact.js";

const DELAY_MS = 350;
const MOST_CONTEXTS = 10;

/** The contexts of the latest requests that named the placement, as JSON. */
export function useContexts(bandit, name) {
  const rounds = useLoaded(async () => (isAdmin.get() ? call("GET", "console/rounds", { bandit }) : []), []).data ?? [];
  const own = rounds.filter(({ placement, context }) => (!name || placement === name) && context != null);
  const contexts = [...new Set(own.map(({ context }) => toJson(context)))].slice(0, MOST_CONTEXTS);
  const [chosen, choose] = useState(null);
  const text = chosen === "" || contexts.includes(chosen) ? chosen : (contexts[0] ?? "");
  const options = [...contexts.map((each) => [each, each.slice(0, 120)]), ["", "No context"]];
  const chooser =
    contexts.length > 0 && html`<${Select} aria-label="A recent context" value=${text} options=${options} onChange=${choose} />`;
  return [text ? fromJson(text) : null, chooser];
}

export function usePreview(bandit, name, { saved, body }) {
  const [user, setUser] = useState("");
  const [seeds, setSeeds] = useState([]);
  const [context, chooser] = useContexts(bandit, name);
  const request = { placement: name, context, user_id: user.trim() || null, seed_items: seeds.length > 0 ? seeds : null };
  // Both at once, so that learning in between is not taken for an effect of the rules.
  async function load() {
    let refused;
    function onRefusal(error) {
      if (!(error instanceof Refusal)) throw error;
      refused = inFormWords(error);
    }
    const slates = [loadSlate(bandit, request, saved ?? {}), body && loadSlate(bandit, request, body).catch(onRefusal)];
    const [before, after, card] = await Promise.all([...slates, loadCards(bandit, seeds)]);
    return { before, after, refused, card };
  }
  const loaded = useLoaded(load, [toJson([request, saved, body])], { delay: DELAY_MS });
  return { loaded, user, setUser, seeds, setSeeds, chooser };
}

function markChanges(before) {
  const slots = new Map(before.items.map(({ id }, slot) => [id, slot]));
  return (id, slot) => (!slots.has(id) ? "enters" : slots.get(id) !== slot && `was ${slots.get(id) + 1}`);
}

export function Preview({ bandit, problem, loaded, user, setUser, seeds, setSeeds, chooser }) {
  const picker = html`<${ItemPicker} bandit=${bandit} label="Beside a product (optional)"
    onPick=${(id) => setSeeds([...new Set([...seeds, id])])} />`;
  return html`<${Card} id="preview" size="half" title="Preview"
    note="What a request would get, but for the random draws. Nothing is saved or learned.">
    <div class="fields">
      <${ForAdmins}>
        <${Field} label="For the user"><${Input} placeholder="A stranger" value=${user} onInput=${setUser} /><//>
      <//>
      ${chooser && html`<${Field} label="In the context">${chooser}<//>`}
      <${List} noun="product" entries=${seeds} footer=${picker} onChange=${setSeeds}>
        ${(id) => html`<${Item} card=${loaded.data?.card(id) ?? { id }} plain />`}
      <//>
    </div>
    <div aria-busy=${loaded.isBehind}><${Loaded} from=${loaded}>${({ before, after, refused }) => html`
      ${after?.eligible === 0 && html`<${Notice} tone="bad">These rules leave nothing to show.<//>`}
      <div class="compared">
        <div id="before">
          <h4>As saved</h4>
          <${Slate} slate=${before} mark=${(id) => after && !after.items.some((each) => each.id === id) && "leaves"} />
        </div>
        <div id="after">
          <h4>With your changes</h4>
          ${after ? html`<${Slate} slate=${after} mark=${markChanges(before)} />` : html`<p
            class="empty">${problem ?? refused}</p>`}
        </div>
      </div>`}
    <//></div>
  <//>`;
}
