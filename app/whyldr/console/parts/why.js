// Why one item is in a list: its paths as a graph and as sentences, and what each component gave it.
import { count, fixed, percent, signed, words } from "../format.js";
import { usePhone } from "../route.js";
import { BrowserLink, Card, Empty, html, Palette, Store, useContext, useState } from "../ui.js";
import { Graph } from "./graph.js";
import { Reason } from "./history.js";
import { colourClass, hasPage, nodeHref, Swatch } from "./names.js";

const NO_PATH = "No path leads here. The components below give it its score.";
const NOT_PERSONAL = "No path leads here. This list ranks by what everyone takes, and not by one person's links.";
const COMPUTED = "A dashed step is computed from events or names, and is no stored edge.";

export function Why({ item, user, isPersonal }) {
  const { schema } = useContext(Store);
  const weights = useContext(Palette);
  const [lit, setLit] = useState(null);
  const paths = item.why.flatMap(({ component, paths }) => paths.map((path) => ({ ...path, component })));
  // A phone has room for one path at a time.
  const only = usePhone() ? (paths[lit] ?? paths[0]) : null;
  const graph = only ? merged([only], null, schema, weights) : merged(paths, lit, schema, weights);
  const sentence = (path, place) => {
    const [on, off] = [() => setLit(place), () => setLit(null)];
    const events = only ? { onFocus: on } : { onFocus: on, onMouseEnter: on, onBlur: off, onMouseLeave: off };
    return html`
      <li tabindex="0" class=${colourClass(path.component, weights)} aria-current=${path === only} ...${events}>
        ${path.sentence} <span class="note">${path.component}</span>
      </li>
    `;
  };
  const link = html`<${BrowserLink} url=${item.browser} />`;
  return html`
    <${Card} name="why" title="Why ${item.name}?" note="The strongest paths behind its score" action=${link}>
      <${Reason} reason=${item.reason} user=${user} />
      ${
        paths.length
          ? html`
            <${Graph} title="Paths to ${item.name}" ...${graph} options=${{ ranksep: 36 }} />
            ${graph.edges.some((edge) => edge.isComputed) && html`<p class="note computed">${COMPUTED}</p>`}
            <ul class="sentences">${paths.map(sentence)}</ul>
          `
          : html`<${Empty}>${isPersonal ? NO_PATH : NOT_PERSONAL}<//>`
      }
      <${Contributions} item=${item} />
    <//>
  `;
}

/** Paths share their nodes and edges. A node that one path meets twice is drawn twice, to keep the flow one way. */
function merged(paths, lit, schema, weights) {
  const [nodes, edges] = [new Map(), new Map()];
  paths.forEach((path, number) => {
    const add = (map, key, value) => {
      if (number === lit || !map.has(key)) {
        map.set(key, { ...value, key, state: `${value.state} ${lit === null || number === lit ? "" : "faded"}` });
      }
      return key;
    };
    const seen = [];
    const keys = path.nodes.map((node, place) => {
      const [same, last] = [JSON.stringify([node.label, node.id]), place === path.nodes.length - 1];
      const key = last ? "end" : same + seen.filter((each) => each === same).length;
      seen.push(same);
      return add(nodes, key, {
        ...node,
        href: hasPage(node.label, schema) ? nodeHref(node) : null,
        state: last ? "chosen" : "",
      });
    });
    path.links.forEach((link, place) => {
      const ends = path.nodes.slice(place, place + 2);
      const isComputed = schema.derived_relations.some(
        ({ type, source, target }) => type === link.relations[0] && ends.every((end) => [source, target].includes(end.label)),
      );
      const edge = { from: keys[place], to: keys[place + 1], text: caption(link, ends, schema), isComputed };
      const state = `${colourClass(path.component, weights)} ${isComputed ? "computed" : ""}`;
      add(edges, JSON.stringify(edge), { ...edge, state });
    });
  });
  return { nodes: [...nodes.values()], edges: [...edges.values()] };
}

/** A step through annotations is two relations, whose own names say little. */
function caption({ relations, walks }, ends, schema) {
  if (relations.length === 1) return words(relations[0]);
  const verb = !schema.tag
    ? "posted"
    : ends.every((end) => [schema.user, schema.tag].includes(end.label))
      ? "used"
      : "tagged";
  return walks > 1 ? `${verb} ×${count(walks)}` : verb;
}

function Contributions({ item }) {
  const weights = useContext(Palette);
  const most = Math.max(...item.why.map((reason) => Math.abs(reason.contribution)));
  const row = ({ component, contribution }) => html`
    <tr>
      <th scope="row"><${Swatch} name=${component} /> ${component}</th>
      <td class="diverging">
        <i
          class="${colourClass(component, weights)} ${contribution < 0 ? "negative" : ""}"
          style=${{ width: percent(Math.abs(contribution) / most / 2) }}
        />
      </td>
      <td class="number">${signed(contribution)}</td>
    </tr>
  `;
  return html`
    <details>
      <summary>How the components add up to ${fixed(item.score)}</summary>
      <table class="tight"><tbody>${item.why.map(row)}</tbody></table>
    </details>
  `;
}
