// The pieces of a form that edit a list, or choose an item.

import { Item, searchItems } from "./cards.js";
import * as format from "./format.js";
import { useLoaded } from "./loading.js";
import { Input, Loaded } from "./parts.js";
import { html, useRef, useState } from "./vendor/preact.js";

const MOST_LISTED = 30;
const OFFERED = 6;

export const Add = ({ onClick, children }) =>
  html`<button type="button" class="small" onClick=${onClick}>+ ${children}</button>`;

/** `children(entry, change)` draws one entry, and `footer` what adds one. A long list unfolds a part at a time. */
export function List({ entries, onChange, noun, footer, inline, children }) {
  const [most, setMost] = useState(MOST_LISTED);
  const box = useRef();
  function remove(place) {
    box.current.focus({ preventScroll: true }); // its button is about to go
    onChange(entries.toSpliced(place, 1));
  }
  const entry = (each, place) =>
    (place < most || place === entries.length - 1) &&
    html`<div class="entry">
      ${children(each, (changed) => onChange(entries.with(place, changed)))}
      <button type="button" class="small remove" aria-label="Remove ${noun} ${place + 1}"
        onClick=${() => remove(place)}>×</button>
    </div>`;
  const folded = entries.length - most - 1;
  return html`<div class="entries ${inline ? "inline" : ""}" ref=${box} tabindex="-1">
    ${entries.map(entry)}
    <div class="row">
      ${folded > 0 && html`<button type="button" class="small"
        onClick=${() => setMost(4 * most)}>Show more of ${format.count(folded)} hidden</button>`}
      ${footer}
    </div>
  </div>`;
}

/** A search, whose results are buttons. */
export function ItemPicker({ bandit, label, onPick }) {
  const [search, setSearch] = useState("");
  const box = useRef();
  const found = useLoaded(async () => search.trim() && searchItems(bandit, search, OFFERED), [search], { delay: 150 });
  function pick(card) {
    setSearch("");
    box.current.querySelector("input").focus();
    onPick(card.id);
  }
  const offer = (card) =>
    html`<button type="button" key=${card.id} onClick=${() => pick(card)}><${Item} card=${card} plain /></button>`;
  return html`<div class="picker" ref=${box}>
    <${Input} type="search" aria-label=${label} placeholder=${label} maxlength="512" value=${search}
      onInput=${setSearch} />
    ${
      search.trim() &&
      html`<div class="offers" aria-busy=${found.isBehind}>
      <${Loaded} from=${found}>${({ cards }) =>
        (cards.length > 0 ? cards.slice(0, OFFERED).map(offer) : html`<p class="muted">No item matches.</p>`)}<//>
    </div>`
    }
  </div>`;
}
