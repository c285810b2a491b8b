// One element with `data-h2n`: what it asks for, and what it shows.

import type { PageClient, PageRequest } from "../page.js";
import type { Schemas } from "../transport.js";
import { boxOf } from "./sightings.js";
import { render } from "./template.js";

type Answer = Schemas["PublicRecommendation"];

export interface Page {
  /** One call at a time, so that each knows what the page shows. */
  inTurn(ask: (client: PageClient, shown: string[]) => Promise<void>): Promise<void>;
  /** Starts to report what becomes of a round's slots. */
  follow(slots: HTMLElement[], client: PageClient, roundId: string): void;
  warn(error: unknown): void;
}

// The next page is asked for this far before the end comes into view.
const AHEAD = { rootMargin: "400px" };
// Of the page's items, a call names only the last so many. A token's body has a limit.
const MOST_EXCLUDED = 600;
const fallbacks = new WeakMap<Element, Node[]>();

export class Row {
  private readonly fields: PageRequest;
  private readonly template: HTMLTemplateElement;

  constructor(
    private readonly element: HTMLElement,
    private readonly page: Page,
  ) {
    const { h2n: placement = "", h2nK, h2nSeeds, h2nCategories, h2nContext } = element.dataset;
    const template = element.querySelector<HTMLTemplateElement>(":scope > template");
    if (template?.content.childElementCount !== 1) {
      throw new TypeError(`data-h2n="${placement}" needs a <template> child that holds one element`);
    }
    if (h2nK && !/^[1-9]\d*$/.test(h2nK)) throw new TypeError(`data-h2n-k="${h2nK}" is not a positive whole number`);
    this.template = template;
    this.fields = {
      placement,
      defer: true,
      ...(h2nK && { k: Number(h2nK) }),
      seed_items: listed(h2nSeeds),
      categories: listed(h2nCategories),
      context: h2nContext ? (JSON.parse(h2nContext) as PageRequest["context"]) : null,
    };
  }

  request(shown: string[], rows = 1): PageRequest {
    return { ...this.fields, exclude: shown.slice(-Math.ceil(MOST_EXCLUDED / rows)) };
  }

  show(answer: Answer, client: PageClient): void {
    const slots = this.slotsOf(answer);
    reset(this.element, slots.length > 0 ? "filled" : "empty");
    if (slots.length > 0) {
      fallbacks.set(this.element, [...this.element.childNodes]);
      this.element.replaceChildren(this.template);
    }
    this.append(answer, slots, client);
  }

  private slotsOf(answer: Answer): HTMLElement[] {
    return answer.items.map((item) => {
      const slot = render(this.template, item) as HTMLElement;
      slot.dataset.h2nItem = item.id;
      return slot;
    });
  }

  private append(answer: Answer, slots: HTMLElement[], client: PageClient): void {
    this.element.append(...slots);
    this.page.follow(slots, client, answer.round_id);
    this.element.dispatchEvent(new CustomEvent("h2n:shown", { bubbles: true, detail: answer }));
    const last = slots[slots.length - 1];
    if (last && "h2nScroll" in this.element.dataset) this.scrollOn(last, answer.round_id, client);
  }

  /** A page that fails is asked for again when the end next comes into view. */
  private scrollOn(last: Element, after: string, opener: PageClient): void {
    let isLoading = false;
    const load = () =>
      this.page.inTurn(async (client, shown) => {
        // `after` covers this row's own items, but only for the user whose round it is.
        const own = new Set([...this.element.children].map((slot) => (slot as HTMLElement).dataset.h2nItem));
        const request =
          client === opener ? { ...this.request(shown.filter((id) => !own.has(id))), after } : this.request(shown);
        const answer = await client.recommend(request);
        observer.disconnect();
        if (this.element.contains(last)) this.append(answer, this.slotsOf(answer), client);
      });
    const observer = new IntersectionObserver((entries) => {
      if (isLoading || !entries.some((entry) => entry.isIntersecting)) return;
      isLoading = true;
      load().catch((error) => {
        isLoading = false;
        this.page.warn(error);
      });
    }, AHEAD);
    observer.observe(boxOf(last));
  }
}

/** Puts back what the element held before it was first filled. */
export function reset(element: HTMLElement, state: string): void {
  const fallback = fallbacks.get(element);
  if (fallback) element.replaceChildren(...fallback);
  fallbacks.delete(element);
  element.dataset.h2nState = state;
}

/** One value, or a JSON list of them. */
function listed(text: string | undefined): string[] | null {
  return text ? (text.startsWith("[") ? (JSON.parse(text) as string[]) : [text]) : null;
}
