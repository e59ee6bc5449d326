// The list options that the console has controls for, as JSON values and as query parameters.

const OPTION_TYPES = {
  where: Array,
  hide: Array,
  linked: Array,
  linked_any: Array,
  not_linked: Array,
  boost: Array,
  boost_by: String,
  pin: Array,
  max_per: Array,
  diversity: Number,
  new_item_count: Number,
  n: Number,
  exclude_seen: Boolean,
  rotation: Number,
};

/** By kind of list, the options that cannot change it. */
export const INAPPLICABLE_OPTIONS = {
  recommend: [],
  repeat: ["exclude_seen", "new_item_count"],
  trending: ["exclude_seen"],
  similar: ["exclude_seen"],
  complementary: ["exclude_seen", "new_item_count"],
};

export const OPTION_NAMES = Object.keys(OPTION_TYPES);

export function parseOptions(params) {
  const parseValue = (name, type) =>
    type === Array ? params.getAll(name) : type === Boolean ? params.get(name) === "true" : type(params.get(name));
  const names = OPTION_NAMES.filter((name) => params.has(name));
  return Object.fromEntries(names.map((name) => [name, parseValue(name, OPTION_TYPES[name])]));
}

/** As [name, text] pairs, with one pair for each value of a list. */
export const toQuery = (options) =>
  Object.entries(options).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, String(value)]));

/** For `href`. It names every option, so that it also removes those that `options` lacks. */
export const toParams = (options) =>
  Object.fromEntries(OPTION_NAMES.map((name) => [name, [options[name] ?? []].flat().map(String)]));

export const omitOptions = (options, names) =>
  Object.fromEntries(Object.entries(options).filter(([name]) => !names.includes(name)));

export const areOptionsEqual = (first, second) => JSON.stringify(toParams(first)) === JSON.stringify(toParams(second));
