// One placement: what it earns, its rules, and what they change before they are saved.

import { go, Link, unsaved } from "./address.js";
import { call, change, outcome, toJson, unless } from "./api.js";
import { Item, loadCards } from "./cards.js";
import { RewardChart } from "./chart.js";
import { readPlacement, writePlacement } from "./draft.js";
import { ItemPicker, List } from "./editors.js";
import { Unfinished } from "./filter.js";
import { Suggestions, vocabulary } from "./filter_form.js";
import { useLive, useLoaded } from "./loading.js";
import { Earnings } from "./overview.js";
import { Card, Field, Input, Loaded, Notice, Title } from "./parts.js";
import { PlacementForm } from "./placement_form.js";
import { loadSlate, Slate } from "./slate.js";
import { html, useEffect, useMemo, useState } from "./vendor/preact.js";

const PREVIEW_DELAY_MS = 350;

const readSaved = (bandit, name) =>
  call("GET", "console/placement", { bandit, name }).catch(unless("unknown_placement"));
/** Equal for two placements that the form would show alike. */
const spelling = (saved) => saved && toJson(writePlacement(readPlacement(saved)));

/** The draft as the server takes it, or what is missing from it. */
function attempt(draft) {
  try {
    return { body: writePlacement(draft) };
  } catch (error) {
    if (error instanceof Unfinished) return { problem: error.message };
    throw error;
  }
}

function markChanges(before) {
  const slots = new Map(before.items.map(({ id }, slot) => [id, slot]));
  return (id, slot) => (!slots.has(id) ? "enters" : slots.get(id) !== slot && `was ${slots.get(id) + 1}`);
}

function Preview({ bandit, name, saved, body, problem }) {
  const [user, setUser] = useState("");
  const [seeds, setSeeds] = useState([]);
  const request = { placement: name, user_id: user.trim() || null, seed_items: seeds.length > 0 ? seeds : null };
  // Both at once, so that learning in between is not taken for an effect of the rules.
  async function load() {
    const slates = [saved ? writePlacement(readPlacement(saved)) : {}, body].map(
      (each) => each && loadSlate(bandit, request, each),
    );
    const [before, after, card] = await Promise.all([...slates, loadCards(bandit, seeds)]);
    return { before, after, card };
  }
  const loaded = useLoaded(load, [request, spelling(saved), body && toJson(body)], { delay: PREVIEW_DELAY_MS });
  const picker = html`<${ItemPicker} bandit=${bandit} label="Beside a product (optional)"
    onPick=${(id) => setSeeds([...new Set([...seeds, id])])} />`;
  return html`<${Card} id="preview" size="half" title="Preview"
    note="Without a context or a random draw. Nothing is saved or learned.">
    <div class="fields">
      <${Field} label="For the user"><${Input} placeholder="A stranger" value=${user} onInput=${setUser} /><//>
      <${List} noun="product" entries=${seeds} footer=${picker} onChange=${setSeeds}>
        ${(id) => html`<${Item} card=${loaded.data?.card(id) ?? { id }} plain />`}
      <//>
    </div>
    <div aria-busy=${loaded.isBehind}><${Loaded} from=${loaded}>${({ before, after }) => html`
      ${after?.eligible === 0 && html`<${Notice} tone="bad">These rules leave nothing to show.<//>`}
      ${after?.unknown_keys.map((key) => html`<${Notice}>No item has the attribute “${key}”.<//>`)}
      <div class="compared">
        <div id="before">
          <h4>As saved</h4>
          <${Slate} slate=${before} mark=${(id) => after && !after.items.some((each) => each.id === id) && "leaves"} />
        </div>
        <div id="after">
          <h4>With your changes</h4>
          ${after ? html`<${Slate} slate=${after} mark=${markChanges(before)} />` : html`<p
            class="empty">${problem}</p>`}
        </div>
      </div>`}
    <//></div>
  <//>`;
}

function Editor({ bandit, name, settings, first, keys }) {
  const [saved, setSaved] = useState(first);
  const [draft, setDraft] = useState(() => readPlacement(first ?? {}));
  const known = useMemo(() => vocabulary(keys), [keys]);
  const suggestions = useMemo(() => html`<${Suggestions} known=${known} />`, [known]);
  const { body, problem } = attempt(draft);
  const hasChanges = !body || spelling(body) !== spelling(saved ?? {});
  useEffect(() => (unsaved.set(hasChanges), () => unsaved.set(false)), [hasChanges]);

  const [isSaving, setSaving] = useState(false);
  async function saveOnce() {
    if (isSaving) return;
    setSaving(true);
    await save().finally(() => setSaving(false));
  }
  async function save() {
    if (!body) return outcome.set({ tone: "bad", text: `Nothing was changed. ${problem}` });
    const present = await readSaved(bandit, name).catch(() => saved);
    const isOvertaken = ![saved, body].some((each) => spelling(each) === spelling(present));
    if (isOvertaken && !confirm(`"${name}" was changed by someone else after you opened it. Replace their changes?`))
      return;
    let stored;
    const send = async () => (stored = await call("PUT", "console/placement", { bandit, name }, body));
    const isSaved = await change({
      send,
      // The server tidies what it saves, so a comparison could not tell. Saving is safe to repeat.
      hasHappened: send,
      done: `The placement "${name}" of "${bandit}" is saved.`,
    });
    if (!isSaved) return;
    setSaved(stored);
    setDraft((latest) => (latest === draft ? readPlacement(stored) : latest));
  }
  async function remove() {
    if (!confirm(`Delete all that is saved for the placement "${name}"? Requests may go on naming it.`)) return;
    const isDeleted = await change({
      send: () => call("DELETE", "console/placement", { bandit, name }),
      hasHappened: async () => (await readSaved(bandit, name)) == null,
      done: `The placement "${name}" of "${bandit}" is deleted.`,
    });
    if (isDeleted && document.getElementById("rules")) (unsaved.set(false), go({ view: "placements" }));
  }

  const state = hasChanges ? "Not saved" : saved ? "Saved" : "Nothing is saved yet";
  return html`
    <${Card} id="rules" size="half" title="Rules"
      note="A request's own field wins over these, but both sides' filters apply.">
      <${PlacementForm} bandit=${bandit} settings=${settings} draft=${draft} known=${known} onChange=${setDraft} />
      ${suggestions}
      <div class="row saving">
        <button class="primary" aria-disabled=${isSaving} onClick=${saveOnce}>Save</button>
        <button aria-disabled=${!hasChanges} onClick=${() => setDraft(readPlacement(saved ?? {}))}>Undo changes</button>
        <span id="save-state"
          class="muted">${isSaving ? "Saving…" : state}</span>
        ${saved && html`<button class="danger" onClick=${remove}>Delete</button>`}
      </div>
    <//>
    <${Preview} bandit=${bandit} name=${name} saved=${saved} body=${body} problem=${problem} />`;
}

export function PlacementView({ bandit, period, id: name, settings }) {
  const stats = useLive(() => call("GET", "stats", { bandit, placement: name, window_seconds: period }), [period]).data;
  const loaded = useLoaded(() => Promise.all([readSaved(bandit, name), call("GET", "console/keys", { bandit })]), []);
  const isWindowed =
    stats?.silence === "miss" ||
    (settings && (settings.default_reward != null || settings.reward_aggregation !== "first"));
  const isAwaiting = isWindowed && stats?.timeline.some(({ rounds }) => rounds > 0);
  const awaiting = "Rewards wait until their round's window ends, and count then. The overview says when that is.";
  return html`
    <${Title} above=${html`<${Link} to=${{ view: "placements" }}>Placements<//>`}>${name}<//>
    <${Loaded} from=${loaded}>${([first, keys]) => html`<div class="grid">
      ${stats && html`<section class="figures whole" aria-label="Summary"><${Earnings} stats=${stats} /></section>`}
      <${Editor} key="editor" bandit=${bandit} name=${name} settings=${settings} first=${first} keys=${keys} />
      ${stats && html`<${Card} id="reward" size="whole" title="Reward">
        <${RewardChart} stats=${stats} whenEmpty=${isAwaiting ? awaiting : undefined} />
      <//>`}
    </div>`}<//>`;
}
