// The user or item that was last open, which the navigation carries from one view to another.
import { href } from "./route.js";
import { useRef } from "./ui.js";

/** Returns that node as `{label, id}`, and a function from a view's name to its address. */
export function useSubject(view, params, schema) {
  const remembered = useRef({});
  const id = { explore: params.get("id"), playground: params.get("id"), weights: params.get("user") }[view];
  const label = params.get("label") ?? schema?.user;
  if (typeof id === "string" && schema && [schema.user, schema.item].includes(label)) {
    remembered.current = { node: { label, id }, user: label === schema.user ? id : remembered.current.user };
  }
  const { node, user } = remembered.current;
  return [node, (name) => href(name, { explore: node, playground: node, weights: { user } }[name])];
}
