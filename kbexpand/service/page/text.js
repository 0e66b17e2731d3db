// The text with its links, and moving between its mentions.

import { json } from "./api.js";
import { $, announce, button, counted, guarded, html, newest, on, percent } from "./dom.js";

export const CANDIDATES = 5;
const CONTEXT = 200;
const [input, shown] = [$("#text"), $("#linked")];
const latest = newest();
const buttons = new Map();
/** The user's own text, while the box shows a file. */
let typed = "";
let linkedValue = null;
/** Whether nothing has been written since the text was linked. */
let isCurrent = false;
// The service counts code points, and JavaScript's strings do not.
let characters = [];

/** `opened` is the item of a file that the text box shows in place of the user's own text. */
export const state = { linked: null, chosen: null, opened: null };
export const surface = ({ start, end }) => characters.slice(start, end).join("");
export const overlap = (a, b) => Boolean(a && b) && a.start < b.end && b.start < a.end;
export const sameSpan = (a, b) => Boolean(a && b) && a.start === b.start && a.end === b.end;
export const isStale = () => linkedValue !== null && input.value !== linkedValue;

/** The linked document and its version. `span` is among its mentions, even if it would not be found. */
async function linkedWith(source, span) {
  const ask = (document) =>
    json("POST", "v1/link", { body: { documents: [document], top_k: CANDIDATES, explain: true } });
  const { documents, kb_version } = await ask(source);
  let { mentions } = documents[0];
  if (span && !mentions.some((mention) => sameSpan(mention, span))) {
    const extra = await ask({ text: source.text, mentions: [{ start: span.start, end: span.end }] });
    mentions = [...mentions.filter((mention) => !overlap(mention, span)), ...extra.documents[0].mentions];
  }
  return { ...documents[0], mentions: mentions.sort((a, b) => a.start - b.start), kb_version };
}

/**
 * Links what the text box holds, and makes `span` the chosen mention. Without a span the choice stays where
 * it is when the answer comes, since the user may have moved on.
 */
export async function link(span = null) {
  const value = input.value;
  const source = state.opened?.document ?? { text: value.toWellFormed() };
  $("#summary").textContent = "Linking…";
  $("#stale").hidden = true;
  try {
    await latest(linkedWith(source, span), (linked) => {
      span ??= value === linkedValue ? state.chosen : null;
      [state.linked, linkedValue, characters, isCurrent] = [linked, value, [...linked.text], true];
      show();
      chooseNear(span);
    });
  } finally {
    showStaleness();
    const { mentions = [], kb_version: version } = state.linked ?? {};
    const count = mentions.filter((mention) => mention.link).length;
    $("#summary").textContent =
      `${count} of ${counted(mentions.length, "name")} linked, at version ${version}`;
  }
}

function chooseNear(span) {
  const { mentions } = state.linked;
  choose(mentions.find(({ end }) => end > (span?.start ?? -1)) ?? mentions.at(-1));
}

export const linkAgain = () => state.linked && !isStale() && link();

/** The text's links, made again if anyone has written since. */
export async function linkedText() {
  const { version } = await json("GET", "v1/kb");
  if (version !== state.linked.kb_version) await link();
  return state.linked;
}

/** Shows a document of a file, or the sentence of a draft, at one of its spans. */
export async function openDocument(item) {
  const isShown = isCurrent && state.opened?.document === item.document;
  const mention = isShown && state.linked.mentions.find((each) => sameSpan(each, item.span));
  if (!input.readOnly) typed = input.value;
  state.opened = item;
  input.readOnly = true;
  input.value = item.document.text;
  showStaleness();
  return mention ? choose(mention) : link(item.span);
}

/** Brings back the text that the box held before the file. */
export function closeDocument() {
  if (!input.readOnly) return;
  state.opened = null;
  input.readOnly = false;
  input.value = typed;
  return link();
}

function show() {
  const hadFocus = shown.contains(document.activeElement);
  shown.replaceChildren();
  buttons.clear();
  let written = 0;
  for (const mention of state.linked.mentions) {
    const { link } = mention;
    const label = `${surface(mention)}: ${link ? `${link.name}, ${percent(link.score)}` : "no link"}`;
    const attributes = { class: link ? "link" : "unlinked", title: label, "aria-label": label };
    const mark = button(surface(mention), () => choose(mention, true), attributes);
    mark.append(html("small", {}, link ? percent(link.score) : "?"));
    buttons.set(mention, mark);
    // A line may break after any button, which would part a name from its comma.
    const stop = /[.,;:!?)。、]/.test(characters[mention.end] ?? "") ? characters[mention.end] : "";
    shown.append(characters.slice(written, mention.start).join(""), html("span", {}, mark, stop));
    written = Math.max(written, mention.end + stop.length);
  }
  shown.append(characters.slice(written).join(""));
  $("#results").hidden = !characters.length;
  $("#document").textContent = state.linked.id ?? "";
  showStaleness();
  announce("linked", state.linked);
  if (hadFocus) queueMicrotask(focusChosen);
}

export function choose(mention, focus = false) {
  state.chosen = mention;
  for (const [other, mark] of buttons) {
    mark.ariaPressed = other === mention;
    mark.tabIndex = other === mention ? 0 : -1;
  }
  announce("chosen", mention);
  const mark = buttons.get(mention);
  if (!mark) return;
  const top = mark.offsetTop - shown.scrollTop;
  if (top < 0 || top + mark.offsetHeight > shown.clientHeight)
    shown.scrollTop = mark.offsetTop - shown.clientHeight / 2;
  if (focus) focusChosen();
}

/** On a phone the panel lies under the text, so the text goes to the top of the screen. */
export function focusChosen() {
  buttons.get(state.chosen)?.focus();
  if ($("#mention").offsetTop > shown.offsetTop) shown.scrollIntoView();
}

export function sentenceAround({ start, end }) {
  const before = surface({ start: Math.max(0, start - CONTEXT), end: start });
  const opening = before.replace(/^.*([.!?]\s+|[。！？\n])/s, "");
  const [closing] = surface({ start: end, end: end + CONTEXT }).match(/^.*?([.!?](?=\s)|[。！？]|$)/m);
  const offset = [...opening].length;
  return { text: opening + surface({ start, end }) + closing, start: offset, end: offset + end - start };
}

function showStaleness() {
  $("#stale").hidden = !isStale();
  for (const part of ["#results", "#mention", "#outputs"]) $(part).inert = isStale();
}

function noteText() {
  showStaleness();
  try {
    sessionStorage.text = input.value;
  } catch {
    delete sessionStorage.text; // It is more than the browser keeps.
  }
}

/** The service's offset for a place in the text box, which has made each CR LF of a file one character. */
function offsetOf(place) {
  const pieces = (state.opened?.document.text ?? input.value).match(/\r\n|./gs);
  return [...pieces.slice(0, place).join("")].length;
}

async function linkSelection() {
  const selected = input.value.slice(input.selectionStart, input.selectionEnd);
  const name = selected.trim();
  if (!name) throw new Error("First select a name in the text box.");
  const first = input.selectionStart + selected.indexOf(name);
  await link({ start: offsetOf(first), end: offsetOf(first + name.length) });
  focusChosen();
}

/** Moves to the mention that a key names, and tells whether it named one. */
export function move(key) {
  const { mentions } = state.linked;
  const at = mentions.indexOf(state.chosen);
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: mentions.length - 1 }[key];
  if (mentions[to]) choose(mentions[to], true);
  return to !== undefined;
}

/** After a reload, the text comes back and is linked again. */
export function restore() {
  input.value = sessionStorage.text ?? "";
  return input.value.trim() && link();
}

input.oninput = noteText;
input.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("#linking").requestSubmit();
};
$("#linking").onsubmit = guarded(async () => {
  await link();
  if (!isStale() && $("#linking").contains(document.activeElement)) focusChosen();
});
on("written", () => (isCurrent = false));
$("#review-selection").onclick = guarded(linkSelection);
