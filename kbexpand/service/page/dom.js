// Building elements. Children go in as text or nodes, never as markup.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

export function html(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

/** A failure of its action is shown in the page's banner. */
export const button = (label, action, attributes = {}) =>
  Object.assign(html("button", { type: "button", ...attributes }, label), { onclick: guarded(action) });

/** An entity in words. Its id is added where that could tell it from a namesake. */
export const called = ({ id, name }) => (id.includes(name) ? id : `${name} (${id})`);

export const percent = (score) => `${Math.round(100 * score)}%`;

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** Shows these parts in an element, or hides it if there are none. */
export function tell(element, ...parts) {
  element.replaceChildren(...parts.filter(Boolean));
  element.hidden = !element.hasChildNodes();
}

/** A handler whose failure is shown in `place`. An outage has a banner of its own, which clears itself. */
export function guarded(action, place = $("#problem")) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    tell(place);
    try {
      await action(event);
    } catch (error) {
      if (!error.offline || place.id !== "problem") tell(place, error.message);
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

/** Presses the visible button whose shortcut this key is, and tells whether there is one. */
export function pressShortcut(key) {
  const isMeant = (each) => each.ariaKeyShortcuts === key.toLowerCase() && each.checkVisibility();
  const shortcut = $$("[aria-keyshortcuts]").find(isMeant);
  shortcut?.click();
  return Boolean(shortcut);
}

/** Whether a key is the page's to act on: not a browser's shortcut, and not a held letter or digit. */
export const isPlainKey = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || (event.repeat && event.key.length === 1));

// A held key, or the second click of a double one, would press whatever has come in place of the first button.
addEventListener(
  "keydown",
  (event) => {
    if (!event.repeat || event.key !== "Enter" || event.target.matches("textarea")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);
addEventListener(
  "click",
  (event) => event.detail > 1 && event.target.closest("button:not(.back, .skip)") && event.stopPropagation(),
  true,
);

/** The scripts announce "written", "looked", "chosen" and "linked", so that none imports all the others. */
export const announce = (type, detail) => document.dispatchEvent(new CustomEvent(type, { detail }));
export const on = (type, use) => document.addEventListener(type, ({ detail }) => use(detail));
