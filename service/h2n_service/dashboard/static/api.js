// The key lives in sessionStorage: it ends with the tab, and never appears in an address.
const STORED_KEY = "h2n-admin-key";
const TIMEOUT_MS = 20000;

export class KeyNeeded extends Error {}

export const key = {
  get: () => sessionStorage.getItem(STORED_KEY),
  set: (value) => sessionStorage.setItem(STORED_KEY, value),
  forget: () => sessionStorage.removeItem(STORED_KEY),
};

/** Calls a route and returns its JSON. `body` is JSON text. Throws an Error whose message is fit to show. */
export async function call(method, route, query = {}, body = undefined) {
  const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
  try {
    if (key.get()) headers.set("Authorization", `Bearer ${key.get()}`);
  } catch {
    throw new KeyNeeded(); // It holds characters that no header can.
  }
  const options = { method, headers, body, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(`${route}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.status === 401 || response.status === 403) throw new KeyNeeded();
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.detail ?? `The server answered ${response.status}.`);
  return answer;
}
