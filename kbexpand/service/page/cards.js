// An entity in a few lines, with what tells it from its namesakes.

import { fetchEntity } from "./api.js";
import { html } from "./dom.js";

const KINDS = ["kind", "type", "category"];
const AREAS = ["city", "admin2", "county", "admin1", "prefecture", "state", "country"];
const entities = new Map();

export const forgetCards = () => entities.clear();

/** Its entity, or nothing if that cannot be had now. */
export function entityOf(id) {
  if (!entities.has(id)) {
    const failed = () => void entities.delete(id);
    entities.set(
      id,
      fetchEntity(id, { quiet: true }).then((found) => found?.entity, failed),
    );
  }
  return entities.get(id);
}

/** A JSON value as a person would write it. */
export const readable = (value) =>
  Array.isArray(value)
    ? value.map(readable).join(", ")
    : typeof value === "string"
      ? value
      : (JSON.stringify(value ?? undefined) ?? "");

/** Such as "garden · Monaco · 43.7315, 7.4138". An entity with no kind or area shows its first attributes. */
export function facts({ attributes, location }) {
  const values = (names) => [...new Set(names.map((name) => readable(attributes[name])).filter(Boolean))];
  const known = [values(KINDS).join(", "), values(AREAS).join(", ")].filter(Boolean);
  const others = Object.entries(attributes).filter(([, value]) => readable(value));
  const shown = known.length ? known : others.slice(0, 3).map(([name, v]) => `${name}: ${readable(v)}`);
  const point = location && [location.lat, location.lon].map((n) => Number(readable(n)).toFixed(4));
  return [...shown, point?.join(", ")].filter(Boolean).join(" · ");
}

/** The name shows at once, and the rest when it has come. */
export function card({ id, name }) {
  const title = html("span", {}, html("b", {}, name), " ", id !== name && html("small", {}, id));
  const element = html("div", { class: "card", dir: "auto" }, title);
  entityOf(id).then((entity) => {
    for (const line of entity ? [entity.description, facts(entity)].filter(Boolean) : [])
      element.append(html("small", { class: "line", title: line }, line));
  });
  return element;
}

/** Those of a mention's reasons that are about this candidate. */
export function reasonsFor({ id }, reasons) {
  const line = ({ side, text }) => html("li", {}, html("b", { class: side }, `${side}: `), text);
  return html("ul", { class: "reasons" }, ...reasons.filter((reason) => reason.id === id).map(line));
}
