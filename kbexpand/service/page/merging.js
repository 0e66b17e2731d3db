// The dialog that merges two entities, and the warning of a likely duplicate.

import { fetchExisting, json } from "./api.js";
import { entityOf } from "./cards.js";
import { $, announce, button, called, guarded, html, on, tell } from "./dom.js";
import { described } from "./edits.js";
import { finder } from "./finder.js";

const [dialog, notice] = [$("#merge"), $("#duplicate")];
const [pair, problem] = [$(".pair", dialog), $(".problem", dialog)];
/** The id of the entity for which a twin is searched. */
let sought = null;
const twins = finder($("#twin"), (other) => other.id !== sought && comparing(other), problem);

function comparing(other) {
  const attributes = { type: "button", "aria-label": `Compare with ${called(other)}` };
  const action = html("button", attributes, "Compare");
  action.onclick = guarded(() => compare(sought, other.id), problem);
  return action;
}

/** Lets the user search for the entity that this one is the same as. */
export function offerMerge(entity) {
  sought = entity.id;
  $("#merge-title").textContent = `Which entity is the same as ${called(entity)}?`;
  $("#twin").hidden = false;
  tell(pair);
  tell(problem);
  dialog.showModal();
  $("input", dialog).focus();
  guarded(() => twins.search(entity.name, true), problem)();
}

async function compare(...ids) {
  const [first, second] = await Promise.all(ids.map(fetchExisting));
  if (first.entity.id === second.entity.id) throw new Error("These two have been merged already.");
  $("#merge-title").textContent = "Are these the same?";
  $("#twin").hidden = true;
  tell(pair, side(first, second), side(second, first));
  tell(problem);
  dialog.showModal();
  $("#merge-title").focus();
}

function side(kept, other) {
  const { entity } = kept;
  const rows = [...described(entity), ["sentences", entity.sentences.length]].filter(([, value]) => value);
  const keep = html("button", { type: "button", "aria-label": `Keep ${called(entity)}` }, "Keep this one");
  keep.onclick = guarded(() => merge(kept, other), problem);
  const list = rows.flatMap(([field, value]) => [html("dt", {}, field), html("dd", {}, value)]);
  return html("div", {}, html("dl", {}, ...list), keep);
}

async function merge(kept, other) {
  const [into, from] = [kept.entity.id, other.entity.id];
  const now = await Promise.all([into, from].map(fetchExisting));
  if (now[0].etag !== kept.etag || now[1].etag !== other.etag) {
    await compare(into, from);
    throw new Error("Nothing was merged, because one of them has changed. Here they are as they are now.");
  }
  const answer = await json("POST", "v1/merges", { body: { from, into } });
  dialog.close();
  tell(notice);
  announce("written", answer);
}

on("written", async ({ warnings = [] }) => {
  const { id, duplicates } = warnings.find((warning) => warning.duplicates) ?? {};
  if (!duplicates) return;
  const named = async (id) => (await entityOf(id)) ?? { id, name: id };
  const [added, ...others] = await Promise.all([id, ...duplicates].map(named));
  const offers = others.map((other) => button(`Compare with ${called(other)}`, () => compare(id, other.id)));
  const dismiss = button("Dismiss", () => tell(notice));
  tell(notice, `“${added.name}” is likely a duplicate.`, ...offers, dismiss);
});
