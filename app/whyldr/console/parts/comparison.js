// Scores two versions on the same held-out events. The result is read from the job list, so it survives a reload.
import { useAction } from "../api.js";
import { count, fixed, formatShare } from "../format.js";
import { Card, Empty, html, Problem, Store, useContext, useState } from "../ui.js";

const formatAccuracy = (value) => fixed(value, 4);
const METRICS = [
  ["ndcg", "NDCG@10", formatAccuracy],
  ["precision", "Precision@10", formatAccuracy],
  ["recall", "Recall@10", formatAccuracy],
  ["coverage", "Items in some list", formatShare],
  ["popularity_bias", "From the most popular tenth", formatShare],
];

/** `chosen` is the first version, until another is selected. */
export function Comparison({ chosen }) {
  const { active, models, jobs, recentJobs } = useContext(Store);
  const [selection, setSelection] = useState({});
  const numbers = models.map((model) => model.version);
  const findKept = (...candidates) => candidates.find((number) => numbers.includes(number));
  const version = findKept(selection.version, chosen.version);
  const baseline = findKept(selection.baseline, ...[active.version, ...numbers].filter((number) => number !== version));
  const { run, busy, error } = useAction([version, baseline]);
  if (models.length < 2) return html`<${Card} title="Compare"><${Empty}>Retrain to get a second version.<//><//>`;

  const isSelected = (comparison) => comparison?.models.every((each) => [version, baseline].includes(each.version));
  const result = recentJobs.map((job) => job.comparison).find(isSelected);
  const startComparison = () => run(() => jobs.start("/admin/models/compare", { body: { version, baseline } }));
  const renderSelect = (name, label, value) => html`
    <select
      aria-label=${label} value=${value}
      onChange=${(event) => setSelection({ version, baseline, [name]: Number(event.target.value) })}
    >
      ${numbers.map((number) => html`<option value=${number}>Version ${number}</option>`)}
    </select>
  `;
  return html`
    <${Card} name="comparison" title="Compare" note="Scores two versions on the same held-out events.">
      <div class="row">
        ${renderSelect("version", "Version to compare", version)} <span class="note">with</span>
        ${renderSelect("baseline", "Baseline", baseline)}
        <button disabled=${busy || jobs.busy || version === baseline} onClick=${startComparison}>Compare</button>
      </div>
      ${error && html`<${Problem} error=${error} />`}
      ${result && html`<${Result} ...${result} />`}
    <//>
  `;
}

function Result({ models, lists, overlap, worse, standard_error: standardError }) {
  const renderRow = ([name, title, format]) => html`
    <tr><th scope="row">${title}</th>${models.map((model) => html`<td class="number">${format(model[name])}</td>`)}</tr>
  `;
  return html`
    <table>
      <thead><tr><td />${models.map((model) => html`<th class="number">Version ${model.version}</th>`)}</tr></thead>
      <tbody>${METRICS.map(renderRow)}</tbody>
    </table>
    <p><strong>${worse ? `Version ${worse}` : "Neither version"} is clearly worse.</strong></p>
    <p class="note">
      On ${count(lists)} lists, which overlap by ${formatShare(overlap)}.
      ${` The standard error of the NDCG@10 difference is ${formatAccuracy(standardError)}.`}
    </p>
  `;
}
