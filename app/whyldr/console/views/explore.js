// Explore: a node or a visitor, their list, and why each item is in it.
import { request, url } from "../api.js";
import { formatChoices } from "../format.js";
import { getEmptyNote, getListPath, getListTitle, getListTitles, getSourceNote } from "../lists.js";
import { nodeHref } from "../parts/names.js";
import { NodePick } from "../parts/picks.js";
import { Profile } from "../parts/profile.js";
import { ListPalette, Ranking } from "../parts/ranking.js";
import { orFirst, Search } from "../parts/search.js";
import { Why } from "../parts/why.js";
import { spelled } from "../paths.js";
import { go, href, readParams, usePhone } from "../route.js";
import { useList } from "../sync.js";
import { Card, Empty, Heading, html, Loaded, Notice, Store, Tabs, useContext, withCode } from "../ui.js";

const NOTE = "See what anyone is recommended, and the paths that lead there.";
const either = (labels) => formatChoices(labels).toLowerCase();

export function Explore({ params }) {
  const { schema } = useContext(Store);
  const label = params.get("label") ?? schema.user;
  const labels = [schema.user, schema.item, schema.tag].filter(Boolean);
  const found = useList(
    async (signal) => {
      const id = await orFirst(label, params.get("id"), signal);
      const kinds = Object.keys(getListTitles(label, schema));
      const kind = kinds.find((each) => each === params.get("list")) ?? kinds[0];
      const node = await request(url`/admin/nodes/${label}/${id}?n=8`, { signal });
      const answer = await request(`${getListPath(kind, node)}?explain=true&reason=true`, { signal }).catch((error) => {
        if (error.status !== 422) throw error;
        return { items: [], refusal: error.message }; // the data cannot give this list, but the other tabs still apply
      });
      return { ...answer, node, kind };
    },
    [label, params.get("id"), params.get("list")],
  );

  const columns = ({ node, kind, ...answer }) => {
    const address = { label: node.label, id: node.id };
    const link = ({ id, why }) =>
      href("explore", why ? { ...address, list: params.get("list"), why: id } : { label: node.label, id });
    return html`
      <div class="explore">
        <${Profile} node=${node} />
        <${Explained} kind=${kind} answer=${answer} chosen=${!found.loading && params.get("why")} link=${link}>
          <${Tabs}
            label="Lists" tabs=${getListTitles(node.label, schema)} current=${kind}
            getAddress=${(list) => href("explore", { ...address, list })}
          />
        <//>
      </div>
    `;
  };
  return html`
    <${Heading} title="Explore" note=${NOTE}>
      <${Search} labels=${labels} placeholder="Search by ${either(labels)}" onPick=${(node) => go(nodeHref(node))} />
      <a class="button" href=${href("visitor")}>Try a visitor</a>
    <//>
    <${Loaded} from=${found}>${columns}<//>
  `;
}

export function Visitor({ params }) {
  const { schema } = useContext(Store);
  const getPicks = (values) => ({ item: values.getAll("item"), tag: values.getAll("tag") });
  const picks = getPicks(params);
  const labels = [schema.item, schema.tag].filter(Boolean);
  const body = { items: picks.item, tags: picks.tag, explain: true, reason: true };
  const found = useList((signal) => request("/recommend", { body, signal }), [body]);
  const change = (role, ids) => go(href("visitor", { ...getPicks(readParams()), [role]: [...new Set(ids)] }));

  function add({ label, id }) {
    const role = label === schema.item ? "item" : "tag";
    change(role, [...readParams().getAll(role), id]);
  }
  const pick = (role, id) => html`
    <${NodePick} key=${role + id} label=${schema[role]} id=${id} remove=${() =>
      change(
        role,
        picks[role].filter((each) => each !== id),
      )} />
  `;
  const link = (item) => href("visitor", { ...picks, why: item.id });
  const columns = (answer) => html`
    <${Explained} kind="recommend" answer=${answer} chosen=${!found.loading && params.get("why")} link=${link} />
  `;
  return html`
    <${Heading} title="Explore" note=${NOTE}><a class="button" href=${href("explore")}>Back to search</a><//>
    <div class="explore">
      <${Card} name="profile" title="A visitor" note="Someone new to the graph. Pick a few things that they like.">
        <${Search} labels=${labels} placeholder="Add by ${either(labels)}" onPick=${add} />
        <ul class="picks">${Object.entries(picks).flatMap(([role, ids]) => ids.map((id) => pick(role, id)))}</ul>
      <//>
      <${Loaded} from=${found}>${columns}<//>
    </div>
  `;
}

function Explained({ kind, answer, chosen, link, children }) {
  const { schema } = useContext(Store);
  const { items, path } = answer;
  const phone = usePhone();
  const item = items[0]?.why && (items.find((each) => each.id === chosen) ?? items[0]);
  const note = getSourceNote(kind, answer) ?? (path ? `Along ${spelled(path, schema)}` : item && "Choose one to see why");
  const isMissing = chosen && !items.some((each) => each.id === chosen);
  // On a narrow screen the reasons are below the list, out of sight.
  const reveal = () => phone && document.querySelector(".why")?.scrollIntoView();
  const isPersonal = answer.source === "personal";
  return html`<${ListPalette} answer=${answer}>
    <${Card} name="list" title=${getListTitle(kind, answer)} note=${note}>
      ${children}
      ${isMissing && html`<${Notice}>The link names ${schema.item} “${chosen}”, which is not in this list now.<//>`}
      ${
        items.length
          ? html`<${Ranking} items=${items} chosen=${item} link=${link} onChoose=${reveal} />`
          : html`<${Empty}>${withCode(answer.refusal ?? getEmptyNote(kind))}<//>`
      }
    <//>
    ${item && html`<${Why} key=${item.id} item=${item} user=${answer.user} isPersonal=${isPersonal} />`}
  <//>`;
}
