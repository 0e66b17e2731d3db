// The dialog that registers, edits and deletes an entity. Whatever the service answers, typing stays.

import { entityPath, fetchEdits, fetchEntity, fetchExisting, json } from "./api.js";
import { $, $$, announce, guarded, html, tell } from "./dom.js";
import { BLANK, applied, differences, editBetween, editedFields, valuesOf } from "./edits.js";

const dialog = $("#editor");
const form = $("form", dialog);
const fields = form.elements;
const problem = $(".problem", dialog);
const NAMES = Object.keys(valuesOf(BLANK));

/**
 * One opening of the dialog, which a late answer can tell from the next. `entity` is what the service is
 * believed to hold, if it `exists`, and `saved` is that as the fields' values. `unanswered` lists the
 * writes that may have been stored, though no answer said so.
 */
let session = null;

export async function edit(id) {
  const found = await fetchExisting(id);
  open({ ...found, layer: await fetchEdits(id), exists: true });
}

/** `decided` is the mention that the new entity is for, and `onStored` is called with its id. */
export async function register(draft = {}, decided = null, onStored = null) {
  const id = draft.name ? await freeId(draft.name) : "";
  open({ entity: { ...BLANK, ...draft, id }, exists: false, decided, onStored });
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
  const { exists, busy, conflict } = session;
  $("#editor-title").textContent = exists ? "Edit an entity" : "Register an entity";
  fields.id.readOnly = exists || Boolean(busy);
  fields.erase.hidden = !exists;
  fields.save.textContent = busy ? "Saving…" : conflict ? "Save on top" : "Save";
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
    await catchUp(own, becomes.id);
    return store(own, typed);
  }
}

/** After a refused write. It returns if that can simply be sent again, and otherwise says why not. */
async function catchUp(own, id) {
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
  own.conflict = conflict;
  throw new Error(
    "It has changed since you opened it, as below. Saving on top writes only what you changed.",
  );
}

/** Runs one write at a time, and shows its outcome only in the opening that asked for it. */
async function write(action) {
  const own = session;
  if (own.busy) return;
  own.busy = true;
  show();
  try {
    announce("written", { ...(await action(own)), decided: own.decided });
    own.decided = null;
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

/** Gives a field back to the entity's source. A box in which the user has typed keeps the typing. */
async function withdraw(own, key) {
  const { id } = own.entity;
  const request = { body: { withdraw: [key] }, headers: { "If-Match": own.etag ?? '"unknown"' } };
  try {
    await json("PATCH", entityPath(id), request);
  } catch (error) {
    if (![404, 412].includes(error.status)) throw error;
    return catchUp(own, id).then(() => withdraw(own, key));
  }
  Object.assign(own, await fetchExisting(id), { layer: await fetchEdits(id), conflict: null });
  if (own !== session) return;
  const typed = values();
  const isUntouched = (name) => JSON.stringify(typed[name]) === JSON.stringify(own.saved[name]);
  for (const name of NAMES.filter(isUntouched)) {
    fields[name].value = valuesOf(own.entity)[name];
    own.saved[name] = fields[name].value;
  }
  if (isUntouched("sentences")) {
    showSentences();
    own.saved.sentences = own.sentences;
  }
  showLayer();
  fields.save.focus();
}

async function erase(own) {
  const { id } = own.entity;
  try {
    await json("DELETE", entityPath(id), { headers: { "If-Match": own.etag ?? '"unknown"' } });
  } catch (error) {
    if (![404, 412].includes(error.status)) throw error;
    if (await fetchEntity(id)) return catchUp(own, id).then(() => erase(own));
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
fields.erase.onclick = guarded(() => {
  const { id, name, description } = session.entity;
  return confirm(`Delete ${name}, whose id is “${id}”?\n\n${description}`) && write(erase);
}, problem);
