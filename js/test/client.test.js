// Runs against the installed package and a real server: tests/browser/test_package.py sets both up.

import assert from "node:assert/strict";
import { env } from "node:process";
import { test } from "node:test";

import { Client, NoAnswer, PageClient, Refused } from "h2n-client";

const { H2N_URL: url, H2N_ADMIN_KEY: apiKey } = env;

/** Each request takes the next fault: "reply" loses the answer after the server acted, and a Response replaces it. */
async function connect(options = {}) {
  const [faults, bodies] = [[], []];
  const lossy = async (address, request) => {
    const fault = faults.shift();
    bodies.push(JSON.parse(request.body));
    if (fault instanceof Response) return fault;
    const response = await fetch(address, request);
    if (fault === "reply") throw new TypeError("fetch failed");
    return response;
  };
  const bandit = `js-${Math.random().toString(36).slice(2)}`;
  const client = new Client({ url, apiKey, bandit, timeout: 60_000, fetch: lossy, ...options });
  await client.configure();
  await client.upsert(["a", "b", "c/é"].map((id) => ({ id, attributes: { title: id } })));
  bodies.length = 0;
  return { client, bandit, faults, bodies };
}

const refusal = (status, problem, headers) => Response.json(problem, { status, headers });

test("a call whose answer was lost counts once", async () => {
  const { client, faults } = await connect();
  const twice = (call) => faults.push("reply") && call();
  const { round_id } = await twice(() => client.recommend({ user_id: 7 }));
  assert.equal((await twice(() => client.feedback({ round_id, reward: 1 }))).status, "duplicate");
  assert.equal((await twice(() => client.record([{ user_id: 7, item_id: "a", type: "view" }]))).duplicates, 1);
  await twice(() => client.recommendBatch([{}, {}]));
  assert.equal((await client.request("GET", "/log")).rounds.length, 3);
  assert.equal((await client.request("GET", "/events")).events.length, 1);
});

test("a call that could count twice is sent again only if it cannot have been applied", async () => {
  const { client, faults, bodies } = await connect();
  faults.push("reply");
  await assert.rejects(client.request("POST", "/retrain"), { name: "NoAnswer", maybeApplied: true });
  faults.push(refusal(429, {}));
  await client.request("POST", "/retrain");
  assert.equal(bodies.length, 3);
});

test("it waits as Retry-After asks, or gives up at once if that is too long", async () => {
  const { client, faults, bodies } = await connect({ maxWait: 5000 });
  faults.push(refusal(429, {}, { "Retry-After": "1" }), refusal(503, {}, { "Retry-After": "60" }));
  const began = Date.now();
  await assert.rejects(client.stats(), { status: 503, retryAfter: 60_000 });
  assert.deepEqual([bodies.length, Date.now() - began >= 1000], [2, true]);
});

test("recommendations go on without a round id while the database is down", async () => {
  const { client, faults, bodies } = await connect();
  faults.push(refusal(503, { code: "database_unavailable", applied: false }));
  assert.equal((await client.recommend()).items.length, 1);
  assert.deepEqual([typeof bodies[0].round_id, bodies[1].round_id], ["string", undefined]);
});

test("of a batch, only the requests that may yet pass go again", async () => {
  const { client, faults, bodies } = await connect();
  const results = [429, 422].map((status) => ({ status, code: "refused" }));
  faults.push(Response.json({ results }));
  const [first, second] = await client.recommendBatch([{ k: 2 }, { k: 0 }]);
  assert.deepEqual([first.items.length, second instanceof Refused, bodies[1].requests.length], [2, true, 1]);
});

test("any number of items goes in batches, and comes back in pages", async () => {
  const { client, bodies } = await connect();
  await client.upsert(Array.from({ length: 1500 }, (_, id) => ({ id, attributes: { text: "é".repeat(1000) } })));
  assert.equal(bodies.length, 3);
  await client.patch([{ id: "a", active: false }]);
  await client.remove(["b"]);
  const items = new Map();
  for await (const item of client.items()) items.set(item.id, item.active);
  assert.deepEqual([items.size, items.get("a")], [1502, false]);
});

test("errors name their cause", async () => {
  const { client } = await connect();
  await assert.rejects(client.recommend({ k: 0 }), { code: "invalid_input", maybeApplied: false, message: /k: / });
  await assert.rejects(client.recommend({ context: { price: NaN } }), /price is NaN/);
  const down = new Client({ url: env.CLOSED_URL, retries: 1 });
  await assert.rejects(down.stats(), (error) => error instanceof NoAnswer && !error.maybeApplied);
});

test("a page's client is one visitor, and then the user who signs in", async () => {
  const { client, bandit } = await connect();
  const Origin = "https://shop.example";
  const site = await client.request("POST", "/keys", { body: { name: "x", scopes: ["browser"], origins: [Origin] } });
  await client.savePlacement("home/é", { k: 2, public: true, return_attributes: ["title"] });
  const fromPage = (address, request) => (request.headers.set("Origin", Origin), fetch(address, request));
  const [tokens, options] = [[], { url, bandit, key: site.key, fetch: fromPage }];
  const page = new PageClient({ ...options, onVisitor: (token) => tokens.push(token) });
  const [{ round_id, items }] = await Promise.all([
    page.recommend({ placement: "home/é", defer: true }),
    page.record([{ item_id: "a", type: "view" }]),
  ]);
  assert.equal(tokens.length, 1);
  assert.equal((await page.impressions(round_id, [items[0].id])).status, "recorded");
  const { token } = await client.createToken({ user_id: "ann", key_id: site.id, visitor_token: tokens[0] });
  assert.equal((await new PageClient({ ...options, token }).recommend({ placement: "home/é" })).history_items, 1);
  assert.equal((await client.deleteUsers(["ann"])).bandits[bandit].events, 1);
});
