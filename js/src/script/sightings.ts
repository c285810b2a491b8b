// Tells which slots were really seen: half of one was on a visible screen for half a second.

/** A round's way to say which of its items were seen. */
export type Report = (itemIds: string[]) => void;

const [TICK, TICKS_TO_BE_SEEN] = [100, 5];
const VISIBLE = { opacityProperty: true, visibilityProperty: true };

export class Sightings {
  private readonly slots = new WeakMap<Element, [Report, string]>();
  private readonly ticks = new Map<Element, number>();
  private readonly observer = new IntersectionObserver((entries) => entries.forEach((entry) => this.notice(entry)), {
    threshold: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
  });
  private timer: number | undefined;

  watch(slot: Element, report: Report, itemId: string): void {
    const element = boxOf(slot);
    this.slots.set(element, [report, itemId]);
    this.observer.observe(element);
  }

  /** For a click. However quickly it came, the slots beside it were passed over. */
  reportAllOnScreen(): void {
    this.tick(TICKS_TO_BE_SEEN);
  }

  private notice({ target, intersectionRect, boundingClientRect }: IntersectionObserverEntry): void {
    // A slot that is larger than the screen can never be half on it.
    const isOnScreen = area(intersectionRect) >= fitting(boundingClientRect) / 2;
    if (!isOnScreen || !area(boundingClientRect)) this.ticks.delete(target);
    else if (!this.ticks.has(target)) this.ticks.set(target, 0);
    this.timer ??= setInterval(() => this.tick(1), TICK);
  }

  private tick(count: number): void {
    const seen = new Map<Report, string[]>();
    for (const [element, before] of this.ticks) {
      const ticks = document.hidden || element.checkVisibility?.(VISIBLE) === false ? 0 : before + count;
      this.ticks.set(element, ticks);
      if (ticks >= TICKS_TO_BE_SEEN) {
        const [report, itemId] = this.slots.get(element)!;
        seen.set(report, [...(seen.get(report) ?? []), itemId]);
        this.ticks.delete(element);
        this.observer.unobserve(element);
      }
    }
    seen.forEach((itemIds, report) => report(itemIds));
    if (this.ticks.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
  }
}

/** A slot with `display: contents`, or one that only holds floats, has no box, so a part of it stands for it. */
export function boxOf(slot: Element): Element {
  return [slot, ...slot.querySelectorAll("*")].find((each) => area(each.getBoundingClientRect())) ?? slot;
}

function area({ width, height }: DOMRectReadOnly): number {
  return width * height;
}

function fitting({ width, height }: DOMRectReadOnly): number {
  return Math.min(width, innerWidth) * Math.min(height, innerHeight);
}
