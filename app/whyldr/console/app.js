// The frame around the views: signing in, the navigation, and what they all know of the store.
import { request, storedKey, storeKey, useLoad } from "./api.js";
import { Jobs, useJobs } from "./parts/jobs.js";
import { href, useRoute, useWatched } from "./route.js";
import { useSubject } from "./subject.js";
import { readActivity, useActivityPolling } from "./sync.js";
import { html, Loaded, Palette, Store, useEffect } from "./ui.js";
import { render } from "./vendor/preact.js";
import { Data } from "./views/data.js";
import { Experiments } from "./views/experiments.js";
import { Explore, Visitor } from "./views/explore.js";
import { Metapaths } from "./views/metapaths.js";
import { Models } from "./views/models.js";
import { Playground } from "./views/playground.js";
import { Results } from "./views/results.js";
import { Scenarios } from "./views/scenarios.js";
import { NoData, NoModel, SignIn } from "./views/start.js";
import { Weights } from "./views/weights.js";

const VIEWS = {
  explore: Explore,
  visitor: Visitor,
  playground: Playground,
  scenarios: Scenarios,
  results: Results,
  experiments: Experiments,
  metapaths: Metapaths,
  weights: Weights,
  models: Models,
  data: Data,
};
const TABS = {
  explore: "Explore",
  playground: "Playground",
  scenarios: "Scenarios",
  results: "Results",
  experiments: "Experiments",
  metapaths: "Metapaths",
  weights: "Weights",
  models: "Models",
  data: "Data",
};

async function readStore() {
  const [schema, activity] = await Promise.all([
    request("/admin/schema").catch((error) => (error.status === 409 ? null : Promise.reject(error))),
    readActivity(),
  ]);
  const { active, rejected, models } = activity.versions;
  const allParts = active ? (await request("/admin/metapaths")).metapaths : [];
  const parts = allParts.filter((part) => part.task === "items");
  const findModel = (version) => models.find((model) => model.version === version);
  return { ...activity, schema, models, parts, allParts, active: findModel(active), rejected: findModel(rejected) };
}

function Console({ view, params }) {
  const store = useLoad(readStore, [view]); // others may have trained or written meanwhile
  const jobs = useJobs(store.data?.active, store.data?.recentJobs, store.retry);
  useActivityPolling(store, jobs.busy);
  const [subject, getTabAddress] = useSubject(view, params, store.data?.schema);
  const tab = Object.hasOwn(TABS, view) ? view : "explore";
  const Start = store.data?.schema ? NoModel : NoData;
  const View = store.data?.active ? (Object.hasOwn(VIEWS, view) ? VIEWS[view] : Explore) : Start;
  useEffect(() => void (document.title = `${TABS[tab]} · whyldr`), [tab]);

  const page = (data) => html`
    <${Store.Provider} value=${{ ...data, jobs, subject, isReloading: store.loading, reload: store.retry }}>
      <${Palette.Provider} value=${data.active?.weights}><${View} params=${params} /><//>
      <${Jobs} />
    <//>
  `;
  return html`
    <header class="top">
      <a class="brand" href=${href("explore")}><img src="console/logo.svg" alt="" />whyldr</a>
      <nav aria-label="Views">
        ${Object.entries(TABS).map(
          ([name, title]) => html`<a href=${getTabAddress(name)} aria-current=${name === tab ? "page" : null}>${title}</a>`,
        )}
      </nav>
      ${store.data?.active && html`<span class="badge">Version ${store.data.active.version}</span>`}
      <a class="quiet" href="docs">API</a>
      <button class="quiet" onClick=${() => storeKey(null)}>Sign out</button>
    </header>
    <main><${Loaded} from=${store}>${page}<//></main>
  `;
}

function App() {
  const key = useWatched("storage", storedKey);
  const { token, ...route } = useRoute();
  return key && !token ? html`<${Console} ...${route} />` : html`<${SignIn} token=${token} />`;
}

// Graphs measure their text, so the font comes first.
await document.fonts.load("1em Inter").catch(() => {});
render(html`<${App} />`, document.getElementById("app"));
