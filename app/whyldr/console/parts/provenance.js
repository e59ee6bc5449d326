// How each version was made, and the trainings that made no active version.
import { age, capital, formatDate, formatTime } from "../format.js";
import { href } from "../route.js";
import { Card, html, Notice, Store, useContext, withCode } from "../ui.js";

const SHOWN_FAILURE_COUNT = 5;
const CAUSES = {
  train: "Trained on request",
  retrain: "Retrained automatically",
  "weights set": "Weights edited",
  "clear weights": "Manual weights cleared",
};

export const describeCause = ({ cause, based_on: base }) =>
  (CAUSES[cause] ?? capital(cause)) + (base ? `, from version ${base}` : "");

export const isManual = (model, task) => model.manual_tasks.includes(task);

/** Manual α fix the components, so the stored preset has no effect on such a version. */
export const describeSettings = (model) =>
  [
    !isManual(model, "items") && (model.preset === "auto" ? "Discovered metapaths" : `Preset ${model.preset.toUpperCase()}`),
    isManual(model, "items") && "Manual α, with its components kept",
    isManual(model, "visit") && "manual α for visits",
    `seed ${model.seed}`,
  ]
    .filter(Boolean)
    .join(" · ");

export function describePruning({ pruning }) {
  if (pruning.on_next_training) return "The next training prunes it.";
  return pruning.expires && `It will be pruned by ${formatDate(pruning.expires)}.`;
}

export function RejectionNotice() {
  const { rejected, versions } = useContext(Store);
  return (
    rejected &&
    html`
      <${Notice}>
        <p>
          <strong>Version ${rejected.version}, an automatic retraining, was held back.</strong> ${rejected.rejection}
          ${` Unless a later training is activated, it becomes active on ${formatDate(versions.rejection_deadline)}.`}
        </p>
        <a class="button" href=${href("models", { version: rejected.version })}>Show it</a>
      <//>
    `
  );
}

const renderFailure = (job) => html`
  <li key=${job.id}>
    <strong>${capital(job.name)}</strong> <span class="note" title=${formatTime(job.created)}>${age(job.created)}</span>
    <p>${withCode(job.error ?? "")}</p>
  </li>
`;

export function FailedJobs() {
  const failures = useContext(Store).recentJobs.filter((job) => job.state === "failed").slice(0, SHOWN_FAILURE_COUNT);
  return (
    failures.length > 0 &&
    html`<${Card} title="Failed jobs" note="Newest first"><ul class="failures">${failures.map(renderFailure)}</ul><//>`
  );
}
