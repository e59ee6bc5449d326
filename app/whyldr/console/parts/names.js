// How types, nodes and components look, the same in every view.
import { spelled } from "../paths.js";
import { href } from "../route.js";
import { html, Palette, Store, useContext } from "../ui.js";

const COLOURS = 6;
const METHODS = {
  walk: "Random walk",
  peers: "Nearest users",
  "user-knn": "Correlated users",
  "item-knn": "Similar items",
  "user-ridge": "Regression on users",
  "item-ridge": "Regression on items",
  cosine: "Matching profiles",
  strength: "Edge weight",
  popular: "Popularity",
  trending: "Trending",
  "item-peers": "Nearest items",
  factors: "Latent factors",
  similarity: "Item similarity",
  repeat: "Repeats",
  due: "Due again",
  links: "Linked items",
  match: "Matching attributes",
  closeness: "Close in value",
  "own-history": "Own history",
  "session-knn": "Nearest visits",
  "visit-factors": "Latent factors of visits",
  "visit-count": "Number of visits",
  "visit-trend": "Trend in visits",
};

export const methodTitle = (method) => METHODS[method] ?? method;

export function typeClass(label, schema) {
  const role = ["user", "item", "tag"].find((each) => schema[each] === label);
  return `type-${role ?? (isAnnotation(label, schema) ? "annotation" : "other")}`;
}

export const isAnnotation = (label, schema) => schema.types.some((type) => type.label === label && type.annotation);
/** Annotations have no page, and nor have words, which are not stored. */
export const hasPage = (label, schema) => schema.types.some((type) => type.label === label && !type.annotation);
export const letterOf = (label, schema) => schema.types.find((type) => type.label === label)?.letter ?? label[0];
export const nodeHref = ({ label, id }) => href("explore", { label, id });

export function Letter({ label }) {
  const { schema } = useContext(Store);
  return html`<span class="letter ${typeClass(label, schema)}" aria-hidden="true">${letterOf(label, schema)}</span>`;
}

export function Chip({ node }) {
  const { schema } = useContext(Store);
  const address = hasPage(node.label, schema) ? nodeHref(node) : null;
  return html`<a class="chip ${typeClass(node.label, schema)}" href=${address} title=${node.name}>${node.name}</a>`;
}

/** The components with the largest α. Only they get colours, as more could not be told apart. */
export function leaders(weights) {
  const names = Object.keys(weights).filter((name) => weights[name] > 0);
  return names.sort((a, b) => weights[b] - weights[a]).slice(0, COLOURS);
}

/** Contributions that a list's options make, and no component. */
export const ADJUSTMENTS = ["boost", "boost_by", "rotation"];

export const colourClass = (name, weights) =>
  `colour-${ADJUSTMENTS.includes(name) ? "adjustment" : leaders(weights).indexOf(name) + 1}`;

export function Swatch({ name }) {
  return html`<span class="swatch ${colourClass(name, useContext(Palette))}" />`;
}

export function Component({ part }) {
  const { schema } = useContext(Store);
  // Metapaths previews and adds components of the items' blend only.
  const address = part.task === "items" ? href("metapaths", { path: part.path, component: part.name }) : null;
  return html`
    <div class="component">
      ${part.kept && html`<${Swatch} name=${part.name} />`}
      <div>
        <a href=${address} onClick=${() => scrollTo(0, 0)}>${part.name}</a>
        <p class="note">${methodTitle(part.method)} · ${spelled(part.path, schema)}</p>
      </div>
    </div>
  `;
}
