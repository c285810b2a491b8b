// One item: what it is, how it fares, what goes with it, and what keeps it from being shown.

import { Link } from "./address.js";
import { call, change, toJson } from "./api.js";
import { Item, loadCards, nameOf, Picture, State } from "./cards.js";
import { inWords, readFilter } from "./filter.js";
import * as format from "./format.js";
import { useLive } from "./loading.js";
import { Badge, Card, Empty, Loaded, Table, Title } from "./parts.js";
import { html } from "./vendor/preact.js";

const LINKS = {
  similar: ["Also taken", "By the users who took this one."],
  follows: ["Taken next", "Soon after it, or just before."],
  together: ["Bought together", "In the same basket or visit."],
};

async function load(bandit, id) {
  const item = await call("GET", "console/item", { bandit, id });
  return {
    item,
    card: await loadCards(
      bandit,
      Object.keys(LINKS).flatMap((kind) => item.neighbours[kind]),
    ),
  };
}

function whyOut({ blocked, active, expires_at }) {
  const hasExpired = expires_at != null && 1000 * expires_at <= Date.now();
  return [
    blocked && "It is blocked: out of service, so it is shown nowhere, even if a feed says that it is in stock.",
    !active && "It is inactive, so it is shown nowhere until a feed or a person activates it.",
    hasExpired && `It expired on ${format.moment(expires_at)}, so it is shown nowhere.`,
  ].filter(Boolean);
}

/** `field` is `blocked` or `active`. */
async function setFlag(bandit, item, field, value) {
  const [name, isTakenOut] = [`"${nameOf(item)}"`, field === "blocked" && value];
  if (isTakenOut && !confirm(`Stop showing ${name} everywhere in the bandit "${bandit}"?`)) return;
  const isOut = whyOut({ ...item, [field]: value }).length > 0;
  await change({
    send: () => call("PATCH", "items", { bandit }, { items: [{ id: item.id, [field]: value }] }),
    hasHappened: async () => (await call("GET", "console/item", { bandit, id: item.id }))[field] === value,
    done: `${name} is ${isTakenOut ? "out of" : isOut ? "changed, but still out of" : "back in"} service.`,
  });
}

function generalState(item) {
  const { expires_at, is_on_trial, traffic, neighbours } = item;
  const obstacles = whyOut(item);
  if (obstacles.length > 0) return obstacles.map((text) => html`<p class="bad">${text}</p>`);
  const isUnseen = !is_on_trial && !traffic[0]?.shown;
  const unknown = neighbours.takers === 0 ? ", and no user is known to have taken it" : "";
  return html`<p>
    It is in service${expires_at != null && ` until ${format.moment(expires_at)}`}.
    ${is_on_trial && " It is new, and gets a share of the slots that are kept for trials."}
    ${isUnseen && ` It has not won a slot yet${unknown}. A boost or a pin would show it.`}
  </p>`;
}

function placementRow({ name, is_excluded, is_unlisted, unmet, factors, slot, slots, depends_on_history }) {
  const obstacles = [
    is_excluded && "It is on the list of items never to show",
    is_unlisted && "It is not on the list of the only items to show",
    ...unmet.map((where) => `Not met: ${inWords(readFilter(where))}`),
  ].filter(Boolean);
  const factor = factors.reduce((product, each) => product * each, 1);
  const effects = [
    slot != null && `Pinned to slot ${slot + 1}${slots != null && slot >= slots ? ", past the last one" : ""}`,
    factor !== 1 && `${factor > 1 ? "Boosted" : "Buried"} × ${format.compact(factor)}`,
    depends_on_history && "Left out for some users, by their history",
  ].filter(Boolean);
  const isOut = obstacles.length > 0;
  const verdict = html`<${Badge} kind=${isOut ? "bad" : "good"}>${isOut ? "kept out" : "passes"}<//>`;
  const link = html`<${Link} to=${{ view: "placements", id: name }}>${name}<//>`;
  return [name, link, verdict, (isOut ? obstacles : effects).map((text) => html`<p>${text}</p>`)];
}

function Facts({ item }) {
  const shown = (value) =>
    Array.isArray(value) ? value.map(shown).join(", ") : typeof value === "string" ? value : toJson(value);
  const rows = (fields, use) =>
    Object.entries(fields).map(([key, value]) => [
      use + key,
      key,
      shown(value),
      html`<span class="muted">${use}</span>`,
    ]);
  const all = [...rows(item.attributes, "attribute"), ...rows(item.features, "learned")];
  return html`<${Card} id="facts" size="half" title="What it is">
    <div class="portrait">
      <${Picture} card=${item} large />
      <div><p>Id ${item.id}</p>${item.categories.map((path) => html`<p class="muted">${path}</p>`)}</div>
    </div>
    ${item.refused_origin &&
      html`<p class="muted">To see its picture, add ${item.refused_origin} to H2N_IMAGE_ORIGINS.</p>`}
    <${Table} headings=${["Key", "Value", "#"]} rows=${all} whenEmpty="It has no attributes or named features." />
  <//>`;
}

function Traffic({ item: { traffic, neighbours } }) {
  const rows = traffic.map(({ placement, shown, explored, reward, mean_reward }) => [
    placement ?? "",
    placement ?? html`<strong>In all</strong>`,
    format.count(shown),
    format.count(explored),
    format.compact(reward),
    format.reward(mean_reward),
  ]);
  const takers = format.counted(neighbours.takers, "user has", "users have");
  const note = `Since the bandit began. ${takers} it in their history.`;
  return html`<${Card} id="traffic" title="Traffic" note=${note}>
    <${Table} headings=${["Placement", "#Shown", "#At random", "#Total reward", "#Mean reward"]} rows=${rows}
      whenEmpty="It has not been shown." />
  <//>`;
}

export function ItemView({ bandit, id }) {
  const loaded = useLive(() => load(bandit, id), []);
  return html`<${Loaded} from=${loaded}>${({ item, card }) => {
    const setter = (field, value) => () => setFlag(bandit, item, field, value).then(loaded.reload);
    const buttons = html`
      ${item.state === "inactive" && html`<button onClick=${setter("active", true)}>Activate</button>`}
      <button class=${item.blocked ? "primary" : "danger"} onClick=${setter("blocked", !item.blocked)}>
        ${item.blocked ? "Put back in service" : "Take out of service"}
      </button>`;
    return html`
      <${Title} above=${html`<${Link} to=${{ view: "items" }}>Items<//>`} actions=${buttons}>
        ${nameOf(item)}<${State} card=${item} />${item.is_on_trial && html`<${Badge} kind="good">on trial<//>`}
      <//>
      <div class="grid">
        <${Facts} item=${item} />
        <div class="half stack">
          <${Card} id="obstacles" title="Where it may be shown"
            note="A request may bring filters of its own, which are not known here.">
            ${generalState(item)}
            ${item.placements.length > 0 &&
              html`<${Table} headings=${["Placement", "Filters", ""]} rows=${item.placements.map(placementRow)} />`}
          <//>
          <${Traffic} item=${item} />
        </div>
        ${Object.entries(LINKS).map(
          ([kind, [title, note]]) => html`<${Card} id=${kind} title=${title} note=${note}>
          ${item.neighbours[kind].length === 0 && html`<${Empty}>None are known yet.<//>`}
          <ul class="list">${item.neighbours[kind].map((each) =>
            html`<li key=${each}><${Item} card=${card(each)} /></li>`)}</ul>
        <//>`,
        )}
      </div>`;
  }}<//>`;
}
