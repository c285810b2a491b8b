// /h2n.js. Whatever goes wrong, it only warns: the page must work without it.

import { NoAnswer } from "../errors.js";
import { type Page, reset, Row } from "./row.js";
import { type GetToken, Session } from "./session.js";
import { Sightings } from "./sightings.js";

type Command = (h2n: typeof api) => unknown;
declare global {
  interface Window {
    h2n?: Command[] | typeof api;
  }
}

const MOST_ROWS = 20;
// Rows wait for the page's view, so that they know of it, but no longer than this.
const VIEW_WAIT = 300;

const tag = document.currentScript as HTMLScriptElement;
const { key = "", bandit, url = "." } = tag.dataset;
const session = new Session({ url: new URL(url, tag.src).href, key, ...(bandit && { bandit }), retries: 2 });
const sightings = new Sightings();
const viewed = new WeakMap<Element, string>();
let turn: Promise<unknown> = Promise.resolve();

const page: Page = {
  warn,
  inTurn(ask) {
    const asked = turn.then(async () => {
      const shown = all("[data-h2n-item]").map((slot) => slot.dataset.h2nItem!);
      await ask(await session.client, shown);
    });
    turn = asked.catch(() => undefined);
    return asked;
  },
  // Only the client that opened a round can speak of it, whoever has signed in since.
  follow(slots, client, roundId) {
    const report = (itemIds: string[]) => void client.impressions(roundId, itemIds).catch(warn);
    for (const slot of slots) {
      const itemId = slot.dataset.h2nItem!;
      sightings.watch(slot, report, itemId);
      const onClick = (event: Event) => {
        const control = (event.target as Element).closest("a, button");
        if ((event as MouseEvent).button > 1 || !slot.contains(control)) return;
        sightings.reportAllOnScreen();
        client.record([{ type: "click", item_id: itemId }]).catch(warn);
      };
      // The second is the middle button's, which opens a tab.
      for (const type of ["click", "auxclick"]) slot.addEventListener(type, onClick, true);
    }
  },
};

const api = {
  push(command: Command): void {
    new Promise((resolve) => resolve(command(api))).catch(warn);
  },
  consent: (isGiven: boolean) => session.consent(isGiven === true),
  signIn: (token: string | GetToken) => session.signIn(token).then(() => undefined, warn),
  signOut: () => session.signOut(),
  track: (type: string, itemId: string | number) =>
    session.client.then((client) => client.record([{ type, item_id: itemId }])).then(() => undefined, warn),

  /** Reports new views, and fills the rows that are new or whose `data-h2n-state` was removed. */
  async refresh(): Promise<void> {
    const views = all("[data-h2n-view]").map(async (element) => {
      const itemId = element.dataset.h2nView;
      if (!itemId || viewed.get(element) === itemId) return;
      viewed.set(element, itemId);
      await api.track("view", itemId);
    });
    const rows = all("[data-h2n]:not([data-h2n-state])").flatMap((element) => {
      element.dataset.h2nState = "loading";
      element.querySelectorAll("[data-h2n-item]").forEach((slot) => slot.removeAttribute("data-h2n-item"));
      try {
        return { element, row: new Row(element, page) };
      } catch (error) {
        fail(element, error);
        return [];
      }
    });
    await Promise.race([Promise.all(views), new Promise((resolve) => setTimeout(resolve, VIEW_WAIT))]);
    while (rows.length > 0) await fill(rows.splice(0, MOST_ROWS));
  },
};

/** In one call, so that no item is in two of them. */
function fill(rows: { element: HTMLElement; row: Row }[]): Promise<void> {
  const filled = page.inTurn(async (client, shown) => {
    const requests = rows.map(({ row }) => row.request(shown, rows.length));
    const answers = await client.recommendBatch(requests, { distinct: true });
    rows.forEach(({ element, row }, place) => {
      try {
        const answer = answers[place]!;
        if (answer instanceof Error) throw answer;
        row.show(answer, client);
      } catch (error) {
        fail(element, error);
      }
    });
  });
  return filled.catch((error) => rows.forEach(({ element }) => fail(element, error)));
}

function all(selector: string): HTMLElement[] {
  return [...document.querySelectorAll<HTMLElement>(selector)];
}

function fail(element: HTMLElement, error: unknown): void {
  reset(element, "failed");
  warn(error);
}

function warn(error: unknown): undefined {
  // A browser does not let a page tell a server that is down from one that refuses its origin.
  const advice = error instanceof NoAnswer ? `. Is H2N up, and ${location.origin} among the key's origins?` : "";
  console.warn(`H2N: ${String(error)}${advice}`);
}

/** A page that is only prerendered has had no view yet. */
function start(): void {
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start, { once: true });
  else if ("prerendering" in document && document.prerendering) document.addEventListener("prerenderingchange", start);
  else api.push(() => api.refresh());
}

// The tag may be in a page twice.
if (!window.h2n || !("refresh" in window.h2n)) {
  const waiting = Array.isArray(window.h2n) ? window.h2n : [];
  window.h2n = api;
  waiting.forEach((command) => api.push(command));
  start();
}
