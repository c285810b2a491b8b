// A saved placement as its form holds it, and back. Slots count from 1 here, and from 0 on the server.

import { toJson } from "./api.js";
import { readFilter, readNumber, Unfinished, writeFilter } from "./filter.js";

const HOUR = 3600;
// Each field of a draft: its name on the server, and in the form.
const FIELDS = {
  k: ["k", "Items to show"],
  strategy: ["strategy", "Order"],
  halfLife: ["half_life_seconds", "Half-life"],
  objective: ["objective", "Aim at"],
  relation: ["relation", "Beside a product"],
  window: ["reward_window_seconds", "Reward window"],
  where: ["where", "Filter"],
  boosts: ["boost", "Boosts", "Boost"],
  caps: ["max_per", "Caps"],
  pins: ["pinned_items", "Pins", "Pin"],
  history: ["exclude_history", "Leave out what the user has met", "Rule"],
  categories: ["categories", "Only these categories", "Category"],
  only: ["only", "Only these items", "Allowed item"],
  exclude: ["exclude", "Never these items", "Excluded item"],
  isPublic: ["public", "Open to browsers"],
  shown: ["return_attributes", "Attributes in answers", "Attribute"],
};
const PARTS = { factor: "factor", slot: "slot", where: "filter", at_least: "count", within_seconds: "span in seconds" };

/** The fields in which two drafts differ. */
export const differences = (one, other) => Object.keys(FIELDS).filter((each) => toJson(one[each]) !== toJson(other[each]));
export const labelOfField = (field) => FIELDS[field][1];
export const labelOfSaved = (name) => Object.values(FIELDS).find(([each]) => each === name)?.[1] ?? name;

/** The server's refusal of a placement, in the form's words and numbering. */
export function inFormWords({ message, field = "", code }) {
  if (code === "changed_since") return "Someone else has changed this placement. Their changes are shown above it.";
  const [, name, place, part] = /^(?:draft\.|variants\.\w+\.)?(\w+)(?:\[(\d+)\])?(?:\.(.+))?/.exec(field ?? "") ?? [];
  const [, label, noun] = Object.values(FIELDS).find(([each]) => each === name) ?? [];
  if (!label) return message;
  const subject = place && noun ? `${noun} ${Number(place) + 1}` : label;
  const detail = name === "max_per" ? part : PARTS[/^\w+/.exec(part ?? "")?.[0]];
  const problem = message.startsWith(`${field}: `) ? message.slice(field.length + 2) : message;
  return `${subject}${detail ? `, ${detail}` : ""}: ${problem}`;
}

export function readPlacement(saved) {
  const { objective } = saved;
  return {
    strategy: saved.strategy ?? "",
    halfLife: saved.half_life_seconds == null ? "" : `${saved.half_life_seconds / HOUR}`,
    // An attribute's key follows a colon.
    objective: objective?.attribute == null ? (objective ?? "") : `:${objective.attribute}`,
    isPublic: saved.public === true,
    // True stands for all of them.
    shown: saved.return_attributes || [],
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
  const seconds = (hours, what) => (hours.trim() ? Number((HOUR * readNumber(hours, what)).toPrecision(15)) : null);
  const unlessEmpty = (listed) => (Object.keys(listed).length > 0 ? listed : null);
  const caps = draft.caps.map(({ key, most }) => [key, readNumber(most, "A cap")]);
  if (caps.some(([key]) => !key)) throw new Unfinished("A cap needs an attribute.");
  if (new Map(caps).size < caps.length) throw new Unfinished("Two caps name the same attribute.");
  if (draft.shown !== true && draft.shown.includes("")) throw new Unfinished("An attribute in answers needs a key.");
  const pins = draft.pins.map(({ id, slot }) => ({ id, slot: readNumber(slot, "A pin's slot") - 1 }));
  if (pins.some(({ slot }) => !(Number.isInteger(slot) && slot >= 0 && slot < 1e6))) {
    throw new Unfinished("A pin's slot is a whole number, and the first is 1.");
  }
  if (new Set(pins.map(({ slot }) => slot)).size < pins.length) throw new Unfinished("Two pins have the same slot.");
  const history = draft.history.map(({ event, hours, times }) => ({
    event,
    within_seconds: seconds(hours, "A rule's span"),
    at_least: readNumber(times, "A rule's count"),
  }));
  const fields = {
    strategy: draft.strategy || null,
    half_life_seconds: draft.strategy === "trending" ? seconds(draft.halfLife, "The half-life") : null,
    objective: draft.objective.startsWith(":") ? { attribute: draft.objective.slice(1) } : draft.objective || null,
    public: draft.isPublic || null,
    return_attributes: draft.shown === true || unlessEmpty(draft.shown),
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
