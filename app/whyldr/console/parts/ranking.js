// A list, with each score as a bar split by component.
import { capital, fixed, percent } from "../format.js";
import { html, Palette, Store, useContext } from "../ui.js";
import { ADJUSTMENTS, colourClass, leaders, Swatch } from "./names.js";

export const Meter = ({ share, children }) => html`
  <span class="meter"><span style=${{ width: percent(share) }}>${children}</span></span>
`;

/** Colours `children` by the α of the blend that scored `answer`. Similar lists store no α, so their contributions decide. */
export function ListPalette({ answer, children }) {
  const totals = {};
  for (const { component, contribution } of answer.items.flatMap((item) => item.why ?? [])) {
    if (!ADJUSTMENTS.includes(component)) totals[component] = (totals[component] ?? 0) + contribution;
  }
  return html`<${Palette.Provider} value=${useContext(Store).active.blends[answer.task] ?? totals}>${children}<//>`;
}

/** How far an item, now at `index`, has moved from its position among the items `before`. */
export function Move({ before, item, index }) {
  const previousIndex = before.findIndex(({ id }) => id === item.id);
  if (previousIndex < 0) return html`<span class="move up">↑ entered</span>`;
  if (previousIndex > index) return html`<span class="move up">↑ ${previousIndex - index}</span>`;
  return previousIndex < index && html`<span class="move down">↓ ${index - previousIndex}</span>`;
}

/** Contributions can be negative, so the score sets the length and those that raise it share it. */
function Bar({ item, best }) {
  const weights = useContext(Palette);
  const order = leaders(weights).reverse();
  const raising = (item.why ?? []).filter((reason) => reason.contribution > 0);
  const total = raising.reduce((sum, reason) => sum + reason.contribution, 0);
  raising.sort((a, b) => order.indexOf(b.component) - order.indexOf(a.component));
  const segment = ({ component, contribution }) => html`
    <i
      class=${colourClass(component, weights)} style=${{ width: percent(contribution / total) }}
      title="${component}: ${fixed(contribution)}"
    />
  `;
  return html`<${Meter} share=${best > 0 ? item.score / best : 0}>${raising.map(segment)}<//>`;
}

/** `link` gives an item's address, and `mark` anything to show after its name. */
export function Ranking({ items, chosen, link, mark, onChoose }) {
  const weights = useContext(Palette);
  const reasons = items.filter((item) => item.score > 0).flatMap((item) => item.why ?? []);
  const used = new Set(reasons.filter((reason) => reason.contribution > 0).map((reason) => reason.component));
  const named = [...leaders(weights), ...ADJUSTMENTS].filter((name) => used.has(name));
  const row = (item, place) => html`
    <li key=${item.id}>
      <a href=${link(item)} aria-current=${item === chosen ? "true" : null} onClick=${onChoose}>
        <span class="rank">${place + 1}</span>
        <span class="name" title=${item.name}>${item.name}</span>
        <span class="marks">
          ${item.placement && html`<span class="badge">${capital(item.placement)}</span>`}${mark?.(item, place)}
        </span>
        <span class="number">${fixed(item.score)}</span>
        ${item.reason && html`<span class="reason note">${item.reason.text}</span>`}
        <${Bar} item=${item} best=${Math.max(...items.map((each) => each.score))} />
      </a>
    </li>
  `;
  const keys = named.length ? [...named, ...(used.size > named.length ? ["others"] : [])] : [...used];
  const key = (name) => html`<li><${Swatch} name=${name} />${name}</li>`;
  return html`
    <ol class="ranking">${items.map(row)}</ol>
    ${keys.length > 0 && html`<ul class="legend">${keys.map(key)}</ul>`}
  `;
}
