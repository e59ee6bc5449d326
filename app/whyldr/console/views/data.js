// Data: events over time, counts by type and relation, and the last load and sync.
import { request, useLoad } from "../api.js";
import { count, formatCount, formatList, words } from "../format.js";
import { Histogram } from "../parts/histogram.js";
import { LoadNotices, LoadReport } from "../parts/loads.js";
import { Letter } from "../parts/names.js";
import { Card, Empty, Heading, html, Loaded, Store, useContext, withCode } from "../ui.js";

const formatRelation = ({ source, type, target }) => `${source} ${words(type)} ${target}`;

export function Data() {
  const { schema, active, loads } = useContext(Store);
  const timeline = useLoad((signal) => request("/admin/timeline", { signal }), [active.version, loads]);
  const types = schema.types.map((type) => [html`<${Letter} label=${type.label} /> ${type.label}`, type.count]);
  const relations = schema.relations.map((relation) => [formatRelation(relation), relation.count]);
  return html`
    <${Heading} title="Data" note="What the graph holds, and how it was loaded." />
    <${LoadNotices} />
    <div class="halves">
      <div class="stack">
        <${Card} title="Events over time" note="By relation, in UTC"><${Loaded} from=${timeline}>${renderTimeline}<//><//>
        <${LoadReport} title="Last load" report=${loads.load} />
        <${LoadReport} title="Last sync" report=${loads.sync} />
        ${loads.refusal && html`<${LoadReport} title="Last refused load" report=${loads.refusal} />`}
      </div>
      <div class="stack">
        <${Counts} title="Nodes" note="By type" rows=${types} />
        <${Counts} title="Edges" note="By relation. An edge holds all of its pair's events." rows=${relations} />
      </div>
    </div>
  `;
}

const renderTimeline = ({ unit, starts, relations }) =>
  relations.length > 0
    ? relations.map((relation) => renderRelation(relation, starts, unit))
    : html`<${Empty}>${withCode("No event has a time. Load a `time` column, then retrain.")}<//>`;

function renderRelation(relation, starts, unit) {
  const { counts, earlier_count: earlierCount, later_count: laterCount } = relation;
  const total = counts.reduce((sum, value) => sum + value, earlierCount + laterCount);
  const outliers = Object.entries({ earlier: earlierCount, later: laterCount })
    .filter(([, value]) => value > 0)
    .map(([side, value]) => formatCount(value, `much ${side} event`));
  return html`
    <${Histogram}
      title=${formatRelation(relation)} note="${count(total)} with a time"
      values=${counts} starts=${starts} unit=${unit}
    >
      ${outliers.length > 0 && html`<p class="note">Not drawn: ${formatList(outliers)}.</p>`}
    <//>
  `;
}

const Counts = ({ title, note, rows }) => html`
  <${Card} title=${title} note=${note}>
    <table>
      <tbody>
        ${rows.map(([name, value]) => html`<tr><th scope="row">${name}</th><td class="number">${count(value)}</td></tr>`)}
      </tbody>
    </table>
  <//>
`;
