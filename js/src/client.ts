// The client of a backend, which holds a secret key.

import { Refused } from "./errors.js";
import { type Call, encode, newId, type Options, orRefusal, type Schemas, segment, Transport } from "./transport.js";

export interface ClientOptions extends Options {
  /** Never put one in a page: that is what `PageClient` is for. */
  apiKey?: string;
}

type Id = string | number;
type Answer = Schemas["Recommendation"] | Refused;
type Request = Schemas["RecommendBody"];

const DATABASE_DOWN = "database_unavailable";
// Few enough that a busy server decides them within the default timeout.
const BATCH_REQUESTS = 100;
// nginx takes no larger body by default.
const [BATCH_ROWS, BATCH_BYTES] = [1000, 2 ** 20 - 100];

/** One bandit of an H2N server. A call is tried again only in ways that cannot count twice. */
export class Client {
  readonly #transport: Transport;
  readonly #key: string | undefined;
  readonly #bandit: string;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
    this.#key = options.apiKey;
    this.#bandit = options.bandit ?? "default";
  }

  /** Any route. Unless it is a GET or you say that it is `idempotent`, it is not sent twice. */
  request<T>(method: string, path: string, call: Call = {}): Promise<T> {
    return this.#transport.send(this.#key, method, path, { idempotent: method === "GET", ...call });
  }

  /** Choose items and open a round. Without a `round_id` one is made up, so that a retry opens no second round. */
  async recommend(request: Request = {}): Promise<Schemas["Recommendation"]> {
    if (request.round_id != null || request.preview) return this.#write("POST", "/recommend", request);
    try {
      return await this.request("POST", "/recommend", {
        body: named(request),
        idempotent: true,
        finalCode: DATABASE_DOWN,
      });
    } catch (error) {
      if (!(error instanceof Refused) || error.code !== DATABASE_DOWN || error.maybeApplied) throw error;
      // Without its database the server cannot check a round id, but it still serves requests that have none.
      return this.request("POST", "/recommend", { body: request });
    }
  }

  /** In order, with a `Refused` in place of a request that failed. With `distinct`, up to 100 share no item. */
  async recommendBatch(requests: Iterable<Request>, { distinct = false } = {}): Promise<Answer[]> {
    const [all, answers] = [Array.from(requests, named), [] as Answer[]];
    for (const batch of distinct ? [all] : batches(all, BATCH_REQUESTS)) {
      const [found, pause] = [new Map<Request, Answer>(), this.#transport.pauses()];
      const mayPass = (request: Request) => (found.get(request) as Partial<Refused>).isPassing;
      let waiting = batch;
      do {
        const body = { requests: waiting, distinct };
        const { results } = await this.#write<Schemas["BatchResults"]>("POST", "/recommend/batch", body);
        results.forEach((result, place) => found.set(waiting[place]!, orRefusal<Schemas["Recommendation"]>(result)));
        waiting = distinct && batch.some(mayPass) ? batch : batch.filter(mayPass);
      } while (waiting.length > 0 && (await pause()));
      answers.push(...found.values());
    }
    return answers;
  }

  impressions(roundId: string, itemIds: Id[]): Promise<Schemas["Receipt"]> {
    return this.#write("POST", `/rounds/${segment(roundId)}/impressions`, { item_ids: itemIds });
  }

  /** Without an `event_id` one is made up, so that a retry is a duplicate. Pass your own if your code may repeat. */
  feedback(feedback: Schemas["FeedbackBody"]): Promise<Schemas["Receipt"]> {
    return this.#write("POST", "/feedback", { ...feedback, event_id: feedback.event_id ?? newId() });
  }

  /** Any number of events. `credit: false` keeps old ones from counting as rewards. */
  async record(events: Iterable<Schemas["EventBody"]>, { credit = true } = {}): Promise<Schemas["EventsRecorded"]> {
    const totals = { recorded: 0, duplicates: 0, credited: 0 };
    for (const batch of batches(events)) {
      const body = { events: batch.map((event) => ({ ...event, event_id: event.event_id ?? newId() })), credit };
      const counts = await this.#write<typeof totals>("POST", "/events", body);
      for (const name of ["recorded", "duplicates", "credited"] as const) totals[name] += counts[name];
    }
    return totals;
  }

  mergeUsers(from: Id, into: Id): Promise<Schemas["Merged"]> {
    return this.#write("POST", "/users/merge", { from, into });
  }

  deleteUsers(ids: Id[], { allBandits = false } = {}): Promise<Schemas["UsersErased"]> {
    return this.#write("POST", "/users/delete", { ids, all_bandits: allBandits });
  }

  /** For a signed-in user's browser. */
  createToken(body: Schemas["TokenBody"]): Promise<Schemas["Token"]> {
    return this.#write("POST", "/tokens", body);
  }

  /** Add or replace any number of items. Each batch of up to 1,000 is all or nothing. */
  async upsert(items: Iterable<Schemas["ItemBody"]>): Promise<void> {
    for (const batch of batches(items)) await this.#write("PUT", "/items", { items: batch });
  }

  async patch(changes: Iterable<Schemas["ItemBody"]>): Promise<void> {
    for (const batch of batches(changes)) await this.#write("PATCH", "/items", { items: batch });
  }

  async remove(ids: Id[]): Promise<void> {
    for (const batch of batches(ids)) await this.#write("POST", "/items/delete", { ids: batch });
  }

  /** The whole catalogue, fetched a page at a time. */
  async *items(): AsyncGenerator<Schemas["StoredItem"]> {
    let cursor: string | undefined;
    do {
      const page: Schemas["ItemPage"] = await this.request("GET", "/items", { query: { limit: BATCH_ROWS, cursor } });
      yield* page.items;
      cursor = page.next_cursor ?? undefined;
    } while (cursor);
  }

  savePlacement(name: string, defaults: Schemas["PlacementBody"]): Promise<Schemas["SavedPlacement"]> {
    return this.#write("PUT", `/placements/${segment(name)}`, defaults);
  }

  startExperiment(name: string, body: Schemas["ExperimentBody"]): Promise<Schemas["StoredExperiment"]> {
    return this.#write("PUT", `/experiments/${segment(name)}`, body);
  }

  experiment(name: string): Promise<Schemas["StoredExperiment"]> {
    return this.request("GET", `/experiments/${segment(name)}`);
  }

  finishExperiment(name: string, body: Schemas["FinishBody"] = {}): Promise<Schemas["StoredExperiment"]> {
    return this.#write("POST", `/experiments/${segment(name)}/finish`, body);
  }

  stats(query: { placement?: string; window_seconds?: number } = {}): Promise<Schemas["Stats"]> {
    return this.request("GET", "/stats", { query });
  }

  /** Create this client's bandit, or change its settings. */
  configure(settings: Schemas["SettingsBody"] = {}): Promise<Schemas["BanditInfo"]> {
    return this.#write("PUT", `/bandits/${segment(this.#bandit)}`, settings);
  }

  #write<T>(method: string, path: string, body: unknown): Promise<T> {
    return this.request(method, path, { body, idempotent: true });
  }
}

function named(request: Request): Request {
  return { ...request, round_id: request.round_id ?? (request.preview ? null : newId()) };
}

function* batches<T>(entries: Iterable<T>, most = BATCH_ROWS): Generator<T[]> {
  let [batch, bytes] = [[] as T[], 0];
  for (const entry of entries) {
    // With room for a comma and an id that is added later.
    const size = new TextEncoder().encode(encode(entry)).length + 50;
    if (batch.length === most || (batch.length > 0 && bytes + size > BATCH_BYTES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(entry);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}
