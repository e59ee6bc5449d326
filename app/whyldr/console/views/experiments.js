// Experiments: start one, follow each variant's lift, then stop it or adopt a variant.
import { request, url, useAction } from "../api.js";
import { count, formatAmount, formatDate, formatLift, formatShare } from "../format.js";
import { OptionList } from "../parts/controls.js";
import { ExperimentForm } from "../parts/experiment.js";
import { LiftChart } from "../parts/lift.js";
import { NoScenarios, SyntheticNotice } from "../parts/scenario.js";
import { href } from "../route.js";
import { usePolling } from "../sync.js";
import { Card, Heading, html, Loaded, Notice, Problem, Store, useContext } from "../ui.js";

const COLOR_COUNT = 6;

export function Experiments({ params }) {
  const listing = usePolling((signal) => request("/admin/experiments", { signal }), []);
  const { scenarios } = useContext(Store);

  function renderExperiments({ experiments }) {
    // An address with a `scenario` opens the form.
    const name = params.has("scenario") ? undefined : (params.get("name") ?? experiments[0]?.name);
    if (!name && scenarios.length === 0) return html`<${NoScenarios} />`;
    return html`
      <div class="experiments">
        ${
          name
            ? html`<${Experiment} key=${name} name=${name} onChange=${listing.retry} />`
            : html`<${ExperimentForm} initialScenario=${params.get("scenario")} onStart=${listing.retry} />`
        }
        ${experiments.length > 0 && html`<${ExperimentList} experiments=${experiments} selectedName=${name} />`}
      </div>
    `;
  }
  const initialScenario = scenarios.find((scenario) => !scenario.experiment) ?? scenarios[0];
  const canOpenForm = initialScenario && !params.has("scenario") && listing.data?.experiments.length > 0;
  return html`
    <${Heading} title="Experiments" note="Split a scenario's users between variants, and measure which earns more.">
      ${
        canOpenForm &&
        html`<a class="button primary" href=${href("experiments", { scenario: initialScenario.name })}>New experiment</a>`
      }
    <//>
    <${SyntheticNotice} />
    <${Loaded} from=${listing}>${renderExperiments}<//>
  `;
}

const describeState = ({ state, started, stopped, adopted }) =>
  state === "running"
    ? `running since ${formatDate(started)}`
    : `stopped on ${formatDate(stopped)}${adopted ? `, and ${adopted} was adopted` : ""}`;

function ExperimentList({ experiments, selectedName }) {
  const renderExperiment = (experiment) => html`
    <li key=${experiment.name}>
      <a
        href=${href("experiments", { name: experiment.name })}
        aria-current=${experiment.name === selectedName ? "true" : null} onClick=${() => scrollTo(0, 0)}
      >
        <strong>${experiment.name}</strong>
        <span class="note">On ${experiment.scenario}, ${describeState(experiment)}</span>
      </a>
    </li>
  `;
  return html`<${Card} title="All experiments"><ul class="experiment-list">${experiments.map(renderExperiment)}</ul><//>`;
}

function Experiment({ name, onChange }) {
  const { reload } = useContext(Store);
  const result = usePolling((signal) => request(url`/admin/experiments/${name}`, { signal }), [name]);
  const { run, busy, error } = useAction();

  function renderResult(experiment) {
    const { scenario, metric, control, winner, summary } = experiment;
    const isRunning = experiment.state === "running";
    const challengers = Object.keys(experiment.variants).filter((variantName) => variantName !== control);
    const variants = [control, ...challengers].map((variantName, index) => ({
      ...experiment.variants[variantName],
      name: variantName,
      colorClass: `colour-${index && ((index - 1) % COLOR_COUNT) + 1}`,
    }));

    function stopExperiment(adopted) {
      const question = adopted
        ? [
            `${isRunning ? `Stop ${name}, and serve` : "Serve"} ${adopted.name} to all users of ${scenario}?`,
            adopted.name !== winner && "It has not been shown to be better.",
            adopted.model !== null && `That activates version ${adopted.model} for all lists.`,
          ]
        : [`Stop ${name}? ${scenario} keeps its own options, and the experiment cannot be resumed.`];
      if (!confirm(question.filter(Boolean).join(" "))) return;
      run(async () => {
        await request(url`/admin/experiments/${name}/stop`, { body: { adopt: adopted?.name } });
        for (const refresh of [result.retry, onChange, reload]) refresh();
      });
    }
    const renderVariant = (variant) => html`
      <tr key=${variant.name}>
        <th scope="row"><${VariantName} variant=${variant} experiment=${experiment} /></th>
        <td class="number">${count(variant.user_count)}</td>
        <td class="number">${variant.user_count > 0 ? formatAmount(variant[`${metric}_per_user`]) : "–"}</td>
        <td class="number">
          <strong>${formatLift(variant.lift)}</strong>
          ${variant.interval && html`<p class="note interval">${variant.interval.map(formatLift).join(" to ")}</p>`}
          ${
            !experiment.adopted &&
            variant.name !== control &&
            html`<button
              class=${variant.name === winner ? "primary" : ""} aria-label="Adopt ${variant.name}" disabled=${busy}
              onClick=${() => stopExperiment(variant)}
            >Adopt</button>`
          }
        </td>
      </tr>
    `;
    // Stopping keeps the control, so that is the next step where the control wins.
    const stopButton =
      isRunning &&
      html`<button class=${winner === control ? "primary" : ""} disabled=${busy} onClick=${() => stopExperiment()}>Stop</button>`;
    return html`
      <${Card}
        name="experiment" title=${name}
        note="Measures ${metric} on ${scenario}, ${describeState(experiment)}" action=${stopButton}
      >
        ${
          experiment.sample_ratio_mismatch
            ? html`<${Problem} error=${{ message: summary }} />`
            : html`<${Notice}><strong>${summary}</strong><//>`
        }
        ${error && html`<${Problem} error=${error} />`}
        <table>
          <thead>
            <tr>
              <th>Variant</th><th class="number">Users</th>
              <th class="number per-user">${metric} per user</th><th class="number">Lift</th>
            </tr>
          </thead>
          <tbody>${variants.map(renderVariant)}</tbody>
        </table>
        <${LiftChart} variants=${variants.slice(1)} control=${control} />
      <//>
    `;
  }
  return html`<${Loaded} from=${result}>${renderResult}<//>`;
}

function VariantName({ variant, experiment }) {
  const notes = [
    variant.name === experiment.control && "control",
    variant.holdout && "the trending list",
    variant.model !== null && `version ${variant.model}`,
    `${formatShare(variant.share, 0)} of users`,
  ];
  return html`
    <span class="swatch ${variant.colorClass}" /> <strong>${variant.name}</strong>
    ${variant.name === experiment.winner && html` <span class="badge good">Winner</span>`}
    <p class="note">${notes.filter(Boolean).join(" · ")}</p>
    <${OptionList} options=${variant.options} />
  `;
}
