// Keeps the page current: another process can load data, run a job or change the active version at any time.
import { request, useLoad } from "./api.js";
import { Store, useContext, useEffect } from "./ui.js";

const POLL_INTERVAL_MS = 3000;
const SWAP_RETRY_MS = 1000;

export async function readActivity() {
  const [versions, recentJobs, loads, scenarioListing] = await Promise.all([
    ...["/admin/models", "/admin/jobs", "/admin/loads"].map((path) => request(path)),
    // Scenarios need a model that opens. Models must work without one, so that an admin can roll back.
    request("/admin/scenarios").catch((scenarioError) => ({ scenarios: [], scenarioError })),
  ]);
  return { versions, recentJobs, loads, ...scenarioListing };
}

/** Reloads `store` when a load, a scenario, a job or a version changes. A job that the page follows reloads it as it ends. */
export function useActivityPolling(store, isFollowingJob) {
  const summarizeActivity = ({ versions, recentJobs, loads, scenarios }) =>
    JSON.stringify([
      loads,
      scenarios,
      isFollowingJob || [versions.active, versions.models.map((model) => model.version)],
      isFollowingJob || recentJobs.map((job) => [job.id, job.state]),
    ]);
  // A reload drops the one before it, so a slow one must not be polled over.
  const displayed = store.data && !store.loading && summarizeActivity(store.data);
  useEffect(() => {
    if (!displayed) return undefined;
    let [isActive, isPending] = [true, false];
    const timer = setInterval(async () => {
      if (isPending || document.hidden) return;
      isPending = true;
      const current = await readActivity().catch(() => null);
      isPending = false;
      if (isActive && current && summarizeActivity(current) !== displayed) store.retry();
    }, POLL_INTERVAL_MS);
    return () => {
      isActive = false;
      clearInterval(timer);
    };
  }, [displayed]);
}

/** `useLoad`, repeated while the page is visible. A repeat does not count as loading, so nothing flickers. */
export function usePolling(load, keys) {
  const key = JSON.stringify(keys);
  const result = useLoad(async (signal) => ({ key, value: await load(signal) }), keys);
  useEffect(() => {
    if (result.loading || result.error) return undefined;
    const timer = setInterval(() => document.hidden || result.retry(), POLL_INTERVAL_MS);
    return () => clearInterval(timer);
  }, [result.loading]);
  return { ...result, data: result.data?.value, loading: result.loading && result.data?.key !== key };
}

/** `useLoad` for an answer with a `model`. It counts as loading until that is the version in the badge. */
export function useList(load, keys, delay) {
  const { active, isReloading, reload } = useContext(Store);
  const list = useLoad(load, [...keys, active.version], delay);
  const isMismatched = !list.loading && (list.data?.model ?? active.version) !== active.version;
  useEffect(() => {
    if (!isMismatched) return undefined;
    // Either the page is behind, or the worker has not swapped its model yet.
    if (!isReloading) reload();
    const timer = setTimeout(list.retry, SWAP_RETRY_MS);
    return () => clearTimeout(timer);
  }, [isMismatched]);
  return { ...list, loading: list.loading || isMismatched };
}
