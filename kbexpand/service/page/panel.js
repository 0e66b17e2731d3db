// The chosen mention's candidates, and correcting its link.

import { json } from "./api.js";
import { card, entityOf, facts, reasonsFor } from "./cards.js";
import { $, announce, button, called, html, isPlainKey, on, percent, pressShortcut, tell } from "./dom.js";
import { edit, register } from "./editor.js";
import { finder } from "./finder.js";
import { focusChosen, move, sameSpan, sentenceAround, state, surface } from "./text.js";

const panel = $("#mention");
const others = finder($("#other"), (entity) => thisOne(entity));

/** The file's item, if this mention is what it asks about. */
const itemAt = (mention) => (sameSpan(mention, state.opened?.span) ? state.opened : {});

/** A span for each name of a draft, so that none of them is left to be drafted by itself. */
function spansOf({ name, aliases, sentences }) {
  const surfaceOf = ({ text, start, end }) => [...text].slice(start, end).join("");
  const alone = (text) => ({ text, start: 0, end: [...text].length });
  return [name, ...aliases].map((each) => sentences.find((one) => surfaceOf(one) === each) ?? alone(each));
}

/** What a decision about this mention is about: its `names`, and the `spans` that get the label. */
function subjectOf(mention) {
  const { draft, sampled } = itemAt(mention);
  if (draft) return { names: [draft.name, ...draft.aliases], spans: spansOf(draft) };
  const { start, end } = mention;
  return { names: [surface(mention)], spans: [{ text: state.linked.text, start, end, sampled }] };
}

function sendLabels(spans, label) {
  const documents = spans.map(({ text, ...span }) => ({ text, mentions: [{ ...span, ...label }] }));
  return json("POST", "v1/labels", { body: { documents } });
}

/** `meaning` is the label in words. */
async function teach(label, meaning) {
  if (panel.ariaBusy) return;
  const decided = state.chosen;
  const { names, spans } = subjectOf(decided);
  panel.ariaBusy = true;
  const answer = await sendLabels(spans, label).finally(() => (panel.ariaBusy = null));
  const undo = async () => {
    announce("written", await json("POST", "v1/rollbacks", { body: { version: answer.kb_version } }));
    focusChosen();
  };
  announce("written", { ...answer, decided, names });
  tell($("#taught"), `“${names[0]}” is ${meaning}.`, button("Take it back", undo));
}

const thisOne = (entity, attributes = {}) =>
  button("This one", () => teach({ entity: entity.id }, called(entity)), {
    "aria-label": `This one: ${called(entity)}`,
    ...attributes,
  });

function rejections(mention) {
  const offer = (words, key, title, is_name, meaning = words.toLowerCase()) =>
    button(words, () => teach({ entity: null, is_name }, meaning), { "aria-keyshortcuts": key, title });
  if (itemAt(mention).draft)
    return [offer("Reject the draft", 0, "Do not suggest it again.", undefined, "no longer suggested")];
  return [
    offer("None of ours", 0, "It is a name, but of nothing in the catalogue.", true),
    offer("Not a name", "x", "Stop marking these words.", false),
  ];
}

/** The new entity takes the place of a label that has decided the mention, and answers a random question. */
function registerFor(mention, draft) {
  const { names, spans } = subjectOf(mention);
  const isLabelled = mention.alternatives.some(({ explanation }) => "labels" in (explanation ?? {}));
  const needsLabel = isLabelled || itemAt(mention).sampled;
  return register(draft, { decided: mention, names }, (id) => needsLabel && sendLabels(spans, { entity: id }));
}

function row(score, won, content, ...actions) {
  const share = html("span", { class: "share" }, percent(score), html("meter", { value: score }));
  return html("li", { "aria-current": won }, share, content, html("div", { class: "actions" }, ...actions));
}

function heading(name, link) {
  const element = html("h2", {}, link ? `${name} → ${link.name} ` : `${name} links to nothing`);
  const add = (entity) => entity && element.append(html("small", {}, entity.description || facts(entity)));
  if (link) entityOf(link.id).then(add);
  return element;
}

/** Past the first two, a candidate that rounds to 0% is listed only if it is a namesake of the first. */
const isWorthListing = ({ score, name }, index, [first]) =>
  index < 2 || score >= 0.005 || name === first.name;

function show(mention) {
  const hadFocus = panel.contains(document.activeElement);
  panel.hidden = !mention;
  if (!mention) return;
  const [link, alternatives] = [mention.link, mention.alternatives.filter(isWorthListing)];
  const name = surface(mention);
  const rows = alternatives.map((other, index) => {
    const attributes = { "aria-label": `Edit ${called(other)}`, class: "plain" };
    const change = button("Edit", () => edit(other.id), attributes);
    const pick = thisOne(other, { "aria-keyshortcuts": index + 1 });
    const item = row(other.score, other.id === link?.id, card(other), pick, change);
    item.append(reasonsFor(other, mention.reasons));
    return item;
  });
  const none = Math.max(0, 1 - alternatives.reduce((sum, { score }) => sum + score, 0));
  rows.push(row(none, !link, html("b", { class: "card" }, "None of these"), ...rejections(mention)));
  const draft = itemAt(mention).draft ?? { name, sentences: [sentenceAround(mention)] };
  const offer = button(`Register ${draft.name}`, () => registerFor(mention, draft));
  $("#verdict").replaceChildren(heading(name, link), html("ol", { class: "entities" }, ...rows), offer);
  warnOfNamesakes(offer, draft.name, mention.alternatives);
  others.search("");
  if (hadFocus) focusChosen();
}

/** A known entity that lost to "none" should be confirmed, not registered twice. */
async function warnOfNamesakes(offer, name, candidates) {
  const isSame = (other) => !other.localeCompare(name, "en", { sensitivity: "base" });
  const entities = await Promise.all(candidates.map(({ id }) => entityOf(id)));
  if (!entities.some((entity) => entity && [entity.name, ...entity.aliases].some(isSame))) return;
  offer.textContent = `Register a different ${name}`;
  offer.className = "plain";
}

/** Tells whether the key means anything where it was pressed. */
function press({ key, target }) {
  if (key === "Escape") return (focusChosen(), true);
  if (target.matches("input")) return false;
  if (key === "Enter" && !panel.contains(target)) return ($("#verdict button").focus(), true);
  return pressShortcut(key) || move(key);
}

$("#linked").onkeydown = panel.onkeydown = (event) => {
  if (state.chosen && isPlainKey(event) && press(event)) event.preventDefault();
};
on("chosen", show);
on("written", () => tell($("#taught")));
