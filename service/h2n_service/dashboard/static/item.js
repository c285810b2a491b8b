// One item: what it is, how it fares, what goes with it, and what keeps it from being shown.

import { Link } from "./address.js";
import { call, change, toJson } from "./api.js";
import { Item, loadCards, nameOf, Picture, State } from "./cards.js";
import { inWords, readFilter } from "./filter.js";
import * as format from "./format.js";
import { useLive, useLoaded } from "./loading.js";
import { Badge, Card, Empty, ForAdmins, Loaded, Table, Title } from "./parts.js";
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

function rankInWords({ rank, depth, eligible }) {
  const of = `of ${format.count(eligible)} for a stranger`;
  return rank == null ? `It ranks below the first ${depth} ${of}` : `It ranks ${rank + 1} ${of}`;
}

/** For an item that passes a placement's filters. */
function slotInWords(standing) {
  const { rank, slot, slots, pins, has_caps } = standing;
  if (slot != null) return `A stranger gets it in slot ${slot + 1}`;
  const [ranked, free] = [rankInWords(standing), slots - pins];
  if (pins > 0 && free === 0) return `Pins take every slot. ${ranked}`;
  if (rank != null && rank < free && has_caps) return `A cap leaves it no slot. ${ranked}`;
  const pinned = pins > 0 ? `, and pins take ${pins}` : "";
  return `${ranked}. There ${slots === 1 ? "is" : "are"} ${format.counted(slots, "slot")}${pinned}`;
}

function generalState(item, standing) {
  const { expires_at, is_on_trial, traffic } = item;
  const obstacles = whyOut(item);
  if (obstacles.length > 0) return obstacles.map((text) => html`<p class="bad">${text}</p>`);
  const { shown = 0, explored = 0 } = traffic[0] ?? {};
  const drawn = explored > 0 ? `: it was only drawn at random, ${format.counted(explored, "time")}` : "";
  return html`<p>
    It is in service${expires_at != null && ` until ${format.moment(expires_at)}`}.
    ${standing && ` ${rankInWords(standing.ranks[0])}.`}
    ${is_on_trial && " It is new, and gets a share of the slots that are kept for trials."}
    ${!is_on_trial && shown === explored && ` The model has never chosen it${drawn}. A boost or a pin would show it.`}
  </p>`;
}

function placementRow({ name, is_excluded, is_unlisted, unmet, factors, slot, slots, depends_on_history }, standing) {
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
    standing && (slot == null || standing.slot == null) && slotInWords(standing),
  ].filter(Boolean);
  const isOut = obstacles.length > 0;
  const [kind, word] = isOut ? ["bad", "kept out"] : standing?.slot === null ? ["off", "no slot"] : ["good", "passes"];
  const verdict = html`<${Badge} kind=${kind}>${word}<//>`;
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

function Traffic({ item: { traffic }, users }) {
  const rows = traffic.map(({ placement, shown, explored, reward, mean_reward }) => [
    placement ?? "",
    placement ?? html`<strong>In all</strong>`,
    format.count(shown),
    format.count(explored),
    format.compact(reward),
    format.reward(mean_reward),
  ]);
  const against = users?.against > 0 ? `, of whom ${format.count(users.against)} disliked or returned it` : "";
  const met = users ? `${format.counted(users.all, "user has", "users have")} it in their history${against}.` : "";
  const note = `Since the bandit began. ${met}`;
  return html`<${Card} id="traffic" title="Traffic" note=${note}>
    <${Table} headings=${["Placement", "#Shown", "#At random", "#Total reward", "#Mean reward"]} rows=${rows}
      whenEmpty="It has not been shown." />
  <//>`;
}

export function ItemView({ bandit, id }) {
  const loaded = useLive(() => load(bandit, id), []);
  const standing = useLoaded(() => call("GET", "console/standing", { bandit, id }), [loaded.data?.item.state]).data;
  return html`<${Loaded} from=${loaded}>${({ item, card }) => {
    const ranks = item.state === "active" ? (standing?.ranks ?? []) : [];
    const rows = item.placements.map((each) => placementRow(each, ranks.find(({ name }) => name === each.name)));
    const setter = (field, value) => () => setFlag(bandit, item, field, value).then(loaded.reload);
    const buttons = html`
      ${item.state === "inactive" && html`<button onClick=${setter("active", true)}>Activate</button>`}
      <button class=${item.blocked ? "primary" : "danger"} onClick=${setter("blocked", !item.blocked)}>
        ${item.blocked ? "Put back in service" : "Take out of service"}
      </button>`;
    return html`
      <${Title} above=${html`<${Link} to=${{ view: "items" }}>Items<//>`} actions=${html`<${ForAdmins}>${buttons}<//>`}>
        ${nameOf(item)}<${State} card=${item} />${item.is_on_trial && html`<${Badge} kind="good">on trial<//>`}
      <//>
      <div class="grid">
        <${Facts} item=${item} />
        <div class="half stack">
          <${Card} id="obstacles" title="Where it may be shown"
            note="A request may bring filters of its own, which are not known here.">
            ${generalState(item, standing)}
            ${item.placements.length > 0 &&
              html`<${Table} headings=${["Placement", "Here", ""]} rows=${rows} />`}
          <//>
          <${Traffic} item=${item} users=${standing?.users} />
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
