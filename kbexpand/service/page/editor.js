// The dialog that registers, edits and deletes an entity.

import { call, entityPath, json, parseExactly } from "./api.js";
import { $, guarded, html, tell } from "./dom.js";

const dialog = $("#editor");
const form = $("form", dialog);
const fields = form.elements;
const problem = $(".problem", dialog);
let entity, etag;

export async function edit(id) {
  const response = await call("GET", entityPath(id));
  open(parseExactly(await response.text()), response.headers.get("ETag"));
}

export function register(name = "", sentences = []) {
  open({ id: name, name, description: "", aliases: [], attributes: {}, sentences }, null);
  (name ? fields.description : fields.name).focus();
}

function open(record, tag) {
  [entity, etag] = [record, tag];
  $("#editor-title").textContent = etag ? "Edit an entity" : "Register an entity";
  for (const name of ["id", "name", "description"]) fields[name].value = entity[name];
  fields.aliases.value = entity.aliases.join("\n");
  for (const axis of ["lat", "lon"])
    fields[axis].value = entity.location ? JSON.stringify(entity.location[axis]) : "";
  fields.attributes.value = JSON.stringify(entity.attributes, null, 2);
  fields.id.readOnly = Boolean(etag);
  fields.erase.hidden = !etag;
  const boxes = entity.sentences.map(({ text }) =>
    html("label", {}, html("input", { type: "checkbox", checked: "" }), text),
  );
  $("#sentences").replaceChildren(html("legend", {}, "Sentences that mention it"), ...boxes);
  $("#sentences").hidden = !boxes.length;
  tell(problem, "");
  dialog.showModal();
}

function edited() {
  const { lat, lon } = fields;
  if (!lat.value !== !lon.value) throw new Error("Give both the latitude and the longitude, or neither.");
  let attributes;
  try {
    attributes = parseExactly(fields.attributes.value.trim() || "{}");
  } catch {
    throw new Error('The attributes are not JSON. Write them like {"kind": "planet"}.');
  }
  const boxes = form.querySelectorAll("#sentences input");
  return {
    ...entity,
    id: etag ? entity.id : fields.id.value.trim(),
    name: fields.name.value.trim(),
    description: fields.description.value,
    aliases: fields.aliases.value
      .split("\n")
      .map((alias) => alias.trim())
      .filter(Boolean),
    location: lat.value ? { lat: lat.valueAsNumber, lon: lon.valueAsNumber } : null,
    attributes,
    sentences: entity.sentences.filter((_, index) => boxes[index].checked),
  };
}

async function write(method, id, body) {
  const headers = etag ? { "If-Match": etag } : { "If-None-Match": "*" };
  const answer = await json(method, entityPath(id), { body, headers }).catch((error) => {
    if (error.status !== 412) throw error;
    throw new Error(
      etag
        ? "It has changed since you opened it. Cancel, and open it again."
        : "Another entity has this id. Give a new one.",
    );
  });
  dialog.close();
  document.dispatchEvent(new CustomEvent("written", { detail: answer }));
}

fields.name.oninput = () => {
  if (!etag && fields.id.value === entity.id) entity.id = fields.id.value = fields.name.value;
};
fields.cancel.onclick = () => dialog.close();
fields.erase.onclick = guarded(
  () => confirm(`Delete ${entity.name}?`) && write("DELETE", entity.id),
  problem,
);
form.onsubmit = guarded(() => {
  const body = edited();
  return write("PUT", body.id, body);
}, problem);
