// Working through a file: its least certain mentions first, or the drafts for names that link to nothing.

import { call, json, parseExactly } from "./api.js";
import { $, counted, guarded, on } from "./dom.js";
import { noneShare } from "./panel.js";
import { CANDIDATES, focusChosen, openDocument, overlap, state } from "./text.js";

const BATCH = 20;
const BATCH_CHARACTERS = 20000;
/** `linked` is null when a write has outdated it. An item is a span of a document, and may be a draft's. */
let file = null;

export const hasFile = () => Boolean(file);

function progress(words, value, max) {
  $("#progress").textContent = words;
  Object.assign($("#queue progress"), { max: max || 1, value });
}

function* batches(documents) {
  let [batch, characters] = [[], 0];
  for (const document of documents) {
    batch.push(document);
    characters += document.text.length;
    if (batch.length < BATCH && characters < BATCH_CHARACTERS) continue;
    yield batch;
    [batch, characters] = [[], 0];
  }
  if (batch.length) yield batch;
}

/** All the file's documents, linked with every correction so far. */
export async function linkedFile(own = file) {
  if (own.linked) return own.linked;
  const [linked, total] = [[], own.documents.length];
  for (const documents of batches(own.documents)) {
    if (own !== file) break;
    progress(`Linked ${linked.length} of ${counted(total, "document")}`, linked.length, total);
    const { text } = await call("POST", "v1/link", { body: { documents, top_k: CANDIDATES } });
    const [answer, exact] = [JSON.parse(text), parseExactly(text)];
    const { kb_version } = answer;
    linked.push(
      ...answer.documents.map(({ mentions }, n) => ({ ...exact.documents[n], mentions, kb_version })),
    );
  }
  if (own === file) showProgress();
  return (own.linked = linked);
}

async function leastCertain(own) {
  const certainty = ({ span }) => span.link?.score ?? noneShare(span);
  return (await linkedFile(own))
    .flatMap(({ mentions }, n) => mentions.map((span) => ({ document: own.documents[n], span })))
    .sort((a, b) => certainty(a) - certainty(b));
}

async function drafts(own) {
  const documents = (await linkedFile(own)).map(({ text, mentions }) => ({
    text,
    mentions: mentions.map(({ alternatives, ...mention }) => mention),
  }));
  return (await json("POST", "review/drafts", { body: { documents } })).map((draft) => {
    const [{ text, ...span }] = draft.sentences;
    const count = Object.values(draft.counts.suggest).reduce((sum, times) => sum + times);
    const id = `the draft “${draft.name}”, with ${counted(count, "mention")}`;
    return { document: { id, text, mentions: [span] }, span, draft };
  });
}

async function start(list, noun) {
  const own = file;
  const items = await list(own);
  if (own !== file) return;
  $("#to-mentions").ariaPressed = list === leastCertain;
  $("#to-drafts").ariaPressed = list === drafts;
  Object.assign(file, { items, noun });
  await go(0);
}

function showProgress() {
  const { items, at, noun } = file;
  const done = items.filter((item) => item.done).length;
  const place = items[at] ? `${at + 1} of ${counted(items.length, noun)}` : `No more ${noun}s`;
  progress(`${place}, ${done} decided`, at, items.length);
  $("#back").disabled = !at;
  $("#skip").disabled = !items[at];
}

async function go(at, afterWrite = false) {
  file.at = at;
  showProgress();
  const item = file.items[at];
  if (!item) return false;
  // Until the next mention shows, a quick second key would relabel the one before.
  $("#mention").ariaBusy = true;
  await openDocument(item, afterWrite).finally(() => ($("#mention").ariaBusy = null));
  focusChosen();
  return true;
}

/** Moves on if the mention that was just decided is the one in turn. Tells whether another is now shown. */
export async function advance(decided) {
  const item = file?.items[file.at];
  if (!item || item.document.text !== state.linked.text || !overlap(decided, item.span)) return false;
  item.done = true;
  return go(file.at + 1, true);
}

async function open(chosen) {
  const most = Number(document.body.dataset.mostBytes);
  if (chosen.size > most) throw new Error(`${chosen.name} has over ${counted(most, "byte")}. Split it.`);
  const path = `review/upload?${new URLSearchParams({ name: chosen.name })}`;
  const documents = parseExactly((await call("POST", path, { body: chosen })).text);
  file = { documents, linked: null, items: [], at: 0, noun: "mention" };
  $("#file-name").textContent = chosen.name;
  $("#queue").hidden = false;
  await start(leastCertain, "mention");
}

$("#open").onclick = () => $("#file").click();
$("#file").onchange = guarded(({ target }) => open(target.files[0]).finally(() => (target.value = "")));
$("#to-mentions").onclick = guarded(() => start(leastCertain, "mention"));
$("#to-drafts").onclick = guarded(() => start(drafts, "draft"));
$("#back").onclick = guarded(() => go(file.at - 1));
$("#skip").onclick = guarded(() => go(file.at + 1));
$("#close-file").onclick = () => ([file, $("#queue").hidden] = [null, true]);
on("written", () => file && (file.linked = null));
