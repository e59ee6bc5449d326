// What loads and syncs did: those that ran, those that were refused, and those that have not finished.
import { age, count, formatCount, formatTime } from "../format.js";
import { Card, html, Notice, Problem, Store, useContext, withCode } from "../ui.js";

const CHANGE_TITLES = { added: "Added", changed: "Changed", deleted: "Deleted", kept: "Kept (HTTP)" };

/** A refusal is a notice only until a later load or sync succeeds. */
export function LoadNotices() {
  const { load, sync, refusal, unfinished } = useContext(Store).loads;
  const isRefusalLatest = refusal && [load, sync].every((report) => !report || report.finished < refusal.finished);
  const formatRefusal = () => `The load of ${refusal.source} was refused ${age(refusal.finished)}. ${refusal.error}`;
  return html`
    ${unfinished.map((source) => html`<${Notice}>The load of ${source} has not finished.<//>`)}
    ${isRefusalLatest && html`<${Problem} error=${{ message: formatRefusal() }} />`}
  `;
}

export function LoadReport({ title, report }) {
  if (!report) return html`<${Card} title=${title} note="None is recorded." />`;
  const details = html`
    <p>${formatCount(report.row_count, "row")} from <code>${report.source}</code></p>
    <${Changes} changes=${Object.entries(report.changes)} />
    <h3>How it was read, and what was skipped</h3>
    <ul>${report.notes.map((note) => html`<li>${withCode(note)}</li>`)}</ul>
    ${report.notes.length === 0 && html`<p class="note">Nothing was skipped.</p>`}
  `;
  return html`
    <${Card} name="load-report" title=${title} note="${formatTime(report.finished)} · ${age(report.finished)}">
      ${report.error ? html`<p><code>${report.source}</code></p><p class="message">${withCode(report.error)}</p>` : details}
    <//>
  `;
}

function Changes({ changes }) {
  const renderRow = ([name, counts]) => html`
    <tr>
      <th scope="row">${name}</th>
      ${Object.keys(CHANGE_TITLES).map((kind) => html`<td class="number">${count(counts[kind])}</td>`)}
    </tr>
  `;
  return (
    changes.length > 0 &&
    html`
      <h3>What it changed</h3>
      <table class="tight">
        <thead><tr><td />${Object.values(CHANGE_TITLES).map((title) => html`<th class="number">${title}</th>`)}</tr></thead>
        <tbody>${changes.map(renderRow)}</tbody>
      </table>
    `
  );
}
