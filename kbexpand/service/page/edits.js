// An entity as the values of the editor's fields, and what changed between two sets of those.

import { parseExactly } from "./api.js";
import { readable } from "./cards.js";

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const lines = (text) =>
  text
    .split(/\r\n?|\n/)
    .map((line) => line.trim())
    .filter(Boolean);
const fault = (field, message) => Object.assign(new Error(message), { field });

export const BLANK = {
  name: "",
  description: "",
  aliases: [],
  attributes: {},
  sentences: [],
  location: null,
};

export const valuesOf = ({ id, name, description, aliases, location, attributes }) => ({
  id,
  name,
  description,
  aliases: aliases.join("\n"),
  lat: readable(location?.lat),
  lon: readable(location?.lon),
  attributes: JSON.stringify(attributes, null, 2),
});

function locationOf({ lat, lon }) {
  if (!lat !== !lon)
    throw fault(lat ? "lon" : "lat", "Give both the latitude and the longitude, or neither.");
  return lat ? { lat: Number(lat), lon: Number(lon) } : null;
}

function attributesOf({ attributes }) {
  try {
    const parsed = parseExactly(attributes.trim() || "{}");
    if (Object.getPrototypeOf(parsed) === Object.prototype) return parsed;
  } catch {} // Text that is not JSON gets the same advice as JSON that is not an object.
  throw fault("attributes", 'The attributes are not a JSON object. Write them like {"kind": "planet"}.');
}

/**
 * The body of a PATCH, with only what the user changed. Values are compared as the fields held them, since
 * a field alters what it is given: one of a single line drops line breaks.
 */
export function editBetween(entity, before, after) {
  const edit = {};
  if (after.name !== before.name) edit.name = after.name.trim();
  if (after.description !== before.description) edit.description = after.description;
  if (after.lat !== before.lat || after.lon !== before.lon) edit.location = locationOf(after);
  const [old, now] = [before, after].map((values) => new Map(Object.entries(attributesOf(values))));
  const names = [...old.keys(), ...now.keys()].filter((name) => !same(old.get(name), now.get(name)));
  if (names.length) edit.attributes = Object.fromEntries(names.map((name) => [name, now.get(name) ?? null]));
  const [held, typed] = [lines(before.aliases), lines(after.aliases)];
  const isGone = (line) => held.includes(line) && !typed.includes(line);
  const removed = entity.aliases.filter((alias) => lines(alias).some(isGone));
  const lists = {
    add_aliases: typed.filter((line) => !held.includes(line) || removed.flatMap(lines).includes(line)),
    remove_aliases: removed,
    add_sentences: after.sentences.filter((sentence) => !before.sentences.includes(sentence)),
    remove_sentences: before.sentences.filter((sentence) => !after.sentences.includes(sentence)),
  };
  return { ...edit, ...Object.fromEntries(Object.entries(lists).filter(([, list]) => list.length)) };
}

/** What the entity becomes by an edit. */
export function applied(entity, edit) {
  const { add_aliases = [], remove_aliases = [], add_sentences, remove_sentences, ...fields } = edit;
  const aliases = [...entity.aliases.filter((alias) => !remove_aliases.includes(alias)), ...add_aliases];
  const attributes = { ...entity.attributes, ...edit.attributes };
  return { ...entity, ...fields, aliases: [...new Set(aliases)], attributes };
}

/** An entity's fields as text, by the names that a person would give them. */
export const described = ({ id, name, description, aliases, location, attributes }) =>
  new Map([
    ["id", id],
    ["name", name],
    ["description", description],
    ["aliases", readable(aliases.toSorted())],
    ["location", location ? readable([location.lat, location.lon].map((n) => Number(readable(n)))) : ""],
    ...Object.entries(attributes).map(([key, value]) => [`attribute ${key}`, readable(value)]),
  ]);

/** Each field in which two entities differ, with both its values. */
export function differences(...entities) {
  const [old, now] = entities.map(described);
  return [...new Set([...old.keys(), ...now.keys()])]
    .map((field) => [field, old.get(field) ?? "", now.get(field) ?? ""])
    .filter(([, was, is]) => was !== is);
}

/** Each field that a layer of edits changes, with what it hides and shows, and the `key` that withdraws it. */
export function editedFields(layer) {
  if (!layer) return [];
  const { edits } = layer;
  const imported = { ...BLANK, ...layer.imported };
  const [old, now] = [imported, applied(imported, edits)].map(described);
  const row = (key, field = key) => ({ key, field, was: old.get(field), is: now.get(field) });
  const texts = (items = []) => items.map((item) => item.text ?? item).join(" · ");
  const listed = (key) => {
    const [was, is] = [edits[`remove_${key}`], edits[`add_${key}`]].map(texts);
    return { key, field: key, was, is };
  };
  return [
    ...["name", "description", "location"].filter((key) => key in edits).map((key) => row(key)),
    ...Object.keys(edits.attributes ?? {}).map((name) => row(`attributes.${name}`, `attribute ${name}`)),
    ...["aliases", "sentences"].map(listed).filter(({ was, is }) => was || is),
  ];
}
