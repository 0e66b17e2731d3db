// Matching a table's rows to the knowledge base or to another table, and reviewing the doubtful ones.

import { json, stamp } from "./api.js";
import { $, button, called, counted, guarded, html, isPlainKey, percent, pressShortcut } from "./dom.js";
import { download } from "./exporting.js";
import { onPicked, openTable } from "./opening.js";
import { steps } from "./steps.js";

/** A row is doubtful while neither its best candidate nor "none" is this likely. */
const CERTAIN = 0.9;
const section = $("#tables");
const review = steps(section, show);
const opened = { rows: null, catalogue: null };
/**
 * What was `asked`, the knowledge base's `state` then, and the service's answer. A row that the user has
 * decided is `done`, and its `choice` is then theirs: an entity's id, or null.
 */
let matched = null;
let isUnsaved = false;

const certainty = (row) => Math.max(row.candidates[0]?.score ?? 0, row.none);
const chosen = (row) => row.candidates.find(({ id }) => id === row.choice);

async function match(asked) {
  const state = stamp(await json("GET", "v1/kb"));
  const answer = await json("POST", "review/match", { body: asked });
  answer.rows.forEach((row, number) => (row.number = number));
  return { ...answer, asked, state };
}

function start(onlyDoubtful) {
  $("#to-doubtful").ariaPressed = onlyDoubtful;
  $("#to-all").ariaPressed = !onlyDoubtful;
  if (!onlyDoubtful) return review.start(matched.rows, "row");
  const doubtful = matched.rows.filter((row) => certainty(row) < CERTAIN);
  return review.start(
    doubtful.sort((a, b) => certainty(a) - certainty(b)),
    "doubtful row",
  );
}

function decide(row, choice) {
  row.choice = choice;
  isUnsaved = true;
  review.decide();
}

function agreementCell({ value, verdict = "" }) {
  return html("td", { dir: "auto", class: verdict }, value);
}

/** The row in the first column and its candidates beside it, with a line for each of the row's columns. */
function comparison(row) {
  const { headers, rows, on } = matched.asked.rows;
  const { candidates, number } = row;
  const line = (title, ...cells) => html("tr", {}, html("th", { scope: "row" }, title), ...cells);
  const text = (value) => html("td", { dir: "auto" }, value);
  const head = (isChosen, ...parts) => html("th", { scope: "col", "aria-current": isChosen }, ...parts);
  const heads = candidates.map(({ id, score }) =>
    head(id === row.choice, percent(score), " ", html("small", {}, id)),
  );
  const lines = headers.map((header, column) => {
    const beside = ({ name, cells }) => (header === on ? text(name) : agreementCell(cells[column]));
    return line(header, text(rows[number][column]), ...candidates.map(beside));
  });
  const picks = candidates.map((candidate, index) => {
    const attributes = { "aria-keyshortcuts": index + 1, "aria-label": `This one: ${called(candidate)}` };
    return html("td", {}, button("This one", () => decide(row, candidate.id), attributes));
  });
  const refusal = button("None of these", () => decide(row, null), { "aria-keyshortcuts": 0 });
  const rest = ({ other }) => html("td", { title: other }, html("small", { class: "line" }, other));
  if (candidates.some(({ other }) => other)) lines.push(line("Other values", text(), ...candidates.map(rest)));
  const nameLine = lines.splice(headers.indexOf(on), 1);
  return html(
    "table",
    {},
    html("thead", {}, line("", head(row.choice === null, `Row ${number + 1}`), ...heads)),
    html("tbody", {}, ...nameLine, ...lines),
    html("tfoot", {}, line("", html("td", {}, refusal), ...picks)),
  );
}

function show(row) {
  const count = matched.rows.filter(chosen).length;
  $("#tally").textContent = `${count.toLocaleString("en")} of ${counted(matched.rows.length, "row")} matched`;
  $("#row").replaceChildren(row ? comparison(row) : "Download the joined table when you are done.");
  $("#row").focus();
}

/** After a write to the knowledge base, the rows that the user has not decided are matched again. */
async function catchUp() {
  if (matched.asked.catalogue || matched.state === stamp(await json("GET", "v1/kb"))) return;
  const decided = matched.rows.filter((row) => row.done);
  const kept = Object.fromEntries(decided.map((row) => [row.number, row.choice]));
  const { rows, ...again } = await match({ ...matched.asked, decided: kept });
  Object.assign(matched, again);
  rows.forEach((row, number) => Object.assign(matched.rows[number], row));
  show(review.current());
}

async function downloadJoined() {
  await catchUp();
  const lines = matched.rows.map((row) => `${(chosen(row) ?? row).line},${row.done ? "yes" : ""}`);
  const name = `${matched.asked.rows.name.slice(0, -4)}-joined.csv`;
  download([`${matched.header},reviewed`, ...lines, ""].join("\r\n"), name);
  isUnsaved = false;
}

function showChoices() {
  const isAgainstTable = $("#against").value === "table";
  $("#open-catalogue").hidden = !isAgainstTable;
  $("#match").disabled = !opened.rows || (isAgainstTable && !opened.catalogue);
}

for (const role of ["rows", "catalogue"])
  onPicked($(`#open-${role}`), $(`#${role}-file`), async (file) => {
    opened[role] = (await openTable(file)) ?? opened[role];
    if (opened[role]) $(`#open-${role}`).textContent = opened[role].name;
    showChoices();
  });

function showSection(isShown) {
  section.hidden = !isShown;
  $("#work").hidden = isShown;
  $(isShown ? "#open-rows" : "#to-tables").focus();
}

$("#to-tables").onclick = () => showSection(true);
$("#close-tables").onclick = () => showSection(false);
$("#against").onchange = showChoices;
$("#match").onclick = guarded(async () => {
  if (isUnsaved && !confirm("Discard the decisions that you have not downloaded?")) return;
  const catalogue = $("#against").value === "table" ? opened.catalogue : null;
  $("#match").disabled = true;
  matched = await match({ rows: opened.rows, catalogue }).finally(showChoices);
  isUnsaved = false;
  $("#matches").hidden = false;
  start(true);
});
$("#to-doubtful").onclick = () => start(true);
$("#to-all").onclick = () => start(false);
$("#download-table").onclick = guarded(downloadJoined);
$("#matches").onkeydown = (event) => {
  if (isPlainKey(event) && pressShortcut(event.key)) event.preventDefault();
};
addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
