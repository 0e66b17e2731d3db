// The documents of an open file, with their links as they were last seen.

import { call, json, parseExactly, stamp } from "./api.js";
import { CANDIDATES } from "./text.js";

const BATCH = 20;
const BATCH_CHARACTERS = 20000;

export class OpenFile {
  isClosed = false;
  #linked = [];
  #stamps = [];
  #working = null;

  constructor(documents) {
    this.documents = documents;
  }

  /** All the documents, linked with every write so far, whoever made it. */
  linked(onProgress) {
    return this.#inTurn(async () => {
      await this.#link([...this.documents.keys()], onProgress);
      return this.#linked.slice();
    });
  }

  /** Links the documents that have one of these names again, and counts the names' changed links. */
  changes(names) {
    const wanted = names.map((name) => name.toLowerCase());
    const hasOne = (n) => wanted.some((name) => this.documents[n].text.toLowerCase().includes(name));
    const numbers = [...this.documents.keys()].filter(hasOne);
    return this.#inTurn(async () => {
      const before = this.#answers(numbers, wanted);
      await this.#link(numbers);
      const after = this.#answers(numbers, wanted);
      const places = [...new Set([...before.keys(), ...after.keys()])];
      const changed = places.filter((place) => before.get(place) !== after.get(place));
      return { changed: changed.length, total: places.length };
    });
  }

  /** The id, or null, at each place where one of these names is a mention. */
  #answers(numbers, names) {
    const answers = new Map();
    for (const n of numbers) {
      const characters = [...this.documents[n].text];
      for (const { start, end, link } of this.#linked[n]?.mentions ?? [])
        if (names.includes(characters.slice(start, end).join("").toLowerCase()))
          answers.set(`${n} ${start}`, link?.id ?? null);
    }
    return answers;
  }

  #inTurn(work) {
    return (this.#working = Promise.allSettled([this.#working]).then(work));
  }

  async #link(numbers, onProgress) {
    const now = stamp(await json("GET", "v1/kb"));
    const outdated = numbers.filter((n) => this.#stamps[n] !== now);
    let done = 0;
    for (const batch of this.#batches(outdated)) {
      if (this.isClosed) return;
      onProgress?.(done, outdated.length);
      const body = { documents: batch.map((n) => this.documents[n]), top_k: CANDIDATES };
      const { text } = await call("POST", "v1/link", { body });
      const [{ documents, kb_version }, exact] = [JSON.parse(text), parseExactly(text)];
      batch.forEach((n, place) => {
        this.#linked[n] = { ...exact.documents[place], mentions: documents[place].mentions, kb_version };
        this.#stamps[n] = now;
      });
      done += batch.length;
    }
  }

  *#batches(numbers) {
    let [batch, characters] = [[], 0];
    for (const n of numbers) {
      batch.push(n);
      characters += this.documents[n].text.length;
      if (batch.length < BATCH && characters < BATCH_CHARACTERS) continue;
      yield batch;
      [batch, characters] = [[], 0];
    }
    if (batch.length) yield batch;
  }
}
