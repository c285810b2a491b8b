// One HTTP call, with its encoding, retries and errors.

import { ClientError, NoAnswer, type Problem, Refused } from "./errors.js";
import type { components } from "./schema.js";

/** The API's bodies and answers, by their names in its OpenAPI document. */
export type Schemas = components["schemas"];

export interface Options {
  /** The server. It may have a path, if a proxy adds one. */
  url: string;
  bandit?: string;
  /** Milliseconds for each attempt. Default: 5,000. */
  timeout?: number;
  /** Further attempts after a passing failure. Default: 3. */
  retries?: number;
  /** The most milliseconds that one call pauses between attempts, in all. Default: 10,000. */
  maxWait?: number;
  fetch?: typeof fetch;
}

export interface Call {
  body?: unknown;
  query?: Record<string, string | number | undefined>;
  headers?: Record<string, string>;
  /** False if a second attempt could count twice. One is then made only if the first cannot have been applied. */
  idempotent?: boolean;
  /** A refusal with this code is not retried, if nothing was applied. */
  finalCode?: string;
  /** In a browser, the call outlives its page. */
  keepalive?: boolean;
}

const FIRST_BACKOFF = 50;
// Only Node tells these from a failure after the request was sent.
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

export class Transport {
  constructor(private readonly options: Options) {
    if (!/^https?:\/\//.test(options.url)) throw new TypeError("url must start with http:// or https://");
  }

  async send<T>(credential: string | undefined, method: string, path: string, call: Call = {}): Promise<T> {
    const { url, bandit } = this.options;
    const address = new URL(url.replace(/\/$/, "") + path);
    for (const [name, value] of Object.entries({ bandit, ...call.query })) {
      if (value !== undefined) address.searchParams.set(name, String(value));
    }
    const body = call.body === undefined ? null : encode(call.body);
    const headers = new Headers({ ...call.headers, "Content-Type": "application/json" });
    if (credential) headers.set("Authorization", `Bearer ${credential}`);
    const pause = this.pauses();
    for (let maybeApplied = false; ;) {
      try {
        return await this.attempt<T>(address, { method, body, headers, keepalive: call.keepalive ?? false });
      } catch (error) {
        if (!(error instanceof ClientError)) throw error;
        maybeApplied = error.maybeApplied ||= maybeApplied;
        const refusal = error instanceof Refused ? error : undefined;
        const isFinal = maybeApplied ? call.idempotent === false : call.finalCode && refusal?.code === call.finalCode;
        if (isFinal || !error.isPassing || !(await pause(refusal?.retryAfter))) throw error;
      }
    }
  }

  /** For one call: a function that waits before the next attempt, or says false when none is left. */
  pauses(): (atLeast?: number) => Promise<boolean> {
    const { retries = 3, maxWait = 10_000 } = this.options;
    let [tries, waited] = [0, 0];
    return async (atLeast = 0) => {
      // With jitter, so that clients which failed together part.
      const pause = atLeast + FIRST_BACKOFF * 2 ** tries * (0.5 + Math.random());
      if (++tries > retries || (waited += pause) > maxWait) return false;
      return new Promise((resolve) => setTimeout(resolve, pause, true));
    };
  }

  private async attempt<T>(address: URL, request: RequestInit): Promise<T> {
    const { fetch: send = fetch, timeout = 5000 } = this.options;
    let response: Response, answer: unknown;
    try {
      response = await send(address, { ...request, credentials: "omit", signal: AbortSignal.timeout(timeout) });
      answer = await (response.ok ? response.json() : response.json().catch(() => null));
    } catch (cause) {
      const failure = new NoAnswer(`No answer from ${address.origin}: ${String(cause)}`, { cause });
      failure.maybeApplied = !NEVER_SENT.includes((cause as { cause?: { code?: string } }).cause?.code ?? "");
      throw failure;
    }
    if (response.ok) return answer as T;
    throw new Refused(response.status, answer ?? {}, retryAfter(response.headers.get("Retry-After") ?? ""));
  }
}

/** In a batch, a request that failed has its problem document in its place. */
export function orRefusal<T extends object>(result: T | Problem): T | Refused {
  return "code" in result ? new Refused(result.status ?? 500, result) : (result as T);
}

export function encode(value: unknown): string {
  return JSON.stringify(value, (name, member: unknown) => {
    // JSON would turn it into a null, which means something else.
    if (typeof member === "number" && !Number.isFinite(member)) throw new TypeError(`${name} is ${member}`);
    return ArrayBuffer.isView(member) ? Array.from(member as Float64Array) : member;
  });
}

export function segment(id: string | number): string {
  if (id === "." || id === "..") throw new TypeError(`A URL cannot hold the id ${id}`);
  return encodeURIComponent(id);
}

/** Unlike `randomUUID`, this also works on a page without TLS. */
export function newId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(16).padStart(8, "0")).join("");
}

/** The header is a number of seconds or a date. */
function retryAfter(header: string): number {
  return Math.max(0, 1000 * Number(header) || Date.parse(header) - Date.now() || 0);
}
