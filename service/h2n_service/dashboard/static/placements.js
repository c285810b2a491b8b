// Every placement that is saved or has had traffic, with what it earns.

import { go, Link } from "./address.js";
import { call } from "./api.js";
import { inWords, readFilter } from "./filter.js";
import * as format from "./format.js";
import { useLive } from "./loading.js";
import { describeLift, ForAdmins, Form, Input, Loaded, Table, Title } from "./parts.js";
import { html, useState } from "./vendor/preact.js";

function summary(saved) {
  if (!saved) return "Nothing saved";
  const some = (listed, ...nouns) =>
    listed && Object.keys(listed).length > 0 && format.counted(Object.keys(listed).length, ...nouns);
  const parts = [
    saved.k && format.counted(saved.k, "item"),
    saved.strategy,
    saved.objective && `aims at ${saved.objective.attribute ?? saved.objective}`,
    saved.public && "open to browsers",
    saved.where && inWords(readFilter(saved.where)),
    some(saved.boost, "boost"),
    some(saved.max_per, "cap"),
    some(saved.pinned_items, "pin"),
    some(saved.categories, "category", "categories"),
    some(saved.only, "allowed item"),
    some(saved.exclude, "excluded item"),
    saved.exclude_history && "leaves out what was met",
  ];
  return parts.filter(Boolean).join(" · ") || "No rules";
}

function Lift({ lift }) {
  const { value, tone, detail } = describeLift(lift, "Nothing to compare yet");
  return html`<strong class=${tone}>${value}</strong><p class="muted optional">${detail}</p>`;
}

const row = ({ name, saved, rounds, mean_reward, lift_vs_random, lift_vs_holdout }) => [
  name,
  html`<${Link} class="name" to=${{ view: "placements", id: name }}>${name}<//>
    <p class="muted optional">${summary(saved)}</p>`,
  format.count(rounds),
  format.reward(mean_reward),
  html`<${Lift} lift=${lift_vs_random} />`,
  html`<${Lift} lift=${lift_vs_holdout} />`,
];

export function PlacementsView({ bandit, period }) {
  const loaded = useLive(() => call("GET", "console/placements", { bandit, window_seconds: period }), [period]);
  const [name, setName] = useState("");
  const create = html`<${Form} class="row" onSubmit=${() => name.trim() && go({ id: name.trim() })}>
    <${Input} aria-label="Name of a new placement" placeholder="A name, such as home" required value=${name}
      onInput=${setName} />
    <button class="primary">New placement</button>
  <//>`;
  const headings = ["Placement", "#Rounds", "#Mean reward", "#Lift over random", "#Lift over holdout"];
  const whenEmpty =
    "A placement is a spot on your site, such as home or cart. Requests that name it follow the rules saved here.";
  return html`
    <${Title} actions=${html`<${ForAdmins}>${create}<//>`}>Placements<//>
    <section id="placements" class="card" aria-busy=${loaded.isBehind}>
      <${Loaded} from=${loaded}>${(all) =>
        html`<${Table} headings=${headings} rows=${all.map(row)} whenEmpty=${whenEmpty} />`}<//>
    </section>`;
}
