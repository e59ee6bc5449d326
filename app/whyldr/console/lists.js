// The kinds of list: which a node has, their routes, and titles that match what the server sent.
import { url } from "./api.js";
import { capital } from "./format.js";

const TITLES = {
  recommend: "Recommended",
  repeat: "Repeat",
  similar: "Similar",
  complementary: "Complementary",
  trending: "Trending",
};

/** By kind, for a node of type `label`. The first is its default. */
export function getListTitles(label, schema) {
  const itemKinds = label === schema.item ? ["similar", "complementary", "trending"] : ["similar"];
  const kinds = label === schema.user ? ["recommend", "repeat", "trending"] : itemKinds;
  return Object.fromEntries(kinds.map((kind) => [kind, TITLES[kind]]));
}

export const getListPath = (kind, { label, id }) =>
  ({
    recommend: url`/recommend/${id}`,
    repeat: url`/recommend/${id}/repeat`,
    similar: url`/similar/${label}/${id}`,
    complementary: url`/complementary/${label}/${id}`,
    trending: "/trending",
  })[kind];

export const getListTitle = (kind, { source = "personal" }) => (source === "personal" ? TITLES[kind] : capital(source));

/** Why the list is not personal, or null if it is. */
export function getSourceNote(kind, { source = "personal" }) {
  if (source === "personal") return null;
  if (kind === "trending") return source === "popular" ? "The same for everyone. The data has no times." : "The same for everyone";
  const cause = kind === "similar" ? "nothing links this one to others" : "this person's own events add little to the list";
  return `${capital(source)} items, as ${cause}`;
}

export const getEmptyNote = (kind) =>
  ({
    repeat: "This user is not likely to take any item again.",
    similar: "Nothing links this one to others.",
    complementary: "No other item is taken with this one more often than by chance.",
  })[kind] ?? "There is nothing to list. Try another, or load more data.";
