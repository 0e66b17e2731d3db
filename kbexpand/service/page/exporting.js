// Copying or downloading the links of the text, or those of the whole file if one is open.

import { json } from "./api.js";
import { readable } from "./cards.js";
import { $, counted, guarded, html, on } from "./dom.js";
import { hasFile, linkedFile } from "./queue.js";
import { linkedText } from "./text.js";

const COLUMNS = ["document", "start", "end", "mention", "id", "name", "score", "lat", "lon"];
const [format, status] = [$("#export select"), $("#export [role=status]")];

/** A spreadsheet would run a text that begins like a formula. */
function cell(value) {
  if (typeof value !== "string") return readable(value);
  return `"${/^'*(\s*[=+\-@＝＋－＠]|[\t\r])/.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

function rows({ id, text, mentions }) {
  const characters = [...text];
  return mentions.map(({ start, end, link }) => {
    const { name, score, location } = link ?? {};
    const surface = characters.slice(start, end).join("");
    return [id, start, end, surface, link?.id, name, score, location?.lat, location?.lon];
  });
}

const WRITERS = {
  csv: (documents) => [COLUMNS, ...documents.flatMap(rows)].map((row) => `${row.map(cell)}\r\n`).join(""),
  jsonl: (documents) => documents.map((document) => `${JSON.stringify(document)}\n`).join(""),
  geojson: async (documents) => JSON.stringify(await json("POST", "review/geojson", { body: { documents } })),
};

/** As `link` writes a mention by default: without what the page asked for in order to explain it. */
const plain = ({ alternatives, reasons, link, ...mention }) => ({
  ...mention,
  link: link && { ...link, explanation: undefined },
});

async function take(verb, deliver) {
  const linked = hasFile() ? await linkedFile() : [await linkedText()];
  const documents = linked.map((document) => ({ ...document, mentions: document.mentions.map(plain) }));
  await deliver(await WRITERS[format.value](documents));
  status.textContent = `${verb} the links of ${counted(documents.length, "document")}.`;
}

function copy(text) {
  if (!navigator.clipboard)
    throw new Error("A browser lets a page copy only over HTTPS. Download it instead.");
  return navigator.clipboard.writeText(text);
}

/** Excel reads a CSV file as UTF-8 only if it begins with a byte-order mark. */
export function download(text, name = `links.${format.value}`) {
  const href = URL.createObjectURL(new Blob([name.endsWith(".csv") ? "\ufeff" : "", text]));
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

$("#copy").onclick = guarded(() => take("Copied", copy));
$("#download").onclick = guarded(() => take("Downloaded", download));
on("linked", ({ text }) => ([$("#export").hidden, status.textContent] = [!text, ""]));
