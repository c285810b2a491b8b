// A saved placement as its form holds it, and back. Slots count from 1 here, and from 0 on the server.

import { readFilter, readNumber, Unfinished, writeFilter } from "./filter.js";

const HOUR = 3600;
// The form has no field for these, and a save must not lose them.
const KEPT = ["strategy", "half_life_seconds", "objective", "return_attributes", "public"];

export function readPlacement(saved) {
  return {
    kept: Object.fromEntries(KEPT.map((name) => [name, saved[name] ?? null])),
    k: `${saved.k ?? ""}`,
    relation: saved.relation ?? "",
    window: `${saved.reward_window_seconds ?? ""}`,
    where: readFilter(saved.where),
    // Null is no filter, and an empty list leaves nothing.
    categories: saved.categories ?? null,
    only: saved.only ?? null,
    exclude: saved.exclude ?? [],
    history: [saved.exclude_history ?? []].flat().map(({ event, within_seconds, at_least = 1 }) => ({
      event,
      hours: within_seconds == null ? "" : `${within_seconds / HOUR}`,
      times: `${at_least}`,
    })),
    boosts: (saved.boost ?? []).map(({ where, factor }) => ({ where: readFilter(where), factor: `${factor}` })),
    caps: Object.entries(saved.max_per ?? {}).map(([key, most]) => ({ key, most: `${most}` })),
    pins: (saved.pinned_items ?? []).map(({ id, slot }) => ({ id, slot: `${slot + 1}` })),
  };
}

/** Throws `Unfinished`. */
export function writePlacement(draft) {
  const optional = (text, what) => (text.trim() ? readNumber(text, what) : null);
  const unlessEmpty = (listed) => (Object.keys(listed).length > 0 ? listed : null);
  const caps = draft.caps.map(({ key, most }) => [key, readNumber(most, "A cap")]);
  if (caps.some(([key]) => !key)) throw new Unfinished("A cap needs an attribute.");
  if (new Map(caps).size < caps.length) throw new Unfinished("Two caps name the same attribute.");
  const pins = draft.pins.map(({ id, slot }) => ({ id, slot: readNumber(slot, "A pin's slot") - 1 }));
  if (pins.some(({ slot }) => slot < 0)) throw new Unfinished("Slots count from 1.");
  if (new Set(pins.map(({ slot }) => slot)).size < pins.length) throw new Unfinished("Two pins have the same slot.");
  const history = draft.history.map(({ event, hours, times }) => ({
    event,
    within_seconds: hours.trim() ? Number((HOUR * readNumber(hours, "A rule's span")).toPrecision(15)) : null,
    at_least: readNumber(times, "A rule's count"),
  }));
  const fields = {
    ...draft.kept,
    k: optional(draft.k, "The number of items"),
    relation: draft.relation || null,
    reward_window_seconds: optional(draft.window, "The reward window"),
    where: unlessEmpty(writeFilter(draft.where)),
    categories: draft.categories,
    only: draft.only,
    exclude: unlessEmpty(draft.exclude),
    exclude_history: unlessEmpty(history),
    boost: unlessEmpty(
      draft.boosts.map(({ where, factor }) => ({ where: writeFilter(where), factor: readNumber(factor, "A boost") })),
    ),
    max_per: unlessEmpty(Object.fromEntries(caps)),
    pinned_items: unlessEmpty(pins),
  };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));
}
