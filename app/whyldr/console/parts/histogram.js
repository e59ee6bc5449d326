// Values over time, as bars.
import { formatDate, formatNumber } from "../format.js";
import { html, useState } from "../ui.js";

const DATE_FORMATS = {
  hour: { dateStyle: "medium", timeStyle: "short" },
  month: { year: "numeric", month: "short" },
  year: { year: "numeric" },
};

/** `starts` holds each bucket's start, in seconds since 1970. A negative value has no bar. */
export function Histogram({ title, note, values, starts, unit, formatValue = formatNumber, children }) {
  const [hoveredIndex, setHoveredIndex] = useState(null);
  const peak = Math.max(...values);
  const shownIndex = hoveredIndex ?? values.indexOf(peak);
  const formatStart = (index) => formatDate(starts.at(index), DATE_FORMATS[unit]);
  const period = unit === "day" ? "on" : `in the ${unit} of`;
  function renderBar(value, index) {
    const height = value > 0 ? value / peak : 0;
    return html`
      <g onPointerEnter=${() => setHoveredIndex(index)} class=${index === hoveredIndex ? "hovered" : ""}>
        <rect class="target" x=${index} width="1" height="1" />
        <rect x=${index + 0.1} y=${1 - height} width="0.8" height=${height} />
      </g>
    `;
  }
  const reading = `${formatValue(values[shownIndex])} ${period} ${formatStart(shownIndex)}`;
  return html`
    <figure class="histogram">
      <figcaption>
        <span><strong>${title}</strong> <span class="note">${note}</span></span>
        <span class="note">${hoveredIndex === null ? peak > 0 && `Peak: ${reading}` : reading}</span>
      </figcaption>
      <svg
        role="img" aria-label="${title}, by ${unit}" viewBox="0 0 ${values.length} 1" preserveAspectRatio="none"
        onPointerLeave=${() => setHoveredIndex(null)}
      >
        ${values.map(renderBar)}
      </svg>
      <p class="note"><span>${formatStart(0)}</span><span>${formatStart(-1)}</span></p>
      ${children}
    </figure>
  `;
}
