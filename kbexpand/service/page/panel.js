// The chosen mention's candidates, and correcting its link.

import { json } from "./api.js";
import { card, entityOf, facts } from "./cards.js";
import { $, $$, announce, button, html, on, percent, tell } from "./dom.js";
import { edit, register } from "./editor.js";
import { finder } from "./finder.js";
import { reasons } from "./reasons.js";
import { focusChosen, move, sentenceAround, state, surface } from "./text.js";

const panel = $("#mention");
const others = finder($("#other"), (entity) => thisOne(entity));

/** The share that the listed candidates leave. */
export const noneShare = ({ alternatives }) =>
  Math.max(0, 1 - alternatives.reduce((sum, { score }) => sum + score, 0));

function sendLabel(text, { start, end }, label) {
  const body = { documents: [{ text, mentions: [{ start, end, ...label }] }] };
  return json("POST", "v1/labels", { body });
}

/** `meaning` is the label in words. */
async function teach(label, meaning) {
  if (panel.ariaBusy) return;
  const { chosen, linked } = state;
  const said = `“${surface(chosen)}” is ${meaning} here. `;
  panel.ariaBusy = true;
  const answer = await sendLabel(linked.text, chosen, label).finally(() => (panel.ariaBusy = null));
  const forget = async () => announce("written", await json("DELETE", `v1/labels/${answer.labels[0]}`));
  announce("written", { ...answer, decided: chosen });
  tell($("#taught"), said, button("Forget it", forget));
}

const thisOne = ({ id }, attributes = {}) =>
  button("This one", () => teach({ entity: id }, id), { "aria-label": `This one: ${id}`, ...attributes });

const rejection = (words, is_name, key, title) =>
  button(words, () => teach({ entity: null, is_name }, words.toLowerCase()), {
    "aria-keyshortcuts": key,
    title,
  });

/** If a label has decided the mention, the new entity takes that label's place. */
function registerFor(mention, draft) {
  const { text } = state.linked;
  const isLabelled = mention.alternatives.some(({ explanation }) => "labels" in (explanation ?? {}));
  return register(draft, mention, (id) => isLabelled && sendLabel(text, mention, { entity: id }));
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
  const [name, none] = [surface(mention), noneShare({ alternatives })];
  const rows = alternatives.map((other, index) => {
    const change = button("Edit", () => edit(other.id), { "aria-label": `Edit ${other.id}`, class: "plain" });
    const pick = thisOne(other, { "aria-keyshortcuts": index + 1 });
    return row(other.score, other.id === link?.id, card(other), pick, change);
  });
  rows[0]?.append(reasons(mention, none));
  const rejections = [
    rejection("None of ours", true, 0, "It is a name, but of nothing in the catalogue."),
    rejection("Not a name", false, "x", "Stop marking these words."),
  ];
  rows.push(row(none, !link, html("b", { class: "card" }, "None of these"), ...rejections));
  const draft = state.draft ?? { name, sentences: [sentenceAround(mention)] };
  const offer = button(`Register ${draft.name}`, () => registerFor(mention, draft));
  $("#verdict").replaceChildren(heading(name, link), html("ol", { class: "entities" }, ...rows), offer);
  warnOfNamesakes(offer, draft.name, mention.alternatives);
  others.clear();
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
  const shortcut = $$("[aria-keyshortcuts]").find(
    (each) => each.ariaKeyShortcuts === key.toLowerCase() && each.offsetParent,
  );
  shortcut?.click();
  return shortcut || move(key);
}

$("#linked").onkeydown = panel.onkeydown = (event) => {
  const held = event.ctrlKey || event.metaKey || event.altKey || (event.repeat && event.key.length === 1);
  if (state.chosen && !held && press(event)) event.preventDefault();
};
on("chosen", show);
on("written", () => tell($("#taught")));
