// Finding a user, and their history beside what they would get now.

import { go, Link } from "./address.js";
import { call, change, toJson, unless } from "./api.js";
import { Item, loadCards } from "./cards.js";
import * as format from "./format.js";
import { useLive, useLoaded, usePages } from "./loading.js";
import { Badge, Card, Loaded, Pager, SearchBox, Select, Table, Title } from "./parts.js";
import { useContexts } from "./preview.js";
import { loadSlate, Slate } from "./slate.js";
import { html, useState } from "./vendor/preact.js";

const USERS_PER_PAGE = 25;
const ENTRIES_PER_PAGE = 12;

export function UsersView({ bandit, search }) {
  const pages = usePages([search]);
  const query = { bandit, search: search.trim(), limit: USERS_PER_PAGE, cursor: pages.cursor };
  const loaded = useLoaded(() => call("GET", "users", query), [query], { delay: 150, every: 30000 });
  const row = ({ id, events, last_time }) => [
    id,
    html`<${Link} to=${{ view: "users", id }}>${id}<//>`,
    format.count(events),
    format.moment(last_time),
  ];
  const whenEmpty = search
    ? "No user with a history has such an id. Press Enter to see what it would get."
    : "No user has a history yet.";
  return html`
    <${Title}>Users<//>
    <section id="users" class="card" aria-busy=${loaded.isBehind}>
      <${SearchBox} label="Find a user by the start of their id" value=${search}
        onSubmit=${() => query.search && go({ id: query.search })} />
      <${Loaded} from=${loaded}>${({ users, next_cursor }) => html`
        <${Table} headings=${["User", "#History", "#Latest"]} rows=${users.map(row)} whenEmpty=${whenEmpty} />
        <${Pager} pages=${pages} next=${next_cursor} />`}
      <//>
    </section>`;
}

const readUser = (query) => call("GET", "console/user", query).catch(unless("unknown_user"));

async function loadHistory(query) {
  const user = (await readUser(query)) ?? { history: [] };
  return {
    ...user,
    card: await loadCards(
      query.bandit,
      user.history.map(({ item_id }) => item_id),
    ),
  };
}

function History({ history, card }) {
  const rows = history.map(({ item_id, type, source, reward, weight, time }, place) => {
    const what = type ?? `${source === "import" ? "imported" : "reward"} ${format.compact(reward)}`;
    const badge = html`<${Badge} kind=${weight < 0 ? "bad" : weight >= 1 ? "good" : "off"}>${what}<//>`;
    return [`${place} ${item_id}`, html`<${Item} card=${card(item_id)} />`, badge, format.moment(time)];
  });
  return html`<${Table} headings=${["Item", "#Did", "#When"]} rows=${rows}
    whenEmpty="No history, so they get what a stranger does." />`;
}

function Erase({ bandit, id, onChange }) {
  const [everywhere, setEverywhere] = useState(false);
  async function erase() {
    let scope = everywhere ? "every bandit that your key opens" : `the bandit "${bandit}"`;
    if (!confirm(`Erase the history, rounds and rewards of "${id}" from ${scope}? This cannot be undone.`)) return;
    let [isFound, tries] = [false, 0];
    async function send() {
      tries += 1;
      const { bandits } = await call("POST", "users/delete", { bandit }, { ids: [id], all_bandits: everywhere });
      if (everywhere) scope = `the bandits ${Object.keys(bandits).slice(0, 10).join(", ")}${Object.keys(bandits)[10] ? " and more" : ""}`;
      isFound = Object.values(bandits).flatMap(Object.values).some(Boolean);
      return true;
    }
    const none = () => (tries > 1 ? `Nothing of "${id}" is left in ${scope}.` : `Nothing was found for "${id}" in ${scope}. Is the id right?`);
    // An empty history would not show that their rounds are gone too, and erasing is safe to repeat.
    await change({ send, hasHappened: send, done: () => (isFound ? `"${id}" is erased from ${scope}.` : none()) });
    onChange();
  }
  return html`
    <label class="row muted">
      <input type="checkbox" checked=${everywhere} onChange=${() => setEverywhere(!everywhere)} />From every bandit
    </label>
    <button class="danger" onClick=${erase}>Erase user</button>`;
}

export function UserView({ bandit, id }) {
  const [placement, setPlacement] = useState("");
  const [refreshes, setRefreshes] = useState(0);
  const pages = usePages([refreshes]);
  const query = { bandit, id, limit: ENTRIES_PER_PAGE, cursor: pages.cursor };
  const user = useLive(() => loadHistory(query), [query, refreshes]);
  const places = useLoaded(() => call("GET", "console/placements", { bandit, window_seconds: 1 }), []);
  // The slate holds still for reading, until the user does something more.
  const [latest, setLatest] = useState(null);
  if (user.data && !user.isBehind && !pages.cursor && latest !== (user.data.history[0]?.stored_at ?? 0)) {
    setLatest(user.data.history[0]?.stored_at ?? 0);
  }
  const [context, chooser] = useContexts(bandit, placement);
  const request = { user_id: id, placement: placement || null, context };
  const slate = useLoaded(async () => latest != null && loadSlate(bandit, request), [toJson(request), latest, refreshes]);

  const refresh = () => setRefreshes((count) => count + 1);
  const options = [["", "Anywhere"], ...(places.data ?? []).map(({ name }) => [name, name])];
  const choices = html`<div class="row">
    <${Select} aria-label="Placement" value=${placement} options=${options} onChange=${setPlacement} />
    ${chooser}
    <button onClick=${refresh}>Ask again</button>
  </div>`;
  return html`
    <${Title} above=${html`<${Link} to=${{ view: "users" }}>Users<//>`} actions=${html`<${Erase} bandit=${bandit}
      id=${id} onChange=${refresh} />`}>
      ${id}${user.data?.variant === "holdout" && html`<${Badge} kind="holdout">in the holdout<//>`}
    <//>
    <div class="grid">
      <${Card} id="history" size="half" title="What they did" note="Newest first.">
        <${Loaded} from=${user}>${(data) => html`
          <${History} ...${data} /><${Pager} pages=${pages} next=${data.next_cursor} labels=${["Newer", "Older"]} />`}
        <//>
      <//>
      <${Card} id="slate" size="half" title="What they would get now"
        note="But for the random draws. Nothing is learned." actions=${choices}>
        <div aria-busy=${slate.isBehind}>
          <${Loaded} from=${user.data ? slate : user}>${(data) => html`<${Slate} slate=${data} />`}<//>
        </div>
      <//>
    </div>`;
}
