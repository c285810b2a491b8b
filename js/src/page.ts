// The client of a web page, which acts as one visitor or one signed-in user.

import { Refused } from "./errors.js";
import { type Call, newId, type Options, orRefusal, type Schemas, segment, Transport } from "./transport.js";

export interface PageOptions extends Options {
  /** A key with the scope `browser`. */
  key: string;
  /** A signed-in user's, or one that `onVisitor` was given earlier. Without one, the first call makes a visitor. */
  token?: string | undefined;
  onVisitor?: (token: string) => void;
}

type OpenFields = "k" | "context" | "seed_items" | "categories" | "exclude" | "after" | "defer";
export type PageRequest = Pick<Schemas["RecommendBody"], OpenFields> & { placement: string };
export type PageEvent = Pick<Schemas["EventBody"], "item_id" | "type" | "event_id">;
type Answer = Schemas["PublicRecommendation"];

export class PageClient {
  private readonly transport: Transport;
  private token: Promise<string> | undefined;

  constructor(private readonly options: PageOptions) {
    this.transport = new Transport(options);
    this.token = options.token ? Promise.resolve(options.token) : undefined;
  }

  /** A token cannot name a round. So only a deferred one, which teaches nothing until it is seen, is sent twice. */
  recommend(request: PageRequest): Promise<Answer> {
    return this.send("/recommend", { body: request, idempotent: request.defer === true });
  }

  /** Up to 20, in order, with a `Refused` in place of one that failed. */
  async recommendBatch(requests: PageRequest[], { distinct = false } = {}): Promise<(Answer | Refused)[]> {
    const call = { body: { requests, distinct }, idempotent: requests.every((request) => request.defer) };
    return (await this.send<{ results: Answer[] }>("/recommend/batch", call)).results.map(orRefusal<Answer>);
  }

  /** This and `record` are delivered even if the page is being left. */
  impressions(roundId: string, itemIds: (string | number)[]): Promise<Schemas["Receipt"]> {
    return this.send(`/rounds/${segment(roundId)}/impressions`, { body: { item_ids: itemIds }, keepalive: true });
  }

  /** Up to 100. */
  record(events: PageEvent[]): Promise<Schemas["EventsRecorded"]> {
    const named = events.map((event) => ({ ...event, event_id: event.event_id ?? newId() }));
    return this.send("/events", { body: { events: named }, keepalive: true });
  }

  /** If the token has expired or its key is gone, it goes on as a new visitor. */
  private async send<T>(path: string, call: Call): Promise<T> {
    const used = (this.token ??= this.newVisitor());
    const token = await used;
    try {
      return await this.transport.send<T>(token, "POST", path, call);
    } catch (error) {
      if (!(error instanceof Refused && error.status === 401)) throw error;
      if (this.token === used) this.token = undefined;
      return this.transport.send<T>(await (this.token ??= this.newVisitor()), "POST", path, call);
    }
  }

  private async newVisitor(): Promise<string> {
    try {
      const { token } = await this.transport.send<Schemas["Token"]>(this.options.key, "POST", "/visitors");
      this.options.onVisitor?.(token);
      return token;
    } catch (error) {
      this.token = undefined;
      throw error;
    }
  }
}
