// Editing a filter: conditions on attributes, in groups of which all or any must hold.

import { Add, List } from "./editors.js";
import { KINDS, labelOf, OPERATORS, takesList, takesValue } from "./filter.js";
import { Flaw, Input, Select } from "./parts.js";
import { createContext, html, useContext, useState } from "./vendor/preact.js";

/** The draft's latest preview, which says what in it has no effect. */
export const Previewed = createContext(null);

export function UnknownValues({ name, values }) {
  const { unknown_keys = [], unknown_values = [] } = useContext(Previewed) ?? {};
  if (unknown_keys.includes(name)) return html`<${Flaw}>No item has the attribute “${name}”.<//>`;
  const unknown = unknown_values.filter(([key, value]) => key === name && values.includes(value));
  const listed = [...new Set(unknown.map(([, value]) => `“${value}”`))].join(" or ");
  return html`<${Flaw}>${listed && `No item has the ${labelOf(name).toLowerCase()} ${listed}.`}<//>`;
}

const OTHER = "$other"; // no attribute's key starts with $
const blank = (kind) => ({ kind, text: "", isBlank: true });
export const newCondition = () => ({ key: "", operator: "$eq", values: [blank("text")] });

/** What the catalogue offers to a rule, from an answer of /console/keys. Each key's values are a datalist. */
export function vocabulary({ keys, categories }) {
  const all = [
    { key: "$category", kind: "text", values: categories },
    { key: "$id", kind: "text", values: [] },
    ...keys,
  ];
  return new Map(all.map((each, place) => [each.key, { ...each, list: `values-${place}` }]));
}

export const Suggestions = ({ known }) =>
  [...known.values()].map(
    ({ list, values }) => html`<datalist id=${list}>${values.map((each) => html`<option value=${each} />`)}</datalist>`,
  );

/** One of `options`, or a key that is typed, since only a sample of the catalogue is looked at. */
export function KeyChooser({ value, options, onChange }) {
  const [typed, setTyped] = useState(null);
  const isTyped = typed === value || (value !== "" && !options.some(([key]) => key === value));
  function choose(key) {
    setTyped(key === OTHER ? "" : null);
    onChange(key === OTHER ? "" : key);
  }
  return html`
    <${Select} aria-label="Attribute" value=${isTyped ? OTHER : value} onChange=${choose}
      options=${[["", "Choose…"], ...options, [OTHER, "Another…"]]} />
    ${isTyped && html`<${Input} aria-label="Attribute's key" value=${value} onInput=${(key) =>
      (setTyped(key), onChange(key))} />`}`;
}

function Value({ value: { kind, text }, list, onChange }) {
  const set = (changed) => onChange({ kind, text: changed, isBlank: !changed });
  if (kind === "null") return html`<span class="muted">no value</span>`;
  if (kind === "boolean") {
    return html`<${Select} aria-label="Value" value=${`${text !== "false"}`} options=${[
      ["true", "yes"],
      ["false", "no"],
    ]} onChange=${set} />`;
  }
  return html`<${Input} aria-label="Value" class=${kind} list=${kind === "text" ? list : undefined} value=${text}
    onInput=${set} />`;
}

function Condition({ part, known, onChange }) {
  const { key, operator, values } = part;
  const { kind: usual = "text", list } = known.get(key) ?? {};
  const kind = values[0]?.kind ?? usual;
  const set = (changes) => onChange({ ...part, ...changes });
  const withKind = (chosen) => values.map((each) => ({ ...each, kind: chosen }));
  function setOperator(chosen) {
    const kept = takesList(chosen) ? values : values.slice(0, 1);
    set({ operator: chosen, values: !takesValue(chosen) ? [] : kept.length > 0 ? kept : [blank(kind)] });
  }
  const value = (each, change) => html`<${Value} value=${each} list=${list} onChange=${change} />`;
  const another = html`<${Add} onClick=${() => set({ values: [...values, blank(kind)] })}>Value<//>`;
  return html`<div class="condition row">
    <${KeyChooser} value=${key} options=${[...known.keys()].map((each) => [each, labelOf(each)])}
      onChange=${(chosen) => set({ key: chosen, values: withKind(known.get(chosen)?.kind ?? "text") })} />
    <${Select} aria-label="Test" value=${operator} options=${Object.entries(OPERATORS)} onChange=${setOperator} />
    ${
      takesList(operator)
        ? html`<${List} inline noun="value" entries=${values} footer=${another}
          onChange=${(changed) => set({ values: changed.length > 0 ? changed : [blank(kind)] })}>${value}<//>`
        : takesValue(operator) && value(values[0], (changed) => set({ values: [changed] }))
    }
    ${
      takesValue(operator) &&
      key &&
      (kind !== known.get(key)?.kind || known.get(key).is_mixed) &&
      html`<${Select} class="quiet" aria-label="Kind of value" value=${kind} options=${Object.entries(KINDS)}
        onChange=${(chosen) => set({ values: withKind(chosen) })} />`
    }
    <${UnknownValues} name=${key} values=${values.map(({ text }) => text.trim())} />
  </div>`;
}

export function FilterForm({ part: group, known, onChange, isNested }) {
  const add = (part) => onChange({ ...group, parts: [...group.parts, part] });
  // A group without conditions holds for every item, so it goes with its last one.
  const setParts = (parts) => onChange({ ...group, parts: parts.filter((part) => part.parts?.length !== 0) });
  const footer = html`
    <${Add} onClick=${() => add(newCondition())}>Condition<//>
    ${group.parts.length > 0 && !isNested &&
      html`<${Add} onClick=${() => add({ isAny: !group.isAny, parts: [newCondition()] })}>Group<//>`}`;
  return html`<div class="filter ${isNested ? "nested" : ""}">
    ${
      (group.parts.length > 1 || isNested) &&
      html`<${Select} aria-label="Which must hold" value=${group.isAny ? "any" : "all"}
        options=${[
          ["all", "All of these"],
          ["any", "Any of these"],
        ]} onChange=${(which) => onChange({ ...group, isAny: which === "any" })} />`
    }
    <${List} noun="condition" entries=${group.parts} footer=${footer}
      onChange=${setParts}>
      ${(part, change) =>
        html`<${part.parts ? FilterForm : Condition} part=${part} known=${known} onChange=${change} isNested />`}
    <//>
  </div>`;
}
