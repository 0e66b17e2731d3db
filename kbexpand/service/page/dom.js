// Building elements. Children go in as text or nodes, never as markup.

export const $ = (selector, root = document) => root.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (label, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, label);

export const percent = (score) => `${Math.round(100 * score)}%`;

export function tell(element, message) {
  element.textContent = message;
  element.hidden = !message;
}

/** A handler whose failure is shown in `place`. */
export function guarded(action, place = $("#problem")) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    tell(place, "");
    try {
      await action(event);
    } catch (error) {
      tell(place, error.message);
    }
  };
}

/** Gives only the newest call its answer, so that a slow one cannot replace it. */
export function newest() {
  let turn = 0;
  return async (promise, use) => {
    const own = ++turn;
    const answer = await promise;
    if (own === turn) use(answer);
  };
}
