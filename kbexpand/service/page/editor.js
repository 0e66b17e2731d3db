// The dialog that registers, edits and deletes an entity. Whatever the service answers, typing stays.

import { entityPath, fetchEdits, fetchEntity, fetchExisting, json } from "./api.js";
import { $, $$, announce, called, guarded, html, tell } from "./dom.js";
import { BLANK, applied, differences, editBetween, editedFields, valuesOf } from "./edits.js";
import { offerMerge } from "./merging.js";

const dialog = $("#editor");
const form = $("form", dialog);
const fields = form.elements;
const problem = $(".problem", dialog);
const NAMES = Object.keys(valuesOf(BLANK));
/** The writes that a conflict can stop: what then did not happen, and how to go on. */
const SAVE = ["Nothing was saved", "Saving on top writes only what you changed"];
const DELETE = ["Nothing was deleted", "Press “Delete anyway” to delete it as it is now"];
const WITHDRAW = ["Nothing was withdrawn", "Press Withdraw again if you still want to"];

/**
 * One opening of the dialog, which a late answer can tell from the next. `entity` is what the service is
 * believed to hold, if it `exists`, and `saved` is that as the fields' values. `unanswered` lists the
 * writes that may have been stored, though no answer said so.
 */
let session = null;

export async function edit(id) {
  const found = await fetchExisting(id);
  open({ ...found, layer: await fetchEdits(id), exists: true });
  if (found.entity.id !== id) tell(problem, `That entity has been merged into ${called(found.entity)}, below.`);
}

/** `occasion` is announced with the write, and `onStored` is called with the new entity's id. */
export async function register(draft = {}, occasion = null, onStored = null) {
  const id = draft.name ? await freeId(draft.name) : "";
  open({ entity: { ...BLANK, ...draft, id }, exists: false, occasion, onStored });
  (draft.name ? fields.description : fields.name).focus();
}

async function freeId(name) {
  for (let number = 1; ; number++) {
    const id = number === 1 ? name : `${name} (${number})`;
    if (!(await fetchEntity(id))) return id;
  }
}

function open(opening) {
  if (dialog.open && isUnsaved()) return;
  const { entity } = opening;
  for (const [name, value] of Object.entries(valuesOf(entity))) fields[name].value = value;
  session = { ...opening, unanswered: [], idFollowsName: !entity.id };
  showSentences();
  session.saved = values();
  tell(problem);
  show();
  showLayer();
  dialog.showModal();
}

function showSentences() {
  session.sentences = session.entity.sentences;
  const boxes = session.sentences.map(({ text }) =>
    html("label", {}, html("input", { type: "checkbox", checked: "" }), text),
  );
  tell($("#sentences"), boxes.length && html("legend", {}, "Sentences that mention it"), ...boxes);
}

const changeOf = (field, was, is) =>
  html("span", {}, html("b", {}, `${field}: `), was && html("del", {}, was), " ", is && html("ins", {}, is));

function showLayer() {
  const { layer } = session;
  const items = editedFields(layer).map(({ key, field, was, is }) => {
    const action = html("button", { type: "button", "aria-label": `Withdraw ${field}` }, "Withdraw");
    action.onclick = guarded(() => write((own) => withdraw(own, key)), problem);
    return html("div", { class: "buttons" }, changeOf(field, was, is), action);
  });
  const origin = layer?.source === "online" ? "what was registered" : `the source “${layer?.source}”`;
  tell($("#layer"), items.length && html("legend", {}, `Edits on top of ${origin}`), ...items);
}

function show() {
  const { exists, busy, conflict, refused } = session;
  $("#editor-title").textContent = exists ? "Edit an entity" : "Register an entity";
  fields.id.readOnly = exists || Boolean(busy);
  fields.erase.hidden = fields.merge.hidden = !exists;
  fields.save.textContent = busy ? "Saving…" : conflict && refused === SAVE ? "Save on top" : "Save";
  fields.erase.textContent = conflict && refused === DELETE ? "Delete anyway" : "Delete";
  fields.save.ariaDisabled = Boolean(busy);
  tell($("#conflict"), ...(conflict ?? []).map((each) => html("li", {}, changeOf(...each))));
}

function values() {
  const boxes = $$("#sentences input");
  const sentences = session.sentences.filter((_, index) => boxes[index].checked);
  return { ...Object.fromEntries(NAMES.map((name) => [name, fields[name].value])), sentences };
}

const isUnsaved = () => JSON.stringify(values()) !== JSON.stringify(session.saved);

/** Stores these values, and gives the service's answer. */
async function store(own, typed) {
  const { entity, exists } = own;
  const changes = editBetween(entity, own.saved, typed);
  if (exists && !Object.keys(changes).length && !own.unanswered.length) return {};
  const becomes = { ...applied(entity, changes), id: exists ? entity.id : typed.id.trim() };
  const stored = { entity: becomes, saved: typed, exists: true };
  const [method, body, headers] = exists
    ? ["PATCH", changes, { "If-Match": own.etag ?? '"unknown"' }]
    : ["PUT", { ...becomes, sentences: typed.sentences }, { "If-None-Match": "*" }];
  try {
    const answer = await json(method, entityPath(becomes.id), { body, headers });
    Object.assign(own, stored, { unanswered: [], conflict: null });
    return answer;
  } catch (error) {
    if (!(error.status < 500)) own.unanswered.push(stored);
    if (![404, 412].includes(error.status)) throw error;
    await catchUp(own, becomes.id, SAVE);
    return store(own, typed);
  }
}

/** After a refused write. It returns if that can simply be sent again, and otherwise says why not. */
async function catchUp(own, id, refused) {
  const found = await fetchEntity(id);
  if (!found) {
    own.exists = false;
    throw new Error("It has been deleted since you opened it. Save registers it again.");
  }
  const ours = own.unanswered.find(({ entity }) => !differences(entity, found.entity).length);
  Object.assign(own, ours, { unanswered: [] });
  if (!own.exists) {
    const free = await freeId(id.replace(/ \(\d+\)$/, ""));
    if (own === session) [fields.id.value, own.idFollowsName] = [free, false];
    throw new Error(`Another entity has the id “${id}”. Save again to use “${free}”, or give another.`);
  }
  const conflict = differences(own.entity, found.entity);
  Object.assign(own, found);
  if (!conflict.length) return;
  const isMerged = found.entity.id !== id;
  Object.assign(own, { conflict, refused, layer: await fetchEdits(id) });
  if (own === session) showStored();
  const [outcome, advice] = refused;
  const cause = isMerged
    ? `it has been merged into ${called(found.entity)}, which the editor now shows`
    : "it has changed since you opened it, as below";
  throw new Error(`${outcome}, because ${cause}. ${advice}.`);
}

/** Shows what the service now holds. A box in which the user has typed keeps the typing. */
function showStored() {
  const { entity, saved } = session;
  const typed = values();
  const isUntouched = (name) => JSON.stringify(typed[name]) === JSON.stringify(saved[name]);
  for (const name of NAMES.filter(isUntouched)) {
    fields[name].value = valuesOf(entity)[name];
    saved[name] = fields[name].value;
  }
  if (isUntouched("sentences")) {
    showSentences();
    saved.sentences = session.sentences;
  }
  showLayer();
}

/** Runs one write at a time, and shows its outcome only in the opening that asked for it. */
async function write(action) {
  const own = session;
  if (own.busy) return;
  own.busy = true;
  show();
  try {
    announce("written", { ...(await action(own)), ...own.occasion });
    own.occasion = null;
  } catch (error) {
    if (own !== session || !dialog.open) return tell($("#problem"), `${own.entity.name}: ${error.message}`);
    if (error.field) reveal(fields[error.field]);
    else requestAnimationFrame(() => problem.scrollIntoView());
    throw error;
  } finally {
    own.busy = false;
    show();
  }
}

async function save(own) {
  const answer = await store(own, values());
  await own.onStored?.(own.entity.id);
  own.onStored = null;
  if (own !== session) return answer;
  if (isUnsaved()) tell(problem, "Saved, but not what you have typed since. Save again to keep that too.");
  else dialog.close();
  return answer;
}

/** Gives a field back to the entity's source. */
async function withdraw(own, key) {
  const { id } = own.entity;
  const request = { body: { withdraw: [key] }, headers: { "If-Match": own.etag ?? '"unknown"' } };
  try {
    await json("PATCH", entityPath(id), request);
  } catch (error) {
    if (![404, 412].includes(error.status)) throw error;
    return catchUp(own, id, WITHDRAW).then(() => withdraw(own, key));
  }
  Object.assign(own, await fetchExisting(id), { layer: await fetchEdits(id), conflict: null });
  if (own !== session) return;
  showStored();
  fields.save.focus();
}

async function erase(own) {
  const { id } = own.entity;
  try {
    await json("DELETE", entityPath(id), { headers: { "If-Match": own.etag ?? '"unknown"' } });
  } catch (error) {
    if (![404, 412].includes(error.status)) throw error;
    if (await fetchEntity(id)) return catchUp(own, id, DELETE).then(() => erase(own));
  }
  if (own === session) dialog.close();
}

function reveal(field) {
  if ($("details", form).contains(field)) $("details", form).open = true;
  field.focus();
}

function leave(event) {
  event.preventDefault();
  if (!isUnsaved() || confirm("Discard what you have typed?")) dialog.close();
}

fields.name.oninput = () => {
  if (session.idFollowsName && !fields.id.readOnly) fields.id.value = fields.name.value;
};
fields.id.oninput = () => (session.idFollowsName = false);
fields.cancel.onclick = dialog.oncancel = leave;
// A browser lets a page refuse only one "cancel" in a row, so the key itself is caught.
dialog.onkeydown = (event) => event.key !== "Escape" || event.isComposing || leave(event);
addEventListener("beforeunload", (event) => dialog.open && isUnsaved() && event.preventDefault());
form.addEventListener("invalid", ({ target }) => reveal(target), true);
form.onsubmit = guarded(() => write(save), problem);
fields.merge.onclick = guarded(() => {
  if (isUnsaved()) throw new Error("First save what you have typed, or cancel it.");
  dialog.close();
  offerMerge(session.entity);
}, problem);
fields.erase.onclick = guarded(() => {
  const { id, name, description } = session.entity;
  return confirm(`Delete ${name}, whose id is “${id}”?\n\n${description}`) && write(erase);
}, problem);
