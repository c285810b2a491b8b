// Calls to the server, and what to say when their answer is lost.

import { store } from "./store.js";

// The key lives in sessionStorage: it ends with the tab, and never appears in an address.
const STORED_KEY = "h2n-admin-key";
const TIMEOUT_MS = 60000;
const CHECKS = 5;
const CHECK_MS = 1000;

/** What the sign-in form has to say, or null while it is not needed. */
export const signIn = store(null);

/** Whether the key may change things and see users. */
export const isAdmin = store(false);

export const key = {
  get: () => sessionStorage.getItem(STORED_KEY),
  set(value) {
    sessionStorage.setItem(STORED_KEY, value);
    signIn.set(null);
  },
  forget(problem = "") {
    sessionStorage.removeItem(STORED_KEY);
    signIn.set(signIn.get() || problem);
  },
};

/** The server has said no, and changed nothing. After any other error a write may have happened. */
export class Refusal extends Error {
  constructor(message, code, field) {
    super(message);
    Object.assign(this, { code, field });
  }
}

// JavaScript's numbers would round a long integer, and a saved filter would then name another.
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
    ? BigInt(context.source)
    : value;
export const fromJson = (text) => JSON.parse(text, exactly);
export const toJson = (value) =>
  JSON.stringify(value, (_, each) => (typeof each === "bigint" ? JSON.rawJSON(`${each}`) : each));

function refuseKey() {
  key.forget(key.get() ? "That is no key with the scope admin or read." : "");
  throw new Refusal("The server asks for a key.", "unauthorized");
}

/** Calls a route and returns its JSON. `body` may be JSON text. Throws an Error whose message is fit to show. */
export const call = async (...given) => (await callForTag(...given)).data;

/** The same as {data, etag}. */
export async function callForTag(method, route, query = {}, body = undefined, conditions = {}) {
  const headers = new Headers({ ...conditions, ...(body && { "Content-Type": "application/json" }) });
  try {
    if (key.get()) headers.set("Authorization", `Bearer ${key.get()}`);
  } catch {
    refuseKey(); // It holds characters that no header can.
  }
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const text = typeof body === "object" ? toJson(body) : body;
  let response, answer;
  try {
    response = await fetch(`${route}?${given}`, {
      method,
      headers,
      body: text,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    answer = await response.text();
  } catch {
    throw new Error("The server does not answer.");
  }
  if (response.status === 401 || (response.status === 403 && route === "console/caller")) refuseKey();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  if (response.ok && isJson) return { data: fromJson(answer), etag: response.headers.get("ETag") };
  const problem = isJson ? fromJson(answer) : {};
  const message = problem.detail ?? `The server answered ${response.status}.`;
  const isRefusal = (response.status >= 400 && response.status < 500) || problem.applied === false;
  throw isRefusal ? new Refusal(message, problem.code, problem.field) : new Error(message);
}

/** For a promise's `catch`: null in place of something that does not exist. */
export const unless = (code) => (error) => {
  if (error.code !== code) throw error;
  return null;
};

/** The outcome of the latest write: {text, tone}. */
export const outcome = store(null);

/** Makes a write and says what is then so. If its answer is lost, `hasHappened` finds out. Returns whether it has.
 * `done` may be a function, and `inWords` rewords a refusal. */
export async function change({ send, hasHappened, done, inWords = (refusal) => refusal.message }) {
  const said = () => (typeof done === "function" ? done() : done);
  const say = (tone, text) => (outcome.set({ tone, text }), tone === "good");
  say("busy", "Sending the change…");
  try {
    await send();
    return say("good", said());
  } catch (error) {
    if (error instanceof Refusal) return say("bad", `Nothing was changed. ${inWords(error)}`);
  }
  say("", "The answer was lost. Checking what happened…");
  let found = null;
  // More than once, since the write may still be on its way.
  for (let check = 0; check < CHECKS; check += 1) {
    found = await hasHappened().catch((error) => (error.code === "changed_since" ? error : null));
    if (found instanceof Refusal) return say("bad", `The answer was lost. ${inWords(found)}`);
    if (found) return say("good", `The answer was lost, but the change was made. ${said()}`);
    await new Promise((resume) => setTimeout(resume, CHECK_MS));
  }
  if (found === false) return say("bad", "The answer was lost, and the change has not been made. Try again.");
  return say(
    "bad",
    "The server does not answer, so the change may or may not have been made. Look again when it is back.",
  );
}
