import type { components } from "./schema.js";

export type Problem = Partial<components["schemas"]["ProblemDocument"]>;

const PASSING_STATUSES = [408, 429, 502, 503, 504];

/** A call failed. `maybeApplied` says whether an attempt may have taken effect all the same. */
export class ClientError extends Error {
  maybeApplied = false;

  /** Whether the same call may succeed a little later. */
  get isPassing(): boolean {
    return true;
  }
}

/** The server could not be reached, timed out, or sent something that is not H2N's. */
export class NoAnswer extends ClientError {
  override name = "NoAnswer";
}

/** The server answered with an error. Branch on `code`. `retryAfter` is in milliseconds. */
export class Refused extends ClientError {
  override name = "Refused";
  readonly code: string | undefined;

  constructor(
    readonly status: number,
    readonly problem: Problem,
    readonly retryAfter = 0,
  ) {
    super(`${problem.detail ?? "No details"} (HTTP ${status})`);
    this.code = problem.code;
    // A commit that timed out, or a request that a gateway gave up on, may still have gone through.
    this.maybeApplied = status >= 500 && problem.applied !== false;
  }

  override get isPassing(): boolean {
    return PASSING_STATUSES.includes(this.status);
  }
}
