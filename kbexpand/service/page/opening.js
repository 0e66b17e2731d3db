// The dialog in which a file's encoding and column are chosen, beside a preview.

import { call, parseExactly } from "./api.js";
import { readable } from "./cards.js";
import { $, counted, guarded, html, newest } from "./dom.js";

const PREVIEWED = 5;
const UNDECODABLE = 415;
const dialog = $("#opening");
const [form, problem, preview] = ["form", ".problem", ".preview"].map((part) => $(part, dialog));
const { encoding, column, accept, cancel } = form.elements;
const latest = newest();

async function read(route, file, query) {
  const most = Number(document.body.dataset.mostBytes);
  if (file.size > most) throw new Error(`${file.name} has over ${counted(most, "byte")}. Split it.`);
  const path = `review/${route}?${new URLSearchParams({ name: file.name, ...query })}`;
  return parseExactly((await call("POST", path, { body: file })).text);
}

function showPreview({ headers, rows }) {
  const line = (tag, cells) =>
    html("tr", {}, ...cells.map((cell, n) => html(tag, { "aria-current": headers[n] === column.value }, cell)));
  const texts = (row) => row.map((cell) => html("span", { class: "line" }, readable(cell).slice(0, 300)));
  const body = rows.slice(0, PREVIEWED).map((row) => line("td", texts(row)));
  preview.replaceChildren(html("table", {}, line("th", headers), ...body));
}

/**
 * Asks how to read a file, and gives what `finish` makes of the answers, or nothing if the user cancels.
 * `load` gives the table that an encoding makes of it. With no `question` there is no column to choose.
 */
function ask(file, { load, finish, question = "", usual = "" }) {
  let table;
  const reload = guarded(async () => {
    accept.disabled = true;
    preview.replaceChildren();
    column.replaceChildren();
    await latest(load(encoding.value), (loaded) => {
      table = loaded;
      column.replaceChildren(...table.headers.filter(Boolean).map((header) => new Option(header, header)));
      column.value = table.headers.find((header) => header.trim().toLowerCase() === usual) ?? column.value;
      accept.disabled = false;
      showPreview(table);
    });
  }, problem);
  $("#opening-title").textContent = file.name;
  $("#question").textContent = question;
  column.parentElement.hidden = !question;
  encoding.selectedIndex = 0;
  encoding.onchange = reload;
  column.onchange = () => showPreview(table);
  cancel.onclick = () => dialog.close();
  dialog.showModal();
  reload();
  return new Promise((resolve) => {
    dialog.onclose = () => dialog.open || resolve();
    form.onsubmit = guarded(async () => {
      resolve(await finish(table, { encoding: encoding.value, column: column.value }));
      dialog.close();
    }, problem);
  });
}

/** A table's headers and rows, with the header of its names as `on`. */
export const openTable = (file) =>
  ask(file, {
    load: (encoding) => read("table", file, { encoding }),
    finish: (table, { column }) => ({ ...table, name: file.name, on: column }),
    question: "Column of names",
    usual: "name",
  });

/** A file's documents. Nothing is asked about one that is no table, if it is in UTF-8. */
export async function openDocuments(file) {
  if (/\.[ct]sv$/i.test(file.name))
    return ask(file, {
      load: (encoding) => read("table", file, { encoding }),
      finish: (_, answers) => read("upload", file, answers),
      question: "Column of texts",
      usual: "text",
    });
  try {
    return await read("upload", file);
  } catch (error) {
    if (error.status !== UNDECODABLE) throw error;
  }
  const asTable = (documents) => ({ headers: ["text"], rows: documents.map(({ text }) => [text]), documents });
  return ask(file, {
    load: (encoding) => read("upload", file, { encoding }).then(asTable),
    finish: ({ documents }) => documents,
  });
}

/** Calls `use` with the file that the user picks after pressing `opener`. */
export function onPicked(opener, input, use) {
  opener.onclick = () => input.click();
  input.onchange = guarded(() => {
    const [file] = input.files;
    input.value = ""; // Otherwise picking the same file again would be no change.
    return use(file);
  });
}
