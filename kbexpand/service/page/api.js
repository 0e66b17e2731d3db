// Calls to the service: waiting for them, giving up on them, and asking for the token when one is needed.

import { $, $$, guarded, tell } from "./dom.js";

const PATIENCE = 1000;
const QUIET_LIMIT = 15000;
const OFFLINE = "The service does not answer. Check that it runs.";
const slow = new Set();
let asking = null;

function showWaiting() {
  for (const notice of $$(".waiting")) notice.hidden = !slow.size;
}

for (const stop of $$(".waiting button")) stop.onclick = () => slow.forEach((request) => request.abort());

/** The text and headers of a success. A failure has the answer's `status`, or none if no answer came. */
async function send(method, path, { body, headers = {}, quiet = false, token = sessionStorage.token }) {
  const request = new AbortController();
  const late = () => (quiet ? request.abort() : showWaiting(slow.add(request)));
  const timer = setTimeout(late, quiet ? QUIET_LIMIT : PATIENCE);
  const bytes = String.fromCharCode(...new TextEncoder().encode(token ?? ""));
  let response, text;
  try {
    response = await fetch(path, {
      method,
      body: body instanceof Blob ? body : body && JSON.stringify(body),
      headers: token ? { ...headers, Authorization: `Bearer ${bytes}` } : headers,
      cache: "no-store",
      signal: request.signal,
    });
    text = await response.text();
  } catch {
    if (request.signal.aborted && !quiet) throw new Error("You stopped waiting. It is safe to try again.");
    tell($("#offline"), OFFLINE);
    throw Object.assign(new Error(`${OFFLINE} It is safe to try again.`), { offline: true });
  } finally {
    clearTimeout(timer);
    showWaiting(slow.delete(request));
  }
  tell($("#offline"));
  if (response.ok) return { text, headers: response.headers };
  const explained = response.headers.get("Content-Type")?.includes("problem+json");
  const detail = explained ? JSON.parse(text).detail : `The service answered ${response.status}.`;
  throw Object.assign(new Error(detail), { status: response.status });
}

/** Whether a token was given. The service checks it before the dialog closes. */
export function askForToken(writing = false, why = "") {
  const dialog = $("#token");
  const [form, problem] = [$("form", dialog), $(".problem", dialog)];
  asking ??= new Promise((resolve) => {
    tell(problem, why);
    dialog.returnValue = "";
    form.cancel.onclick = () => dialog.close();
    form.onsubmit = guarded(async () => {
      const token = form.token.value.trim().replace(/^KBEXPAND_TOKEN=/, "");
      await send("GET", `review/token?writing=${writing}`, { token, quiet: true }).catch((error) => {
        form.token.select();
        throw error.status === 401 ? new Error("That token was refused.") : error;
      });
      sessionStorage.token = token;
      dialog.close("accepted");
    }, problem);
    dialog.onclose = () => {
      form.reset();
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}

/** A `quiet` call is one that the user did not make, so it neither asks for a token nor shows a wait. */
export async function call(method, path, options = {}) {
  try {
    return await send(method, path, options);
  } catch (error) {
    if (![401, 403].includes(error.status) || options.quiet) throw error;
    const writing = method !== "GET" && !/^(v1\/link|review\/)/.test(path);
    if (await askForToken(writing, error.status === 403 && error.message)) return call(method, path, options);
    throw Object.assign(new Error("This needs the service's token."), { status: error.status });
  }
}

export const json = async (...request) => JSON.parse((await call(...request)).text);

/** What tells one state of the knowledge base from every other, even after a restore. */
export const stamp = ({ version, history }) => `${version} ${history}`;

export const entityPath = (id) => `v1/entities/${encodeURIComponent(id)}`;

/** JSON whose numbers are written back as they came: JavaScript would round a long one. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value,
  );

/** An entity and its ETag, or null if no entity has this id. */
export async function fetchEntity(id, options) {
  try {
    const { text, headers } = await call("GET", entityPath(id), options);
    return { entity: parseExactly(text), etag: headers.get("ETag") };
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/** As `fetchEntity`, for one that should be there. */
export async function fetchExisting(id) {
  const found = await fetchEntity(id);
  if (!found) throw new Error(`No entity has the id “${id}” any more.`);
  return found;
}

/** An entity's edits, beside the record that they lie over. */
export const fetchEdits = async (id) =>
  parseExactly((await call("GET", `v1/edits/${encodeURIComponent(id)}`)).text);
