// The form for all that a placement can save.

import { Item, loadCards } from "./cards.js";
import { Add, ItemPicker, List } from "./editors.js";
import { FilterForm, KeyChooser, newCondition, Previewed, UnknownValues } from "./filter_form.js";
import { useLoaded } from "./loading.js";
import { Field, Flaw, Input, Select } from "./parts.js";
import { html, useContext } from "./vendor/preact.js";

const RELATIONS = [
  ["", "As the request says"],
  ["similar", "Similar items"],
  ["together", "Bought together"],
];
const STRATEGIES = [
  ["", "For each user"],
  ["trending", "Trending"],
  ["newest", "Newest"],
  ["buy_again", "Buy it again"],
];
const ENCOUNTERS = [
  ["shown", "was shown"],
  ["offered", "was offered"],
  ["rewarded", "rewarded"],
  ["any", "did anything with"],
];

const Part = ({ id, title, note, children }) =>
  html`<fieldset id=${id}><legend>${title}</legend>${note && html`<p class="muted">${note}</p>`}${children}</fieldset>`;

const Count = ({ label, ...attributes }) =>
  html`<${Input} class="number" inputmode="decimal" aria-label=${label} ...${attributes} />`;

/** A list whose last entry, once removed, takes the filter with it: an empty one would leave nothing to show. */
const orNone = (onChange) => (entries) => onChange(entries.length > 0 ? entries : null);

function Items({ bandit, ids, card, label, onChange }) {
  const picker = html`<${ItemPicker} bandit=${bandit} label=${label}
    onPick=${(id) => onChange([...new Set([...ids, id])])} />`;
  return html`<${List} noun="item" entries=${ids} footer=${picker} onChange=${onChange}>
    ${(id) => html`<${Item} card=${card(id)} plain />`}
  <//>`;
}

function Boosts({ boosts, known, onChange }) {
  const first = { where: { isAny: false, parts: [newCondition()] }, factor: "1.5" };
  const add = html`<${Add} onClick=${() => onChange([...boosts, first])}>Boost<//>`;
  return html`<${Part} id="boosts" title="Boosts"
    note="A factor over 1 raises the matching items, and one under 1 buries them.">
    <${List} noun="boost" entries=${boosts} onChange=${onChange} footer=${add}>
      ${(boost, change) => html`<div class="filter nested">
        <div class="row">Multiply by <${Count} label="Factor" value=${boost.factor}
          onInput=${(factor) => change({ ...boost, factor })} /> where</div>
        <${FilterForm} part=${boost.where} known=${known} onChange=${(where) => change({ ...boost, where })} />
      </div>`}
    <//>
  <//>`;
}

function Caps({ caps, known, onChange }) {
  const keys = [...known.keys()].filter((key) => !key.startsWith("$") && key !== "category");
  const options = [["category", "Category"], ...keys.map((key) => [key, key])];
  const add = () => onChange([...caps, { key: caps.length > 0 ? "" : "category", most: "2" }]);
  return html`<${Part} id="caps" title="Caps">
    <${List} noun="cap" entries=${caps} onChange=${onChange} footer=${html`<${Add} onClick=${add}>Cap<//>`}>
      ${(cap, change) => html`<div class="row">
        At most <${Count} label="Most items" value=${cap.most}
          onInput=${(most) => change({ ...cap, most })} /> with the same
        <${KeyChooser} value=${cap.key} options=${options} onChange=${(key) => change({ ...cap, key })} />
        <${UnknownValues} name=${cap.key} values=${[]} />
      </div>`}
    <//>
  <//>`;
}

function whySkipped(slot, previewed) {
  const warning = previewed?.warnings?.find((each) => each.includes(` to slot ${slot - 1} has no effect: `));
  const cause = warning?.split("has no effect: ").at(-1);
  if (!cause) return null;
  if (cause.startsWith("slots")) return `Skipped: the last slot that is shown is ${previewed.slots}.`;
  return `Skipped: ${cause.replace("max_per", "a cap")}`;
}

function Pins({ bandit, pins, card, onChange }) {
  const previewed = useContext(Previewed);
  function add(id) {
    let slot = 1;
    while (pins.some((pin) => Number(pin.slot) === slot)) slot += 1;
    if (!pins.some((pin) => pin.id === id)) onChange([...pins, { id, slot: `${slot}` }]);
  }
  const picker = html`<${ItemPicker} bandit=${bandit} label="Find an item to pin" onPick=${add} />`;
  return html`<${Part} id="pins" title="Pins">
    <${List} noun="pin" entries=${pins} onChange=${onChange} footer=${picker}>
      ${(pin, change) => html`<div><div class="row pin">
        Slot <${Count} label="Slot" value=${pin.slot} onInput=${(slot) => change({ ...pin, slot })} />
        <${Item} card=${card(pin.id)} plain />
      </div><${Flaw}>${whySkipped(pin.slot, previewed)}<//></div>`}
    <//>
  <//>`;
}

function HistoryRules({ rules, types, onChange }) {
  const events = [
    ...new Map([
      ...rules.map(({ event }) => [event, event]),
      ...ENCOUNTERS,
      ...types.map((type) => [type, `has a ${type} of`]),
    ]),
  ];
  const add = () => onChange([...rules, { event: "purchase", hours: "", times: "1" }]);
  return html`<${Part} id="met" title="Leave out what the user has met">
    <${List} noun="rule" entries=${rules} onChange=${onChange} footer=${html`<${Add} onClick=${add}>Rule<//>`}>
      ${(rule, change) => html`<div class="row">
        What the user <${Select} aria-label="Event" value=${rule.event} options=${events}
          onChange=${(event) => change({ ...rule, event })} />
        <span class="row"><${Count} label="Times" value=${rule.times}
          onInput=${(times) => change({ ...rule, times })} /> or more times</span>
        <span class="row">in <${Count} label="Hours" placeholder="all" value=${rule.hours}
          onInput=${(hours) => change({ ...rule, hours })} /> hours</span>
      </div>`}
    <//>
  <//>`;
}

/** What was saved by other means stays among the choices. */
const withOwn = (options, value) => (options.some(([each]) => each === value) ? options : [...options, [value, value]]);

export function PlacementForm({ bandit, settings, draft, known, onChange }) {
  const set = (name) => (value) => onChange({ ...draft, [name]: value });
  const [only, categories] = [draft.only ?? [], draft.categories ?? []];
  const listed = [...only, ...draft.exclude, ...draft.pins.map(({ id }) => id)];
  const card =
    useLoaded(async () => ({ card: await loadCards(bandit, listed) }), listed).data?.card ?? ((id) => ({ id }));
  const keys = [...known.keys()].filter((key) => !key.startsWith("$"));
  const amounts = keys.filter((key) => known.get(key).kind === "number").map((key) => [`:${key}`, `Reward × ${key}`]);
  const objectives = [["", "Reward"], ["revenue", "Revenue"], ...amounts];
  const shown = draft.shown === true ? [] : draft.shown;
  const leavesNothing = (name) =>
    draft[name]?.length === 0 &&
    html`<p class="bad">This list is saved empty, which leaves nothing to show. <button type="button" class="small"
      onClick=${() => set(name)(null)}>Drop it</button></p>`;
  return html`
    <div class="fields">
      <${Field} label="Items to show">
        <${Input} inputmode="numeric" placeholder="As the request says" value=${draft.k} onInput=${set("k")} />
      <//>
      <${Field} label="Order">
        <${Select} value=${draft.strategy} options=${withOwn(STRATEGIES, draft.strategy)} onChange=${set("strategy")} />
      <//>
      ${draft.strategy === "trending" && html`<${Field} label="Half-life, hours">
        <${Input} inputmode="decimal" placeholder="Automatic" value=${draft.halfLife} onInput=${set("halfLife")} />
      <//>`}
      <${Field} label="Aim at">
        <${Select} value=${draft.objective} options=${withOwn(objectives, draft.objective)} onChange=${set("objective")} />
      <//>
      <${Field} label="Beside a product">
        <${Select} value=${draft.relation} options=${RELATIONS} onChange=${set("relation")} />
      <//>
      <${Field} label="Reward window, seconds">
        <${Input} inputmode="decimal" placeholder=${settings?.reward_window_seconds} value=${draft.window}
          onInput=${set("window")} />
      <//>
    </div>
    <${Part} id="where" title="Filter" note="Only items that meet it are shown.">
      <${FilterForm} part=${draft.where} known=${known} onChange=${set("where")} />
    <//>
    <${Boosts} boosts=${draft.boosts} known=${known} onChange=${set("boosts")} />
    <${Caps} caps=${draft.caps} known=${known} onChange=${set("caps")} />
    <${Pins} bandit=${bandit} pins=${draft.pins} card=${card} onChange=${set("pins")} />
    <${HistoryRules} rules=${draft.history} types=${Object.keys(settings?.event_weights ?? {})}
      onChange=${set("history")} />
    <${Part} id="only-categories" title="Only these categories">
      ${leavesNothing("categories")}
      <${List} noun="category" entries=${categories} onChange=${orNone(set("categories"))}
        footer=${html`<${Add} onClick=${() => set("categories")([...categories, ""])}>Category<//>`}>
        ${(path, change) => html`<div class="row">
          <${Input} class="text" aria-label="Category" list=${known.get("$category").list} value=${path} onInput=${change} />
          <${UnknownValues} name="$category" values=${[path.trim()]} />
        </div>`}
      <//>
    <//>
    <${Part} id="only" title="Only these items">
      ${leavesNothing("only")}
      <${Items} bandit=${bandit} ids=${only} card=${card} label="Find an item to allow"
        onChange=${orNone(set("only"))} />
    <//>
    <${Part} id="exclude" title="Never these items">
      <${Items} bandit=${bandit} ids=${draft.exclude} card=${card} label="Find an item to leave out"
        onChange=${set("exclude")} />
    <//>
    <${Part} id="shown" title="Attributes in answers">
      ${draft.shown === true && html`<p>All of them, unless you add some.</p>`}
      <${List} inline noun="attribute" entries=${shown} onChange=${set("shown")}
        footer=${html`<${Add} onClick=${() => set("shown")([...shown, ""])}>Attribute<//>`}>
        ${(key, change) =>
          html`<span><${KeyChooser} value=${key} options=${keys.map((each) => [each, each])} onChange=${change} /></span>`}
      <//>
      <label class="row">
        <input type="checkbox" checked=${draft.isPublic} onChange=${() => set("isPublic")(!draft.isPublic)} />
        Open to browsers, which then see these attributes
      </label>
    <//>`;
}
