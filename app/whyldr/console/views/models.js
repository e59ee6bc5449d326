// Models: the versions and their accuracy, retraining, and rolling back.
import { request, url, useAction } from "../api.js";
import { age, count, fixed } from "../format.js";
import { Comparison } from "../parts/comparison.js";
import { Components } from "../parts/components.js";
import { Curves } from "../parts/curves.js";
import { describeCause, describePruning, describeSettings, FailedJobs, isManual, RejectionNotice } from "../parts/provenance.js";
import { href } from "../route.js";
import { Card, Empty, Heading, html, Notice, Problem, Stat, Store, useContext, useEffect, useState } from "../ui.js";

const PRESETS = { auto: "Discover metapaths", h: "The paper's H", hm: "The paper's HM" };

export function Models({ params }) {
  const { active, models, jobs, reload } = useContext(Store);
  const [preset, setPreset] = useState();
  const { run, busy, error } = useAction([preset, active.version, jobs.job?.id]);
  useEffect(() => setPreset(undefined), [active.version]);
  const chosen = models.find((model) => String(model.version) === params.get("version")) ?? active;
  const keepsComponents = isManual(active, "items");
  const isMissing = params.has("version") && params.get("version") !== String(chosen.version);
  const train = () => run(() => jobs.start("/admin/train", { body: { preset } }));
  const activate = (version) =>
    run(() => request(url`/admin/models/${version}/activate`, { method: "POST" }).then(reload));

  const row = (model) => html`
    <tr key=${model.version} class=${model === chosen ? "chosen" : ""}>
      <th scope="row">
        <a href=${href("models", { version: model.version })} aria-current=${model === chosen ? "true" : null}>
          Version ${model.version}
        </a>
        <p class="note" title=${new Date(1000 * model.created).toLocaleString()}>
          ${describeCause(model)} · ${age(model.created)}
        </p>
        <p class="note">${describeSettings(model)}</p>
        ${describePruning(model) && html`<p class="note pruning">${describePruning(model)}</p>`}
        ${model.rejection && !model.activated && html`<p class="note rejection">Held back. ${model.rejection}</p>`}
      </th>
      <td class="number wide">${Object.keys(model.weights).length}</td>
      <td class="number">${fixed(model.figures.items?.ndcg, 4)}</td>
      <td class="number">
        ${
          model === active
            ? html`<span class="badge good">Active</span>`
            : html`<button disabled=${busy} onClick=${() => activate(model.version)}>
                ${model.version < active.version && model.activated ? "Roll back" : "Activate"}
              </button>`
        }
      </td>
    </tr>
  `;
  return html`
    <${Heading} title="Models" note="Each training or change of weights makes a version that you can return to.">
      <select
        aria-label="Components to train" value=${keepsComponents ? "" : (preset ?? active.preset)}
        disabled=${keepsComponents} title=${keepsComponents ? "Clear the manual weights, under Weights, to choose." : null}
        onChange=${(event) => setPreset(event.target.value)}
      >
        ${keepsComponents && html`<option value="">Those with manual α</option>`}
        ${Object.entries(PRESETS).map(([name, title]) => html`<option value=${name}>${title}</option>`)}
      </select>
      <button class="primary" disabled=${busy || jobs.busy} onClick=${train}>Retrain</button>
    <//>
    ${error && html`<${Problem} error=${error} />`}
    ${isMissing && html`<${Notice}>There is no version ${params.get("version")} now. This is the active version.<//>`}
    <${RejectionNotice} />
    <div class="halves models">
      <div class="stack">
        <${Card} title="Versions" note="Choose one to see its figures and components.">
          <table>
            <thead>
              <tr><th>Version</th><th class="number wide">Components</th><th class="number">NDCG@10</th><td /></tr>
            </thead>
            <tbody>${models.map(row)}</tbody>
          </table>
        <//>
        <${Comparison} key=${chosen.version} chosen=${chosen} />
        <${FailedJobs} />
      </div>
      <div class="stack"><${Figures} model=${chosen} /><${Components} model=${chosen} /></div>
    </div>
  `;
}

/** Set against the active version, or for that one against the version before it. */
function Figures({ model }) {
  const { active, models } = useContext(Store);
  const [title, figures] = [`Accuracy of version ${model.version}`, model.figures.items];
  if (!figures) {
    const why = isManual(model, "items")
      ? "Its weights were set by hand, so nothing measured them. Clear them under Weights to learn α again."
      : "There was too little data to hold any out. Load more, then retrain.";
    return html`<${Card} title=${title}><${Empty}>${why}<//><//>`;
  }
  const others = [active, ...models.filter((each) => each.version < model.version)];
  const other = others.find((each) => each !== model && each.figures.items);
  return html`
    <${Card} title=${title} note="On the ${count(figures.lists)} held-out lists that α was learned from">
      <dl class="stats">
        <${Stat} label="NDCG@10" value=${fixed(figures.ndcg)} note="popularity gets ${fixed(figures.popular_ndcg)}" />
        <${Stat} label="Precision@10" value=${fixed(figures.precision.at(-1))} />
        <${Stat} label="Recall@10" value=${fixed(figures.recall.at(-1))} />
      </dl>
      <${Curves} models=${other ? [model, other] : [model]} />
      ${other && html`<p class="note">Each curve is on its own version's held-out lists. Compare uses the same for both.</p>`}
    <//>
  `;
}
