// Fills a row's template with an item. Whoever writes the catalogue must not get to run script on the site.

import type { Schemas } from "../transport.js";

type Item = Schemas["PublicItem"];
type Value = string | number | boolean;

// {title}, {price:2} for a number with two decimals, or {published_at:date}.
const FIELD = /\{([^{}]+?)(?::(\d|date))?\}/g;
// All others are left as they are, since many attributes run script or load it.
const TEXT_ATTRIBUTE = /^(alt|title|class|value|datetime|aria-.*|data-.*)$/;
const URL_ATTRIBUTE = /^(a href|(img|video|audio|source) src|video poster)$/;

export function render(template: HTMLTemplateElement, item: Item): Element {
  // The copy stays inert until it is inserted, so nothing is loaded from an address that is not yet filled in.
  const slot = template.content.firstElementChild!.cloneNode(true) as Element;
  for (const element of [slot, ...slot.querySelectorAll("*")]) {
    if (element.matches("script, style")) continue;
    for (const node of element.childNodes) {
      if (node instanceof Text) node.data = fill(node.data, item, (values) => values.join(", "));
    }
    for (const { name, value } of [...element.attributes]) {
      if (TEXT_ATTRIBUTE.test(name)) {
        element.setAttribute(
          name,
          fill(value, item, (values) => values.join(", ")),
        );
      } else if (URL_ATTRIBUTE.test(`${element.localName} ${name}`) && value.search(FIELD) >= 0) {
        const url = fill(value, item, ([first = ""], at) => (at > 0 ? encodeURIComponent(first) : first));
        if (isOfTheWeb(url)) element.setAttribute(name, url);
        else element.removeAttribute(name);
      }
    }
  }
  return slot;
}

function fill(text: string, item: Item, write: (values: string[], at: number) => string): string {
  const fields = new Map(Object.entries({ ...item.attributes, id: item.id }));
  return text.replace(FIELD, (_, name: string, style: string | undefined, at: number) => {
    const values = [fields.get(name) ?? []].flat() as Value[];
    return write(
      values.map((value) => format(value, style)),
      at,
    );
  });
}

function format(value: Value, style: string | undefined): string {
  const language = document.documentElement.lang.replace("_", "-") || undefined;
  if (style === "date") {
    const date = new Date(typeof value === "number" ? 1000 * value : `${value}`);
    // A day without a time is read as midnight in UTC, which is the day before in the Americas.
    const zone = /^\d{4}-\d\d-\d\d$/.test(`${value}`) && { timeZone: "UTC" };
    return isNaN(+date) ? `${value}` : date.toLocaleDateString(language, { dateStyle: "medium", ...zone });
  }
  const digits = { minimumFractionDigits: Number(style), maximumFractionDigits: Number(style) };
  return style && typeof value === "number" ? value.toLocaleString(language, digits) : `${value}`;
}

function isOfTheWeb(url: string): boolean {
  try {
    return url !== "" && /^https?:$/.test(new URL(url, document.baseURI).protocol);
  } catch {
    return false;
  }
}
