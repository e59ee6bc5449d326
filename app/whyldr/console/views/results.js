// Results: what a scenario's lists earned, by day and by position.
import { request, url } from "../api.js";
import { count, formatAmount, formatCount, formatShare, parseDay, SECONDS_PER_DAY } from "../format.js";
import { Histogram } from "../parts/histogram.js";
import { Meter } from "../parts/ranking.js";
import { NoScenarios, SyntheticNotice } from "../parts/scenario.js";
import { go, href } from "../route.js";
import { formatCurl, formatCurlPost, getServiceAddress, KEY_NOTE } from "../snippets.js";
import { usePolling } from "../sync.js";
import { Card, Heading, html, Loaded, Notice, Select, Stat, Store, useContext, withCode } from "../ui.js";

const MIN_DAY_COUNT = 14;

export function Results({ params }) {
  const { scenarios } = useContext(Store);
  const names = scenarios.map((scenario) => scenario.name);
  const name = names.includes(params.get("scenario")) ? params.get("scenario") : names[0];
  const isMissing = name && params.has("scenario") && params.get("scenario") !== name;
  const metrics = usePolling((signal) => name && request(url`/admin/scenarios/${name}/metrics`, { signal }), [name]);
  return html`
    <${Heading} title="Results" note="What each scenario's lists earn: clicks, the conversions that follow them, and their value.">
      ${
        name &&
        html`<${Select}
          label="Scenario" choices=${names.map((choice) => [choice, choice])} value=${name}
          onChange=${(scenario) => go(href("results", { scenario }))}
        />`
      }
    <//>
    <${SyntheticNotice} />
    ${isMissing && html`<${Notice}>There is no scenario ${params.get("scenario")} now. These are the results of ${name}.<//>`}
    ${name ? html`<${Loaded} from=${metrics}>${(data) => html`<${Metrics} metrics=${data} />`}<//>` : html`<${NoScenarios} />`}
  `;
}

function Metrics({ metrics }) {
  const hasLists = metrics.list_count > 0;
  return html`
    <div class="stack">
      ${hasLists && html`<${Totals} metrics=${metrics} />`}
      ${metrics.click_count === 0 && html`<${FirstClick} scenario=${metrics.scenario} hasLists=${hasLists} />`}
      ${
        hasLists &&
        html`<div class="halves"><${ByDay} metrics=${metrics} /><${ByPosition} positions=${metrics.by_position} /></div>`
      }
    </div>
  `;
}

const hasValue = (metrics) => Boolean(metrics.value_property || metrics.value);

const Totals = ({ metrics }) => html`
  <${Card} title="Totals" note="A conversion is a target event on an item that the user clicked within 7 days before.">
    <dl class="stats totals">
      <${Stat} label="Lists" value=${count(metrics.list_count)} note="on ${formatCount(metrics.by_day.length, "day")}" />
      <${Stat} label="Clicks" value=${count(metrics.click_count)} note="${formatAmount(100 * metrics.click_rate)} per 100 lists" />
      <${Stat}
        label="Conversions" value=${count(metrics.conversion_count)}
        note="${formatAmount(100 * metrics.conversion_rate)} per 100 lists"
      />
      <${Stat}
        label="Value" value=${hasValue(metrics) ? formatAmount(metrics.value) : "–"}
        note=${hasValue(metrics) ? `${formatAmount(metrics.value_per_list)} per list` : "the scenario has no value property"}
      />
    </dl>
  <//>
`;

/** The API omits days without lists. They are drawn as 0, up to today. */
function ByDay({ metrics }) {
  const days = new Map(metrics.by_day.map((counts) => [parseDay(counts.day), counts]));
  const lastStart = Math.max(...days.keys(), parseDay(new Date().toISOString().slice(0, 10)));
  const length = Math.max(MIN_DAY_COUNT, (lastStart - Math.min(...days.keys())) / SECONDS_PER_DAY + 1);
  const starts = Array.from({ length }, (_, index) => lastStart - (length - 1 - index) * SECONDS_PER_DAY);
  const titles = {
    list_count: "Lists",
    click_count: "Clicks",
    conversion_count: "Conversions",
    ...(hasValue(metrics) && { value: "Value" })
  };
  const renderSeries = ([name, title]) => html`
    <${Histogram} title=${title} values=${starts.map((start) => days.get(start)?.[name] ?? 0)} starts=${starts} unit="day" />
  `;
  return html`
    <${Card} name="by-day" title="By day" note="In UTC. A click or a conversion counts on the day of its list.">
      ${Object.entries(titles).map(renderSeries)}
    <//>
  `;
}

function ByPosition({ positions }) {
  const maxRate = Math.max(...positions.map((counts) => counts.click_rate));
  const renderRow = (counts) => html`
    <tr>
      <th scope="row">${counts.position}</th>
      <td><${Meter} share=${counts.click_rate / maxRate} /></td>
      <td class="number">${formatShare(counts.click_rate)}</td>
      <td class="number">${count(counts.click_count)}</td>
      <td class="number">${count(counts.list_count)}</td>
    </tr>
  `;
  return html`
    <${Card} name="by-position" title="Clicks by position" note="The rate is clicks per list that had that position.">
      <table class="tight">
        <thead>
          <tr>
            <th>Position</th><td />
            <th class="number">Rate</th><th class="number">Clicks</th><th class="number">Lists</th>
          </tr>
        </thead>
        <tbody>${positions.map(renderRow)}</tbody>
      </table>
    <//>
  `;
}

function FirstClick({ scenario, hasLists }) {
  const click = { user: "USER", item: "ITEM", type: "click", recommendation_id: "RECOMMENDATION_ID" };
  return html`
    <${Card}
      name="first-click" title=${hasLists ? "No click has arrived yet" : "No list has been requested yet"}
      note=${withCode(KEY_NOTE)}
    >
      <p>${withCode("1. Request a list with the scenario. The answer has a `recommendation_id`.")}</p>
      <pre tabindex="0">${formatCurl(getServiceAddress("/recommend/USER"), [["scenario", scenario]])}</pre>
      <p>2. When the user clicks one of its items, send an event with that id. It appears here within seconds.</p>
      <pre tabindex="0">${formatCurlPost(getServiceAddress("/events"), [click])}</pre>
    <//>
  `;
}
