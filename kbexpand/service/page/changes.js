// Watching the knowledge base: its size, and its writes, each of which can be undone.

import { json } from "./api.js";
import { forgetCards } from "./cards.js";
import { $, announce, button, counted, guarded, html } from "./dom.js";
import { edit } from "./editor.js";

const MILLISECONDS = 3000;
const [list, older] = [$("#changes"), $("#older")];
let first, version, history, looking;

function sentence({ change, id, name, into, is_name }) {
  if (name === undefined) return [`A label ${change}`]; // Only those who may write see its words.
  const nothing = is_name === false ? "not a name" : "none of ours";
  if (change === "taught") return [`“${name}” taught as `, ...(into ? named(into) : [nothing])];
  if (change === "forgotten") return [`A label of “${name}” forgotten`];
  if (change === "merged") return [...named({ id, name }), " merged into ", ...named(into)];
  return [...named({ id, name }, change !== "removed"), ` ${change}`];
}

const named = ({ id, name }, canEdit = false) => [
  canEdit ? button(name, () => edit(id), { class: "plain" }) : name,
  id !== name && html("small", {}, ` ${id}`),
];

async function undo({ version, count, changes }) {
  const isLarge = count > Math.max(changes.length, 2);
  if (isLarge && !confirm(`Undo all ${counted(count, "change")} of version ${version}?`)) return;
  const answer = await json("POST", "v1/rollbacks", { body: { version } });
  if (!answer.undone) throw new Error(`Version ${version} is undone already.`);
  announce("written", answer);
}

function entry(write) {
  const { version, time, count, changes } = write;
  const moment = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const note = `version ${version} · ${moment}${count > 3 ? ` · ${counted(count, "change")}` : ""}`;
  // A label also changes the row of its entity, which is no news.
  const isNews = ({ change, id }) => change !== "changed" || !changes.some(({ into }) => into?.id === id);
  const lines = changes.filter(isNews).map((change) => html("div", {}, ...sentence(change)));
  const action = button("Undo", () => undo(write), { "aria-label": `Undo version ${version}` });
  return html("li", {}, html("div", { class: "card" }, ...lines, html("small", {}, note)), action);
}

function showPage({ writes, older: before }, replacing) {
  if (replacing) list.replaceChildren();
  list.append(...writes.map(entry));
  older.hidden = !before;
  older.onclick = guarded(async () => showPage(await json("GET", `review/writes?before=${before}`)));
}

async function look(quiet) {
  if (version !== undefined) {
    const path = `v1/changes?since=${version}&history=${history}&limit=1`;
    const now = await json("GET", path, { quiet }).catch((error) => {
      if (error.status !== 410) throw error;
      version = undefined; // The knowledge base was restored or rebuilt, or that version is gone.
    });
    if (now && now.kb_version === version) return;
    forgetCards();
  }
  const kb = await json("GET", "v1/kb", { quiet });
  announce("looked", kb);
  first ??= kb.entities;
  const growth = (kb.entities - first).toLocaleString("en", { signDisplay: "always" });
  $("#size").replaceChildren(
    html("b", {}, counted(kb.entities, "entity", "entities")),
    kb.entities === first ? "" : html("mark", {}, growth),
    `, version ${kb.version}`,
  );
  const range = `after=${version ?? 0}&before=${kb.version + 1}`;
  const page = await json("GET", `review/writes?${range}`, { quiet: true });
  if (version === undefined || page.older) showPage(page, true);
  else list.prepend(...page.writes.map(entry));
  version = kb.version;
  history = kb.history;
}

/** One look at a time, or two would list the same write. */
export const watch = (quiet = false) => (looking = Promise.allSettled([looking]).then(() => look(quiet)));

export async function keepWatching() {
  if (!document.hidden) await Promise.allSettled([watch(true)]);
  setTimeout(keepWatching, MILLISECONDS);
}
