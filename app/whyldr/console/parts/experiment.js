// The form that starts an experiment. The control is the scenario as it is.
import { request, useAction } from "../api.js";
import { go, href } from "../route.js";
import { Card, html, Problem, Select, Store, useContext, useState } from "../ui.js";
import { Controls, createEditor, OptionList, Slider, WithProperties } from "./controls.js";
import { NameInput, ScenarioNotices } from "./scenario.js";

const CONTROL_NAME = "control";
const MAX_CHALLENGER_COUNT = 9;
const METRIC_TITLES = { clicks: "Clicks per user", conversions: "Conversions per user", value: "Value per user" };

function createChallenger(challengers) {
  const name = [..."bcdefghij"].find((letter) => challengers.every((other) => other.name !== letter));
  return { key: Math.random(), name, kind: "options", options: {}, sharePercent: "" };
}

/** `kind` is "options", "holdout" or a version's number. */
const toVariant = ({ kind, options, sharePercent }) => ({
  ...({ options: { options }, holdout: { holdout: true } }[kind] ?? { model: Number(kind) }),
  ...(sharePercent && { share: sharePercent / 100 }),
});

export function ExperimentForm({ initialScenario, onStart }) {
  const { scenarios, reload } = useContext(Store);
  const [fields, setFields] = useState({ name: "", scenario: initialScenario, metric: "clicks" });
  const [challengers, setChallengers] = useState(() => [createChallenger([])]);
  const { run, busy, error } = useAction([fields, challengers]);
  const scenario = scenarios.find(({ name }) => name === fields.scenario) ?? scenarios[0];
  const metrics = Object.entries(METRIC_TITLES).filter(([name]) => name !== "value" || scenario.value_property);
  const metric = metrics.some(([name]) => name === fields.metric) ? fields.metric : "clicks";
  const setField = (name) => (value) => setFields({ ...fields, [name]: value });

  function startExperiment(event) {
    event.preventDefault();
    const entries = challengers.map((challenger) => [challenger.name, toVariant(challenger)]);
    const variants = Object.fromEntries([[CONTROL_NAME, {}], ...entries]);
    run(async () => {
      if (Object.keys(variants).length <= challengers.length) throw new Error("Each variant needs a name of its own.");
      await request("/admin/experiments", { body: { name: fields.name, scenario: scenario.name, metric, variants } });
      onStart();
      reload();
      go(href("experiments", { name: fields.name }));
    });
  }
  const renderChallenger = (challenger, index) => html`
    <${Challenger}
      key=${challenger.key} challenger=${challenger}
      update=${(update) => setChallengers((all) => all.map((other) => (other.key === challenger.key ? update(other) : other)))}
      remove=${challengers.length > 1 && (() => setChallengers(challengers.toSpliced(index, 1)))}
    />
  `;
  // The controls hold forms of their own, so the variants' inputs and the button join this one by its id.
  return html`
    <${Card} name="experiment-form" title="New experiment" note="Each user gets one variant for as long as it runs.">
      <form id="experiment" class="fields" onSubmit=${startExperiment}>
        <label>
          Name
          <${NameInput} label="Experiment name" placeholder="more-variety" value=${fields.name} onInput=${setField("name")} />
        </label>
        <label>
          Scenario
          <${Select}
            label="Scenario" choices=${scenarios.map(({ name }) => [name, name])}
            value=${scenario.name} onChange=${setField("scenario")}
          />
        </label>
        <label>Metric<${Select} label="Metric" choices=${metrics} value=${metric} onChange=${setField("metric")} /></label>
      </form>
      <${ScenarioNotices} scenario=${scenario} />
      <div class="variant">
        <p><strong>${CONTROL_NAME}</strong> <span class="note">is the scenario as it is.</span></p>
        <${OptionList} options=${scenario.options} />
      </div>
      ${challengers.map(renderChallenger)}
      ${error && html`<${Problem} error=${error} />`}
      <footer class="row">
        <button
          disabled=${challengers.length >= MAX_CHALLENGER_COUNT}
          onClick=${() => setChallengers([...challengers, createChallenger(challengers)])}
        >Add a variant</button>
        <button class="primary" form="experiment" disabled=${busy || Boolean(scenario.experiment)}>Start</button>
      </footer>
    <//>
  `;
}

function Challenger({ challenger, update, remove }) {
  const { models, active } = useContext(Store);
  const { name, kind, options, sharePercent } = challenger;
  const setField = (field) => (value) => update((current) => ({ ...current, [field]: value }));
  const editor = createEditor(options, (change) => update((current) => ({ ...current, options: change(current.options) })));
  const kinds = [
    ["options", "Other options"],
    ["holdout", "Holdout: the trending list"],
    ...models.filter((model) => model !== active).map(({ version }) => [String(version), `Model version ${version}`]),
  ];
  return html`
    <div class="variant" role="group" aria-label="Variant ${name}">
      <div class="fields">
        <label>Variant<${NameInput} label="Variant name" form="experiment" value=${name} onInput=${setField("name")} /></label>
        <label>It serves<${Select} label="It serves" choices=${kinds} value=${kind} onChange=${setField("kind")} /></label>
        <label>
          Percent of users
          <input
            type="number" form="experiment" min="0.1" max="99.9" step="any" placeholder="An equal share" value=${sharePercent}
            onInput=${(event) => setField("sharePercent")(event.target.value)}
          />
        </label>
      </div>
      ${
        kind === "options" &&
        html`
          <${OptionList} options=${options} />
          <${WithProperties}>
            <${Controls} editor=${editor} isCollapsed=${true}><${Slider} editor=${editor} name="rotation" /><//>
          <//>
        `
      }
      ${remove && html`<button class="quiet" onClick=${remove}>Remove this variant</button>`}
    </div>
  `;
}
