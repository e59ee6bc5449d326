// The paper's chart: precision against recall, with a point for each list length from 1 to 10.
import { fixed } from "../format.js";
import { usePhone } from "../route.js";
import { html } from "../ui.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [320, 56, 16, 16, 44];
const NUMBERED = new Set([1, 2, 3, 5, 10]);

/** Round values from 0 to just past the largest. */
export function ticks(values) {
  const most = Math.max(...values, 0.001);
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => most / each <= 5);
  return Array.from({ length: Math.floor(most / step) + 2 }, (_, place) => Number((place * step).toPrecision(3)));
}

/** The first model is in front, and has its points numbered. */
export function Curves({ models }) {
  const width = usePhone() ? 340 : 560;
  const [across, up] = ["recall", "precision"].map((name) =>
    ticks(models.flatMap((model) => model.figures.items[name])),
  );
  const x = (recall) => LEFT + (recall / across.at(-1)) * (width - LEFT - RIGHT);
  const y = (precision) => HEIGHT - BOTTOM - (precision / up.at(-1)) * (HEIGHT - TOP - BOTTOM);
  const colour = (place) => `colour-${place ? 0 : 1}`;

  const line = (
    {
      figures: {
        items: { recall, precision },
      },
    },
    place,
  ) => html`
    <g class="curve ${colour(place)}">
      <polyline points=${recall.map((each, n) => `${x(each)},${y(precision[n])}`).join(" ")} />
      ${recall.map(
        (each, n) => html`
        <circle cx=${x(each)} cy=${y(precision[n])} r="4">
          <title>Lists of ${n + 1}: precision ${fixed(precision[n])}, recall ${fixed(each)}</title>
        </circle>
        ${!place && NUMBERED.has(n + 1) && html`<text x=${x(each) + 6} y=${y(precision[n]) - 11}>${n + 1}</text>`}
      `,
      )}
    </g>
  `;
  return html`
    <svg
      class="chart" viewBox="0 0 ${width} ${HEIGHT}" role="img"
      aria-label="Precision against recall, for lists of 1 to 10"
    >
      ${up.map(
        (tick) => html`
        <line x1=${LEFT} x2=${width - RIGHT} y1=${y(tick)} y2=${y(tick)} />
        <text class="end" x=${LEFT - 8} y=${y(tick)}>${tick}</text>
      `,
      )}
      ${across.map((tick) => html`<text x=${x(tick)} y=${HEIGHT - BOTTOM + 14}>${tick}</text>`)}
      <text x=${(LEFT + width - RIGHT) / 2} y=${HEIGHT - 8}>Recall</text>
      <text transform="translate(8 ${(TOP + HEIGHT - BOTTOM) / 2}) rotate(-90)">Precision</text>
      ${models.map(line).reverse()}
    </svg>
    <ul class="legend">
      ${models.map((model, place) => html`<li><span class="swatch ${colour(place)}" />Version ${model.version}</li>`)}
      <li>The numbers are list lengths.</li>
    </ul>
  `;
}
