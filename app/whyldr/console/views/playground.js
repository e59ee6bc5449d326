// Playground: set a list's options, watch it change, and copy the request or save the options as a scenario.
import { request, url, useLoad } from "../api.js";
import { formatChoices } from "../format.js";
import { getEmptyNote, getListPath, getListTitle, getListTitles, getSourceNote } from "../lists.js";
import { areOptionsEqual, INAPPLICABLE_OPTIONS, omitOptions, OPTION_NAMES, parseOptions, toParams, toQuery } from "../options.js";
import { Controls, createEditor, WithProperties } from "../parts/controls.js";
import { Letter, nodeHref } from "../parts/names.js";
import { ListPalette, Move, Ranking } from "../parts/ranking.js";
import { ScenarioForm } from "../parts/scenario.js";
import { orFirst, Search } from "../parts/search.js";
import { Snippet } from "../parts/snippet.js";
import { go, href, readParams } from "../route.js";
import { useList } from "../sync.js";
import { Card, Empty, Heading, html, Loaded, Store, Tabs, useContext } from "../ui.js";

const DEBOUNCE_MS = 60;
const PLAIN_LIST_OPTIONS = { n: 100 };

/** The current address, with `changes` in place of the parameters of the same names. */
function getAddress(changes) {
  const params = readParams();
  const values = Object.fromEntries([...params.keys()].map((name) => [name, params.getAll(name)]));
  return href("playground", { ...values, ...changes });
}

const setParams = (changes, navigation) => go(getAddress(changes), navigation);
const setOptions = (update, navigation) => setParams(toParams(update(parseOptions(readParams()))), navigation);

export function Playground({ params }) {
  const { schema, active } = useContext(Store);
  const label = params.get("label") === schema.item ? schema.item : schema.user;
  const labels = [schema.user, schema.item];
  const subject = useLoad(
    async (signal) => request(url`/admin/nodes/${label}/${await orFirst(label, params.get("id"), signal)}?n=1`, { signal }),
    [label, params.get("id"), active.version],
  );
  return html`
    <${Heading} title="Playground" note="Set a list's options and see it change. Copy the request, or save a scenario.">
      <${Search}
        labels=${labels} placeholder="Search by ${formatChoices(labels).toLowerCase()}"
        onPick=${(node) => setParams({ label: node.label, id: node.id })}
      />
    <//>
    <${WithProperties}>
      <${Loaded} from=${subject}>${(node) => html`<${Columns} params=${params} node=${node} />`}<//>
    <//>
  `;
}

function Columns({ params, node }) {
  const { schema, scenarios } = useContext(Store);
  const titles = getListTitles(node.label, schema);
  const kind = Object.hasOwn(titles, params.get("list")) ? params.get("list") : Object.keys(titles)[0];
  const path = getListPath(kind, node);
  const scenario = scenarios.find(({ name }) => name === params.get("scenario"));
  // A scenario keeps the options that have no control here.
  const options = { ...omitOptions(scenario?.options ?? {}, OPTION_NAMES), ...parseOptions(params) };
  const editor = createEditor(options, setOptions);
  const isSaved = Boolean(scenario) && areOptionsEqual(scenario.options, options);
  // A request that names a scenario is logged as shown, so previews send its options. Rotation needs that log.
  const getPreviewOptions = (values) => omitOptions(values, ["rotation", ...INAPPLICABLE_OPTIONS[kind]]);
  const previewOptions = getPreviewOptions(options);
  const isChanged = scenario ? !isSaved : Object.keys(previewOptions).length > 0;
  const baseline = isChanged && (scenario ? getPreviewOptions(scenario.options) : PLAIN_LIST_OPTIONS);
  return html`
    <div class="playground">
      <${Card} title="Options">
        <a class="subject" href=${nodeHref(node)}><${Letter} label=${node.label} />${node.label} ${node.name}</a>
        <${Controls} editor=${editor} disabledNames=${INAPPLICABLE_OPTIONS[kind]} />
      <//>
      <${ListPreview} kind=${kind} path=${path} options=${previewOptions} baseline=${baseline} scenario=${scenario}>
        <${Tabs} label="Lists" tabs=${titles} current=${kind} getAddress=${(name) => getAddress({ list: name })} />
      <//>
      <div class="stack">
        <${ScenarioForm}
          key=${scenario?.name} scenario=${scenario} editor=${editor} isSaved=${isSaved}
          onSave=${(name) => setParams({ scenario: name })}
        />
        <${Snippet} path=${path} query=${toQuery(isSaved ? { scenario: scenario.name } : { reason: true, ...previewOptions })} />
      </div>
    </div>
  `;
}

/** The list under `options`, with each item's move from its position under the options `baseline`, if any. */
function ListPreview({ kind, path, options, baseline, scenario, children }) {
  const { schema, properties } = useContext(Store);
  const requestList = (values, signal) => request(`${path}?${new URLSearchParams(toQuery(values))}`, { signal });
  // The properties that the options name are shown beside each item.
  const rules = ["where", "boost", "boost_by", "max_per"].flatMap((name) => options[name] ?? []);
  const fields = Object.keys(properties).filter((name) => rules.some((rule) => rule.includes(name)));
  const shownOptions = { ...options, fields, reason: true, explain: Boolean(options.boost || options.boost_by) };
  const list = useList(
    async (signal) => ({ ...(await requestList(shownOptions, signal)), kind }),
    [path, shownOptions],
    DEBOUNCE_MS,
  );
  const before = useList((signal) => (baseline ? requestList(baseline, signal) : null), [path, baseline]);

  const hasMoves = Boolean(baseline && before.data) && !before.loading;
  const renderMarks = (item, index) => html`
    ${Object.entries(item.properties ?? {}).map(
      ([name, value]) => html`<span class="property note">${name} ${String(value ?? "–")}</span>`
    )}
    ${hasMoves && html`<${Move} before=${before.data.items} item=${item} index=${index} />`}
  `;
  const hasSkippedPin = (items) => !list.loading && (options.pin ?? []).some((id) => !items.some((item) => item.id === id));
  const renderList = ({ items, task }) =>
    items.length > 0
      ? html`
          <${ListPalette} answer=${{ items, task }}>
            <${Ranking} items=${items} link=${({ id }) => nodeHref({ label: schema.item, id })} mark=${renderMarks} />
          <//>
          ${hasSkippedPin(items) &&
          html`<p class="note skipped-pin">A pinned item is left out. The user has or dislikes it, a filter removes it, or the list is too short.</p>`}
          ${hasMoves && html`<p class="note moves">Arrows show moves from the ${scenario ? "saved scenario's" : "plain"} list.</p>`}
        `
      : html`<${Empty}>${Object.keys(options).length > 0 ? "This list has no items with these options." : getEmptyNote(kind)}<//>`;
  const answer = list.data ?? { kind };
  return html`
    <${Card} name="list-preview" title=${getListTitle(answer.kind, answer)} note=${getSourceNote(answer.kind, answer)}>
      ${children}
      <${Loaded} from=${list}>${renderList}<//>
    <//>
  `;
}
