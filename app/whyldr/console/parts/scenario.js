// Saves the Playground's options as a scenario, and the pieces that the views of scenarios share.
import { request, url, useAction } from "../api.js";
import { environment } from "../environment.js";
import { omitOptions, OPTION_NAMES } from "../options.js";
import { href } from "../route.js";
import { Card, Empty, html, Notice, Problem, Select, Store, useContext, useState, withCode } from "../ui.js";
import { listPropertyNames, OptionList, Slider } from "./controls.js";

/** For the name of a scenario, an experiment or a variant. */
export const NameInput = ({ label, value, onInput, ...attributes }) => html`
  <input
    aria-label=${label} ...${attributes} required maxlength="64" pattern=${String.raw`[A-Za-z0-9][\w.\-]*`}
    title="Letters, digits, and . _ - after the first" autocomplete="off" autocapitalize="off"
    value=${value} onInput=${(event) => onInput(event.target.value)}
  />
`;

export function ScenarioForm({ scenario, editor, isSaved, onSave }) {
  const { scenarios, properties, reload } = useContext(Store);
  const [name, setName] = useState(scenario?.name ?? "");
  const [valueProperty, setValueProperty] = useState(scenario?.value_property ?? "");
  const { run, busy, error } = useAction([name, valueProperty, editor.options]);
  const replaced = scenarios.find((other) => other.name === name);
  const isCurrent = isSaved && replaced === scenario && !scenario.holdout && valueProperty === (scenario.value_property ?? "");
  const valueNames = new Set([...listPropertyNames(properties, "number"), valueProperty].filter(Boolean));
  const valueChoices = [...valueNames].map((property) => [property, `A conversion is worth its ${property}`]);
  const otherOptions = omitOptions(editor.options, OPTION_NAMES);

  function saveScenario(event) {
    event.preventDefault();
    if (replaced && replaced !== scenario && !confirm(`Replace the scenario ${name}? The site gets it at once.`)) return;
    run(async () => {
      const body = { options: editor.options, value_property: valueProperty || null };
      await request(url`/admin/scenarios/${name}`, { method: "PUT", body });
      reload();
      onSave(name);
    });
  }
  return html`
    <${Card} title="Scenario" note="Stores these options under a name, and measures the lists that a site requests by it.">
      <form class="controls" onSubmit=${saveScenario}>
        <${Slider} editor=${editor} name="rotation" />
        <p class="note">It lowers the items that a user was shown and ignored. The preview leaves it out.</p>
        <${Select}
          label="Value of a conversion" value=${valueProperty} onChange=${setValueProperty} disabled=${valueNames.size === 0}
          choices=${[["", "Conversions have no value"], ...valueChoices]}
        />
        ${Object.keys(otherOptions).length > 0 && html`<p class="note">It also keeps:</p><${OptionList} options=${otherOptions} />`}
        <div class="row">
          <${NameInput} label="Scenario name" placeholder="home" value=${name} onInput=${setName} />
          <button class="primary" disabled=${busy || isCurrent || Boolean(replaced?.experiment)}>
            ${isCurrent ? "Saved" : "Save scenario"}
          </button>
        </div>
      </form>
      ${error && html`<${Problem} error=${error} />`}
      ${replaced && html`<${ScenarioNotices} scenario=${replaced} />`}
    <//>
  `;
}

export const ScenarioNotices = ({ scenario: { experiment, holdout, problems } }) => html`
  ${problems.map((message) => html`<${Problem} error=${{ message }} />`)}
  ${holdout && html`<${Notice}>It serves the trending list, as a holdout was adopted. Saving it ends that.<//>`}
  ${
    experiment &&
    html`<${Notice}>
      <p>It cannot change while the experiment <a href=${href("experiments", { name: experiment })}>${experiment}</a> runs.</p>
    <//>`
  }
`;

export function NoScenarios() {
  const { scenarioError, subject, reload } = useContext(Store);
  if (scenarioError) return html`<${Problem} error=${scenarioError} retry=${reload} />`;
  return html`
    <${Card} title="There is no scenario yet">
      <${Empty}>
        ${withCode("A scenario is a list's options under a name, such as `home`. Its lists, clicks and conversions are counted.")}
        <a class="button primary" href=${href("playground", subject)}>Make one in the Playground</a>
      <//>
    <//>
  `;
}

export const SyntheticNotice = () =>
  environment.demo && html`<${Notice}>The demo's traffic is synthetic. These figures describe no real site.<//>`;
