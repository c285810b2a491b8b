// A slate that was asked for as a preview, with its reasons in words.

import { call } from "./api.js";
import { Item, loadCards, nameOf } from "./cards.js";
import * as format from "./format.js";
import { Badge, Table } from "./parts.js";
import { html } from "./vendor/preact.js";

const REASONS = {
  similar_to: (other) => `Like ${other}`,
  follows: (other) => `Often follows ${other}`,
  bought_with: (other) => `Bought with ${other}`,
  taken_before: () => "They took it before",
  category: (_, category) => `They like ${category.split(" > ").at(-1)}`,
  popular: () => "Popular",
  trending: () => "Trending",
  context: () => "Suits the context",
  new: () => "New, and on trial",
  explored: () => "A random draw",
  pinned: () => "Pinned",
  boosted: () => "Boosted",
};

export async function withCards(bandit, slate) {
  const ids = slate.items.flatMap(({ id, because }) => [id, ...because.map(({ item_id }) => item_id)]);
  return { ...slate, card: await loadCards(bandit, ids) };
}

/** Opens no round, and leaves out the uniform draw. A `draft` stands in for the saved placement. */
export async function loadSlate(bandit, request, draft) {
  const body = { request: { ...request, explain: true }, draft };
  return withCards(bandit, await call("POST", "console/preview", { bandit }, body));
}

function inWords({ kind, item_id, category }, card) {
  return REASONS[kind]?.(item_id != null && nameOf(card(item_id)), category) ?? kind;
}

/** `mark` gives an item's badge, if it has one, from its id and slot. */
export function Slate({ slate: { items, card, variant, model_version, eligible }, mark = () => null }) {
  const rows = items.map(({ id, because, expected_reward }, slot) => {
    const reasons = [...new Set(because.map((reason) => inWords(reason, card)))].join(" · ");
    const badge = mark(id, slot) && html`<${Badge} kind="explored">${mark(id, slot)}<//>`;
    const item = html`<${Item} card=${card(id)} badges=${badge}><span class="reasons">${reasons}</span><//>`;
    return [id, slot + 1, item, format.reward(expected_reward)];
  });
  const source = variant === "holdout" ? "From the holdout's list" : `From version ${model_version}`;
  return html`
    <${Table} headings=${["#Slot", "Item", "#Expected reward"]} rows=${rows} whenEmpty="No item is eligible." />
    <p class="muted">${source}${eligible != null && `, out of ${format.counted(eligible, "eligible item")}`}.</p>`;
}
