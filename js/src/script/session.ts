// Who the page acts as, and what the browser may remember of that.

import { PageClient, type PageOptions } from "../page.js";

export type GetToken = (visitorToken: string | undefined) => string | Promise<string>;

const TOKEN_WAIT = 5000;

export class Session {
  client: Promise<PageClient>;
  private readonly name: string;
  private visitor: string | undefined;
  private mayStore: boolean;

  constructor(private readonly options: PageOptions) {
    this.name = `h2n:${options.bandit ?? "default"}`;
    this.visitor = stored((storage) => storage.getItem(this.name)) ?? undefined;
    // It was stored with consent, which stands until the site takes it back.
    this.mayStore = this.visitor !== undefined;
    this.client = Promise.resolve(this.connect(this.visitor));
  }

  consent(isGiven: boolean): void {
    const wasRemembered = this.mayStore && this.visitor !== undefined;
    this.mayStore = isGiven;
    if (wasRemembered && !isGiven) this.signOut();
    else this.keep(this.visitor);
  }

  /** Later calls wait for the token. If none comes in time, they go on as before. */
  signIn(token: string | GetToken): Promise<unknown> {
    const before = this.client;
    const after = before.then(async () => {
      const late = new Promise((resolve) => setTimeout(resolve, TOKEN_WAIT));
      const found = typeof token === "string" ? token : await Promise.race([token(this.visitor), late]);
      if (typeof found !== "string" || !found) throw new TypeError("signIn needs a token, within 5 seconds");
      // The next person at this device must not go on with a visitor who has become someone.
      this.keep(undefined);
      return this.connect(found);
    });
    this.client = after.catch(() => before);
    return after;
  }

  signOut(): void {
    this.keep(undefined);
    this.client = Promise.resolve(this.connect(undefined));
  }

  private connect(token: string | undefined): PageClient {
    const onVisitor = (visitor: string) => void this.client.then((now) => now === client && this.keep(visitor));
    const client: PageClient = new PageClient({ ...this.options, token, onVisitor });
    return client;
  }

  private keep(visitor: string | undefined): void {
    this.visitor = visitor;
    stored((storage) =>
      visitor && this.mayStore ? storage.setItem(this.name, visitor) : storage.removeItem(this.name),
    );
  }
}

/** A browser that blocks storage throws at any use of it. */
function stored<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}
