// What stands in for the views until there is a key, data and a model.
import { request, storeKey, useAction } from "../api.js";
import { LoadNotices } from "../parts/loads.js";
import { FailedJobs } from "../parts/provenance.js";
import { go, href } from "../route.js";
import { html, Problem, Store, useContext, useLayoutEffect, useState, withCode } from "../ui.js";

export function SignIn({ token }) {
  const [typedKey, setTypedKey] = useState("");
  const { run, busy, error } = useAction([typedKey]);

  useLayoutEffect(() => {
    if (!token) return;
    run(async () => storeKey((await request("/signin", { body: { token }, key: "" })).key));
    go(href("explore"), { replace: true });
  }, [token]);

  function submit(event) {
    event.preventDefault();
    const key = event.target.elements.key.value.trim();
    run(async () => {
      await request("/admin/jobs", { key }).catch((error) => {
        throw [401, 403].includes(error.status)
          ? new Error("That is not the admin key. Check it, and try again.")
          : error;
      });
      storeKey(key);
    });
  }

  return html`
    <main>
      <form class="card start" onSubmit=${submit} onInput=${(event) => setTypedKey(event.target.value)}>
        <img src="console/logo.svg" alt="" />
        <h1>Sign in to whyldr</h1>
        <p class="note">${withCode("`whyldr keys`")} prints the admin key. This browser keeps it until you sign out.</p>
        <input autocomplete="username" value="admin" hidden />
        <label>Admin key<input name="key" type="password" autocomplete="current-password" required autofocus /></label>
        ${error && html`<${Problem} error=${error} />`}
        <button class="primary" disabled=${busy}>Sign in</button>
      </form>
    </main>
  `;
}

export const NoData = () => html`
  <div class="card start">
    <h1>The graph has no data yet</h1>
    <p class="note">Load a table of user, resource and tag, or a dataset file:</p>
    <pre>whyldr load tagged.csv</pre>
    <p class="note">To look around first, <code>whyldr demo</code> serves a synthetic sample.</p>
    <p class="note">This page continues by itself once a load has finished.</p>
    <${LoadNotices} />
  </div>
`;

export function NoModel() {
  const { jobs } = useContext(Store);
  const { run, busy, error } = useAction([jobs.job?.id]);
  const train = () => run(() => jobs.start("/admin/train", { body: {} }));
  return html`
    <div class="card start">
      <h1>There is no model yet</h1>
      <p class="note">Training finds the graph's useful metapaths, and learns how much to trust each.</p>
      ${error && html`<${Problem} error=${error} />`}
      <${LoadNotices} />
      <button class="primary" disabled=${busy || jobs.busy} onClick=${train}>Train</button>
      <${FailedJobs} />
    </div>
  `;
}
