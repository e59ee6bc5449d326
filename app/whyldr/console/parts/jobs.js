// Follows a training job across views, and says what it did to accuracy.
import { request, url, useAction } from "../api.js";
import { capital, fixed, signed } from "../format.js";
import { html, Store, useContext, useEffect, useRef, useState, withCode } from "../ui.js";

const POLL_MS = 600;
const unfinished = (job) => ["queued", "running"].includes(job?.state);

export function useJobs(active, recentJobs, reload) {
  const [job, setJob] = useState(null);

  // A job may have begun elsewhere, or before this page was opened. One that failed between two polls is shown too.
  const newestId = useRef();
  useEffect(() => {
    if (!recentJobs) return;
    const [newest] = recentJobs;
    const isNewFailure = newestId.current !== undefined && newest?.id !== newestId.current && newest?.state === "failed";
    newestId.current = newest?.id ?? null;
    const next = recentJobs.findLast(unfinished) ?? (isNewFailure && newest);
    if (next) setJob((shown) => (unfinished(shown) || shown?.id === next.id ? shown : next));
  }, [recentJobs]);

  useEffect(() => {
    if (!unfinished(job)) return;
    const timer = setTimeout(async () => {
      const lost = (error) =>
        error.status === 404 ? { state: "failed", error: error.message } : { progress: error.message };
      const now = await request(url`/admin/jobs/${job.id}`).catch(lost);
      setJob({ before: active, ...job, ...now });
      if (now.state && !unfinished(now)) reload();
    }, POLL_MS);
    return () => clearTimeout(timer);
  }, [job]);

  async function start(path, options) {
    const { job: id } = await request(path, options);
    setJob({ id, name: "starting", state: "queued", before: active });
  }
  // The next poll shows the outcome, also if the job ended first.
  const cancel = () => request(url`/admin/jobs/${job.id}/cancel`, { method: "POST" });
  return { job, start, cancel, busy: unfinished(job), dismiss: () => setJob(null) };
}

export function Jobs() {
  const { jobs, models } = useContext(Store);
  const { job, busy, cancel, dismiss } = jobs;
  const cancellation = useAction([job?.id]);
  if (!job) return html`<div role="status" />`;
  const made = models.find((model) => model.version === job.model);
  const superseded = `Made version ${job.model}, but did not activate it: an admin chose version ${job.superseded_by} meanwhile.`;
  const rejection = job.rejection && `Made version ${job.model}, but held it back. ${job.rejection}`;
  const detail = {
    failed: `It failed. ${job.error}`,
    cancelled: "Cancelled. The model is unchanged.",
    done: rejection ?? (job.superseded_by ? superseded : made ? outcome(job.before, made) : "Done."),
  }[job.state];
  return html`
    <div role="status" class="job ${job.state}">
      ${busy && html`<span class="spinner" />`}
      <p><strong>${capital(job.name)}</strong><br />${withCode(detail ?? job.progress ?? "Waiting for its turn")}</p>
      ${busy && cancellation.error && html`<span role="alert">${withCode(cancellation.error.message)}</span>`}
      ${busy && html`<button disabled=${cancellation.busy} onClick=${() => cancellation.run(cancel)}>Cancel</button>`}
      ${!busy && html`<button onClick=${dismiss}>Dismiss</button>`}
    </div>
  `;
}

function outcome(before, made) {
  const [old, now] = [before, made].map((model) => model?.figures.items?.ndcg);
  const start = `Made version ${made.version}.`;
  if (now === undefined) return start;
  if (old === undefined) return `${start} Its validation NDCG@10 is ${fixed(now, 4)}.`;
  return `${start} Validation NDCG@10 went from ${fixed(old, 4)} to ${fixed(now, 4)} (${signed(now - old, 4)}).`;
}
