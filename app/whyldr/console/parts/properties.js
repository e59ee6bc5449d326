// A node's properties, by name.
import { html } from "../ui.js";

export function Properties({ values }) {
  const rows = Object.entries(values).map(([name, value]) => html`<dt>${name}</dt><dd>${String(value)}</dd>`);
  return rows.length > 0 && html`<h3>Properties</h3><dl class="properties" tabindex="0">${rows}</dl>`;
}
