// Going through a list one item at a time, with the bar that shows how far one is.

import { $, counted, guarded } from "./dom.js";

/** `root` holds the bar. `show` is given the item in turn, or nothing past the last. */
export function steps(root, show) {
  const [back, skip] = [$(".back", root), $(".skip", root)];
  let [items, noun, at] = [[], "", 0];

  function progress(words, value, max) {
    $(".steps [role=status]", root).textContent = words;
    Object.assign($("progress", root), { max: max || 1, value });
  }

  function showPlace() {
    const done = items.filter((item) => item.done).length;
    const place = items[at] ? `${at + 1} of ${counted(items.length, noun)}` : `No more ${noun}s`;
    progress(`${place}, ${done} decided`, at, items.length);
    back.disabled = !at;
    skip.disabled = !items[at];
  }

  function go(to) {
    at = to;
    showPlace();
    return show(items[at]);
  }

  back.onclick = guarded(() => go(at - 1));
  skip.onclick = guarded(() => go(at + 1));
  return {
    progress,
    showPlace,
    current: () => items[at],
    start(list, name) {
      [items, noun] = [list, name];
      return go(0);
    },
    decide() {
      items[at].done = true;
      return go(at + 1);
    },
  };
}
