// Each variant's lift over the control, day by day, inside the band of its interval.
import { count, formatDate, formatLift, parseDay } from "../format.js";
import { usePhone } from "../route.js";
import { Empty, html } from "../ui.js";
import { ticks } from "./curves.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [280, 52, 28, 10, 28];
const MIN_EXTENT = 0.01;

/** Round values around 0 and the last intervals, with room for wider ones. The earliest can be far wider, and are clipped. */
function getTicks(lastIntervals) {
  const bounds = lastIntervals.flatMap(([low, high]) => [low - (high - low) / 2, high + (high - low) / 2]);
  const [low, high] = [Math.max(-1, Math.min(-MIN_EXTENT, ...bounds)), Math.max(MIN_EXTENT, ...bounds)];
  const step = ticks([high - low])[1];
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

export function LiftChart({ variants, control }) {
  const width = usePhone() ? 340 : 760;
  const allSeries = variants
    .map((variant) => ({ ...variant, days: variant.by_day.filter((day) => day.interval) }))
    .filter((series) => series.days.length > 0);
  if (allSeries.length === 0) return html`<${Empty}>The chart starts once each variant has enough users for an interval.<//>`;

  const times = allSeries.flatMap((series) => series.days.map(({ day }) => parseDay(day)));
  const [firstTime, lastTime] = [Math.min(...times), Math.max(...times)];
  const liftTicks = getTicks(allSeries.map((series) => series.days.at(-1).interval));
  const plotHeight = HEIGHT - TOP - BOTTOM;
  const getX = (time) => LEFT + (lastTime > firstTime ? (time - firstTime) / (lastTime - firstTime) : 0.5) * (width - LEFT - RIGHT);
  const getY = (lift) => (plotHeight * (liftTicks.at(-1) - lift)) / (liftTicks.at(-1) - liftTicks[0]);

  function renderSeries({ name, colorClass, days }) {
    const formatPoints = (getLift) => days.map((day) => `${getX(parseDay(day.day))},${getY(getLift(day))}`);
    const [lows, highs] = [0, 1].map((end) => formatPoints((day) => day.interval[end]));
    const renderPoint = ({ day, lift, interval, user_count: userCount }) => html`
      <circle cx=${getX(parseDay(day))} cy=${getY(lift)} r="4">
        <title>
          ${`${name} up to ${formatDate(parseDay(day))}, with ${count(userCount)} users: `}
          ${`${formatLift(lift)} (${interval.map(formatLift).join(" to ")})`}
        </title>
      </circle>
    `;
    return html`
      <g class="curve ${colorClass}">
        <polygon points=${[...highs, ...lows.toReversed()].join(" ")} />
        <polyline points=${[lows.at(-1), highs.at(-1)].join(" ")} />
        <polyline points=${formatPoints((day) => day.lift).join(" ")} />
        ${days.map(renderPoint)}
      </g>
    `;
  }
  const renderTick = (lift) => html`
    <line class=${lift === 0 ? "zero" : ""} x1=${LEFT} x2=${width - RIGHT} y1=${TOP + getY(lift)} y2=${TOP + getY(lift)} />
    <text class="end" x=${LEFT - 8} y=${TOP + getY(lift)}>${formatLift(lift).replace(".0%", "%")}</text>
  `;
  const renderDay = (time) =>
    html`<text x=${getX(time)} y=${HEIGHT - 10}>${formatDate(time, { month: "short", day: "numeric" })}</text>`;
  return html`
    <svg class="chart" viewBox="0 0 ${width} ${HEIGHT}" role="img" aria-label="Lift over ${control}, by day">
      ${liftTicks.map(renderTick)}${[...new Set([firstTime, lastTime])].map(renderDay)}
      <svg y=${TOP} width=${width} height=${plotHeight}>${allSeries.map(renderSeries)}</svg>
    </svg>
    <ul class="legend">
      ${allSeries.map(({ name, colorClass }) => html`<li><span class="swatch ${colorClass}" />${name}</li>`)}
      <li>A band is the interval of the lift over ${control}, on all days so far. It holds however often you look.</li>
    </ul>
  `;
}
