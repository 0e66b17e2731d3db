// Working through a file: the mentions most worth a label, or the drafts for names that link to nothing.

import { json } from "./api.js";
import { $, counted, guarded, on, percent, tell } from "./dom.js";
import { OpenFile } from "./file.js";
import { onPicked, openDocuments } from "./opening.js";
import { steps } from "./steps.js";
import { closeDocument, focusChosen, openDocument, overlap, state } from "./text.js";

let file = null;
/** The names that the latest correction was about. */
let corrected = null;
/** An item is a span of a document, and may be a draft's. */
const queue = steps($("#queue"), show);

export const hasFile = () => Boolean(file);

/** All the file's documents, with their present links. */
export async function linkedFile() {
  const asked = file;
  const linked = await asked.linked((done, total) =>
    queue.progress(`Linked ${done} of ${counted(total, "document")}`, done, total),
  );
  if (asked === file) queue.showPlace();
  return linked;
}

/** The linked documents with only what the service needs of them, so that they fit in a request. */
async function brief(withAlternatives) {
  const short = ({ id, name, score }) => ({ id, name, score });
  const mention = ({ start, end, type, link, alternatives }) => ({
    ...{ start, end, type, link: link && short(link) },
    ...(withAlternatives && { alternatives: alternatives.map(short) }),
  });
  const linked = await linkedFile();
  return { documents: linked.map(({ text, mentions }) => ({ text, mentions: mentions.map(mention) })) };
}

async function questions({ documents }) {
  const asked = await json("POST", "review/questions", { body: await brief(true) });
  return asked.map(({ document, sampled, ...span }) => ({ document: documents[document], span, sampled }));
}

async function drafts() {
  return (await json("POST", "review/drafts", { body: await brief(false) })).map((draft) => {
    const [{ text, ...span }] = draft.sentences;
    const count = Object.values(draft.counts.suggest).reduce((sum, times) => sum + times);
    const id = `the draft “${draft.name}”, with ${counted(count, "mention")}`;
    return { document: { id, text, mentions: [span] }, span, draft };
  });
}

async function start(list, noun) {
  const asked = file;
  const items = await list(file);
  if (asked !== file) return;
  $("#to-mentions").ariaPressed = list === questions;
  $("#to-drafts").ariaPressed = list === drafts;
  await queue.start(items, noun);
  if (!items.length && !state.opened) await show({ document: file.documents[0] });
}

async function show(item) {
  if (!item) return false;
  // Until the next mention shows, a quick second key would relabel the one before.
  $("#mention").ariaBusy = true;
  await openDocument(item).finally(() => ($("#mention").ariaBusy = null));
  focusChosen();
  return true;
}

/** Moves on if the mention that was just decided is the one in turn. Tells whether another is now shown. */
export async function advance(decided) {
  const item = file && queue.current();
  const isInTurn = item && item.document.text === state.linked.text && overlap(decided, item.span);
  return isInTurn && queue.decide();
}

/** Says how many links of the corrected names a write has changed. An undo has no names of its own. */
export async function showEffect(names = corrected) {
  const asked = file;
  corrected = names;
  if (!file || !names) return;
  const { changed, total } = await file.changes(names);
  if (asked !== file || corrected !== names) return;
  tell($("#effect"), `Links of “${names[0]}” changed in the file: ${changed} of ${total}.`);
}

function showEstimate({ labels }) {
  const { precision, sampled } = labels?.estimate ?? {};
  $("#estimate").textContent = precision
    ? `About ${percent(precision.value)} of links are right (${percent(precision.low)} to ` +
      `${percent(precision.high)}), by ${counted(sampled, "random label")}.`
    : "A few more labels will tell how many links are right.";
}

function close() {
  if (file) file.isClosed = true;
  [file, corrected] = [null, null];
  $("#queue").hidden = true;
  tell($("#effect"));
}

async function open(picked) {
  const documents = await openDocuments(picked);
  if (!documents) return;
  close();
  file = new OpenFile(documents);
  state.opened = null;
  $("#file-name").textContent = picked.name;
  $("#queue").hidden = false;
  await queue.start([], "mention");
  await start(questions, "mention");
}

onPicked($("#open"), $("#file"), open);
$("#to-mentions").onclick = guarded(() => start(questions, "mention"));
$("#to-drafts").onclick = guarded(() => start(drafts, "draft"));
$("#close-file").onclick = guarded(() => (close(), closeDocument()));
on("looked", showEstimate);
