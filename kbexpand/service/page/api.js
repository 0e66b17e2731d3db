// Calls to the service, and asking for its token when one is needed.

import { $, tell } from "./dom.js";

let asking = null;

export function askForToken(why = "") {
  const dialog = $("#token");
  asking ??= new Promise((resolve) => {
    const form = $("form", dialog);
    tell($(".problem", dialog), why);
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.token = form.token.value.trim().replace(/^KBEXPAND_TOKEN=/, "");
      form.reset();
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}

/** The response, if it is a success. A `quiet` call does not ask for a token. */
export async function call(method, path, { body, headers = {}, quiet = false } = {}) {
  const token = sessionStorage.token;
  const bytes = String.fromCharCode(...new TextEncoder().encode(token ?? ""));
  const response = await fetch(`v1/${path}`, {
    method,
    body: body && JSON.stringify(body),
    headers: token ? { ...headers, Authorization: `Bearer ${bytes}` } : headers,
    cache: "no-store",
  }).catch(() => {
    throw new Error("The service does not answer. Check that it runs, and try again.");
  });
  if (response.ok) return response;
  const { detail } = await response
    .json()
    .catch(() => ({ detail: `The service answered ${response.status}.` }));
  if ([401, 403].includes(response.status) && !quiet) {
    const why = response.status === 403 ? detail : token ? "That token was refused." : "";
    if (await askForToken(why)) return call(method, path, { body, headers });
    throw new Error("This needs the service's token.");
  }
  throw Object.assign(new Error(detail), { status: response.status });
}

export const json = async (...request) => (await call(...request)).json();

export const entityPath = (id) => `entities/${encodeURIComponent(id)}`;

/** JSON whose numbers are written back as they came: JavaScript would round a long one. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value,
  );
