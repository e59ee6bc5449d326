// Preact with htm's templates, which keep every value as text, and the pieces that all views share.
import { formatCommand } from "./environment.js";
import htm from "./vendor/htm.js";
import { createContext, h } from "./vendor/preact.js";

export { useContext, useEffect, useId, useLayoutEffect, useMemo, useRef, useState } from "./vendor/preact-hooks.js";
export const html = htm.bind(h);

/** The schema, the model versions, the active one's parts, and ways to change them. */
export const Store = createContext();

/** The α by component of the blend on display, which decide the components' colours. */
export const Palette = createContext();

export const Card = ({ title, note, action, name = "", children }) => html`
  <section class="card ${name}" aria-label=${title}>
    <header>
      <div><h2>${title}</h2>${note && html`<p class="note">${note}</p>`}</div>
      ${action}
    </header>
    ${children}
  </section>
`;

export const Heading = ({ title, note, children }) => html`
  <div class="heading">
    <div><h1>${title}</h1><p class="note">${note}</p></div>
    ${children}
  </div>
`;

export const Stat = ({ label, value, note }) => html`
  <div class="stat"><dt>${label}</dt><dd>${value}</dd>${note && html`<dd class="note">${note}</dd>`}</div>
`;

/** The API's messages put commands between backticks. */
export const withCode = (text) =>
  text.split("`").map((part, place) => (place % 2 ? html`<code>${formatCommand(part)}</code>` : part));

export const Problem = ({ error, retry }) => html`
  <div class="problem" role="alert">
    <p>${withCode(error.message)}</p>
    ${retry && html`<button onClick=${retry}>Try again</button>`}
  </div>
`;

export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

export const Notice = ({ children }) => html`<div class="notice" role="status">${children}</div>`;

/** `choices` is a list of [value, title] pairs. */
export const Select = ({ label, choices, onChange, ...attributes }) => html`
  <select aria-label=${label} ...${attributes} onChange=${(event) => onChange(event.target.value)}>
    ${choices.map(([value, title]) => html`<option value=${value}>${title}</option>`)}
  </select>
`;

/** `tabs` maps each name to its title. */
export const Tabs = ({ label, tabs, current, getAddress }) => html`
  <div class="tabs" role="group" aria-label=${label}>
    ${Object.entries(tabs).map(
      ([name, title]) => html`<a href=${getAddress(name)} aria-current=${name === current ? "true" : null}>${title}</a>`,
    )}
  </div>
`;

/** Shows a request's answer. The last one stays, dimmed, until the next arrives. */
export function Loaded({ from, children }) {
  if (from.error && !from.loading) return html`<${Problem} error=${from.error} retry=${from.retry} />`;
  if (!from.data) return html`<p class="empty" role="status"><span class="spinner" /> Loading…</p>`;
  return html`<div class="loaded" aria-busy=${from.loading}>${children(from.data)}</div>`;
}

export const BrowserLink = ({ url }) =>
  url &&
  html`
    <div class="browser-link">
      <a class="button" href=${url} target="_blank" rel="noreferrer">Open in Neo4j Browser</a>
      <details><summary>Password</summary>${withCode("`whyldr db credentials`")}</details>
    </div>
  `;
