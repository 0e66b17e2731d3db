// A search box with its pages of results. Those that match come first, and similar ones only on request.

import { json } from "./api.js";
import { card } from "./cards.js";
import { $, counted, guarded, html, newest } from "./dom.js";

const PAGE = Math.min(10, document.body.dataset.mostItems);

/** `action` gives the button beside a result. A failure is shown in `problem`, or else in the banner. */
export function finder(root, action, problem) {
  const [input, status, list, more] = ["input", "[role=search] + p", "ul", ".more"].map((s) => $(s, root));
  const latest = newest();
  let query = "";

  async function load(offset, similar) {
    const path = `v1/search?${new URLSearchParams({ q: query, limit: PAGE, offset, similar })}`;
    await latest(query ? json("GET", path) : { entities: [] }, ({ entities, matches, next }) => {
      if (!offset) list.replaceChildren();
      entities.forEach((entity, place) => {
        if (offset + place === matches) list.append(html("li", { class: "quiet" }, "These are only similar:"));
        list.append(html("li", {}, card(entity), action(entity)));
      });
      const found = matches ? `${counted(matches, "entity matches", "entities match")}.` : "";
      status.textContent = query && (found || `Nothing matches “${query}”.`);
      more.hidden = !query || (similar && next === null);
      more.textContent = next === null ? "Show similar entities" : "Show more";
      more.onclick = guarded(() => load(next ?? matches, similar || next === null), problem);
    });
  }

  function search(text, similar = false) {
    query = text.toWellFormed().trim();
    return load(0, similar);
  }

  $("[role=search]", root).onsubmit = guarded(() => search(input.value), problem);
  return { again: () => search(query), search: (text, similar) => search((input.value = text), similar) };
}
