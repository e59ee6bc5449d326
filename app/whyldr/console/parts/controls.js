// Controls for a list's options. `setOptions` takes a function from the current options to the next ones.
import { request, url, useAction, useLoad } from "../api.js";
import { formatChoices } from "../format.js";
import { omitOptions, toQuery } from "../options.js";
import { usePhone } from "../route.js";
import { html, Loaded, Problem, Select, Store, useContext, useState } from "../ui.js";
import { NodePick, Pick } from "./picks.js";
import { Search } from "./search.js";

const LINK_FILTERS = { linked: "Linked to all of", linked_any: "Linked to any of", not_linked: "Linked to none of" };
const EXAMPLE_CONDITIONS = { number: ">= 10", date: ">= 2024-01-31", text: "= Acme", boolean: "= true" };
const SEEN_CHOICES = [
  ["", "Seen items: as the dataset says"],
  ["true", "Leave out seen items"],
  ["false", "Allow seen items"],
];
const SLIDERS = {
  diversity: { title: "Diversity", initial: 0, min: 0, max: 1, step: 0.05 },
  new_item_count: { title: "New items", initial: 0, min: 0, max: 10 },
  n: { title: "Length", initial: 10, min: 1, max: 50 },
  rotation: { title: "Rotation", initial: 0, min: 0, max: 1, step: 0.05 },
};

/** Adds the items' `properties`, with their types, to the store that the controls among `children` read. */
export function WithProperties({ children }) {
  const store = useContext(Store);
  const types = useLoad((signal) => request(url`/admin/properties/${store.schema.item}`, { signal }), [store.active.version]);
  const provideTypes = (properties) => html`<${Store.Provider} value=${{ ...store, properties }}>${children}<//>`;
  return html`<${Loaded} from=${types}>${provideTypes}<//>`;
}

export const listPropertyNames = (properties, ...types) =>
  Object.keys(properties).filter((name) => types.includes(properties[name]));

/** The types that items link to, and that a filter, a boost or a cap can name. */
function listLinkedLabels(schema) {
  const neighbors = schema.steps.filter((step) => step.start === schema.item).map((step) => step.end);
  return schema.types
    .filter(({ label, annotation }) => neighbors.includes(label) && !annotation && ![schema.user, schema.item].includes(label))
    .map((type) => type.label);
}

/** Splits at the first colon. */
const splitPrefix = (text) => text.match(/^([^:]*):?(.*)$/s).slice(1);

/** The options, with ways to change them. An undefined value or an empty list removes its option. */
export function createEditor(options, setOptions) {
  const updateValue = (name, update, navigation) =>
    setOptions((current) => {
      const value = update(current[name]);
      return value === undefined || value.length === 0 ? omitOptions(current, [name]) : { ...current, [name]: value };
    }, navigation);
  return {
    options,
    getValues: (name) => options[name] ?? [],
    setValue: (name, value, navigation) => updateValue(name, () => value, navigation),
    removeValue: (name, value) => updateValue(name, (values = []) => values.filter((other) => other !== value)),
    /** Rejects with the API's error, and changes nothing, if no list could take `value`. */
    async addValue(name, value) {
      await request(`/trending?${new URLSearchParams(toQuery({ n: 1, [name]: value }))}`);
      updateValue(name, (values = []) => [...new Set([...values, value])]);
    },
  };
}

/** `children` join the sliders. */
export function Controls({ editor, disabledNames = [], isCollapsed, children }) {
  const isPhone = usePhone();
  const renderSection = (title, content) => html`
    <details open=${!(isCollapsed || isPhone)}><summary>${title}</summary>${content}</details>
  `;
  const renderSlider = (name) => html`<${Slider} editor=${editor} name=${name} disabled=${disabledNames.includes(name)} />`;
  const order = html`
    ${["diversity", "new_item_count", "n"].map(renderSlider)}${children}
    <${Select}
      label="Items that the user has" choices=${SEEN_CHOICES} value=${String(editor.options.exclude_seen ?? "")}
      disabled=${disabledNames.includes("exclude_seen")}
      onChange=${(value) => editor.setValue("exclude_seen", value ? value === "true" : undefined)}
    />
  `;
  return html`
    <div class="controls">
      ${renderSection("Filters", html`<${Filters} editor=${editor} />`)}
      ${renderSection("Boosts", html`<${Boosts} editor=${editor} />`)}
      ${renderSection("Pins and caps", html`<${PinsAndCaps} editor=${editor} />`)}
      ${renderSection("Order and length", order)}
    </div>
  `;
}

export function Slider({ editor, name, disabled }) {
  const { title, initial, ...range } = SLIDERS[name];
  const value = editor.options[name] ?? initial;
  const setValue = ({ target: { valueAsNumber } }) =>
    editor.setValue(name, valueAsNumber === initial ? undefined : valueAsNumber, { replace: true });
  return html`
    <label class="slider">
      <span>${title}</span><span class="number" aria-hidden="true">${disabled ? "not for this list" : value}</span>
      <input type="range" ...${range} value=${value} disabled=${disabled} onInput=${setValue} />
    </label>
  `;
}

/** `add` returns a promise. If it rejects, the text stays in the input, with the error below it. */
function ConditionForm({ label, action, add }) {
  const { properties } = useContext(Store);
  const [text, setText] = useState("");
  const { run, error } = useAction([text]);
  const [firstName, firstType] = Object.entries(properties)[0] ?? [];
  function submitCondition(event) {
    event.preventDefault();
    if (text.trim()) run(() => add(text.trim()).then(() => setText((typed) => (typed === text ? "" : typed))));
  }
  return html`
    <form class="row" onSubmit=${submitCondition}>
      <input
        aria-label=${label} aria-invalid=${Boolean(error)} autocomplete="off" autocapitalize="off" disabled=${!firstName}
        placeholder=${firstName ? `${firstName} ${EXAMPLE_CONDITIONS[firstType]}` : "Items have no properties"}
        value=${text} onInput=${(event) => setText(event.target.value)}
      />
      <button disabled=${!firstName}>${action}</button>
    </form>
    ${error && html`<${Problem} error=${error} />`}
  `;
}

/** As `ConditionForm`, for a node of one of the types `labels`. */
function NodeForm({ labels, verb, add }) {
  const { run, error } = useAction();
  const placeholder = `${verb} ${formatChoices(labels).toLowerCase()}`;
  return html`
    ${labels.length > 0 && html`<${Search} labels=${labels} placeholder=${placeholder} onPick=${(node) => run(() => add(node))} />`}
    ${error && html`<${Problem} error=${error} />`}
  `;
}

/** The values of the options in `titles`. `parseValue` gives a value's `{label, id}` if it names a node, or else its `name`. */
const Values = ({ editor, titles, parseValue }) => html`
  <ul class="picks">
    ${Object.entries(titles).flatMap(([option, note]) =>
      editor.getValues(option).map((value) => {
        const parsed = { note, ...parseValue(value) };
        const remove = () => editor.removeValue(option, value);
        return html`<${parsed.label ? NodePick : Pick} key=${option + value} ...${parsed} remove=${remove} />`;
      }),
    )}
  </ul>
`;

function parseNode(value) {
  const [label, id] = splitPrefix(value);
  return { label, id };
}

function Filters({ editor }) {
  const { schema, properties } = useContext(Store);
  const [filter, setFilter] = useState("linked");
  const labels = listLinkedLabels(schema);
  const flags = listPropertyNames(properties, "boolean").filter((name) => !editor.getValues("hide").includes(name));
  const { run, error } = useAction();
  return html`
    <div>
      <${ConditionForm} label="Condition" action="Add" add=${(text) => editor.addValue("where", text)} />
      ${Object.keys(properties).length > 0 && html`<p class="note">On ${formatChoices(Object.keys(properties))}</p>`}
      ${
        flags.length > 0 &&
        html`<${Select}
          label="Hide" choices=${[["", "Hide the items that are…"], ...flags.map((name) => [name, name])]} value=""
          onChange=${(name) => run(() => editor.addValue("hide", name))}
        />`
      }
      ${error && html`<${Problem} error=${error} />`}
      <${Values} editor=${editor} titles=${{ where: null, hide: "Hidden where true" }} parseValue=${(name) => ({ name })} />
    </div>
    <div>
      ${
        labels.length > 0 &&
        html`<${Select} label="Link filter" choices=${Object.entries(LINK_FILTERS)} value=${filter} onChange=${setFilter} />`
      }
      <${NodeForm} labels=${labels} verb="Add by" add=${({ label, id }) => editor.addValue(filter, `${label}:${id}`)} />
      <${Values} editor=${editor} titles=${LINK_FILTERS} parseValue=${parseNode} />
    </div>
  `;
}

function Boosts({ editor }) {
  const { schema, properties } = useContext(Store);
  const [factor, setFactor] = useState("2");
  const labels = listLinkedLabels(schema);
  const numberNames = new Set([...listPropertyNames(properties, "number"), ...[editor.options.boost_by ?? []].flat()]);
  const addBoost = (target) => editor.addValue("boost", `${factor}:${target}`);
  function parseBoost(value) {
    const [boostFactor, target] = splitPrefix(value);
    const node = parseNode(target);
    return { note: `${boostFactor} times as likely`, ...(labels.includes(node.label) ? node : { name: target }) };
  }
  return html`
    <div>
      <label class="row note">
        <input
          type="number" aria-label="Boost factor" min="0" step="any" value=${factor}
          onInput=${(event) => setFactor(event.target.value)}
        />
        times as likely, for:
      </label>
      <${ConditionForm} label="Items to boost" action="Boost" add=${addBoost} />
      <${NodeForm} labels=${labels} verb="Boost by" add=${({ label, id }) => addBoost(`${label}:${id}`)} />
      <${Values} editor=${editor} titles=${{ boost: null }} parseValue=${parseBoost} />
      <${Select}
        label="Ranking value" value=${editor.options.boost_by ?? ""} disabled=${numberNames.size === 0}
        choices=${[["", "Rank by likelihood"], ...[...numberNames].map((name) => [name, `Rank by likelihood × ${name}`])]}
        onChange=${(name) => editor.setValue("boost_by", name)}
      />
    </div>
  `;
}

function parseCap(value) {
  const [limit, group] = splitPrefix(value);
  return { name: `At most ${limit} per ${group}` };
}

function PinsAndCaps({ editor }) {
  const { schema, properties } = useContext(Store);
  const groups = [...listLinkedLabels(schema), ...Object.keys(properties)];
  const [cap, setCap] = useState({ limit: "2", group: groups[0] });
  const { run, error } = useAction([cap]);
  function submitCap(event) {
    event.preventDefault();
    run(() => editor.addValue("max_per", `${cap.limit}:${cap.group}`));
  }
  return html`
    <div>
      <${NodeForm} labels=${[schema.item]} verb="Pin by" add=${({ id }) => editor.addValue("pin", id)} />
      <${Values} editor=${editor} titles=${{ pin: "Pinned" }} parseValue=${(id) => ({ label: schema.item, id })} />
    </div>
    <div hidden=${groups.length === 0}>
      <form class="row" onSubmit=${submitCap}>
        <input
          type="number" aria-label="Items per group" min="1" required value=${cap.limit}
          onInput=${(event) => setCap({ ...cap, limit: event.target.value })}
        />
        <${Select}
          label="Group to cap" choices=${groups.map((name) => [name, `per ${name}`])} value=${cap.group}
          onChange=${(group) => setCap({ ...cap, group })}
        />
        <button>Cap</button>
      </form>
      ${error && html`<${Problem} error=${error} />`}
      <${Values} editor=${editor} titles=${{ max_per: null }} parseValue=${parseCap} />
    </div>
  `;
}

const renderOption = ([name, value]) => html`<li><code>${name}=${[value].flat().join(", ")}</code></li>`;

/** Options as they are written in a request. */
export function OptionList({ options }) {
  return html`<ul class="option-list">${Object.entries(options).map(renderOption)}</ul>`;
}
