// Searching the knowledge base, and watching it grow.

import { askForToken, json } from "./api.js";
import { $, button, guarded, html, newest, tell } from "./dom.js";
import { edit, register } from "./editor.js";
import { linkAgain } from "./linking.js";

const MILLISECONDS = 3000;
const CHANGES = 12;
const latest = newest();
let first, version, looking;

const entry = (id, label, note) =>
  html(
    "li",
    {},
    button(
      label,
      guarded(() => edit(id)),
    ),
    note && html("small", {}, note),
  );

async function search() {
  const query = $("#query").value.toWellFormed().trim();
  await latest(json("GET", `search?${new URLSearchParams({ q: query })}`), ({ entities }) => {
    const entries = entities.map(({ id, name }) => entry(id, name, id !== name && id));
    $("#found").replaceChildren(
      ...(entries.length || !query ? entries : [html("li", {}, "Nothing was found.")]),
    );
  });
}

async function look(quiet) {
  if (version !== undefined) {
    const path = `changes?since=${version}&limit=${CHANGES}`;
    const { changes, kb_version: now } = await json("GET", path, { quiet }).catch((error) => {
      version = undefined; // That version may be gone, or the limit lower.
      throw error;
    });
    if (now === version) return;
    version = now;
    const list = $("#changes");
    for (const { id, change } of changes)
      list.prepend(
        change === "removed" ? html("li", {}, id, html("small", {}, change)) : entry(id, id, change),
      );
    list.replaceChildren(...[...list.children].slice(0, CHANGES));
  }
  const kb = await json("GET", "kb", { quiet });
  first ??= kb.entities;
  version ??= kb.version;
  const growth = (kb.entities - first).toLocaleString("en", { signDisplay: "always" });
  $("#size").replaceChildren(
    html("b", {}, kb.entities.toLocaleString("en")),
    " entities",
    kb.entities === first ? "" : html("mark", {}, growth),
    `, version ${kb.version}`,
  );
}

/** One look at a time, or two would list the same change. */
const watch = (quiet = false) => (looking = Promise.allSettled([looking]).then(() => look(quiet)));

async function keepWatching() {
  if (!document.hidden) await watch(true).catch(() => ($("#size").textContent = "Not connected"));
  setTimeout(keepWatching, MILLISECONDS);
}

$("#searching").onsubmit = guarded(search);
$("#new").onclick = () => register();
$("#unlock").onclick = guarded(async () => (await askForToken()) && watch());
document.addEventListener(
  "written",
  guarded(async ({ detail: { warnings = [] } }) => {
    tell($("#problem"), warnings.map(({ detail }) => detail).join(" "));
    await Promise.all([linkAgain(), search(), watch()]);
    // What had the focus may just have been drawn anew.
    if (document.activeElement === document.body) ($("#linked [aria-pressed=true]") ?? $("#query")).focus();
  }),
);
guarded(() => watch())().then(keepWatching);
