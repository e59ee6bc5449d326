// Scenarios: the stored options of each list on a site, and the request that the site makes.
import { request, url, useAction } from "../api.js";
import { getListPath, getListTitles } from "../lists.js";
import { toParams, toQuery } from "../options.js";
import { OptionList } from "../parts/controls.js";
import { NoScenarios, ScenarioNotices } from "../parts/scenario.js";
import { Snippet } from "../parts/snippet.js";
import { href } from "../route.js";
import { Card, Heading, html, Problem, Store, Tabs, useContext } from "../ui.js";

export function Scenarios({ params }) {
  const { scenarios, subject } = useContext(Store);
  const selected = scenarios.find(({ name }) => name === params.get("name")) ?? scenarios[0];
  const renderScenario = (scenario) =>
    html`<${ScenarioCard} key=${scenario.name} scenario=${scenario} isSelected=${scenario === selected} />`;
  return html`
    <${Heading} title="Scenarios" note="Each list on a site, with its filters, boosts, pins and caps under one name.">
      ${selected && html`<a class="button primary" href=${href("playground", subject)}>New scenario</a>`}
    <//>
    ${
      selected
        ? html`
            <div class="halves scenarios">
              <div class="stack">${scenarios.map(renderScenario)}</div>
              <${SiteRequest} name=${selected.name} listKind=${params.get("list")} />
            </div>
          `
        : html`<${NoScenarios} />`
    }
  `;
}

function ScenarioCard({ scenario, isSelected }) {
  const { subject, reload } = useContext(Store);
  const { name, options, value_property: valueProperty, experiment } = scenario;
  const { run, busy, error } = useAction();
  const deleteScenario = () =>
    confirm(`Delete the scenario ${name}? Requests that name it will get 404.`) &&
    run(() => request(url`/admin/scenarios/${name}`, { method: "DELETE" }).then(reload));
  return html`
    <${Card}
      name=${isSelected ? "selected" : ""} title=${name}
      note=${valueProperty && `A conversion is worth its ${valueProperty}.`}
    >
      ${
        Object.keys(options).length > 0
          ? html`<${OptionList} options=${options} />`
          : html`<p class="note">It sets no options.</p>`
      }
      <${ScenarioNotices} scenario=${scenario} />
      ${error && html`<${Problem} error=${error} />`}
      <footer class="row">
        <a class="button" href=${href("playground", { ...subject, scenario: name, ...toParams(options) })}>
          ${experiment ? "Preview" : "Edit"}
        </a>
        <a class="button" href=${href("scenarios", { name })} onClick=${showRequest}>Request</a>
        <a class="button" href=${href("results", { scenario: name })}>Results</a>
        ${!experiment && html`<a class="button" href=${href("experiments", { scenario: name })}>Experiment</a>`}
        <button class="quiet" disabled=${busy || Boolean(experiment)} onClick=${deleteScenario}>Delete</button>
      </footer>
    <//>
  `;
}

const showRequest = () => document.querySelector(".snippet").scrollIntoView({ block: "nearest" });

/** A scenario applies to any list of items, so the tabs choose the route. */
function SiteRequest({ name, listKind }) {
  const { schema } = useContext(Store);
  const userTitles = getListTitles(schema.user, schema);
  const titles = { ...userTitles, ...getListTitles(schema.item, schema) };
  const kind = Object.hasOwn(titles, listKind) ? listKind : "recommend";
  const path = getListPath(kind, { label: schema.item, id: kind in userTitles ? "USER" : "ITEM" });
  // Conversions, rotation and experiments all need the user.
  const query = toQuery({ scenario: name, user: path.includes("/USER") ? null : "USER" });
  return html`
    <${Snippet} title="What the site calls for ${name}" path=${path} query=${query}>
      <${Tabs} label="Lists" tabs=${titles} current=${kind} getAddress=${(list) => href("scenarios", { name, list })} />
    <//>
  `;
}
