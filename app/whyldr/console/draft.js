// Unsaved weights, kept in session storage so that they survive navigation and reloads.
import { useState } from "./ui.js";

/** The draft of one task's blend is `{version, changes}`, or `{}`. */
export function useWeightsDraft(task) {
  const storageKey = `whyldr-weights-draft-${task}`;
  const [draft, setDraft] = useState(() => JSON.parse(sessionStorage.getItem(storageKey)) ?? {});
  function storeDraft(next) {
    sessionStorage.setItem(storageKey, JSON.stringify(next));
    setDraft(next);
  }
  return [draft, storeDraft];
}
