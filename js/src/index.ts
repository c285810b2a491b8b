export { Client, type ClientOptions } from "./client.js";
export { ClientError, NoAnswer, Refused } from "./errors.js";
export { PageClient, type PageEvent, type PageOptions, type PageRequest } from "./page.js";
export type { Options, Schemas } from "./transport.js";
