// Weights: move α, watch a list reorder, and save the result as a version.
import { request, useAction } from "../api.js";
import { useWeightsDraft } from "../draft.js";
import { capital, fixed, formatDecimal } from "../format.js";
import { BLEND_TITLES } from "../parts/components.js";
import { Component } from "../parts/names.js";
import { NodePick } from "../parts/picks.js";
import { ListPalette, Meter, Move, Ranking } from "../parts/ranking.js";
import { orFirst, Search } from "../parts/search.js";
import { go, href } from "../route.js";
import { useList } from "../sync.js";
import { Card, Empty, Heading, html, Loaded, Notice, Palette, Problem, Store, Tabs, useContext, useState } from "../ui.js";

const SLIDING_MS = 60;

export function Weights({ params }) {
  const { active } = useContext(Store);
  const task = params.get("task") === "visit" && active.blends.visit ? "visit" : "items";
  return html`<${Palette.Provider} value=${active.blends[task]}><${Blend} key=${task} task=${task} params=${params} /><//>`;
}

function Blend({ task, params }) {
  const { active, allParts, jobs, reload } = useContext(Store);
  const weights = active.blends[task];
  const [draft, setDraft] = useWeightsDraft(task);
  const [saved, setSaved] = useState(null);
  const { run, busy, error } = useAction([draft, jobs.job?.id]);
  // Changes belong to the version that they were made on.
  const changes = draft.version === active.version ? draft.changes : {};
  const setChanges = (changes) => setDraft({ version: active.version, changes });
  const changed = Object.keys(changes).some((name) => changes[name] !== weights[name]);
  const isAllZero = Object.values({ ...weights, ...changes }).every((alpha) => alpha === 0);

  const kept = allParts.filter((part) => part.kept && part.task === task).sort((a, b) => b.alpha - a.alpha);
  const reach = Math.ceil(20 * Math.max(...kept.map((part) => Math.abs(part.alpha)))) / 10;
  const bestAlone = Math.max(...kept.map((part) => part.alone ?? 0));
  const row = (part) => html`
    <${Weight}
      key="${active.version} ${part.name}" part=${part} reach=${reach} bestAlone=${bestAlone}
      value=${changes[part.name] ?? part.alpha} set=${(alpha) => setChanges({ ...changes, [part.name]: alpha })}
    />
  `;
  async function save() {
    const body = { weights: changes, task, model: active.version };
    try {
      setSaved((await request("/admin/weights", { method: "PUT", body })).model);
    } catch (error) {
      if (error.status === 409) reload();
      throw error;
    }
    setDraft({});
    reload();
  }
  const staleChanges = Object.entries(draft.version === active.version || busy ? {} : (draft.changes ?? {}));
  const applyStaleChanges = () =>
    setChanges(Object.fromEntries(staleChanges.filter(([name]) => name in weights)));
  const clearWeights = () => run(() => jobs.start("/admin/weights", { method: "DELETE" }));
  return html`
    <${Heading} title="Weights" note="α is how much the hybrid trusts each component. Nothing changes until you save.">
      <span class="note" role="status">${saved === active.version && !changed && `Saved as version ${saved}.`}</span>
      ${active.by_hand && html`<button disabled=${busy || jobs.busy} onClick=${clearWeights}>Clear manual weights</button>`}
      <button disabled=${!changed} onClick=${() => setChanges({})}>Reset</button>
      <button class="primary" disabled=${!changed || busy || isAllZero} onClick=${() => run(save)}>Save as a new version</button>
    <//>
    ${error && html`<${Problem} error=${error} />`}
    ${
      staleChanges.length > 0 &&
      html`
        <${Notice}>
          <p>You have unsaved changes to version ${draft.version}, which is no longer active.</p>
          <button onClick=${applyStaleChanges}>Apply to version ${active.version}</button>
          <button onClick=${() => setDraft({})}>Discard</button>
        <//>
      `
    }
    <div class="weights">
      <section class="card" aria-label="Components">
        ${
          active.blends.visit &&
          html`<${Tabs}
            label="Blends" tabs=${BLEND_TITLES} current=${task}
            getAddress=${(name) => href("weights", { task: name, user: params.get("user"), item: params.getAll("item") })}
          />`
        }
        <div class="weight titles" aria-hidden="true">
          <span>Component</span><span class="alone">NDCG@10 alone</span><span class="wide">α</span>
        </div>
        ${kept.map(row)}
      </section>
      <${Trial} task=${task} params=${params} changes=${changes} isAllZero=${isAllZero} />
    </div>
  `;
}

function Weight({ part, value, set, reach, bestAlone }) {
  const [typed, setTyped] = useState(null); // so that a half-typed number is not rewritten
  function type({ target }) {
    setTyped(target.value);
    if (Number.isFinite(target.valueAsNumber)) set(target.valueAsNumber);
  }
  const [from, to] = [Math.min(0, value), Math.max(0, value)].map((end) => `${50 + (50 * end) / reach}%`);
  return html`
    <div class="weight ${value === part.alpha ? "" : "changed"}">
      <${Component} part=${part} />
      <span class="alone">
        <${Meter} share=${part.alone / bestAlone} /><span class="number">${fixed(part.alone)}</span>
      </span>
      <input
        type="range" aria-label="α of ${part.name}" min=${-reach} max=${reach} step=${reach / 100} value=${value}
        style=${{ "--from": from, "--to": to }} onInput=${(event) => set(event.target.valueAsNumber)}
      />
      <input
        type="number" class="number" aria-label="Exact α of ${part.name}" step="any" value=${typed ?? formatDecimal(value, 3)}
        onInput=${type} onBlur=${() => setTyped(null)}
      />
    </div>
  `;
}

/** One user's list, or one visitor's, under the changed α, marked against their list under the stored α. */
function Trial({ task, params, changes, isAllZero }) {
  const { schema } = useContext(Store);
  const [isVisit, user, items] = [task === "visit", params.get("user"), params.getAll("item")];
  async function preview(weights, options, signal) {
    const subject = isVisit
      ? { items: items.length ? items : [await orFirst(schema.item, null, signal)] }
      : { user: await orFirst(schema.user, user, signal) };
    const answer = await request("/admin/preview/weights", { body: { ...subject, task, weights, ...options }, signal });
    return { ...answer, visitItems: subject.items ?? [] };
  }
  const before = useList((signal) => preview({}, { n: 100 }, signal), [user, items]);
  const after = useList(
    (signal) => preview(isAllZero ? {} : changes, { explain: true }, signal),
    [user, items, changes],
    SLIDING_MS,
  );

  function mark(item, place) {
    if (!Object.keys(changes).length || before.loading || before.data?.user !== after.data.user) return null;
    return html`<${Move} before=${before.data.items} item=${item} index=${place} />`;
  }
  const link = (item) => href("explore", { label: schema.item, id: item.id });
  const list = (answer) =>
    isAllZero
      ? html`<${Empty}>Every α is 0, so nothing ranks the items. At least one must differ from 0 to save.<//>`
      : html`<${ListPalette} answer=${answer}><${Ranking} items=${answer.items} mark=${mark} link=${link} /><//>`;
  const subject = isVisit ? "a visitor who viewed these items" : `${schema.user.toLowerCase()} ${after.data?.user}`;
  const note = !after.data
    ? "One list"
    : after.data.source !== "personal"
      ? `${capital(after.data.source)} items, as ${subject} is unknown or has too little history.`
      : after.data.task === task
        ? `The list for ${subject}`
        : `The visit blend scores ${subject}, so these α do not affect the list.`;
  const visitItems = after.data?.visitItems ?? [];
  const setItems = (ids) => go(href("weights", { task, user, item: [...new Set(ids)] }));
  const renderItem = (id) => html`
    <${NodePick} key=${id} label=${schema.item} id=${id} remove=${() => setItems(visitItems.filter((other) => other !== id))} />
  `;
  return html`
    <${Card} name="trial" title="Preview" note=${note}>
      <div>
        <${Search}
          labels=${[isVisit ? schema.item : schema.user]}
          placeholder=${isVisit ? `Add by ${schema.item.toLowerCase()}` : `Preview another ${schema.user.toLowerCase()}`}
          onPick=${({ id }) => (isVisit ? setItems([...items, id]) : go(href("weights", { user: id })))}
        />
        <ul class="picks">${visitItems.map(renderItem)}</ul>
      </div>
      <${Loaded} from=${after}>${list}<//>
    <//>
  `;
}
