// What a metapath would be, before it is added.
import { useAction } from "../api.js";
import { compact, fixed, formatChoices } from "../format.js";
import { spelled } from "../paths.js";
import { BrowserLink, html, Notice, Problem, Stat, Store, useContext, useState, withCode } from "../ui.js";
import { Chip, methodTitle } from "./names.js";

export function Preview({ found, stale }) {
  const { schema } = useContext(Store);
  const stop = (node, place) => html`${place > 0 && html`<span aria-hidden="true">›</span>`}<${Chip} node=${node} />`;
  const walk = (nodes) => html`<li>${nodes.map(stop)}</li>`;
  const size =
    found.entries > found.entry_limit ? `over the limit of ${compact(found.entry_limit)}` : "pairs, estimated";
  return html`
    <p class="spelled">${spelled(found.path, schema)}</p>
    <dl class="stats">
      <${Stat} label="Walks" value=${compact(found.walks)} note="in the whole graph" />
      <${Stat} label="Size" value=${compact(found.entries)} note=${size} />
      <${Stat} label="Entropy" value=${fixed(found.entropy, 2)} note="lower is more personal" />
    </dl>
    <h3>Sample walks</h3>
    ${
      found.samples.length
        ? html`<ul class="walks">${found.samples.slice(0, 4).map(walk)}</ul>`
        : html`<p class="note">The graph has no such walk. Try another path.</p>`
    }
    <details><summary>Cypher</summary><pre tabindex="0">${found.cypher}</pre></details>
    <${Add} key=${found.component ?? found.path} found=${found} stale=${stale} />
  `;
}

function Add({ found, stale }) {
  const { active, jobs } = useContext(Store);
  const [method, setMethod] = useState(found.component?.split(":")[0]);
  const { run, busy, error } = useAction([method, active.version]);
  const isCostly = found.costly_methods.includes(method);
  const refusal = found.refusal ?? found.method_refusals[method];
  const alternatives = found.methods
    .filter((each) => !found.costly_methods.includes(each) && !found.method_refusals[each])
    .map(methodTitle);
  const advice = alternatives.length ? `Choose ${formatChoices(alternatives)}, or` : "Try";
  // The component's name also holds the half-life and the feedback that were typed after the path.
  const path = found.path + (found.component?.match(/(@[\w.%]+)?(\/\w+)?$/)[0] ?? "");
  const present = `${method}:${path}` in active.weights;
  const add = () => run(() => jobs.start("/admin/metapaths", { body: { path, method } }));
  return html`
    ${error && html`<${Problem} error=${error} />`}
    ${refusal && !isCostly && html`<${Notice}><p>${withCode(refusal)}</p><//>`}
    ${
      isCostly &&
      html`<${Notice}>This path is too costly for ${methodTitle(method)}. ${advice} a shorter path.<//>`
    }
    <footer class="row">
      ${
        found.component &&
        html`
        <select aria-label="Method" value=${method} onChange=${(event) => setMethod(event.target.value)}>
          ${found.methods.map((each) => html`<option value=${each}>${methodTitle(each)}</option>`)}
        </select>
        <button class="primary" disabled=${stale || busy || jobs.busy || present || isCostly || Boolean(refusal)} onClick=${add}>
          ${present ? "In the model" : "Add to the model"}
        </button>
      `
      }
      <${BrowserLink} url=${found.browser} />
    </footer>
  `;
}
