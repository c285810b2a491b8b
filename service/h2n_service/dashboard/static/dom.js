// Builds elements. Strings only ever become text nodes, so an id that looks like markup stays text.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const empty = (message) => html("p", { class: "empty" }, message);

export const badge = (kind, text) => html("span", { class: `badge ${kind}` }, text);

export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return empty(whenEmpty);
  const head = html("tr", {}, ...headings.map((heading) => html("th", { scope: "col" }, heading)));
  const body = rows.map((cells) => html("tr", {}, ...cells.map((cell) => html("td", {}, cell))));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...body));
}

/** A stacked bar; `shares` maps each series to its part of the full width. */
export function bar(shares) {
  const parts = Object.entries(shares).map(([kind, share]) => {
    const part = html("span", { class: kind });
    part.style.width = `${100 * share}%`;
    return part;
  });
  return html("div", { class: "bar" }, ...parts);
}
