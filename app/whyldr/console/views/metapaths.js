// Metapaths: build and add one, and see which are in the model and which were left out.
import { request, url, useAction, useLoad } from "../api.js";
import { capital, fixed, signed } from "../format.js";
import { Builder } from "../parts/builder.js";
import { Component } from "../parts/names.js";
import { Preview } from "../parts/preview.js";
import { isManual } from "../parts/provenance.js";
import { stops } from "../paths.js";
import { Card, Empty, Heading, html, Loaded, Problem, Store, useContext } from "../ui.js";

const TYPING_MS = 250;
const NONE_REJECTED = "None. Retrain with discovery, under Models, to try every short path.";

export function Metapaths({ params }) {
  const { schema, active, parts } = useContext(Store);
  const path = params.get("path") ?? "";
  const along = stops(path, schema);
  // One known type is a good start, though the server would refuse it.
  const unfinished = !path.trim() || (along.length === 1 && Boolean(along[0].type));
  // A component's name also gives its method, half-life and feedback.
  const body = { path: params.get("component") ?? path };
  const load = (signal) => !unfinished && request("/admin/preview/metapath", { body, signal });
  const found = useLoad(load, [body, active.version], TYPING_MS);
  const mistake = !unfinished && [400, 422].includes(found.error?.status) ? found.error : null;
  return html`
    <${Heading} title="Metapaths" note="Each typed path through the graph makes one simple recommender." />
    <div class="halves">
      <${Builder} path=${path} error=${found.loading ? null : mistake} />
      <${Card} name="preview" title="Preview">
        ${
          unfinished || mistake
            ? html`<${Empty}>${mistake ? "Correct the" : "Build a"} path to see its size, entropy and walks.<//>`
            : html`<${Loaded} from=${found}>${(data) => html`<${Preview} found=${data} stale=${found.loading} />`}<//>`
        }
      <//>
    </div>
    <${Kept} parts=${parts.filter((part) => part.kept).sort((a, b) => b.alpha - a.alpha)} />
    <${Rejected} parts=${parts.filter((part) => !part.kept)} />
  `;
}

const Table = ({ parts, last, cells }) => html`
  <table class="parts">
    <thead>
      <tr>
        <th>Component</th>
        <th class="reason">Why</th>
        <th class="number wide" title="Near 1, where a walk ends says little of where it began">Entropy</th>
        <th class="number wide" title="Validation NDCG@10 of the component on its own">NDCG@10 alone</th>
        ${last}
      </tr>
    </thead>
    <tbody>
      ${parts.map(
        (part) => html`
        <tr key=${part.name}>
          <th scope="row"><${Component} part=${part} /></th>
          <td class="reason note">${capital(part.reason)}</td>
          <td class="number wide">${fixed(part.entropy, 2)}</td>
          <td class="number wide">${fixed(part.alone)}</td>
          ${cells?.(part)}
        </tr>
      `,
      )}
    </tbody>
  </table>
`;

function Kept({ parts }) {
  const { active, jobs } = useContext(Store);
  const effect = isManual(active, "items") ? "? The other components keep their manual α." : " and learn α again?";
  const { run, busy, error } = useAction([parts.map((part) => part.name), jobs.job?.id]);
  const remove = (name) =>
    confirm(`Remove ${name}${effect} You can roll back under Models.`) &&
    run(() => jobs.start(url`/admin/metapaths/${name}`, { method: "DELETE" }));
  const cells = ({ name, alpha }) => html`
    <td class="number">${signed(alpha)}</td>
    <td class="number">
      <button class="quiet" aria-label="Remove ${name}" disabled=${busy || jobs.busy} onClick=${() => remove(name)}>
        Remove
      </button>
    </td>
  `;
  return html`
    <${Card} name="kept" title="In the model" note="Each scores along a path. The hybrid sums them, weighted by α.">
      ${error && html`<${Problem} error=${error} />`}
      <${Table} parts=${parts} last=${html`<th class="number">α</th><td />`} cells=${cells} />
    <//>
  `;
}

const Rejected = ({ parts }) => html`
  <${Card} title="Rejected" note="The candidates that were left out, and why. Choose one to preview it.">
    ${parts.length ? html`<${Table} parts=${parts} />` : html`<${Empty}>${NONE_REJECTED}<//>`}
  <//>
`;
