// One element with `data-h2n`: what it asks for, and what it shows.

import type { PageRequest } from "../page.js";
import type { Schemas } from "../transport.js";
import { render } from "./template.js";

type Answer = Schemas["PublicRecommendation"];

export interface Page {
  recommend(request: PageRequest): Promise<Answer>;
  /** Starts to report what becomes of a slot. */
  follow(slot: Element, roundId: string, itemId: string): void;
  warn(error: unknown): void;
}

// The next page is asked for this far before the end comes into view.
const AHEAD = { rootMargin: "400px" };

export class Row {
  readonly request: PageRequest;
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
    this.template = template;
    this.request = {
      placement,
      defer: true,
      ...(h2nK && { k: Number(h2nK) }),
      seed_items: listed(h2nSeeds),
      categories: listed(h2nCategories),
      context: h2nContext ? (JSON.parse(h2nContext) as PageRequest["context"]) : null,
    };
  }

  /** What the element held until now stays if there is nothing to show. `others` are the items of the other rows. */
  show(answer: Answer, others: string[]): void {
    const slots = this.slotsOf(answer);
    if (slots.length > 0) this.element.replaceChildren(this.template, ...slots);
    this.element.dataset.h2nState = slots.length > 0 ? "filled" : "empty";
    this.shown(answer, slots, others);
  }

  private slotsOf(answer: Answer): Element[] {
    return answer.items.map((item) => {
      const slot = render(this.template, item);
      this.page.follow(slot, answer.round_id, item.id);
      return slot;
    });
  }

  private shown(answer: Answer, slots: Element[], others: string[]): void {
    this.element.dispatchEvent(new CustomEvent("h2n:shown", { bubbles: true, detail: answer }));
    const last = slots[slots.length - 1];
    if (last && "h2nScroll" in this.element.dataset) this.scrollOn(last, answer.round_id, others);
  }

  /** A page that fails is asked for again when the end next comes into view. */
  private scrollOn(last: Element, after: string, others: string[]): void {
    let isLoading = false;
    const load = async () => {
      const answer = await this.page.recommend({ ...this.request, after, exclude: others });
      observer.disconnect();
      if (!this.element.contains(last)) return;
      const slots = this.slotsOf(answer);
      this.element.append(...slots);
      this.shown(answer, slots, others);
    };
    const observer = new IntersectionObserver((entries) => {
      if (isLoading || !entries.some((entry) => entry.isIntersecting)) return;
      isLoading = true;
      load().catch((error) => {
        isLoading = false;
        this.page.warn(error);
      });
    }, AHEAD);
    observer.observe(last);
  }
}

/** One value, or a JSON list of them. */
function listed(text: string | undefined): string[] | null {
  return text ? (text.startsWith("[") ? (JSON.parse(text) as string[]) : [text]) : null;
}
