// A version's components, and how they differ from those of the version that it was made from.
import { signed } from "../format.js";
import { Card, html, Store, useContext } from "../ui.js";

/** The blends that Weights edits, by task. */
export const BLEND_TITLES = { items: "Known users", visit: "Visits" };

export function Components({ model }) {
  const base = useContext(Store).models.find(({ version }) => version === model.based_on);
  const renderBlend = ([task, title]) =>
    model.blends[task] && html`<${Blend} title=${title} weights=${model.blends[task]} base=${base} task=${task} />`;
  return html`
    <${Card} name="version-components" title="Components of version ${model.version}">
      <${NameLists} lists=${{ "Added by an admin": model.added, "Removed by an admin": model.removed }} />
      ${Object.entries(BLEND_TITLES).map(renderBlend)}
    <//>
  `;
}

const renderRow = ([name, alpha]) => html`<tr><th scope="row">${name}</th><td class="number">${signed(alpha)}</td></tr>`;

function Blend({ title, weights, base, task }) {
  const [names, baseNames] = [weights, base?.blends[task] ?? {}].map((blend) => new Set(Object.keys(blend)));
  const differences = base && {
    [`New since version ${base.version}`]: [...names].filter((name) => !baseNames.has(name)),
    [`Dropped since version ${base.version}`]: [...baseNames].filter((name) => !names.has(name)),
  };
  return html`
    <table class="tight" aria-label=${title}>
      <thead><tr><th>${title}</th><th class="number">α</th></tr></thead>
      <tbody>${Object.entries(weights).toSorted((a, b) => b[1] - a[1]).map(renderRow)}</tbody>
    </table>
    <${NameLists} lists=${differences ?? {}} />
  `;
}

const NameLists = ({ lists }) =>
  Object.entries(lists)
    .filter(([, names]) => names.length > 0)
    .map(([title, names]) => html`<p class="name-list"><span class="note">${title}:</span> ${names.join(", ")}</p>`);
