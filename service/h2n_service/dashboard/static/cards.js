// Items as people know them: by title and picture.

import { Link } from "./address.js";
import { call } from "./api.js";
import { Badge } from "./parts.js";
import { html, useState } from "./vendor/preact.js";

const AT_ONCE = 500;
const STATES = { blocked: "blocked", inactive: "inactive", expired: "expired", unknown: "not in the catalogue" };

/** Returns a function from each of these ids to its card. */
export async function loadCards(bandit, ids) {
  const [wanted, found] = [[...new Set(ids.filter((id) => id != null))], new Map()];
  for (let start = 0; start < wanted.length; start += AT_ONCE) {
    const cards = await call("POST", "console/cards", { bandit }, { ids: wanted.slice(start, start + AT_ONCE) });
    for (const card of cards) found.set(card.id, card);
  }
  return (id) => found.get(id) ?? { id, state: wanted.includes(id) ? "unknown" : "active" };
}

/** A page of items as cards. An item with exactly that id comes first, then the closest titles, then the rest by id. */
export async function searchItems(bandit, search, limit, cursor) {
  const exact = search.trim();
  const [{ items, next_cursor }, closest] = await Promise.all([
    call("GET", "items", { bandit, search, limit, cursor }),
    exact ? call("GET", "console/closest", { bandit, search }) : [],
  ]);
  const others = items.map(({ id }) => id).filter((id) => !closest.includes(id));
  const listed = [...(cursor ? [] : closest), ...others];
  const card = await loadCards(bandit, [...listed, exact || null]).catch(() => loadCards(bandit, listed));
  const first = exact && !cursor && card(exact).title !== undefined ? [exact] : [];
  return { cards: [...new Set([...first, ...listed])].map(card), next: next_cursor };
}

export const nameOf = (card) => card.title ?? card.id;

/** Without a picture, its initial on a colour that its department shares. */
export function Picture({ card, large }) {
  const [broken, setBroken] = useState(null);
  const kind = large ? "picture large" : "picture";
  if (card.image && broken !== card.image) {
    return html`<img class=${kind} src=${card.image} alt="" loading="lazy" onError=${() => setBroken(card.image)} />`;
  }
  const department = [...(card.category ?? "").split(" > ")[0]];
  const hue = department.reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 360, 220);
  return html`<span class=${kind} style=${{ "--hue": `${hue}` }} data-initial=${[...nameOf(card)][0]}
    aria-hidden="true" />`;
}

export const State = ({ card }) => card.state in STATES && html`<${Badge} kind="off">${STATES[card.state]}<//>`;

export const ItemLink = ({ card }) =>
  card.state === "unknown" ? card.id : html`<${Link} to=${{ view: "items", id: card.id }}>${nameOf(card)}<//>`;

/** `children` go under the line with its id and category. */
export function Item({ card, plain, badges, children }) {
  const detail = [card.title && card.id, ...(card.facts ?? []), card.category].filter(Boolean).join(" · ");
  return html`<span class="item">
    <${Picture} card=${card} />
    <span>
      <span class="name">${plain ? nameOf(card) : html`<${ItemLink} card=${card} />`}</span>
      <${State} card=${card} />${badges}
      <span class="muted detail" title=${detail}>${detail}</span>
      ${children}
    </span>
  </span>`;
}
