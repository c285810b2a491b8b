// Small pieces that every view uses. Strings only ever become text nodes, so a title that looks like markup stays text.

import { adjust } from "./address.js";
import { isAdmin } from "./api.js";
import * as format from "./format.js";
import { html } from "./vendor/preact.js";

export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

/** Left out for a key that may only read. */
export const ForAdmins = ({ children }) => isAdmin.get() && children;

/** What is wrong with the field beside it. */
export const Flaw = ({ children }) => children && html`<p class="flaw bad">${children}</p>`;

export const Badge = ({ kind = "", children }) => html`<span class="badge ${kind}">${children}</span>`;

export const Notice = ({ tone = "", children }) => html`<div class="notice ${tone}">${children}</div>`;

export const Card = ({ id, title, note, size = "", actions, children }) => html`
  <section id=${id} class="card ${size}">
    <div class="heading"><h3>${title}</h3>${actions}</div>
    ${note && html`<p class="muted">${note}</p>`} ${children}
  </section>`;

export const Figure = ({ id, title, value, tone = "", children }) => html`
  <div id=${id} class="figure">
    <h3>${title}</h3><strong class=${tone}>${value}</strong><p class="muted">${children}</p>
  </div>`;

export const Title = ({ above, children, actions }) => html`
  <div class="title"><div>${above}<h2>${children}</h2></div><div class="row">${actions}</div></div>`;

/** Draws `children(data)` once there is data. */
export function Loaded({ from: { data, error }, children }) {
  if (data) return children(data);
  return error ? html`<p class="problem" role="alert">${error.message}</p>` : html`<${Empty}>Loading…<//>`;
}

/** `rows` are [key, ...cells]. A heading that starts with # is of a column of numbers. */
export function Table({ headings, rows, whenEmpty }) {
  if (rows.length === 0) return html`<${Empty}>${whenEmpty}<//>`;
  const kind = (column) => (headings[column].startsWith("#") ? "number" : "");
  const row = ([key, ...cells]) =>
    html`<tr key=${key}>${cells.map((cell, column) => html`<td class=${kind(column)}>${cell}</td>`)}</tr>`;
  const heading = (text, column) => html`<th scope="col" class=${kind(column)}>${text.replace(/^#/, "")}</th>`;
  return html`<div class="table"><table>
    <thead><tr>${headings.map(heading)}</tr></thead><tbody>${rows.map(row)}</tbody>
  </table></div>`;
}

/** A stacked bar; `shares` maps each series to its part of the full width. */
export const Bar = ({ shares }) => html`
  <div class="bar">
    ${Object.entries(shares).map(([kind, share]) => html`<span class=${kind} style=${{ width: `${100 * share}%` }} />`)}
  </div>`;

/** Its buttons are never disabled or removed, which would drop the focus. */
export const Pager = ({ pages, next, labels = ["Previous", "Next"] }) =>
  (pages.cursor || next) &&
  html`<div class="row pager">
    <button type="button" aria-disabled=${!pages.cursor} onClick=${pages.back}>${labels[0]}</button>
    <button type="button" aria-disabled=${!next} onClick=${() => next && pages.forward(next)}>${labels[1]}</button>
  </div>`;

export const Field = ({ label, children, wide }) =>
  html`<label class="field ${wide ? "wide" : ""}"><span>${label}</span>${children}</label>`;

export const Select = ({ value, options, onChange, ...attributes }) => html`
  <select value=${value} onChange=${(event) => onChange(event.target.value)} ...${attributes}>
    ${options.map(([each, text]) => html`<option key=${each} value=${each}>${text}</option>`)}
  </select>`;

export const Input = ({ onInput, ...attributes }) =>
  html`<input autocomplete="off" onInput=${(event) => onInput(event.target.value)} ...${attributes} />`;

export const Form = ({ onSubmit, children, ...attributes }) =>
  html`<form onSubmit=${(event) => (event.preventDefault(), onSubmit())} ...${attributes}>${children}</form>`;

/** What is typed goes into the address. */
export const SearchBox = ({ label, value, onSubmit = () => {} }) => html`
  <${Form} role="search" onSubmit=${onSubmit}>
    <${Input} type="search" class="search" aria-label=${label} placeholder=${label} maxlength="512" value=${value}
      onInput=${(search) => adjust({ search })} />
  <//>`;

/** Colour is a verdict, so it waits until the interval excludes zero. */
export function describeLift({ enough_data, lift, low, high, control_count }, withoutControl) {
  if (!enough_data) return { value: "–", detail: control_count === 0 ? withoutControl : "Too little data yet" };
  const tone = low > 0 ? "good" : high < 0 ? "bad" : "";
  return { value: format.lift(lift), tone, detail: `95%: ${format.lift(low)} to ${format.lift(high)}` };
}

export function LiftFigure({ id, title, lift, withoutControl, children }) {
  const { value, tone, detail } = describeLift(lift, withoutControl);
  return html`<${Figure} id=${id} title=${title} value=${value} tone=${tone}>${detail}<br />${children}<//>`;
}
