// A `where` as a form holds it, and back. A group is {isAny, parts}; a condition is {key, operator, values}, and each
// value is {kind, text}, since 1, "1" and true are three values to a filter. `isBlank` tells one that is yet
// to be typed from a saved empty text.

import { fromJson } from "./api.js";

export const OPERATORS = {
  $eq: "is",
  $ne: "is not",
  $lt: "is under",
  $lte: "is at most",
  $gt: "is over",
  $gte: "is at least",
  $in: "is one of",
  $nin: "is none of",
  present: "has a value",
  absent: "has no value",
};
export const KINDS = { text: "text", number: "number", boolean: "yes or no", null: "no value" };
const SPECIAL_KEYS = { $category: "Category", $id: "Item id" };
const MOST_SPELLED = 5;

export const takesList = (operator) => operator === "$in" || operator === "$nin";
export const takesValue = (operator) => operator.startsWith("$");
export const labelOf = (key) => (Object.hasOwn(SPECIAL_KEYS, key) ? SPECIAL_KEYS[key] : key);

function readValue(value) {
  const kind = value === null ? "null" : ({ string: "text", boolean: "boolean" }[typeof value] ?? "number");
  return { kind, text: `${value ?? ""}` };
}

function readCondition(key, operator, operand) {
  if (operator === "$exists") return { key, operator: operand ? "present" : "absent", values: [] };
  return { key, operator, values: (takesList(operator) ? operand : [operand]).map(readValue) };
}

const unwrapped = (group) => (group.parts.length === 1 ? group.parts[0] : group);

export function readFilter(where) {
  const parts = Object.entries(where ?? {}).flatMap(([key, given]) => {
    if (key === "$and") return given.map(readFilter).flatMap((each) => (each.isAny ? [each] : each.parts));
    if (key === "$or")
      return [{ isAny: true, parts: given.map(readFilter).map((each) => (each.isAny ? each : unwrapped(each))) }];
    const operators = given !== null && typeof given === "object" ? given : { $eq: given };
    return Object.entries(operators).map(([operator, operand]) => readCondition(key, operator, operand));
  });
  return parts.length === 1 && parts[0].isAny ? parts[0] : { isAny: false, parts };
}

/** Something that the person must still fill in or correct. */
export class Unfinished extends Error {}

export function readNumber(text, what) {
  const typed = `${text}`.trim();
  if (!typed || !Number.isFinite(Number(typed))) throw new Unfinished(`${what} needs a number, such as 12.5.`);
  return /^-?[1-9]\d*$/.test(typed) ? fromJson(typed) : Number(typed);
}

function writeValue({ kind, text, isBlank }, key) {
  if (kind === "text" && isBlank) throw new Unfinished(`The condition on ${labelOf(key)} needs a value.`);
  // An import stores dates as numbers, and a filter compares those with a date.
  if (kind === "number" && /^\d{4}-\d\d-\d\d/.test(text) && Date.parse(text)) return text.trim();
  if (kind === "number") return readNumber(text, `The condition on ${labelOf(key)}`);
  return { text, boolean: text !== "false", null: null }[kind];
}

function writeCondition({ key, operator, values }) {
  if (!key) throw new Unfinished("A condition needs an attribute.");
  if (key.startsWith("$") && labelOf(key) === key) {
    throw new Unfinished(`An attribute's key cannot start with $. For “or”, add a group.`);
  }
  if (!takesValue(operator)) return { [key]: { $exists: operator === "present" } };
  const operands = values.map((value) => writeValue(value, key));
  if (takesList(operator)) return { [key]: { [operator]: operands } };
  return { [key]: operator === "$eq" ? operands[0] : { [operator]: operands[0] } };
}

export function writeFilter(part) {
  if (!part.parts) return writeCondition(part);
  const filters = part.parts.map(writeFilter);
  if (part.isAny && filters.length > 0) return { $or: filters };
  const entries = filters.flatMap(Object.entries);
  return new Map(entries).size === entries.length ? Object.fromEntries(entries) : { $and: filters };
}

function spell({ kind, text }) {
  return { text: `“${text}”`, number: text, boolean: text === "false" ? "no" : "yes", null: "without a value" }[kind];
}

export function inWords(part, isNested = false) {
  if (part.parts) {
    const words = part.parts.map((each) => inWords(each, true)).join(part.isAny ? " or " : " and ") || "anything";
    return isNested && part.parts.length > 1 ? `(${words})` : words;
  }
  const more = part.values.length > MOST_SPELLED ? [`${part.values.length - MOST_SPELLED} more`] : [];
  const values = [...part.values.slice(0, MOST_SPELLED).map(spell), ...more].join(", ");
  return `${labelOf(part.key)} ${OPERATORS[part.operator]} ${values}`.trim();
}
