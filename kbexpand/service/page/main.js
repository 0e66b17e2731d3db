// Starting the page, and bringing each part up to date after a write.

import { askForToken } from "./api.js";
import { forgetCards } from "./cards.js";
import { keepWatching, watch } from "./changes.js";
import { $, button, called, guarded, on, tell } from "./dom.js";
import { edit, register } from "./editor.js";
import "./exporting.js";
import { finder } from "./finder.js";
import "./map.js";
import "./merging.js";
import { advance, showEffect } from "./queue.js";
import "./panel.js";
import "./tables.js";
import { focusChosen, linkAgain, restore } from "./text.js";

const entities = finder($("#entities"), (entity) =>
  button("Edit", () => edit(entity.id), { "aria-label": `Edit ${called(entity)}` }),
);

async function refresh({ decided, names }) {
  forgetCards();
  const text = advance(decided).then((moved) => moved || linkAgain());
  await Promise.all([text, entities.again(), watch()]);
  // What had the focus may just have been drawn anew.
  if (decided && document.activeElement === document.body) focusChosen();
  await showEffect(names);
}

on("written", (answer) =>
  refresh(answer).catch((error) => error.offline || tell($("#problem"), error.message)),
);
$("#new").onclick = guarded(() => register());
$("#unlock").onclick = guarded(async () => (await askForToken()) && watch());
guarded(() => Promise.all([restore(), watch()]))().then(keepWatching);
