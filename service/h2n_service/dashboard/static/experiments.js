// Experiments: starting one from a draft, reading it, and adopting a variant.

import { Link } from "./address.js";
import { call, change, outcome, Refusal, toJson } from "./api.js";
import { inFormWords, labelOfSaved } from "./draft.js";
import * as format from "./format.js";
import { useLive } from "./loading.js";
import { Badge, Card, describeLift, Empty, ForAdmins, Loaded, Notice, Table, Title } from "./parts.js";
import { html } from "./vendor/preact.js";

const MEASURES = [
  ["revenue", format.money],
  ["purchases", format.reward],
  ["reward", format.reward],
];
const routeOf = (name) => `experiments/${encodeURIComponent(name)}`;
const listed = async (bandit) => (await call("GET", "experiments", { bandit })).experiments;

/** The parts of a placement that a variant has its own value for. */
export const replacedBy = (...variants) =>
  [...new Set(variants.flatMap(Object.keys))].filter((key) => key !== "share").map(labelOfSaved).join(", ");

/** Half of the users get the draft, and half what is saved. Returns whether it runs. */
export async function startExperiment(bandit, placement, saved, draft) {
  const differing = Object.keys({ ...saved, ...draft }).filter((key) => toJson(saved[key]) !== toJson(draft[key]));
  if (differing.includes("public")) {
    return outcome.set({ tone: "bad", text: "Opening a placement to browsers cannot be tested. Save that first." });
  }
  const name = prompt("Half of the users will get your changes. Name the experiment:", `${placement} test`)?.trim();
  if (!name) return false;
  const changed = Object.fromEntries(differing.map((key) => [key, draft[key] ?? null]));
  const body = { placement, variants: { control: { share: 0.5 }, changed: { share: 0.5, ...changed } } };
  async function send() {
    const { status } = await call("PUT", routeOf(name), { bandit }, body);
    if (status !== "running") throw new Refusal(`An experiment "${name}" has already ended. Choose another name.`);
    return true;
  }
  return change({ send, hasHappened: send, inWords: inFormWords, done: `The experiment "${name}" is running.` });
}

function Measure({ mean, lift }) {
  const { value, tone, detail } = lift ? describeLift(lift, "No users yet") : {};
  return html`${mean}${lift && html` <strong class=${tone}>${value}</strong><p class="muted">${detail}</p>`}`;
}

function Experiment({ bandit, experiment, onChange }) {
  const { name, placement, variants, status, started_at, finished_at, adopted, results, warnings } = experiment;
  const isRunning = status === "running";
  async function act(question, method, route, body, done) {
    if (!confirm(question)) return;
    const hasHappened = async () =>
      !(await listed(bandit)).some((each) => each.name === name && (method === "DELETE" || each.status === "running"));
    await change({ send: () => call(method, route, { bandit }, body), hasHappened, done });
    onChange();
  }
  const finish = (adopt) => () => {
    const effect = adopt ? `Everyone gets the variant "${adopt}"` : "Everyone gets what is saved";
    const replaced = adopt && replacedBy(variants[adopt]);
    const caution = replaced ? ` It replaces what is now saved under: ${replaced}. So it undoes any change to that.` : "";
    return act(`End "${name}"? ${effect}.${caution}`, "POST", `${routeOf(name)}/finish`, { adopt }, `"${name}" has ended. ${effect}.`);
  };
  const remove = () => act(`Delete "${name}" and its results?`, "DELETE", routeOf(name), undefined, `"${name}" is deleted.`);

  const rows = Object.entries(variants).map(([variant, { share, ...fields }]) => {
    const found = results[variant];
    const changes = Object.entries(fields).map(([key, value]) => `${labelOfSaved(key)}: ${toJson(value ?? "not set")}`);
    const heading = html`<strong>${variant}</strong>${adopted === variant && html`<${Badge} kind="good">adopted<//>`}
      <p class="muted">${format.share(share)} of users. ${changes.join(". ").slice(0, 300) || "As saved"}</p>
      ${isRunning && html`<${ForAdmins}>
        <button class="small" aria-label="Adopt ${variant}" onClick=${finish(variant)}>Adopt</button>
      <//>`}`;
    const measure = ([key, show]) => html`<${Measure} mean=${show(found[`${key}_per_user`])} lift=${found.lifts?.[key]} />`;
    return [variant, heading, format.count(found.users), ...MEASURES.map(measure)];
  });
  const actions = html`<${ForAdmins}><div class="row">
    ${isRunning && html`<button onClick=${finish(null)}>End</button>`}
    <button class="danger" onClick=${remove}>Delete</button>
  </div><//>`;
  const span = `${isRunning ? "since" : "from"} ${format.moment(started_at)}${isRunning ? "" : ` to ${format.moment(finished_at)}`}`;
  const note = html`In <${Link} to=${{ view: "placements", id: placement }}>${placement}<//>, ${span}.`;
  const title = html`${name}<${Badge} kind=${isRunning ? "bandit" : "off"}>${status}<//>`;
  return html`<${Card} title=${title} note=${note} actions=${actions}>
    ${warnings.map((text) => html`<${Notice} tone="bad">${text}<//>`)}
    <${Table} headings=${["Variant", "#Users", "#Revenue per user", "#Purchases per user", "#Reward per user"]} rows=${rows} />
  <//>`;
}

export function ExperimentsView({ bandit }) {
  const loaded = useLive(() => listed(bandit), []);
  return html`
    <${Title}>Experiments<//>
    <${Loaded} from=${loaded}>${(all) => html`<div id="experiments" class="stack">
      <p class="muted">
        A lift is against the first variant. Look as often as you like: it turns green or red once its interval leaves no
        doubt. To start one, change a <${Link} to=${{ view: "placements" }}>placement<//> and press “Test first”.
      </p>
      ${all.length === 0 && html`<section class="card"><${Empty}>No experiment has been started.<//></section>`}
      ${all
        .toSorted((one, other) => other.started_at - one.started_at)
        .map((each) => html`<${Experiment} key=${each.name} bandit=${bandit} experiment=${each} onChange=${loaded.reload} />`)}
    </div>`}<//>`;
}
