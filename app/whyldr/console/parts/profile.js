// What the graph holds of one node: its strongest neighbours by each relation.
import { capital, compact, count, words } from "../format.js";
import { html, Store, useContext, useEffect, useRef } from "../ui.js";
import { History } from "./history.js";
import { Chip, isAnnotation, Letter, nodeHref } from "./names.js";
import { Properties } from "./properties.js";

const ROWS = 5;
const chip = (node) => html`<${Chip} node=${node} />`;

export function Profile({ node }) {
  const { schema } = useContext(Store);
  const isUser = node.label === schema.user;
  // The link that opened this node may be far below it.
  const header = useRef();
  useEffect(() => void header.current.scrollIntoView({ block: "nearest" }), [node.label, node.id]);
  const order = (group) => [schema.item, schema.tag].reverse().indexOf(group.label);
  const groups = node.neighbours
    .filter((group) => !isAnnotation(group.label, schema) && !(isUser && group.label === schema.item))
    .sort((a, b) => order(b) - order(a));
  const section = (group) => {
    const isHistory = group.label === schema.item;
    const weighted = group.nodes.some((each) => each.weight !== 1);
    const nodes = group.nodes
      .map((each) => ({ ...each, label: group.label }))
      .filter((each) => each.label !== node.label || each.id !== node.id);
    const row = (each) => html`
      <li>
        <a class="name" href=${nodeHref(each)} title=${each.name}>${each.name}</a>
        ${weighted && html`<span class="number note">${compact(each.weight)}</span>`}
      </li>
    `;
    return html`
      <h3>${title(group, node.label, schema)} <span class="number">${count(group.count)}</span></h3>
      ${
        isHistory
          ? html`<ul class="history">${nodes.slice(0, ROWS).map(row)}</ul>`
          : html`<div class="chips">${nodes.slice(0, group.label === schema.tag ? 8 : 4).map(chip)}</div>`
      }
    `;
  };
  return html`
    <section class="card profile" aria-label="Profile">
      <header ref=${header}>
        <${Letter} label=${node.label} />
        <div><h2>${node.name}</h2><p class="note">${node.label}${node.id !== node.name && ` · ${node.id}`}</p></div>
      </header>
      <${Properties} values=${node.properties} />
      ${isUser && html`<${History} key=${node.id} user=${node.id} />`}
      ${node.neighbours.length ? groups.map(section) : html`<p class="note">Nothing links to it yet.</p>`}
    </section>
  `;
}

function title({ label, relations }, own, schema) {
  if (label === schema.tag) return own === schema.tag ? "Goes with" : "Top tags";
  if (own === schema.tag && label === schema.user) return "Used by";
  if (relations.length > 1) return `${schema.tag ? "Tagged" : "Posted"}${label === schema.user ? " by" : ""}`;
  const isSource = schema.relations.some((relation) => relation.type === relations[0] && relation.source === own);
  const verb = words(relations[0]);
  return isSource ? capital(verb) : label === schema.user ? `Who ${verb}` : `${label} · ${verb}`;
}
