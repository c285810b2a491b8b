// Tells which slots were really seen: half of one was on a visible screen for half a second.

export interface Slot {
  roundId: string;
  itemId: string;
}

const [TICK, TICKS_TO_BE_SEEN] = [100, 5];
const VISIBLE = { opacityProperty: true, visibilityProperty: true };

export class Sightings {
  private readonly slots = new WeakMap<Element, Slot>();
  private readonly ticks = new Map<Element, number>();
  private readonly observer = new IntersectionObserver((entries) => entries.forEach((entry) => this.notice(entry)), {
    threshold: [0, 0.1, 0.2, 0.3, 0.4, 0.5],
  });
  private timer: number | undefined;

  constructor(private readonly report: (roundId: string, itemIds: string[]) => void) {}

  watch(element: Element, slot: Slot): void {
    this.slots.set(element, slot);
    this.observer.observe(element);
  }

  /** For a click. However quickly it came, the slots beside it were passed over. */
  reportAllOnScreen(): void {
    this.tick(TICKS_TO_BE_SEEN);
  }

  private notice({ target, intersectionRatio, intersectionRect, boundingClientRect }: IntersectionObserverEntry): void {
    // A slot that is taller than the screen can never be half on it.
    const isOnScreen = intersectionRatio >= 0.5 || intersectionRect.height >= innerHeight / 2;
    if (!isOnScreen || boundingClientRect.height === 0) this.ticks.delete(target);
    else if (!this.ticks.has(target)) this.ticks.set(target, 0);
    this.timer ??= setInterval(() => this.tick(1), TICK);
  }

  private tick(count: number): void {
    const seen = new Map<string, string[]>();
    for (const [element, before] of this.ticks) {
      const ticks = document.hidden || element.checkVisibility?.(VISIBLE) === false ? 0 : before + count;
      this.ticks.set(element, ticks);
      if (ticks >= TICKS_TO_BE_SEEN) {
        const { roundId, itemId } = this.slots.get(element)!;
        seen.set(roundId, [...(seen.get(roundId) ?? []), itemId]);
        this.ticks.delete(element);
        this.observer.unobserve(element);
      }
    }
    seen.forEach((itemIds, roundId) => this.report(roundId, itemIds));
    if (this.ticks.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
  }
}
