// One placement: what it earns, its rules, and what they change before they are saved.

import { go, Link, unsaved } from "./address.js";
import { call, isAdmin } from "./api.js";
import { RewardChart } from "./chart.js";
import { labelOfField } from "./draft.js";
import { readSaved, useEditing } from "./editing.js";
import { replacedBy, startExperiment } from "./experiments.js";
import { inWords } from "./filter.js";
import { Previewed, Suggestions, vocabulary } from "./filter_form.js";
import { useLive, useLoaded } from "./loading.js";
import { Earnings } from "./overview.js";
import { Card, ForAdmins, Loaded, Notice, Title } from "./parts.js";
import { PlacementForm } from "./placement_form.js";
import { Preview, usePreview } from "./preview.js";
import { html, useMemo } from "./vendor/preact.js";

const ENTRIES = {
  boosts: ({ where, factor }) => `× ${factor} where ${inWords(where)}`,
  caps: ({ key, most }) => `${most} per ${key}`,
  pins: ({ id, slot }) => `${id} in slot ${slot}`,
  history: ({ event }) => event,
};

function valueInWords(field, value) {
  if (field === "where") return inWords(value);
  if (Array.isArray(value)) return value.slice(0, 10).map(ENTRIES[field] ?? String).join(", ") || "none";
  return typeof value === "boolean" ? (value ? "yes" : "no") : value || "not set";
}

const bothChanged = (value) => `. You changed this too: ${Array.isArray(value) ? "both are kept" : "yours replaces it"}`;

function Conflict({ isDeleted, theirs, fields, mine, takeTheirs, keepBoth }) {
  const line = (field) => html`<li>
    ${labelOfField(field)}: ${valueInWords(field, theirs[field])}${mine.includes(field) && bothChanged(theirs[field])}
  </li>`;
  return html`<${Notice} tone="bad"><div id="conflict" class="stack" role="alert">
    <strong>Someone else has ${isDeleted ? "deleted" : "changed"} this placement since you opened it.</strong>
    ${!isDeleted && html`<ul>${fields.map(line)}</ul>`}
    <div class="row">
      <button onClick=${keepBoth}>${isDeleted ? "Keep my draft" : "Put my changes on top of theirs"}</button>
      <button onClick=${takeTheirs}>Drop my changes</button>
    </div>
  </div><//>`;
}

function Editor({ bandit, name, settings, first, keys }) {
  const editing = useEditing(bandit, name, first);
  const { saved, draft, body, hasChanges, isSaving, adopted, conflict } = editing;
  const preview = usePreview(bandit, name, editing);
  const known = useMemo(() => vocabulary(keys), [keys]);
  const suggestions = useMemo(() => html`<${Suggestions} known=${known} />`, [known]);
  const experiments = useLive(() => call("GET", "experiments", { bandit }), []).data?.experiments ?? [];
  const running = experiments.find(({ placement, status }) => placement === name && status === "running");

  const leave = (view) => document.getElementById("rules") && (unsaved.set(false), go({ view }));
  async function remove() {
    if (!confirm(`Delete all that is saved for the placement "${name}"? Requests may go on naming it.`)) return;
    if (await editing.remove()) leave("placements");
  }
  const test = async () => (await startExperiment(bandit, name, saved ?? {}, body)) && leave("experiments");

  const settled = saved ? "Saved" : "Nothing is saved yet";
  const state = conflict ? "Changed by someone else" : hasChanges ? "Not saved" : settled;
  const elsewhere = saved ? `changed ${adopted?.map(labelOfField).join(", ")}` : "deleted this placement";
  return html`
    <${Card} id="rules" size="half" title="Rules"
      note="A request's own field wins over these, but both sides' filters apply.">
      ${conflict && hasChanges && html`<${Conflict} ...${conflict} />`}
      ${adopted && html`<${Notice}><span id="adopted">Someone else ${elsewhere}. This is how it now stands.</span><//>`}
      ${running && html`<${Notice} tone="busy"><span>
        The experiment <${Link} to=${{ view: "experiments" }}>${running.name}<//> is running here. Some users do not
        get what you save under: ${replacedBy(...Object.values(running.variants))}.
      </span><//>`}
      <fieldset class="plain" disabled=${!isAdmin.get()}><${Previewed.Provider} value=${preview.loaded.data?.after}>
        <${PlacementForm} bandit=${bandit} settings=${settings} draft=${draft} known=${known}
          onChange=${editing.setDraft} />
      <//></fieldset>
      ${suggestions}
      <${ForAdmins}><div class="row saving">
        <button class="primary" aria-disabled=${isSaving} onClick=${editing.save}>Save</button>
        <button aria-disabled=${!hasChanges} onClick=${editing.undo}>Undo changes</button>
        ${hasChanges && body && !running && !conflict && html`<button onClick=${test}>Test first</button>`}
        <span id="save-state" class="muted">${isSaving ? "Saving…" : state}</span>
        ${saved && html`<button class="danger" onClick=${remove}>Delete</button>`}
      </div><//>
    <//>
    <${Preview} bandit=${bandit} problem=${editing.problem} ...${preview} />`;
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
      ${stats && html`<section class="figures whole" aria-label="Summary"><${Earnings} stats=${stats} isAwaiting=${isAwaiting} /></section>`}
      <${Editor} key="editor" bandit=${bandit} name=${name} settings=${settings} first=${first} keys=${keys} />
      ${stats && html`<${Card} id="reward" size="whole" title="Reward">
        <${RewardChart} stats=${stats} whenEmpty=${isAwaiting ? awaiting : undefined} />
      <//>`}
    </div>`}<//>`;
}
