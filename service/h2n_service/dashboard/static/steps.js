// What a bandit that is not yet in full use needs next.

import { serverUrl } from "./address.js";
import { call, key } from "./api.js";
import { useLive } from "./loading.js";
import { Card } from "./parts.js";
import { html } from "./vendor/preact.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** A user who exists, and an item of the latest round. */
async function loadExamples(bandit) {
  const [{ users }, rounds] = await Promise.all([
    call("GET", "users", { bandit, limit: 1 }),
    call("GET", "console/rounds", { bandit }),
  ]);
  return { user: users[0]?.id, round: rounds.find(({ item_ids }) => item_ids.length > 0) };
}

function steps({ bandit, items, events, imported, rounds, rewards }, { user, round } = {}) {
  const [flags, query] =
    bandit === "default" ? [`--url ${serverUrl}`, ""] : [`--url ${serverUrl} --bandit ${bandit}`, `?bandit=${bandit}`];
  const header = key.get() ? ' -H "Authorization: Bearer $H2N_ADMIN_KEY"' : "";
  const post = (route, body) => `curl '${serverUrl}/${route}${query}'${header} -d ${quoted(JSON.stringify(body))}`;
  // A bandit may do without the earlier steps: with inline candidates, or with no past.
  return [
    [
      "Add your items",
      items + rounds > 0,
      "From a file, or with PUT /items.",
      `h2n import items products.csv ${flags}`,
    ],
    [
      "Add what users did",
      events + imported + rounds > 0,
      "Past orders or views make the first answers personal.",
      `h2n import events orders.csv ${flags}`,
    ],
    [
      "Ask what to show",
      rounds > 0,
      "Users shows what each one would get.",
      post("recommend", { user_id: user, k: 5 }),
    ],
    [
      "Report what happened",
      rewards > 0,
      "H2N learns from each reward.",
      round && post("feedback", { round_id: round.round_id, item_id: round.item_ids[0], reward: 1 }),
    ],
  ];
}

export function NextStep({ stats }) {
  const next = steps(stats).findIndex(([, isDone]) => !isDone);
  const examples = useLive(async () => (next > 1 ? loadExamples(stats.bandit) : {}), [next]);
  if (next < 0) return null;
  const all = steps(stats, examples.data ?? {});
  const keyNote = key.get() ? " Set H2N_ADMIN_KEY to your key first." : "";
  const step = ([title, isDone, why, command], place) => html`
    <li class=${isDone ? "done" : ""} aria-current=${place === next ? "step" : undefined}>
      <strong>${title}</strong>${isDone && html`<span class="good"> ✓ done</span>`}
      ${place === next && html`<p class="muted">${why}${keyNote}</p>`}
      ${place === next && !examples.isBehind && command && html`<pre>${command}</pre>`}
    </li>`;
  return html`<${Card} id="next-step" size="whole" title="Next step"><ol>${all.map(step)}</ol><//>`;
}
