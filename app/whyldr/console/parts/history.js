// A user's events, newest first, and the customer-facing reason that cites one of them.
import { request, url, useLoad } from "../api.js";
import { capital, count, formatDate, formatNumber, formatTime, words } from "../format.js";
import { html, Loaded, Store, useContext, useState } from "../ui.js";
import { isAnnotation, nodeHref } from "./names.js";

const PAGE_SIZE = 1000;

const useHistory = (user, query) =>
  useLoad((signal) => request(url`/admin/history/${user}?` + new URLSearchParams(query), { signal }), [user, query]);

export function History({ user }) {
  const firstPage = useHistory(user, { n: PAGE_SIZE });
  const renderHistory = (page) =>
    page.count > 0 &&
    html`
      <h3>History <span class="number">${count(page.count)}</span></h3>
      <div class="events" role="group" aria-label="History" tabindex="0"><${Page} user=${user} page=${page} /></div>
    `;
  return html`<${Loaded} from=${firstPage}>${renderHistory}<//>`;
}

const renderEvent = (event) => html`
  <li><a href=${nodeHref(event)}>${event.name}</a><p class="note"><${EventDetails} event=${event} /></p></li>
`;

function Page({ user, page }) {
  const [isContinued, setContinued] = useState(false);
  const button = html`<button onClick=${() => setContinued(true)}>Show older events</button>`;
  return html`
    <ul>${page.events.map(renderEvent)}</ul>
    ${page.next && (isContinued ? html`<${NextPage} user=${user} cursor=${page.next} />` : button)}
  `;
}

function NextPage({ user, cursor }) {
  const nextPage = useHistory(user, { n: PAGE_SIZE, cursor });
  return html`<${Loaded} from=${nextPage}>${(page) => html`<${Page} user=${user} page=${page} />`}<//>`;
}

function EventDetails({ event: { relations, time, rating, weight, feedback } }) {
  const { schema } = useContext(Store);
  const isPost = schema.relations.some(({ type, target }) => type === relations[0] && isAnnotation(target, schema));
  const verb = isPost ? (schema.tag ? "tagged" : "posted") : relations.map(words).join(" › ");
  const quantity = Math.abs(weight ?? 1);
  return html`
    ${weight < 0 ? "Returned" : capital(verb)}${rating !== null && ` ★ ${rating}`}
    ${quantity !== 1 && ` ×${formatNumber(quantity)}`}
    ${feedback === "disliked" && html`${" · "}<span class="disliked">dislike</span>`}
    ${time !== null && html`${" · "}<time title=${formatTime(time)}>${formatDate(time)}</time>`}
  `;
}

/** With a `user`, it adds their latest event on the item that the reason cites. */
export function Reason({ reason, user }) {
  const { schema } = useContext(Store);
  const citedItem = user && reason.nodes.find((node) => node.label === schema.item);
  return html`
    <div class="customer-reason">
      <p class="note">The customer sees</p>
      <strong>${reason.text}</strong>
      ${citedItem && html`<${CitedEvent} key=${`${user} ${citedItem.id}`} user=${user} item=${citedItem} />`}
    </div>
  `;
}

function CitedEvent({ user, item }) {
  const event = useHistory(user, { n: 1, item: item.id }).data?.events[0];
  return event && html`<p class="note"><a href=${nodeHref(item)}>${item.name}</a>: <${EventDetails} event=${event} /></p>`;
}
