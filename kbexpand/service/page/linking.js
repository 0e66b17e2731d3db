// The text with its links, and what is known about the chosen mention.

import { json } from "./api.js";
import { $, button, guarded, html, newest, percent } from "./dom.js";
import { edit, register } from "./editor.js";
import { showPlaces } from "./map.js";

const SIGNALS = {
  own_alias: "it has this alias",
  known_name: "it bears this name",
  same_name: "the name is the same",
  same_key: "the name is the same, but for case",
  bare_name: "the name without its qualifier",
  prior: "its share of this name's links",
  prior_unknown: "nobody has counted its links",
  unmatched: "it does not bear this name",
  mention: "it fits the mention",
  mention_description: "its description fits the mention",
  mention_hyperlink: "its sentences fit the mention",
  nearby: "it fits the words around",
  window: "it fits the passage",
  topic: "it fits the whole text",
  description_words: "its description shares words with the text",
  description_words_near: "its description shares words nearby",
  sentence_words: "its sentences share words with the text",
  sentence_words_near: "its sentences share words nearby",
  coherence: "it fits the other links",
};
const REASONS = 5;
const CONTEXT = 200;

const input = $("#text");
const latest = newest();
// The service counts code points, and JavaScript's strings do not.
let characters = [];
let mentions = [];
let chosen = null;

const surface = ({ start, end }) => characters.slice(start, end).join("");
const title = ({ id, name }) => (id.includes(name) ? id : name);

export async function link() {
  const text = input.value.toWellFormed();
  $("#summary").textContent = "Linking…";
  const body = { documents: [{ text }], top_k: 5, explain: true };
  await latest(json("POST", "link", { body }), ({ documents: [linked], kb_version: version }) => {
    if (text !== characters.join("")) chosen = null;
    [characters, mentions] = [[...text], linked.mentions];
    const count = mentions.filter((mention) => mention.link).length;
    $("#summary").textContent = `${count} of ${mentions.length} names linked, at version ${version}`;
    showText();
    showPlaces(mentions, choose);
    choose(mentions.find(({ start, end }) => start < chosen?.end && chosen.start < end) ?? mentions[0]);
  }).catch((error) => {
    $("#summary").textContent = "";
    throw error;
  });
}

export const linkAgain = () => input.value.trim() && link();

function showText() {
  const shown = $("#linked");
  shown.replaceChildren();
  let written = 0;
  for (const mention of mentions) {
    const { link } = mention;
    const label = `${surface(mention)}: ${link ? `${title(link)}, ${percent(link.score)}` : "no link"}`;
    mention.button = button(surface(mention), () => choose(mention), {
      class: link ? "link" : "unlinked",
      title: label,
    });
    mention.button.append(html("small", {}, link ? percent(link.score) : "?"));
    mention.button.ariaLabel = label;
    shown.append(characters.slice(written, mention.start).join(""), mention.button);
    written = mention.end;
  }
  shown.append(characters.slice(written).join(""));
  shown.hidden = !characters.length;
}

function choose(mention) {
  chosen = mention;
  for (const other of mentions) other.button.ariaPressed = other === mention;
  $("#mention").hidden = !mention;
  if (!mention) return;
  const name = surface(mention);
  const offer = () => register(name, [sentenceAround(characters, mention)]);
  $("#mention").replaceChildren(
    html("h2", {}, mention.link ? `${name} → ${title(mention.link)}` : `${name} links to nothing`),
    html(
      "ol",
      { class: "candidates" },
      ...mention.alternatives.map((other) => candidate(other, other.id === mention.link?.id)),
    ),
    button(
      mention.link ? "Register another of this name" : `Register ${name}`,
      offer,
      mention.link ? {} : { class: "primary" },
    ),
  );
}

function candidate({ id, name, score, explanation = {} }, won) {
  const terms = Object.entries(explanation)
    .filter(([signal]) => signal !== "base")
    .slice(0, REASONS);
  const reasons = terms.map(([signal, term]) =>
    html(
      "li",
      { title: signal },
      html(
        "b",
        { class: term > 0 ? "for" : "against" },
        `${term > 0 ? "+" : "−"}${Math.abs(term).toFixed(1)}`,
      ),
      SIGNALS[signal] ?? signal.replaceAll("_", " "),
    ),
  );
  const summary = html(
    "summary",
    {},
    html("meter", { value: score, "aria-hidden": true }),
    html("b", {}, percent(score)),
    html("span", {}, name, id !== name && html("small", {}, id)),
  );
  const details = html(
    "details",
    won ? { open: "" } : {},
    summary,
    html("ul", { class: "reasons", "aria-label": "Reasons" }, ...reasons),
  );
  return html(
    "li",
    {},
    details,
    button(
      "Edit",
      guarded(() => edit(id)),
      { "aria-label": `Edit ${id}` },
    ),
  );
}

function sentenceAround(text, { start, end }) {
  const before = text
    .slice(Math.max(0, start - CONTEXT), start)
    .join("")
    .replace(/^.*([.!?]\s+|[。！？\n])/s, "");
  const after = text
    .slice(end, end + CONTEXT)
    .join("")
    .match(/^.*?([.!?](?=\s)|[。！？]|$)/m)[0];
  const offset = [...before].length;
  return { text: before + text.slice(start, end).join("") + after, start: offset, end: offset + end - start };
}

$("#linking").onsubmit = guarded(link);
input.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("#linking").requestSubmit();
};
$("#register-selection").onclick = guarded(() => {
  const selected = input.value.slice(input.selectionStart, input.selectionEnd);
  const name = selected.trim();
  if (!name) throw new Error("First select a name in the text box.");
  const start = [...input.value.slice(0, input.selectionStart + selected.indexOf(name))].length;
  chosen = { start, end: start + [...name].length };
  register(name, [sentenceAround([...input.value], chosen)]);
});
